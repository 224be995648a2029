"""Servers as sides. The mock's speeds are scripted, so every verdict here is fixed."""

import json
import math
import random

import pytest
from harness import MODEL, TINY, failure, log_softmax, logits, report, sprig
from mock_server import MockServer
from serving import HEADED, Server
from sides import PLUGINS, STORY, heavy

BRIEF = ["-n", 16, "-p", STORY["messages"][0]["content"]]
WORDS = b"once upon a time there was a very small tree in a pot by the window".split()


def steps(changes=None, chance=0.9):
    """A reply whose second choice is always " or"."""
    reply = [[(b" " + word, math.log(chance)), (b" or", math.log(0.99 - chance))] for word in WORDS]
    return [(changes or {}).get(i, step) for i, step in enumerate(reply)]


@pytest.fixture
def log():
    return []


@pytest.fixture
def serve(log):
    servers = []

    def start(reply=None, **settings):
        servers.append(MockServer(reply or steps(), log, **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def noisy(rate, seed):
    source = random.Random(seed)
    return [rate * source.lognormvariate(0, 0.04) for _ in range(100)]


def test_a_server_and_its_twin_show_no_clear_difference(serve):
    a, b = serve(rates=noisy(100, 1)), serve(rates=noisy(100, 2))
    result = report("compare", a.url, b.url + "/v1/", *BRIEF)
    low, high = result["decode_interval"]
    assert low < 1 < high and result["decode_ratio"] != 1 and not result["decode_clear"]
    assert result["winner"] is None and (result["top1_agreement"], result["mean_kl"]) == (1, 0)
    assert sprig("compare", a.url, b.url, *BRIEF).stdout.endswith("no clear difference in decoding speed.\n")


def test_the_faster_server_wins_on_alternated_fresh_prompts(serve, log):
    a, b = serve(rates=[100]), serve(rates=[150])
    result = report("compare", a.url, b.url + "/v1/chat/completions", *BRIEF, "--repeat", 4)
    assert result["winner"] == "b" and result["verdict"] == "B wins: B decodes 1.50 times as fast as A."
    assert [result["b"][key] for key in ("prefill_tps", "decode_tps", "acceptance")] == [500, 150, 0.75]
    assert result["b"]["model"] == "mock" and result["b"]["memory_bytes"] is None and result["same_device"] is None
    timed = [(server, body) for server, _, body in log if body and body["ignore_eos"] and body["max_tokens"] == 16]
    assert [server for server, _ in timed] == [a, b, b, a, a, b, b, a]
    prompts = [body["messages"][0]["content"] for _, body in timed]
    assert prompts[::2] == prompts[1::2] and prompts[0] != prompts[2]


def test_a_faster_server_with_other_answers_does_not_win(serve):
    wrong = steps({9: [(b" cat", math.log(0.9)), (b" dog", math.log(0.09))]})
    result = report("compare", serve().url, serve(wrong, rates=[300]).url, *BRIEF)
    assert result["decode_clear"] and result["decode_ratio"] == pytest.approx(3)
    assert result["winner"] is None and result["a"]["standing"] == result["b"]["standing"] == "unsettled"
    assert result["top1_agreement"] == 0.9 and result["first_difference"]["token"] == 9
    assert result["first_difference"]["b"].startswith(" cat")


def test_an_excerpt_that_ends_inside_a_character_keeps_the_others(serve):
    wrong = steps({9: [("一棵很小的树木".encode(), math.log(0.9))]})
    result = report("compare", serve().url, serve(wrong).url, *BRIEF, "--repeat", 1)
    assert result["first_difference"]["b"] == "一棵很小的?"


def test_the_same_words_with_other_probabilities_are_not_agreement(serve):
    result = report("compare", serve().url, serve(steps(chance=0.6), rates=[300]).url, *BRIEF)
    assert result["mean_kl"] == pytest.approx(0.9 * math.log(0.9 / 0.6) + 0.09 * math.log(0.09 / 0.39))
    assert result["top1_agreement"] == 1 and result["winner"] is None


@pytest.mark.parametrize("refused", [set(), {"logprobs"}])
def test_parting_at_a_near_tie_is_agreement(serve, refused):
    tie = [(b" tree", math.log(0.51)), (b" thing", math.log(0.48))]
    swapped = [(b" thing", math.log(0.51)), (b" tree", math.log(0.48))]
    result = report("compare", serve(steps({9: tie})).url, serve(steps({9: swapped}), rates=[50], refused=refused).url)
    assert result["agree"] and result["winner"] == "a" and result["first_difference"]["token"] == 9
    assert (result["mean_kl"] is None) == bool(refused)


def test_a_bare_server_is_told_what_could_not_be_compared(serve):
    bare = serve(has_timings=False, has_usage=False, refused={"logprobs", "ignore_eos"})
    result = report("compare", serve().url, bare.url, *BRIEF)
    assert result["agree"] and result["b"]["first_token_seconds"] > 0
    assert result["top1_agreement"] is result["b"]["prefill_tps"] is result["b"]["acceptance"] is None
    for missing in ("`timings`", "`usage`", "`logprobs`", "own fields", "device"):
        assert any(missing in note for note in result["notes"]), missing
    assert "needs the prompt's length" in sprig("compare", bare.url, bare.url, "--depth", 512, status=1).stderr


def test_the_time_of_tokens_without_text_counts(serve):
    quiet = serve(steps({i: [(b"", 0)] for i in range(8, 16)}), has_timings=False, ends_late=True)
    assert report("compare", serve().url, quiet.url, *BRIEF, "--repeat", 1)["b"]["decode_tps"] < 500


def test_a_stream_that_comes_in_one_burst_is_not_timed(serve):
    buffered = serve(has_timings=False, write_bytes=1 << 20)
    result = report("compare", serve(write_bytes=1 << 20).url, buffered.url, *BRIEF)
    assert result["b"]["prefill_tps"] is result["b"]["decode_tps"] is result["winner"] is None
    assert result["a"]["decode_tps"] == 100 and result["b"]["first_token_seconds"] > 0
    (warning,) = [note for note in result["notes"] if note.startswith("warning")]
    assert "B has replies that came in a burst" in warning and "B's speed is not known" in result["verdict"]


@pytest.mark.parametrize(("tokens", "is_burst"), [(2, False), (16, True)])
def test_a_reply_of_one_piece_is_a_burst_only_if_it_is_long(tokens, is_burst, serve):
    usage = {"prompt_tokens": 20, "completion_tokens": tokens}
    event = {"choices": [{"delta": {"content": "Paris"}, "finish_reason": "stop"}], "usage": usage}
    short = serve(raw=(200, f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode()))
    result = report("compare", serve().url, short.url, *BRIEF, "--repeat", 1)
    assert result["b"]["decode_tps"] is None
    assert any("in a burst" in note for note in result["notes"]) == is_burst


def test_a_round_without_a_sample_says_so(serve):
    done = sprig("compare", serve().url, serve(steps()[:1]).url, *BRIEF, "--repeat", 1)
    assert "A decodes 100.0 tokens/s, and B could not be timed" in done.stderr and "too short" in done.stderr


def test_depth_is_found_from_the_servers_counts(serve):
    result = report("compare", serve().url, serve().url, *BRIEF, "--depth", "512,8K", "--repeat", 1)
    assert [0 <= row["depth"] - row["a"]["context"] <= 8 for row in result["rows"]] == [True, True]


@pytest.fixture
def crawling_twin(serve, tmp_path):
    """Answers as the tiny model does, and is slower than any machine could be."""
    ids = tmp_path / "ids.txt"
    ids.write_text(" ".join(map(str, STORY["prompt_tokens"] + STORY["tokens"][:15])))
    rows = log_softmax(logits(MODEL, ids, tmp_path, "--threads", 1)[-16:])
    vocabulary = json.loads((TINY / "mlx-4bit" / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    spelling = {i: token.replace("\u0120", " ").replace("\u010a", "\n").encode() for token, i in vocabulary.items()}
    reply = [[(spelling.get(i, b""), row[i]) for i in (-row).argsort()[:5].tolist()] for row in rows]
    return serve(reply, rates=[1e-99], prompt_tokens=len(STORY["prompt_tokens"]))


def test_a_pipeline_beats_a_slower_server_with_the_same_model(crawling_twin):
    result = report("compare", "cpu", crawling_twin.url, MODEL, *BRIEF, "--threads", 1, "--repeat", 3)
    assert result["agree"] and result["compared_tokens"] == 16 and result["first_difference"] is None
    assert result["top1_agreement"] == 1 and result["mean_kl"] < 1e-3 and result["winner"] == "a"


@heavy
def test_a_wrong_backend_does_not_win_however_much_faster_it_is(crawling_twin):
    options = ["--threads", 1, "--repeat", 3, "--set", "backend.skip=window"]
    result = report("compare", "hasty", crawling_twin.url, MODEL, *BRIEF, *options, env=PLUGINS)
    assert result["decode_clear"] and result["decode_ratio"] < 1
    assert result["a"]["standing"] == "wrong" and result["winner"] is None


def test_device_0_wins_over_a_file_and_needs_no_backend_that_takes_a_device(tmp_path):
    (config := tmp_path / "pipeline").write_text("backend: {plugin: hasty, device: 1}")
    with Server("-c", config, "--device", 0, "--threads", 1, "--context", 64, model=MODEL, env=PLUGINS, defaults=[]):
        pass
    for name in ("cuda", "vulkan"):
        (tmp_path / f"{name}.yaml").write_text(f"{{name: {name}, kind: backend, library: absent.so, explicit: true}}")
    with Server("--backend", "cpu", "--device", 0, model=MODEL, env={"SPRIG_PLUGIN_PATH": tmp_path}) as server:
        assert '"device"' not in server.log()


@heavy
def test_a_pipeline_against_a_server_with_another_model(serve):
    result = report("compare", "cpu", serve(rates=[1e9]).url, MODEL, *BRIEF, "--threads", 1, "--repeat", 2)
    assert (result["a"]["standing"], result["b"]["standing"], result["winner"]) == ("right", "unsettled", None)
    assert result["mean_kl"] > 1 and any("templates or tokenizers differ" in note for note in result["notes"])


@heavy
def test_sprig_serve_is_a_side_against_a_pipeline_or_itself():
    with Server("--draft-tokens", 2) as server:
        result = report("compare", "cpu", server.url, HEADED, *BRIEF, "--threads", 1, "--repeat", 1)
        cut = report("compare", "cpu", server.url, HEADED, "-n", 7, "-p", "Say hello in Chinese.", "--repeat", 1)
        twice = report("compare", server.url, server.url, *BRIEF, "--repeat", 2)
    assert result["agree"] and result["compared_tokens"] == 16 and result["top1_agreement"] == 1
    assert cut["agree"] and cut["first_difference"] is None, "its last token is half a character"
    assert result["mean_kl"] < 1e-6 and result["b"]["acceptance"] > 0.5 and result["b"]["model"] == HEADED.stem
    assert result["notes"] == twice["notes"] == ["note: a server's device and memory cannot be seen from here"]
    assert all(rate > 0 for side in "ab" for rate in twice[side]["rounds"]["prefill_tps"])


def test_two_noisy_rounds_are_called_too_few(serve):
    done = sprig("compare", serve(rates=[100]).url, serve(rates=[50, 200, 90]).url, *BRIEF, "--repeat", 2)
    assert "no clear difference (too few rounds)" in done.stdout


def test_a_small_ratio_keeps_its_digits(serve):
    done = sprig("compare", serve(rates=[1000]).url, serve(rates=[2.5]).url, *BRIEF, "--repeat", 2)
    assert "0.0025 (0.0025-0.0025)" in done.stdout


def test_each_server_gets_its_own_key_and_never_the_hubs(serve, log):
    a, b, others = serve(key="one"), serve(key="two"), {"HF_TOKEN": "hub", "OPENAI_API_KEY": "paid"}
    assert "--api-key" in failure("compare", a.url, b.url, env=others)
    assert [headers["Authorization"] for _, headers, _ in log] == [None]
    log.clear()
    done = sprig("compare", a.url, b.url, *BRIEF, "--api-key", "one", "--api-key", "two", "--server-model", "mine")
    assert {(server, headers["Authorization"]) for server, headers, _ in log} == {(a, "Bearer one"), (b, "Bearer two")}
    assert {body["model"] for _, _, body in log} == {"mine"} and "two" not in done.stdout + done.stderr
    sprig("compare", a.url, a.url, *BRIEF, env={"SPRIG_API_KEY": "one"})
    assert "secret" not in failure("compare", a.url.replace("//", "//user:secret@"), a.url, status=2)
    assert "one line" in failure("compare", a.url, a.url, "--api-key", "a\r\nb: c", status=2)


BROKEN = {
    "HTTP 500: out of memory": (500, b'{"error": {"message": "out of\\nmemory"}}'),
    "HTTP 307": (307, b""),
    "not an event stream": (200, b"<html></html>"),
    "not JSON": (200, b"data: {\n\n"),
    "depth": (200, b"data: " + b"[" * 5000 + b"\n\n"),
    "ended before the reply": (200, b'data: {"choices": [7], "timings": 3, "usage": []}\n\n'),
    "the server failed: lost": (200, b'data: {"error": "lost"}\n\n'),
    "answer is too long": (200, (b":" * 1023 + b"\n") * (65 << 10)),
    "too long": (200, b"data: " + b"x" * (5 << 20)),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_server_gets_one_line(serve, log, message):
    url = serve(raw=BROKEN[message]).url
    line = failure("compare", url, url)
    assert message in line and url in line and len(log) == 2


def test_a_silent_server_times_out(serve):
    url = serve(stalls=True).url
    assert "--timeout" in failure("compare", url, url, "--timeout", 1)
