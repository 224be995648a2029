"""An OpenAI-compatible server on loopback that always gives one reply, and claims the speeds that it is told to."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAUSE = b"(a pause)"


def entry(token, logprob):
    return {"token": token.decode(errors="replace"), "bytes": list(token), "logprob": logprob}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, data):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        try:
            for index, part in enumerate(data.split(PAUSE)):
                time.sleep(0.3 if index else 0)
                for at in range(0, len(part), self.server.write_bytes):
                    self.wfile.write(part[at : at + self.server.write_bytes])
        except ConnectionError:
            pass

    def refuse(self, status, message):
        self.answer(status, json.dumps({"error": {"message": message}}).encode())

    def admitted(self, path, body=None):
        self.server.log.append((self.server, self.headers, body))
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            return self.refuse(401, "no key")
        return self.path == path or self.refuse(404, "no such path")

    def do_GET(self):
        if self.admitted("/v1/models"):
            self.answer(200, json.dumps({"data": [{"id": "mock"}]}).encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.admitted("/v1/chat/completions", body):
            return
        if self.server.stalls:
            self.rfile.read()
        elif self.server.raw:
            self.answer(*self.server.raw)
        elif refused := self.server.refused & body.keys():
            self.refuse(400, f"unknown field {refused}")
        else:
            events = [json.dumps(chunk) for chunk in self.server.chunks(body)] + ["[DONE]"]
            self.answer(200, "".join(f": keep-alive\r\n\r\ndata: {event}\r\n\r\n" for event in events).encode())


class MockServer(ThreadingHTTPServer):
    """`steps` holds, for each token of the reply, (bytes, log-probability) pairs with the chosen one first."""

    def __init__(self, steps, log, rates=(100,), **settings):
        super().__init__(("127.0.0.1", 0), Handler)
        self.steps, self.log, self.rates = steps, log, itertools.cycle(rates)
        self.key, self.raw, self.stalls, self.refused = None, None, False, set()
        self.has_timings, self.has_usage, self.prompt_tokens = True, True, None
        self.ends_late, self.write_bytes = False, 997
        vars(self).update(settings)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def chunks(self, body):
        steps = self.steps[: body["max_tokens"]]
        yield {"choices": [{"delta": {"role": "assistant", "content": None}}], "usage": None}
        for top in steps:
            choice = {"delta": {"content": top[0][0].decode()}, "finish_reason": None}
            if body.get("logprobs"):
                choice["logprobs"] = {"content": [entry(*top[0]) | {"top_logprobs": [entry(*pair) for pair in top]}]}
            yield {"choices": [choice]}
        yield {"id": PAUSE.decode() * self.ends_late, "choices": [{"delta": {}, "finish_reason": "length"}]}
        read, written = self.prompt_tokens or 5 + len(body["messages"][0]["content"]) // 4, len(steps)
        last = {"choices": []}
        if self.has_usage:
            last["usage"] = {"prompt_tokens": read, "completion_tokens": written}
        if self.has_timings:
            last["timings"] = {"cache_n": 2, "prompt_n": read - 2, "prompt_ms": 2 * (read - 2), "predicted_n": written}
            last["timings"] |= {"predicted_ms": 1000 * (written - 1) / next(self.rates)}
            last["timings"] |= {"draft_n": 8, "draft_n_accepted": 6}
        yield last
