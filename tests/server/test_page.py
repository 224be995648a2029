"""The chat page, in headless Chromium. SPRIG_SCREENSHOT names a PNG file to write."""

import base64
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import CASES, FRANCE, SANITIZED, TINY
from serving import DRAFTING, PATIENCE, STORY, WEATHER, Server, wait_for

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --disable-background-networking --no-proxy-server"
)

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
    pytest.mark.skipif(SANITIZED, reason="the page is the same in a sanitized build"),
]


class Browser:
    """Speaks the DevTools protocol, which Chromium reads from descriptor 3 and writes to 4."""

    def __init__(self, profile):
        words = [CHROMIUM, *FLAGS.split(), "--remote-debugging-pipe", f"--user-data-dir={profile}", "about:blank"]
        words += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=900,760"]
        line = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *words]
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.numbers, self.unread, self.requested, self.session = itertools.count(1), b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Network.enable")

    def call(self, method, **params):
        number = next(self.numbers)
        self.process.stdin.write(
            json.dumps({"id": number, "method": method, "params": params} | self.session).encode() + b"\0"
        )
        while True:
            while b"\0" not in self.unread:
                more = self.process.stdout.read(1 << 16)
                assert more, "Chromium has ended"
                self.unread += more
            text, self.unread = self.unread.split(b"\0", 1)
            message = json.loads(text)
            if message.get("method") == "Network.requestWillBeSent":
                self.requested.append(message["params"]["request"]["url"])
            if message.get("id") == number:
                return message["result"]

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll('{selector}')].map(each => each.textContent)")

    def open(self, url):
        self.call("Page.navigate", url=url)
        wait_for(lambda: any(self.texts("#model")))

    def ask(self, question):
        self.evaluate(f"$('text').value = {json.dumps(question)}; $('send').click()")
        wait_for(lambda: self.texts("#send") == ["Send"])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("profile"))
    yield opened
    opened.process.terminate()
    opened.process.wait(PATIENCE)


def test_a_conversation(browser):
    with Server(*DRAFTING, "--greedy") as server:
        browser.open(server.url)
        browser.ask("Tell me a story.")
        assert browser.texts(".answer") == [STORY]
        assert 0 < len("".join(browser.texts(".answer .drafted"))) < len(STORY)
        browser.evaluate("$('thinking').value = 'true'")
        browser.ask(FRANCE)
        assert browser.texts(".reasoning")[1]
        figures = browser.texts(".figures")[1]
        assert "tokens/s" in figures and "drafts accepted" in figures and "(0 cached)" not in figures
        assert all(url.startswith((server.url, "data:")) for url in browser.requested)
        if path := os.environ.get("SPRIG_SCREENSHOT"):
            Path(path).write_bytes(base64.b64decode(browser.call("Page.captureScreenshot")["data"]))


def test_markup_stays_text_and_a_key_is_asked_for(browser, tmp_path):
    template = tmp_path / "always-tools.jinja"
    tools = "{% set tools = [{'function': {'name': 'get_weather'}}] %}"
    template.write_text(tools + (TINY / "mlx-4bit" / "chat_template.jinja").read_text())
    with Server("--greedy", "--chat-template", template, "--api-key", "secret") as server:
        browser.open(server.url)
        browser.ask("<img src=x>")
        assert browser.texts(".user") == ["<img src=x>"] and "API key" in browser.texts(".error")[0]
        assert browser.evaluate("$('key').value = 'secret'; $('key').hidden") is False
        browser.ask(WEATHER)
        assert browser.texts(".answer")[-1] == CASES["tool_call"]["text"]
        assert browser.texts("#log :not(div, span)") == []
