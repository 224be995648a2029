"""OpenAI's Responses protocol, through its official package."""

import json

import openai
import pytest
from harness import CASES, FRANCE, TINY
from serving import ARGUMENTS, TOOLS, WEATHER, Server, user
from test_chat import official

PATH = "/v1/responses"
TOOL = {"type": "function", "strict": False} | TOOLS[0]["function"]
GREEDY = {"model": "any", "temperature": 0, "max_output_tokens": 100}


def test_streamed_tool_loop(server):
    client = official(server)
    fields = GREEDY | {"tools": [TOOL, {"type": "web_search"}], "reasoning": {"effort": "high"}}
    with client.responses.stream(input=WEATHER, **fields) as stream:
        seen = list(stream)
        first = stream.get_final_response()
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    reasoning, call = first.output
    assert reasoning.content[0].text == "I need the tool.\n"
    assert (call.name, json.loads(call.arguments)) == ("get_weather", ARGUMENTS)
    assert "".join(e.delta for e in seen if e.type == "response.function_call_arguments.delta") == call.arguments
    assert "'web_search' is left out" in server.log()

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "7 degrees"}
    with client.responses.stream(input=[result], previous_response_id=first.id, **fields) as stream:
        text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        chained = stream.get_final_response()
    assert text == chained.output_text == "It is 7 degrees in Oslo."
    assert chained.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1
    resent = client.responses.create(input=[user(WEATHER), *first.output, result], store=False, **fields)
    assert (resent.output_text, resent.usage.input_tokens) == (text, chained.usage.input_tokens)


def test_items_become_the_same_prompt_as_messages(server):
    def item(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    said = [("developer", "Be kind."), ("user", FRANCE), ("assistant", "Paris."), ("developer", "Go."), ("user", "Hi")]
    body = {"instructions": "Be brief.", "input": [item(*pair) for pair in said], "max_output_tokens": 1}
    body["include"] = ["reasoning.encrypted_content"]  # Codex sends this.
    reply = server.json(PATH, body)
    assert (reply["status"], reply["incomplete_details"]["reason"]) == ("incomplete", "max_output_tokens")
    messages = [{"role": role, "content": text} for role, text in [("system", "Be brief."), *said]]
    usage = server.chat(messages, max_tokens=1)["usage"]
    assert usage["prompt_tokens"] == server.json(PATH + "/input_tokens", body)["input_tokens"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > usage["prompt_tokens"] - 6


def test_namespaces_and_custom_tools(server):
    client = official(server)
    oslo = {"type": "object", "properties": {"city": {"const": "Oslo"}}, "required": ["city"]}
    space = {"type": "namespace", "name": "maps", "description": "", "tools": [TOOL | {"parameters": oslo}]}
    choice = {"type": "function", "name": "get_weather"}
    (call,) = client.responses.create(input=WEATHER, tools=[space], tool_choice=choice, **GREEDY).output
    assert (call.namespace, call.name, call.arguments) == ("maps", "get_weather", '{"city":"Oslo"}')

    def counted(*items):
        return server.json(PATH + "/input_tokens", {"input": [user(WEATHER), *items]})["input_tokens"]

    flat = {"type": "function_call", "call_id": "1", "name": "maps__get_weather", "arguments": call.arguments}
    assert counted(call.to_dict()) == counted(flat)

    custom = {
        "type": "custom",
        "name": "get_weather",
        "format": {"type": "grammar", "syntax": "lark", "definition": "x"},
    }
    seen = list(client.responses.create(input=WEATHER, tools=[custom], stream=True, **GREEDY))
    (call,) = seen[-1].response.output
    assert (call.type, call.input) == ("custom_tool_call", "Oslo")
    assert [e.delta for e in seen if e.type == "response.custom_tool_call_input.delta"] == ["Oslo"]
    output = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "7 degrees"}
    as_function = flat | {"name": "get_weather", "arguments": '{"input": "Oslo"}'}
    assert counted(call.to_dict(), output) == counted(as_function, output | {"type": "function_call_output"})


def test_a_custom_call_that_is_cut_short_keeps_its_input(server):
    body, inputs = GREEDY | {"input": WEATHER, "tools": [{"type": "custom", "name": "get_weather"}]}, set()
    for limit in range(2, len(CASES["tool_call"]["tokens"]) // 2):
        body["max_output_tokens"] = limit
        whole = [item["input"] for item in server.json(PATH, body)["output"] if "input" in item]
        assert whole == [data["delta"] for name, data in server.events(PATH, body) if name.endswith("input.delta")]
        inputs.update(whole)
    assert {"O", "Oslo"} <= inputs and all(text in CASES["tool_call"]["text"] for text in inputs)


def test_the_store_is_bounded():
    with Server(
        "--response-store-max-records", 2, "--response-store-max-mib", 1, model=TINY / "tiny-PQ2_0.gguf"
    ) as server:
        responses = official(server).responses

        def kept(*ids):
            return [server.fetch(f"{PATH}/{name}").status == 200 for name in ids]

        ids = [responses.create(input=FRANCE, **GREEDY).id for _ in range(3)]
        assert kept(*ids, responses.create(input=FRANCE, store=False, **GREEDY).id) == [False, True, True, False]
        assert responses.retrieve(ids[2]).output_text == CASES["capital"]["text"]
        responses.delete(ids[2])
        with pytest.raises(openai.NotFoundError):
            responses.create(input=FRANCE, previous_response_id=ids[2], **GREEDY)
        large = [responses.create(input=FRANCE, metadata={"k": "v" * 600_000}, **GREEDY).id for _ in range(2)]
        assert kept(*large) == [False, True]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("input", 1),
        ("input", [{"type": "item_reference", "id": "x"}]),
        ("background", True),
        ("truncation", "auto"),
        ("include", ["reasoning.encrypted_content", "message.output_text.logprobs"]),
    ],
)
def test_refusals(name, value, server):
    assert server.json(PATH, {"input": FRANCE} | {name: value}, status=400)["error"]["param"] == name
