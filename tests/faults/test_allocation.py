"""Fails an allocation at every site that a load and a reply reach. The result is the usual one, or says why not."""

import http.client
import json
import os

from harness import BUILD, CASES, FRANCE, MODEL, SANITIZED, TINY, slow, sprig
from serving import CHAT, DRAFTING, HEADED, TOOLS, WEATHER, Server, events, greedy, streamed

PRELOAD = {"LD_PRELOAD": BUILD / "test-bin" / "starve.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}
# Three calls tell apart the users of a helper such as file_alloc. ASan adds a call of its own.
PRELOAD["STARVE_DEPTH"] = 4 if SANITIZED else 6 if os.environ.get("SPRIG_FULL") else 3
SCHEMA = {"properties": {"a": {"enum": ["b", 1]}, "c": {"items": {"$ref": "#"}}}, "required": ["a"]}
REPLY = ["--temperature", 0, "-n", 3, "--json"]


def without_figures(output):
    """A reply need not have been drafted."""
    result = json.loads(output)
    return [result.get(key) for key in ("prompt_tokens", "tokens", "text", "perplexity")]


def starve(folder, *words, checked=True):
    (copies := folder / "copies").mkdir()
    cache = {} if checked else {"SPRIG_CACHE": folder, "XDG_CACHE_HOME": folder}
    done = sprig(*words, "--threads", 1, cwd=folder)
    sprig(*words, "--threads", 1, env=PRELOAD | cache | {"STARVE_FORKS": copies}, cwd=folder)
    wrong, statuses = [], sorted(copies.glob("*.status"))
    for path in statuses:
        status, output, errors, site = (
            path.with_suffix(suffix).read_text(errors="replace") for suffix in (".status", ".out", ".err", ".site")
        )
        if status == "0":
            right = without_figures(output) == without_figures(done.stdout)
        else:
            right = status == "1" and not output and errors.count("sprig: ") == 1 and "memory" in errors
        if not right or "Sanitizer" in errors:
            wrong.append(f"status {status}: {errors}{output}{site}")
    assert len(statuses) > 100
    assert not wrong, f"{len(wrong)} of {len(statuses)} sites:\n" + "\n".join(wrong)


def test_gguf_with_its_head_and_a_pipeline_file(tmp_path):
    (tmp_path / "p.yaml").write_text("drafter: [&d {plugin: mtp, draft_tokens: 2}, lookup]\nsampling: {top_p: 0.5}\n")
    (tmp_path / "m.json").write_text(json.dumps(CASES["tool_call"]), encoding="utf-16")
    starve(tmp_path, "run", HEADED, "-c", "p.yaml", "--set", "context=1K", "--messages", "m.json", "--think", *REPLY)


def test_ninfer_with_an_npz_head(tmp_path):
    starve(tmp_path, "run", TINY / "tiny.ninfer", "--head", TINY / "head-deflated.npz", "-p", "e\u0301\u0323", *REPLY)


def test_folder_with_a_schema(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA))
    starve(tmp_path, "run", TINY / "mlx-4bit", "--json-schema", "s.json", "--system", "Hi", "-p", FRANCE, *REPLY)


@slow
def test_scoring(tmp_path):
    starve(tmp_path, "score", MODEL, "-p", FRANCE, "--logits", os.devnull, "--json")


@slow
def test_the_check_of_a_backend_on_first_use(tmp_path):
    starve(tmp_path, "run", MODEL, "--raw", "-p", "a", *REPLY, checked=False)


def chat_result(body):
    (choice,) = json.loads(body)["choices"]
    return choice["message"]["content"], [call["function"] for call in choice["message"].get("tool_calls", [])]


def stream_result(body):
    *chunks, last = (data for _, data in events(body.split(b"\n")))
    return streamed(chunks) if last == "[DONE]" else None


SHORT = {"temperature": 0, "max_tokens": 3}
REQUESTS = [
    (CHAT, greedy(WEATHER, tools=TOOLS, tool_choice="required", logprobs=True), chat_result),
    (CHAT, greedy(FRANCE, stream=True, stop=["x"], max_tokens=3), stream_result),
    ("/v1/messages", greedy(FRANCE, system="Hi") | SHORT, lambda body: json.loads(body)["content"]),
    ("/v1/responses", {"input": FRANCE} | SHORT, lambda body: json.loads(body)["output"][0]["content"]),
]


def test_the_server_goes_on(tmp_path):
    log = tmp_path / "sites"
    with Server(*DRAFTING, env=PRELOAD | {"STARVE_LOG": log}) as server:
        for path, request, result in REQUESTS:
            expected, failures = result(server.fetch(path, request).body), 0
            while True:
                log.write_text("")
                try:
                    response = server.fetch(path, request)
                except (ConnectionError, http.client.HTTPException):
                    response = None
                site = log.read_text()
                if response and b"out of memory" not in response.body:
                    assert response.status == 200 and result(response.body) == expected, f"{response.body}\n{site}"
                elif response:
                    assert response.status == 500 or "stream" in request, f"{response.body}\n{site}"
                if not site:
                    break
                failures += 1
            log.unlink()
            assert failures and result(response.body) == expected
