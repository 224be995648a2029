"""Flags, limits, keys and malformed requests."""

import json
import resource
import socket
import subprocess

import pytest
from harness import BUILD, CASES, FRANCE, PROGRAM, failure, tiny_file
from serving import CHAT, HEADED, PATIENCE, TOOLS, Server, greedy, user, wait_for

PARIS = CASES["capital"]["text"]
NINFER = [PROGRAM.with_name("ninfer-serve")]


def test_the_model_cards_command_from_an_installation(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True, capture_output=True)
    words = ["--host", "127.0.0.1", "--max-context", 8192, "--kv-dtype", "bf16"]
    with Server(
        *words, model=tiny_file("tiny.ninfer"), command=[tmp_path / "bin" / "ninfer-serve"], defaults=[]
    ) as server:
        assert server.say(FRANCE)["content"] == PARIS
        assert server.json("/v1/models")["data"][0]["max_model_len"] == 8192


def test_ninfers_flags(tmp_path):
    log = tmp_path / "requests.jsonl"
    words = "--spec mtp --draft-tokens 3 --greedy --model-id mine --default-max-tokens 5 --max-concurrency 2 --device 0"
    words += " --kv-capacity auto --no-cuda-graph --prefill-chunk 8 --log-level warning --top-k 0 --max-request-mib 384"
    with Server(*words.split(), "--request-log-jsonl", log, command=NINFER) as server:
        reply = server.chat(FRANCE, temperature=50)
        assert PARIS.startswith(reply["choices"][0]["message"]["content"])
        assert (reply["model"], reply["usage"]["completion_tokens"], reply["timings"]["draft_n"]) == ("mine", 5, 3)
        metrics = server.metrics()
        assert (metrics["draft_tokens_total"], metrics["draft_acceptance_ratio"]) == (3, 1)
        assert json.loads(wait_for(log.read_text))["timings"]["predicted_n"] == 5
        assert "note: --kv-capacity has no effect" in server.log() and "2 x 2048" in server.log()
        assert CHAT not in server.log()


def test_a_full_disk_leaves_whole_lines_in_the_log(tmp_path):
    log, earlier = tmp_path / "requests.jsonl", "{}\n" * 10000
    log.write_text(earlier)
    with Server("--request-log-jsonl", log) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (len(earlier) + 9,) * 2)
        assert server.say(FRANCE)["content"] == PARIS
        wait_for(lambda: "the request log cannot be written" in server.log())
    assert log.read_text() == earlier


def test_no_log_quotes_a_malformed_body(tmp_path):
    log, bodies = tmp_path / "requests.jsonl", [b'{"a": "my pin\n"}', b'{"a" "my pin"}', b'{"a": "my pin\\uD8"}']
    with Server("--request-log-jsonl", log) as server:
        for body in bodies:
            assert "at byte" in server.json(CHAT, body, status=400)["error"]["message"]
        wait_for(lambda: log.read_text().count("not JSON") == len(bodies))
        assert "my pin" not in log.read_text() + server.log()


@pytest.mark.parametrize("words", ["--vision", "--spec dflash", "--kv-dtype fp8", "--port 70000", "--log-level loud"])
def test_refused_flags(words):
    assert words.split()[0] in failure("serve", HEADED, *words.split(), status=2)


def test_a_port_in_use(server):
    assert "in use" in failure("serve", HEADED, "--port", server.port)


def test_loopback_and_no_cors_by_default(server):
    assert "listening on http://127.0.0.1:" in server.log()
    for method in ("GET", "OPTIONS"):
        response = server.fetch("/v1/models", method=method, headers={"Origin": "http://localhost"})
        assert not any(name.lower().startswith("access-control") for name in response.headers)


