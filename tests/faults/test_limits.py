"""The limits on settings, input files and the server that other tests leave out, under a cap on memory and time."""

import json
import socket

import pytest
from caps import capped
from harness import FRANCE, MODEL, PROGRAM, failure, slow, sprig
from serving import CHAT, PATIENCE, Server, greedy, wait_for

MIB = 1 << 20
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
HEADS = "".join(f"  {'0' * i}: {{head: *m}}\n" for i in range(1, 900))
PIPELINES = {
    "larger than 1 MB": "#" * (MIB + 1),
    "more than 4096 keys and values": LAUGHS,
    "more than 1 MB of text, counting each alias": f"model: &m {'m' * 600_000}\ndrafter:\n{HEADS}",
    "nested more than 16 deep": "[" * (MIB - 1),
    "more than 16 plugins": json.dumps({"drafter": [f"d{i}" for i in range(17)]}),
    "more than 16 folders": json.dumps({"plugin_path": ["a"] * 17}),
    "is not a plugin's name": f"backend: {'b' * 65}",
}


@pytest.mark.parametrize("cause", PIPELINES)
def test_pipeline_files(cause, tmp_path):
    (tmp_path / "p.yaml").write_text(PIPELINES[cause])
    assert cause in failure("plugins", "-c", tmp_path / "p.yaml", capped=True)


def test_installed_plugins(tmp_path):
    for i in range(257):
        (tmp_path / f"{i}.yaml").write_text(f"name: p{i}\nkind: drafter\nlibrary: none.so")
    assert "more than 256 plugins" in failure("plugins", env={"SPRIG_PLUGIN_PATH": tmp_path}, capped=True)


@pytest.mark.parametrize(
    ("words", "stdin", "status", "cause"),
    [
        (["run", MODEL, "--prompt-file", "/dev/zero"], "", 1, "the limit is 64 MiB"),
        (["run", MODEL, "--messages", "-"], "[" * 2049, 1, "maximum parsing depth"),
        (["run", MODEL, "--messages", "-"], "/*" * MIB, 1, "not valid JSON"),
        (["serve", MODEL, "--port", 0, "--set", "server.parallel=65"], "", 2, "from 1 to 64"),
        (["pull", "hf:a/b/" + "c" * 512], "", 1, "not of the form"),
        (["compare", "cpu", "cpu", MODEL, "--repeat", 101], "", 2, "from 1 to 100"),
        (["compare", "cpu", "cpu", MODEL, "-n", 4097], "", 2, "from 2 to 4096"),
        (["compare", "cpu", "cpu", MODEL, "--depth", "1025K"], "", 2, "--depth takes"),
        (["compare", "cpu", "cpu", MODEL, "--depth", ",".join(map(str, range(900, 917)))], "", 2, "--depth takes"),
        (["compare", "cpu", "cpu", MODEL, "--prompts", "-"], "a\n" * MIB, 1, "the limit is 64"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_commands(words, stdin, status, cause):
    assert cause in failure(*words, stdin=stdin, status=status, capped=True)


def test_a_long_line_in_a_chat():
    assert (
        "a line is over 64 MiB"
        in sprig("chat", MODEL, "--context", 64, stdin=b"a" * 65 * MIB, status=1, capped=True).stderr
    )


def small_server(*words, mebibytes=512):
    return Server("--no-prefix-reuse", *words, model=MODEL, command=capped(PROGRAM, "serve", mebibytes=mebibytes))


def test_request_bodies():
    tool = {"type": "function", "function": {"name": "f" * 257}}
    with small_server() as server:
        for body, status, cause in [
            (b"[" * MIB, 400, "more than 100 deep"),
            (b"[" + b"[]," * 8 * MIB, 400, "more than 1048576 values"),
            (b" " * (32 * MIB + 1), 413, "larger than 32 MiB"),
            (greedy(FRANCE, stop=["a"] * 17), 400, "more than 16 strings"),
            (greedy(FRANCE, stop="a" * 1025), 400, "up to 1024 bytes"),
            (greedy(FRANCE, tools=[tool]), 400, "up to 256 bytes"),
        ]:
            assert cause in server.json(CHAT, body, status=status)["error"]["message"]


def test_bodies_in_progress():
    with small_server("--max-request-mib", 1) as server:
        held = [server.send(CHAT, b" " * (MIB - 1), {"Content-Length": MIB}) for _ in range(8)]
        wait_for(lambda: server.fetch("/tokenize", {"content": "Hello"}).status == 429)
        held.pop().close()
        wait_for(lambda: server.fetch("/tokenize", {"content": "Hello"}).status == 200)


def test_connections():
    """The cap allows for each one's stack, which counts in full though it is hardly touched."""

    def is_served(connection):
        try:
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n")
            return connection.recv(4096).startswith(b"HTTP/1.1 200")
        except ConnectionError:
            return False

    with small_server("--idle-timeout", 3600, mebibytes=512 * 9) as server:
        connections = []
        for count in range(513):
            connections.append(socket.create_connection(("127.0.0.1", server.port), PATIENCE))
            assert is_served(connections[-1]) == (count < 512)


@slow
def test_the_size_of_a_reply():
    with small_server(mebibytes=2048) as server:
        reply = server.json("/tokenize", {"content": "\n1" * 10 * MIB}, status=500)
        assert "the limit of 64 MiB" in reply["error"]["message"]
