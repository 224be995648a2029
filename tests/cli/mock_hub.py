"""A model hub on loopback, with the faults that real networks have."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def file_hash(name, data):
    """Weights are stored by SHA-256, and small files as git blobs."""
    if name.endswith((".gguf", ".safetensors")):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def listed(name, data):
    digest = file_hash(name, data)
    hashes = {"oid": digest} if len(digest) == 40 else {"oid": "0" * 40, "lfs": {"oid": digest, "size": len(data)}}
    return {"type": "file", "path": name, "size": len(data)} | hashes


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body) if length is None else length}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server, unquote(self.path)
        hub.requests.append((path, self.headers))
        repository = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        files = hub.repositories.get(repository)
        if hub.status or files is None:
            self.answer(hub.status or 404, b"no")
        elif path.startswith("/api/"):
            self.send_listing(files, path)
        elif hub.redirect:
            self.answer(302, b"moved", Location=hub.redirect + self.path)
        else:
            name = path.split("/resolve/main/")[1]
            self.send_file(name, hub.substitutes.get(name, files[name]))

    def send_listing(self, files, path):
        hub, (address, _, first) = self.server, path.partition("&first=")
        entries = [{"type": "directory", "path": "notes"}] + [listed(name, data) for name, data in files.items()]
        start = int(first or 0)
        end = start + hub.page_size
        more = {"Link": f'<{hub.url}{address}&first={end}>; rel="next"'} if end < len(entries) else {}
        self.answer(200, json.dumps(entries[start:end]).encode(), **more)

    def send_file(self, name, data):
        hub, wanted = self.server, self.headers["Range"]
        start = int(wanted[len("bytes=") : -1]) if wanted and hub.honours_ranges else 0
        if start >= hub.fails_from.get(name, len(data) + 1):
            self.answer(503)
            return
        end = min(start + hub.bytes_a_connection, hub.fails_from.get(name, len(data)))
        ranged = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        hub.sending.set()
        hub.may_send.wait()
        pause = max(start, min(end, hub.pauses_at))
        self.answer(206 if start else 200, data[start:pause], len(data) - start, **ranged)
        if pause < end:
            hub.may_go_on.wait()
            self.wfile.write(data[pause:end])


class Hub(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.repositories, self.substitutes, self.fails_from, self.requests = {}, {}, {}, []
        self.status, self.redirect, self.honours_ranges = None, None, True
        self.page_size, self.bytes_a_connection = 1000, 1 << 40
        self.sending, self.may_send = threading.Event(), threading.Event()
        self.pauses_at, self.may_go_on = 1 << 40, threading.Event()
        self.may_send.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A client that hangs up is what several tests are after."""

    def __exit__(self, *_):
        self.may_send.set()
        self.may_go_on.set()
        self.shutdown()
        self.server_close()

    def downloads(self):
        """Each file request's name and range."""
        return [(path.split("/main/")[1], headers["Range"]) for path, headers in self.requests if "/resolve/" in path]
