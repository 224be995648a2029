"""Starts the built server, and talks to it as a client would."""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

from harness import BACKENDS, CASES, PROGRAM, TINY, environment  # noqa: E402

HEADED = TINY / "tiny-PQ2_0-MTP-Q8_0.gguf"
DRAFTING = ["--drafter", "mtp", "--draft-tokens", 2]
CHAT = "/v1/chat/completions"
TOOLS = CASES["tool_call"]["tools"]
WEATHER = "What is the weather in Oslo?"
ARGUMENTS = {"city": "Oslo", "days": 1, "metric": True}
STORY = CASES["story"]["text"]
PATIENCE = 120


def user(content):
    return {"role": "user", "content": content}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def events(response):
    """The name and the data of each server-sent event. Decoding is strict, so each is valid UTF-8."""
    name = None
    for line in response:
        key, _, value = line.decode().rstrip("\n").partition(": ")
        if key == "event":
            name = value
        elif key == "data":
            yield name, value if value == "[DONE]" else json.loads(value)
            name = None


def streamed(chunks, key="content"):
    return "".join(choice["delta"].get(key, "") for chunk in chunks for choice in chunk["choices"])


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def send(self, path, body=None, headers=None, method=None):
        """The connection, with its response still to be read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def fetch(self, *request, **options):
        connection = self.send(*request, **options)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def json(self, *request, status=200, **options):
        response = self.fetch(*request, **options)
        assert response.status == status, response.body
        return json.loads(response.body)

    def events(self, path, body):
        response = self.fetch(path, body | {"stream": True})
        assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream"), response.body
        return list(events(response.body.split(b"\n")))

    def chat(self, messages, status=200, **fields):
        return self.json(CHAT, greedy(messages, **fields), status=status)

    def say(self, messages, **fields):
        return self.chat(messages, **fields)["choices"][0]["message"]

    def stream(self, messages, **fields):
        *chunks, last = (data for _, data in self.events(CHAT, greedy(messages, **fields)))
        assert last == "[DONE]"
        return chunks

    def metrics(self):
        lines = self.fetch("/metrics").body.decode().splitlines()
        return {line.split()[0].removeprefix("sprig_"): float(line.split()[1]) for line in lines if line[0] != "#"}

    def wait_for_metric(self, name, value):
        wait_for(lambda: self.metrics()[name] >= value)


def greedy(messages, **fields):
    return {"messages": [user(messages)] if isinstance(messages, str) else messages, "temperature": 0} | fields


class Server(Client):
    """As a context, it must end cleanly on SIGTERM, and with no report from a sanitizer."""

    def __init__(self, *words, model=HEADED, command=(PROGRAM, "serve"), env=None, defaults=None):
        if defaults is None:
            defaults = ["--backend", BACKENDS[0], "--context", 2048] + ["--threads", 1] * (BACKENDS[0] == "cpu")
        self.output = tempfile.NamedTemporaryFile()
        line = [str(word) for word in (*command, model, "--port", 0, *defaults, *words)]
        self.process = subprocess.Popen(line, stderr=self.output, env=environment(env))
        wait_for(lambda: "listening on" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        super().__init__(int(wait_for(lambda: re.search(r"listening on \S+:(\d+)\n", self.log()))[1]))

    def log(self):
        return Path(self.output.name).read_text(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        log = self.log()
        self.output.close()
        assert status == 0 and "Sanitizer" not in log and "runtime error" not in log, log[-8000:]
