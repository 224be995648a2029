"""Chat completions and completions, against the tiny model's recorded answers."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from harness import CASES, EXPECTED, FRANCE, SANITIZED, TINY, log_softmax, report
from serving import ARGUMENTS, CHAT, HEADED, STORY, TOOLS, WEATHER, Server, greedy, streamed, user
from test_smollm2 import EXPECTED as SMOLLM2
from test_smollm2 import folder  # noqa: F401


def official(server, key="unused"):
    return openai.OpenAI(base_url=server.url + "/v1", api_key=key, max_retries=0, _strict_response_validation=True)


def ask(client, messages, **fields):
    return client.chat.completions.create(model="any", **greedy(messages, **fields))


@pytest.mark.parametrize("name", ["capital", "split_utf8", "two_turns", "tool_result"])
def test_recorded_replies(name, server):
    case = CASES[name]
    reply = ask(official(server), case["messages"], tools=case.get("tools"))
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (case["text"], "stop")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (
        len(case["prompt_tokens"]),
        len(case["tokens"]),
    )
    assert reply.timings["cache_n"] + reply.timings["prompt_n"] == reply.usage.prompt_tokens
    assert reply.timings["draft_n_accepted"] > 0


def test_stream_shape(server):
    first, *middle, last, usage = ask(official(server), FRANCE, stream=True, stream_options={"include_usage": True})
    assert first.choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in middle) == CASES["capital"]["text"]
    assert last.choices[0].finish_reason == "stop" and last.usage is None
    assert usage.choices == [] and usage.usage.completion_tokens == len(CASES["capital"]["tokens"])


@pytest.mark.parametrize("thinking", [False, True])
def test_streamed_tool_loop(thinking, server):
    client, messages = official(server), [user(WEATHER)]
    fields = {"tools": TOOLS, "extra_body": {"enable_thinking": thinking}}
    with client.chat.completions.stream(model="any", **greedy(messages, **fields)) as stream:
        choice = stream.get_final_completion().choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "get_weather")
    assert json.loads(call.function.arguments) == ARGUMENTS
    whole = ask(client, messages, **fields).choices[0].message
    assert whole.content is None and whole.tool_calls[0].function.arguments == call.function.arguments
    messages += [whole.to_dict(), {"role": "tool", "tool_call_id": whole.tool_calls[0].id, "content": "7 degrees"}]
    assert ask(client, messages, **fields).choices[0].message.content == "It is 7 degrees in Oslo."


def test_the_schema_types_the_arguments(server):
    strings = {"type": "object", "properties": dict.fromkeys(ARGUMENTS, {"type": "string", "maxLength": 2**64})}
    message = server.say(
        WEATHER, tools=[{"type": "function", "function": {"name": "get_weather", "parameters": strings}}]
    )
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {k: str(v) for k, v in ARGUMENTS.items()}


def test_a_call_that_is_cut_short_can_be_sent_back(server):
    choice = server.chat(WEATHER, tools=TOOLS, max_tokens=len(CASES["tool_call"]["tokens"]) // 2)["choices"][0]
    assert choice["finish_reason"] == "length"
    assert not choice["message"]["tool_calls"][0]["function"]["arguments"].endswith("}")
    server.chat([user(WEATHER), choice["message"], user(FRANCE)], tools=TOOLS, max_tokens=1)


def test_tool_choices(server):
    none = server.say(WEATHER, tools=TOOLS, tool_choice="none", max_tokens=8)
    assert "tool_calls" not in none and "<tool_call>" not in none["content"]
    single = server.chat(WEATHER, tools=TOOLS, parallel_tool_calls=False)["choices"][0]
    assert single["finish_reason"] == "tool_calls" and len(single["message"]["tool_calls"]) == 1


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({}, False),
        ({"enable_thinking": True}, True),
        ({"chat_template_kwargs": {"enable_thinking": True}}, True),
        ({"reasoning_effort": "high"}, True),
        ({"reasoning_effort": "none"}, False),
        ({"reasoning_effort": "low", "enable_thinking": False}, False),
        ({"thinking_budget": 100}, True),
        ({"thinking_budget": 0, "enable_thinking": True}, False),
    ],
)
def test_thinking(fields, thinks, server):
    message = server.say("What is 2+3?", **fields)
    assert message["content"] == "2+3 is 5."
    assert message.get("reasoning_content") == ("I add 2 and 3.\n" if thinks else None)


def test_a_budget_ends_the_reasoning(server, plain):
    reply = server.chat(FRANCE, thinking_budget=3, max_tokens=20)
    message = reply["choices"][0]["message"]
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 3
    assert "The user asks about France.".startswith(message["reasoning_content"].rstrip()) and message["content"]
    assert message == plain.say(FRANCE, thinking_budget=3, max_tokens=20)


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("l of Fr", "The capita"),
        (["Paris", "nce i"], "The capital of Fra"),
        (["Paris!", ""], "The capital of France is Paris."),
        (".x", "The capital of France is Paris."),
        ("user asks", "The capital of France is Paris."),
    ],
)
def test_stop_strings(stop, text, server):
    assert server.say(FRANCE, stop=stop, enable_thinking=True)["content"] == text
    assert streamed(server.stream(FRANCE, stop=stop, enable_thinking=True)) == text


def test_a_character_cut_in_two(server):
    case, texts = CASES["split_utf8"], set()
    for fields in [{"stop": "ち"}, {"stop": "🌱!"}] + [{"max_tokens": n} for n in range(0, len(case["tokens"]), 2)]:
        text = server.say(case["messages"], **fields)["content"]
        assert streamed(server.stream(case["messages"], **fields)) == text
        assert case["text"].startswith(text.removesuffix("\ufffd"))
        texts.add(text)
    assert {"こんに", case["text"], ""} <= texts and any(text.endswith("\ufffd") for text in texts)


def test_one_answer(server, plain):
    """Alone, cold and undrafted, against 8 at once, drafted, cached the second time, and streamed the third."""
    questions = ["Tell me a story.", "Count to 20.", "Who are you?", "Say hello in Hindi."] * 2
    cases = [
        (question, {"seed": seed, "temperature": 2.5, "top_p": 1, "max_tokens": 16 if SANITIZED else 60})
        for seed, question in enumerate(questions)
    ]
    expected = [plain.say(question, **fields)["content"] for question, fields in cases]
    assert len(set(expected)) > 4
    with ThreadPoolExecutor(8) as pool:
        for _ in range(2):
            replies = list(pool.map(lambda case: server.chat(case[0], **case[1]), cases))
            assert [reply["choices"][0]["message"]["content"] for reply in replies] == expected
        assert all(reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies)
        assert list(pool.map(lambda case: streamed(server.stream(case[0], **case[1])), cases)) == expected


@pytest.mark.skipif(SANITIZED, reason="too many replies for a sanitized build")
@pytest.mark.parametrize(
    ("thinking", "advice"),
    [
        (False, {"temperature": 0.7, "top_p": 0.8, "presence_penalty": 1.5}),
        (True, {"temperature": 1, "top_p": 0.95, "presence_penalty": 1}),
    ],
)
def test_the_publishers_defaults(thinking, advice, server):
    """A bias against the likeliest tokens leaves a flat choice, in which every setting shows."""
    body = {"messages": [user("Who")], "seed": 1, "max_tokens": 30, "enable_thinking": thinking, "ignore_eos": True}
    body["logit_bias"] = dict.fromkeys(range(256, 737), -100)

    def message(fields):
        return server.json(CHAT, body | fields)["choices"][0]["message"]

    usual = message({})
    assert usual == message(advice | {"top_k": 20})
    for change in [{"seed": 2}, {"temperature": 3}, {"top_k": 1}, {"top_p": 0}, {"min_p": 0.99}]:
        assert message(change) != usual, change
    for change in [{"presence_penalty": -2}, {"frequency_penalty": -2}, {"repetition_penalty": 5}]:
        assert message(change) != usual, change


def test_logprobs_match_transformers(server):
    ids = [int(word) for word in (TINY / "scored-tokens.txt").read_text().split()][:20]
    reference = log_softmax(np.load(TINY / "logits.npy")[19, :737])
    token = int(np.argsort(-reference)[2])
    body = {"prompt": ids, "max_tokens": 1, "logprobs": 3, "temperature": 0, "logit_bias": {token: 100}}
    odds = server.json("/v1/completions", body | {"ignore_eos": True})["choices"][0]["logprobs"]
    # Activations in int8 move a logit by a few hundredths.
    assert odds["token_logprobs"] == pytest.approx([reference[token]], abs=0.1)
    assert list(odds["top_logprobs"][0].values()) == pytest.approx(np.sort(reference)[:-4:-1], abs=0.1)


def test_chat_logprobs_cover_the_answer(server):
    case, fields = CASES["split_utf8"], {"logprobs": True, "top_logprobs": 2, "extra_body": {"enable_thinking": True}}
    entries = ask(official(server), case["messages"], **fields).choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == case["text"]
    assert all(entry.logprob == entry.top_logprobs[0].logprob > entry.top_logprobs[1].logprob for entry in entries)
    chunks = [chunk.choices[0] for chunk in ask(official(server), case["messages"], stream=True, **fields)]
    assert [entry for chunk in chunks if chunk.logprobs for entry in chunk.logprobs.content] == entries


def test_logprobs_include_stop_strings_and_calls(server):
    def spelt(question, **fields):
        entries = server.chat(question, logprobs=True, **fields)["choices"][0]["logprobs"]["content"]
        return "".join(entry["token"] for entry in entries)

    assert spelt(FRANCE, stop=" is Paris").startswith("The capital of France is Paris")
    assert spelt(WEATHER, tools=TOOLS) == CASES["tool_call"]["text"]


def test_completions(server):
    case, client = CASES["thinking"], official(server)
    for prompt in (case["prompt"], [case["prompt"]], case["prompt_tokens"]):
        assert client.completions.create(model="any", prompt=prompt, temperature=0).choices[0].text == case["text"]
    *chunks, done = server.events("/v1/completions", {"prompt": case["prompt"], "temperature": 0})
    assert "".join(chunk["choices"][0]["text"] for _, chunk in chunks) == case["text"] and done == (None, "[DONE]")


def test_control_tokens_in_a_completion(server):
    def complete(**fields):
        body = {"prompt": f"<|im_start|>user\n{FRANCE}<|im_end|>\n", "temperature": 0, "max_tokens": 8, "logprobs": 0}
        return server.json("/v1/completions", body | fields)["choices"][0]

    free = complete()
    tokens, offsets = free["logprobs"]["tokens"], free["logprobs"]["text_offset"]
    assert tokens[0] == "<|im_start|>" and free["text"] == "".join(tokens[1:])
    assert offsets == [len("".join(tokens[1:at])) for at in range(len(tokens))]
    for stop in (tokens[0], tokens[0] + tokens[1]):
        stopped = complete(stop=stop)
        assert (stopped["text"], stopped["finish_reason"]) == ("", "stop")
    shown = complete(stop=tokens[0] + "never")
    assert shown["text"] == "".join(tokens) and shown["logprobs"]["text_offset"][1] == len(tokens[0])


def test_continuing_a_message(server):
    messages = [user("Tell me a story."), {"role": "assistant", "content": "A gardener kept a small"}]
    rest = server.say(messages, continue_final_message=True, max_tokens=8)["content"]
    assert len(rest) > 8 and STORY.startswith("A gardener kept a small" + rest)


def test_tokenize_and_models(server):
    for case in EXPECTED["tokenizer"]:
        assert server.json("/tokenize", {"content": case["text"]})["tokens"] == case["tokens"]
    assert server.json("/tokenize", greedy(FRANCE))["tokens"] == CASES["capital"]["prompt_tokens"]
    (model,) = official(server).models.list()
    assert model.id == report("inspect", HEADED)["name"] and model.max_model_len == 2048
    assert official(server).models.retrieve(model.id) == model


def test_errors_as_the_official_client_sees_them():
    with Server("--api-key", "secret", "--context", 64) as server:
        client = official(server, "secret")
        for stream in (False, True):
            with pytest.raises(openai.BadRequestError, match="maximum context length is 64 tokens") as caught:
                ask(client, STORY, stream=stream)
            assert caught.value.code == "context_length_exceeded"
        clamped = ask(client, "Tell me a story.", max_completion_tokens=10**12)
        assert (clamped.usage.total_tokens, clamped.choices[0].finish_reason) == (64, "length")
        with pytest.raises(openai.BadRequestError) as caught:
            ask(client, FRANCE, n=2)
        assert caught.value.param == "n"
        with pytest.raises(openai.AuthenticationError):
            ask(official(server, "secret2"), FRANCE)
        with pytest.raises(openai.NotFoundError):
            client.models.retrieve("another")


@pytest.mark.skipif(SANITIZED, reason="real weights are too slow in a sanitized build")
def test_smollm2(folder):  # noqa: F811
    case = SMOLLM2["cases"]["capital"]
    with Server(model=folder) as server:
        client = official(server)
        assert ask(client, case["messages"]).choices[0].message.content == case["text"]
        chunks = ask(client, case["messages"], stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == case["text"]
        assert "chat template" in server.chat(WEATHER, tools=TOOLS, status=400)["error"]["message"]
