"""Prompt reuse, with drafting on."""

import pytest
from harness import FRANCE, SANITIZED, SHARED
from serving import DRAFTING, STORY, TOOLS, WEATHER, Server, user

LONG = STORY * 5


def reused(server, messages, **fields):
    reply = server.chat(messages, **{"max_tokens": 6} | fields)
    usage = reply["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"], reply["choices"][0]["message"]


@pytest.fixture(params=[None] if SANITIZED else [None, "qwen3.5-4b", "qwen3.8"])
def fresh(request):
    path = SHARED / "data" / "templates" / f"{request.param}.jinja"
    if request.param and not path.exists():
        pytest.skip("the real templates are only in the shared data")
    with Server(*DRAFTING, "--context", 4096, *["--chat-template", path] * bool(request.param)) as server:
        yield server


def test_a_conversation(fresh):
    system = {"role": "system", "content": LONG}
    fields = {"tools": TOOLS, "enable_thinking": True}
    messages = [system, user(FRANCE)]
    share, answer = reused(fresh, messages, **fields)
    assert share == 0
    assert reused(fresh, [system, user("Count to 3.")], **fields)[0] > 0.9, "another conversation"

    messages += [answer, user("Who are you?")]
    assert reused(fresh, messages, **fields)[0] > 0.9, "the next turn"
    messages[-1] = user(WEATHER)
    assert reused(fresh, messages, **fields)[0] > 0.9, "an edited last message"
    for step in range(2):
        call = {"id": str(step), "function": {"name": "get_weather", "arguments": "{}"}}
        messages += [{"role": "assistant", "reasoning_content": "So.", "tool_calls": [call]}]
        messages += [{"role": "tool", "content": f"{step}"}]
        assert reused(fresh, messages, **fields)[0] > 0.9, "a tool loop"
    for count in range(6):
        fresh.chat(f"Count to {count}.", max_tokens=2)
    assert reused(fresh, messages, **fields)[0] > 0.9, "a return after other requests"
    messages += [{"role": "assistant", "content": "Cold."}, user("Hi!")]
    assert reused(fresh, messages, **fields)[0] > 0.9, "a question after the tool loop"
    assert fresh.metrics()["prompt_cache_hits_total"] >= 6


def test_the_end_of_one_long_message_is_edited(server, plain):
    assert reused(server, f"Read this. {STORY * 2} Who are you?")[0] < 0.1
    share, answer = reused(server, f"Read this. {STORY * 2} Count to 3.")
    assert share > 0.9
    assert answer == reused(plain, f"Read this. {STORY * 2} Count to 3.")[1]


def test_cache_prompt_false_reads_the_prompt_anew(server):
    prompt = f"Once more. {STORY}"
    share, answer = reused(server, prompt, cache_prompt=False)
    assert share == 0
    assert reused(server, prompt, cache_prompt=True)[0] > 0.9, "it was kept all the same"
    assert reused(server, prompt, cache_prompt=False) == (0, answer)


def test_the_budget_is_kept():
    """Eight MiB hold a few of this model's states, so the oldest have to go."""
    with Server("--cache-mib", 8) as server:
        for count in range(20):
            server.chat(f"{count} is the number.", max_tokens=1)
        assert reused(server, "19 is the number.")[0] > 0.5
        assert reused(server, "0 is the number.")[0] == 0