def test_keys_cors_and_limits():
    with Server("--cors", "--max-request-mib", 1, "--idle-timeout", 1, env={"SPRIG_API_KEY": "secret"}) as server:
        idle = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        idle.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 10\r\n\r\n{")
        key = {"x-api-key": "secret"}
        for path in ("/v1/models", "/metrics", "/unknown"):
            for headers in ({}, {"x-api-key": "secre"}, {"Authorization": "secret"}, {"Authorization": "Bearer "}):
                assert server.fetch(path, headers=headers).status == 401
        assert server.json("/v1/messages", {}, status=401)["error"]["type"] == "authentication_error"
        assert server.json("/health") == {"status": "ok"} and server.fetch("/").status == 200
        assert server.fetch("/metrics", headers={"Authorization": "bearer secret"}).status == 200

        preflight = server.fetch(CHAT, method="OPTIONS", headers={"Access-Control-Request-Headers": "authorization"})
        assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
        assert server.fetch(CHAT, greedy(FRANCE), key).headers["Access-Control-Allow-Origin"] == "*"

        large = b" " * (2 << 20)
        for body, more in [(large, {}), (iter([large]), {}), (b"", {"Content-Length": 1 << 40})]:
            assert server.json(CHAT, body, key | more, status=413)["error"]["code"] == "request_too_large"
        assert idle.recv(1) == b""
        idle.close()


def test_paths_and_methods(server):
    assert server.json("/v1/embeddings", {}, status=404)["error"]["code"] == "not_found"
    assert server.fetch(CHAT).status == 405
    assert server.fetch("/%ff%0a").status == 404
    assert server.fetch("/v1/v1/models?x=1").status == 200
    connection = server.send("/health")
    for _ in range(2):
        assert connection.getresponse().read()
        connection.request("POST", CHAT, json.dumps(greedy(FRANCE, stream=True)))
    connection.close()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not JSON"),
        (b'{"messages": ["\xff"]}', "not JSON"),
        (b"[]", "must be a JSON object"),
        (b"[" * 5000, "more than 100 deep"),
        (b"[" + b"0," * (1 << 20) + b"0]", "more than 1048576 values"),
        (b"{}", "'messages' is required"),
        (b"9" * 20, "must be a JSON object"),
        (b"[0" + b"9" * 20 + b"]", "not JSON"),
        (b"[" + b"9" * 20 + b", x]", "at byte 24"),
        (json.dumps([2**64] * (2**16 + 1)).encode(), "too big integer"),
        (b'["\\ud83', "not JSON"),
    ],
    ids=range(11),
)
def test_malformed_bodies(body, words, server):
    assert words in server.json(CHAT, body, status=400)["error"]["message"]


def test_arguments_in_strings_share_one_limit(server):
    call = {"function": {"name": "f", "arguments": json.dumps({"a": [0] * (1 << 18)})}}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call, call]}] * 2
    assert "1048576 values in all" in server.json(CHAT, {"messages": messages}, status=400)["error"]["message"]


def test_wide_integers_come_back_as_they_were_sent(server):
    schema = {"type": "object", "examples": [2**64 + 1, -(10**400), {"\uffff": "7"}, '{"\uffff":"' + "9" * 20 + '"}']}
    tools = [{"type": "function", "name": "f", "parameters": schema}]
    made = server.json("/v1/responses", {"input": FRANCE, "tools": tools, "max_output_tokens": 1})
    for response in (made, server.json(f"/v1/responses/{made['id']}")):
        assert response["tools"][0]["parameters"] == schema
    assert server.chat(FRANCE, max_tokens=2**64)["choices"][0]["finish_reason"] == "stop"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("messages", []),
        ("messages", [1]),
        ("messages", [{"role": "robot", "content": "Hi"}]),
        ("messages", [user(7)]),
        ("messages", [user([{"type": "text"}])]),
        ("messages", [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "no"}}]}]),
        ("temperature", -1),
        ("temperature", "hot"),
        ("top_p", 1.5),
        ("top_k", 1.5),
        ("seed", "one"),
        ("max_tokens", -2),
        ("stream", "yes"),
        ("stop", [1]),
        ("stop", ["a"] * 17),
        ("logit_bias", {"999999": 1}),
        ("logit_bias", {"-1": 1}),
        ("logit_bias", {"1": 101}),
        ("top_logprobs", 21),
        ("reasoning_effort", "extreme"),
        ("tools", [{"type": "function"}]),
        ("tools", [TOOLS[0] | {"type": "custom"}]),
        ("tool_choice", "required"),
        ("tool_choice", "sometimes"),
        ("response_format", {"type": "yaml"}),
        ("modalities", ["audio"]),
        ("functions", [{"name": "f"}]),
    ],
)
def test_a_wrong_field_is_named(name, value, server):
    assert server.json(CHAT, greedy(FRANCE) | {name: value}, status=400)["error"]["param"] == name


def test_a_seed_is_signed(server):
    assert "signed 64-bit" in server.chat(FRANCE, seed=2**63, status=400)["error"]["message"]


def test_images_and_ignored_fields(server):
    image = [user([{"type": "image_url", "image_url": {"url": "data:,"}}])]
    assert server.chat(image, status=400)["error"]["code"] == "vision_disabled"
    ignored = {"store": True, "user": "u", "metadata": {}, "prompt_cache_key": "k", "novelty": 1, "n": 1, "stop": None}
    assert server.say(FRANCE, **ignored)["content"] == PARIS
