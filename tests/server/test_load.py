"""Mixed requests from 16 clients, some malformed and some abandoned. Build with ThreadSanitizer to look for races."""

import json
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CASES, SANITIZED
from serving import CHAT, DRAFTING, TOOLS, WEATHER, Server, greedy, streamed, user, wait_for

REQUESTS = 2000 if os.environ.get("SPRIG_FULL") else 96 if SANITIZED else 480
KNOWN = [CASES[name] for name in ("capital", "split_utf8", "json")]
ODD_VALUES = [None, True, -1, 0.5, 1e300, "", "\0", "auto", [], [None], [[]], {}, {"type": "x"}]
CALL = {"id": "1", "function": {"name": "get_weather", "arguments": "{}"}}
RICH = {
    CHAT: {
        "messages": [user([{"type": "text", "text": "Hi"}]), {"role": "assistant", "tool_calls": [CALL]}]
        + [{"role": "tool", "tool_call_id": "1", "content": "7"}] * 2,
        "tools": TOOLS,
        "tool_choice": {"type": "function", "function": {"name": "get_weather"}},
        "stop": ["a"],
        "logprobs": True,
        "logit_bias": {"1": 1},
        "chat_template_kwargs": {"enable_thinking": True},
    },
    "/v1/completions": {"prompt": [1, 2], "logprobs": 2, "response_format": {"type": "json_object"}},
    "/v1/messages": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            user("Hi"),
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
            user([{"type": "tool_result", "tool_use_id": "1", "content": "7"}]),
        ],
        "tools": [{"name": "f", "input_schema": {"type": "object"}, "strict": True}],
        "thinking": {"type": "enabled", "budget_tokens": 2},
    },
    "/v1/responses": {
        "input": [
            user("Hi"),
            {"type": "reasoning", "content": [{"text": "So."}]},
            {"type": "custom_tool_call", "call_id": "1", "name": "c", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "1", "output": "7"},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "c", "format": {}}]}],
        "tool_choice": {"type": "custom", "name": "c"},
    },
}


def spoilt(value, rng):
    """With one part, at any depth, replaced."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    copy, place = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[place] = spoilt(value[place], rng)
    return copy


def visit(server, seed):
    rng = random.Random(seed)
    case, path, kind = rng.choice(KNOWN), rng.choice(list(RICH)), rng.randrange(10)
    if kind == 0:
        assert server.say(case["messages"])["content"] == case["text"]
    elif kind == 1:
        assert streamed(server.stream(case["messages"])) == case["text"]
    elif kind == 2:
        assert server.json("/v1/messages", greedy(case["messages"]))["content"][0]["text"] == case["text"]
    elif kind == 3:
        last = server.events("/v1/responses", {"input": case["messages"], "temperature": 0})[-1][1]
        assert last["response"]["output"][0]["content"][0]["text"] == case["text"]
    elif kind == 4:
        connection = server.send(CHAT, greedy(f"{seed} {WEATHER}", tools=TOOLS, stream=bool(seed % 2), max_tokens=50))
        if seed % 4 == 1:
            connection.getresponse().close()
        connection.close()
    elif kind == 5:
        text = json.dumps(RICH[path]).encode()
        server.send(path, text[:20], {"Content-Length": len(text)}).close()
        assert server.json(path, text[: rng.randrange(len(text))], status=400)["error"]["message"]
    else:
        body = json.dumps(spoilt(RICH[path] | {"stream": bool(seed % 2)}, rng)).encode()
        response = server.fetch(path, body)
        assert response.status in (200, 400), (body, response.body)


def resident_megabytes(server):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def test_mixed_load():
    words = [
        "--max-pending-requests",
        64,
        "--default-max-tokens",
        30,
        "--cache-mib",
        16,
        "--response-store-max-records",
        8,
    ]
    with Server(*DRAFTING, *words) as server, ThreadPoolExecutor(16) as pool:
        sizes = []
        for seeds in (range(REQUESTS // 2), range(REQUESTS // 2, REQUESTS)):
            list(pool.map(lambda seed: visit(server, seed), seeds))
            wait_for(lambda: (now := server.metrics())["requests_running"] + now["requests_waiting"] == 0)
            sizes.append(resident_megabytes(server))
        assert server.metrics()["requests_failed_total"] == 0 < server.metrics()["requests_cancelled_total"]
        # Sanitizers hold on to freed memory, and report leaks at exit. Otherwise the slack is for idle threads' stacks.
        assert SANITIZED or sizes[1] < sizes[0] + 4, sizes
