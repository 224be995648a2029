"""Batching, the queue, disconnects and failures. A gate lets passes through one by one, so nothing here is timed."""

import json
import select
from contextlib import contextmanager

import pytest
from harness import BUILD, CASES, FRANCE
from serving import CHAT, PATIENCE, STORY, Server, events, greedy, streamed, wait_for

CHUNK = 16


@pytest.fixture
def gated(tmp_path):
    gate = tmp_path / "gate"
    env = {"SPRIG_PLUGIN_PATH": BUILD / "tests" / "server" / "gate", "GATE_FILE": gate}

    @contextmanager
    def start(*words):
        with Server("--backend", "gate", "--drafter", "none", "--prefill-chunk", CHUNK, *words, env=env) as server:
            gate.touch()
            server.allow = lambda passes: gate.write_text(gate.read_text() + passes)
            server.open_gate = lambda: gate.unlink(missing_ok=True)
            try:
                yield server
            finally:
                server.open_gate()

    return start


def run_passes(server, count):
    done = server.metrics()["passes_total"]
    server.allow("." * count)
    server.wait_for_metric("passes_total", done + count)


def queued(server, count, body):
    """Sends a request, and waits until the server holds `count` of them."""
    connection = server.send(CHAT, body)
    wait_for(lambda: (now := server.metrics())["requests_running"] + now["requests_waiting"] == count)
    return connection


def finished(connection):
    response = connection.getresponse()
    body = json.loads(response.read())
    connection.close()
    return response.status, body


def test_requests_share_passes_and_overflow_gets_429(gated):
    with gated("--parallel", 3, "--max-pending-requests", 1) as server:
        held = [queued(server, count, greedy("Count to 20.", max_tokens=30)) for count in (1, 2, 3)]
        held.append(queued(server, 4, greedy(FRANCE, max_tokens=1)))
        for stream in (False, True):
            response = server.fetch(CHAT, greedy(FRANCE, stream=stream))
            assert (response.status, response.headers["Retry-After"]) == (429, "1")
        assert server.json("/health") == {"status": "ok"}
        server.open_gate()
        assert [finished(connection)[0] for connection in held] == [200] * 4
        assert server.metrics()["passes_total"] < 50


def test_a_long_prompt_does_not_stall_a_stream(gated):
    with gated() as server:
        stream = queued(server, 1, greedy("Count to 20.", stream=True))
        run_passes(server, 3)
        long = queued(server, 2, greedy(STORY * 2, max_tokens=1))
        before = server.metrics()["generated_tokens_total"]
        run_passes(server, 20)
        server.wait_for_metric("generated_tokens_total", before + 20)
        assert server.metrics()["requests_running"] == 2
        server.open_gate()
        chunks = [data for _, data in events(stream.getresponse())][:-1]
        assert streamed(chunks) == CASES["count"]["text"] and finished(long)[0] == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_closed_socket_stops_its_work_and_the_retry_resumes(stream, gated):
    with gated() as server:
        connection = queued(server, 1, greedy(STORY, stream=stream))
        run_passes(server, 5)
        connection.close()
        server.open_gate()
        server.wait_for_metric("requests_cancelled_total", 1)
        passes = server.metrics()["passes_total"]
        assert passes <= 6
        assert server.chat(STORY, max_tokens=1)["timings"]["cache_n"] == passes * CHUNK


def test_waiting_is_limited_but_is_not_idleness(gated):
    with gated("--parallel", 1, "--pending-timeout-ms", 200, "--idle-timeout", 1) as server:
        first, second = queued(server, 1, greedy(FRANCE)), queued(server, 2, greedy(FRANCE, stream=True))
        assert not select.select([first.sock, second.sock], [], [], 2.2)[0]
        server.open_gate()
        assert finished(second)[1]["error"]["code"] == "queue_timeout"
        assert finished(first)[1]["choices"][0]["message"]["content"] == CASES["capital"]["text"]


def test_a_silent_stream_is_kept_alive(gated):
    with gated("--idle-timeout", 1) as server:
        connection = queued(server, 1, greedy(FRANCE, stream=True))
        response, comments = connection.getresponse(), 0
        while comments < 7:
            line = response.readline()
            assert line
            comments += line == b": keep-alive\n"
        server.open_gate()
        assert streamed([data for _, data in events(response)][:-1]) == CASES["capital"]["text"]


def test_a_backend_failure_fails_everything(gated):
    with gated("--parallel", 4) as server:
        body = greedy("Count to 20.", stream=True) | {"input": "Count to 20."}
        streams = [server.send(path, body) for path in (CHAT, "/v1/messages", "/v1/responses")]
        whole = queued(server, 4, greedy("Count to 20."))
        waiting = queued(server, 5, greedy(FRANCE))
        run_passes(server, 2)
        responses = [stream.getresponse() for stream in streams]
        server.allow("x")
        chat, messages, items = (list(events(response))[-1] for response in responses)
        assert "fell off the bus" in chat[1]["error"]["message"]
        assert (messages[0], messages[1]["error"]["type"], items[0]) == ("error", "api_error", "response.failed")
        assert (finished(whole)[0], finished(waiting)[0]) == (500, 503)
        assert server.json("/health", status=503) == {"status": "unavailable"}
        assert "fell off the bus" in server.chat(FRANCE, status=503)["error"]["message"]


def test_sigterm_answers_every_request(gated):
    with gated("--parallel", 1) as server:
        held = [queued(server, count, greedy(STORY)) for count in (1, 2)]
        server.process.terminate()
        server.open_gate()
        assert [finished(connection)[1]["error"]["code"] for connection in held] == ["shutting_down"] * 2
        server.process.wait(PATIENCE)
