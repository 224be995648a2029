"""configs/haproxy.cfg, in front of two servers that are told apart by their model's name."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import pytest
from harness import ROOT, SANITIZED
from serving import CHAT, PATIENCE, Client, Server, streamed, user

HAPROXY = shutil.which("haproxy", path=os.environ.get("PATH", "") + ":/usr/sbin")
REPLY = {"role": "assistant", "content": "Yes."}
SYSTEM = {"role": "system", "content": "Be brief."}

pytestmark = [
    pytest.mark.skipif(not HAPROXY, reason="HAProxy is not installed"),
    pytest.mark.skipif(SANITIZED, reason="the configuration is the same in a sanitized build"),
]


@pytest.fixture
def cluster():
    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as front:
        servers = [stack.enter_context(Server("--model-id", name, "--default-max-tokens", 2)) for name in "12"]
        addresses = {f"SPRIG_{i + 1}": f"127.0.0.1:{server.port}" for i, server in enumerate(servers)}
        env = os.environ | addresses | {"SPRIG_BIND": f"fd@{front.fileno()}"}
        proxy = subprocess.Popen([HAPROXY, "-f", ROOT / "configs" / "haproxy.cfg"], env=env, pass_fds=[front.fileno()])
        stack.callback(proxy.wait, PATIENCE)
        stack.callback(proxy.terminate)
        yield Client(front.getsockname()[1]), servers


def turns(first):
    return [[first], [first, REPLY, user("More")], [first, REPLY, user("More"), REPLY, user("Again")]]


def test_conversations_are_spread_and_stay(cluster):
    proxy, _ = cluster

    def parts(n):
        return user([{"type": "text", "text": f"Topic {n}"}])

    kinds = [
        lambda n: [(CHAT, {"messages": said}) for said in turns(user(f"Topic {n}"))],
        lambda n: [(CHAT, {"messages": [SYSTEM, *said]}) for said in turns(parts(n))],
        lambda n: [("/v1/messages", {"system": "Be brief.", "messages": said}) for said in turns(parts(n))],
        lambda n: [("/v1/responses", {"input": [SYSTEM, *said]}) for said in turns(user(f"Topic {n}"))],
        lambda n: [("/v1/responses", {"input": text, "prompt_cache_key": f"key {n}"}) for text in "abc"],
        lambda n: [(CHAT, {"messages": [user(text)]}, {"x-session-id": f"key {n}"}) for text in "abc"],
    ]
    for index, kind in enumerate(kinds):
        homes = ["".join(proxy.json(*request)["model"] for request in kind(n)) for n in range(8)]
        assert set(homes) == {"111", "222"}, index
    assert streamed(proxy.stream("Count to 3.", max_tokens=20)) == "1, 2, 3."


def test_stored_responses_are_found(cluster):
    proxy, _ = cluster
    for n in range(8):
        first = proxy.json("/v1/responses", {"input": f"Topic {n}"})
        second = proxy.json("/v1/responses", {"input": "More", "previous_response_id": first["id"]})
        assert proxy.json(f"/v1/responses/{second['id']}")["model"] == first["model"]


def test_a_dead_server_is_routed_around(cluster):
    proxy, servers = cluster
    assert {proxy.chat(f"Topic {n}")["model"] for n in range(8)} == {"1", "2"}
    servers[0].process.terminate()
    servers[0].process.wait(PATIENCE)
    assert {proxy.chat(f"Topic {n}")["model"] for n in range(8)} == {"2"}
