"""Anthropic's protocol, through its official package."""

import itertools
import json

import anthropic
import pytest
from harness import CASES, FRANCE
from serving import ARGUMENTS, STORY, TOOLS, WEATHER, Server, user

TOOL = {"name": "get_weather", "input_schema": TOOLS[0]["function"]["parameters"]}
GREEDY = {"model": "claude-x", "max_tokens": 200, "extra_body": {"temperature": 0}}


@pytest.fixture(scope="module")
def client(server):
    return anthropic.Anthropic(base_url=server.url, api_key="unused", max_retries=0, _strict_response_validation=True)


def test_text(client):
    reply = client.messages.create(messages=[user(FRANCE)], **GREEDY)
    assert (reply.content[0].text, reply.stop_reason, reply.model) == (CASES["capital"]["text"], "end_turn", "claude-x")
    counted = client.messages.count_tokens(model="claude-x", messages=[user(FRANCE)]).input_tokens
    assert counted == reply.usage.input_tokens + reply.usage.cache_read_input_tokens
    assert counted == len(CASES["capital"]["prompt_tokens"])


def test_endings(client):
    stopped = client.messages.create(messages=[user(FRANCE)], stop_sequences=["x", " is"], **GREEDY)
    assert (stopped.content[0].text, stopped.stop_reason) == ("The capital of France", "stop_sequence")
    assert stopped.stop_sequence == " is"
    begun = [user("Tell me a story."), {"role": "assistant", "content": "A gardener kept"}]
    cut = client.messages.create(messages=begun, **GREEDY | {"max_tokens": 5})
    assert cut.stop_reason == "max_tokens" and STORY.startswith("A gardener kept" + cut.content[0].text)


def test_streamed_tool_loop(client, server):
    messages = [user(WEATHER)]
    fields = GREEDY | {"tools": [TOOL, {"type": "web_search_20250305", "name": "web_search"}]}
    fields["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    with client.messages.stream(messages=messages, **fields) as stream:
        reply = stream.get_final_message()
    thinking, call = reply.content
    assert (thinking.thinking, bool(thinking.signature)) == ("I need the tool.\n", True)
    assert (call.name, call.input, reply.stop_reason) == ("get_weather", ARGUMENTS, "tool_use")
    assert client.messages.create(messages=messages, **fields).content[1].input == ARGUMENTS
    assert "'web_search_20250305' is left out" in server.log()

    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "7 degrees"}]}
    messages += [{"role": "assistant", "content": reply.content}, user([result])]
    with client.messages.stream(messages=messages, **fields) as stream:
        assert "".join(stream.text_stream) == "It is 7 degrees in Oslo."
        assert stream.get_final_message().usage.cache_read_input_tokens > reply.usage.output_tokens


def test_a_call_that_is_cut_short_agrees_with_its_stream(client):
    inputs = []
    for limit in range(2, len(CASES["tool_call"]["tokens"])):
        fields = GREEDY | {"messages": [user(WEATHER)], "tools": [TOOL], "max_tokens": limit}
        with client.messages.stream(**fields) as stream:
            expected = [block.input for block in stream.get_final_message().content if block.type == "tool_use"]
        whole = client.messages.create(**fields)
        assert [block.input for block in whole.content if block.type == "tool_use"] == expected
        inputs += expected
    assert {} in inputs and {"city": "Oslo"} in inputs


def test_event_names(server):
    body = {"messages": [user("What is 2+3?")], "thinking": {"type": "adaptive"}, "temperature": 0}
    seen = server.events("/v1/messages?beta=true", body)
    assert all(name == data["type"] for name, data in seen)
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    names = [name for name, _ in itertools.groupby(name for name, _ in seen)]
    assert names == ["message_start", *block, *block, "message_delta", "message_stop"]


@pytest.mark.parametrize("as_blocks", [False, True])
def test_the_billing_line_does_not_spoil_reuse(as_blocks, server):
    def usage(number):
        lines = [f"x-anthropic-billing-header: cc_version=2.1; cch={number};", STORY]
        system = [{"type": "text", "text": line, "cache_control": {"type": "ephemeral"}} for line in lines]
        messages = [user(FRANCE), {"role": "system", "content": "Be brief."}]
        body = {"system": system if as_blocks else "\n".join(lines), "messages": messages, "max_tokens": 1}
        return server.json("/v1/messages", body)["usage"]

    usage(1)
    assert usage(2)["input_tokens"] < 10 < len(STORY) // 8 < usage(3)["cache_read_input_tokens"]


def test_documents_and_failed_tools_become_text(tmp_path):
    """No route returns this protocol's prompt, so the template quotes the message in an error."""
    template = tmp_path / "echo.jinja"
    template.write_text("{{ raise_exception(messages[-1].content | tojson) }}")
    text = {"type": "text", "text": "3 people"}
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "It is 12"}}
    result = {"type": "tool_result", "tool_use_id": "a"}
    cases = [
        ([text, document, document, text, text], "3 people\n\nIt is 12\n\nIt is 12\n\n3 people3 people"),
        ([document | {"title": "T", "context": "C"}], "Title: T\nContext: C\nIt is 12"),
        ([{"type": "document", "source": {"type": "content", "content": [text, text]}}], "3 people\n3 people"),
        ([{"type": "document", "source": {"type": "content", "content": "Whole"}}], "Whole"),
        ([{"type": "search_result", "source": "S", "title": "T", "content": [text]}], "Title: T\nSource: S\n3 people"),
    ]
    cases += [([result | {"content": blocks}], expected) for blocks, expected in cases]
    cases += [
        ([result | {"content": [{"type": "document", "source": {"type": "base64"}}]}], "[document omitted]"),
        ([result | {"is_error": True}], "[tool error]"),
        ([result | {"is_error": True, "content": "No city"}], "[tool error]\n\nNo city"),
    ]
    with Server("--chat-template", template) as server:
        for blocks, expected in cases:
            error = server.json("/v1/messages", {"messages": [user(blocks)]}, status=400)["error"]
            assert error["message"].endswith(json.dumps(expected))


def test_errors(client):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long") as caught:
        client.messages.create(messages=[user(STORY * 20)], stream=True, **GREEDY)
    assert (caught.value.body["type"], caught.value.body["error"]["type"]) == ("error", "invalid_request_error")
    assert caught.value.request_id
    for fields in ({"thinking": {"type": "deep"}}, {"tool_choice": {"type": "tool", "name": "absent"}}, {"system": 1}):
        with pytest.raises(anthropic.BadRequestError, match=next(iter(fields))):
            client.messages.create(messages=[user(FRANCE)], **GREEDY | fields)
