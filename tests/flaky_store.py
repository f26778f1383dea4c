"""A proxy on loopback that makes a loopback HTTP server throttle, fail and hang up."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

FAULTS = ("429", "503", "cut at once", "cut in the answer")
_BODIES = {
    "429": b"<Error><Code>TooManyRequests</Code></Error>",
    "503": b"<Error><Code>SlowDown</Code></Error>",
}


class FlakyStore(ThreadingHTTPServer):
    """Set `choose`, which gives a request's fault or None, from its method and its path."""

    def __init__(self, upstream_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Proxy)
        self.upstream_port, self.url = upstream_port, f"http://127.0.0.1:{self.server_port}"
        self.choose: Callable[[str, str], str | None] = lambda method, path: None
        self.faults: Counter[str] = Counter()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def fault_for(self, method: str, path: str) -> str | None:
        with self._lock:
            if fault := self.choose(method, path):
                self.faults[fault] += 1
        return fault

    def handle_error(self, *_: Any) -> None:
        """A client may be killed in the middle of a request."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Proxy(BaseHTTPRequestHandler):
    server: FlakyStore
    protocol_version = "HTTP/1.1"

    def forward(self) -> None:
        self.close_connection = True  # or the client would repeat a cut request on its own
        request, fault = self._body(), self.server.fault_for(self.command, self.path)
        if fault == "cut at once":
            return
        if fault in _BODIES:
            body = _BODIES[fault]
            return self._answer(int(fault), [("Content-Length", str(len(body)))], body)
        upstream = HTTPConnection("127.0.0.1", self.server.upstream_port)
        dropped = ("expect", "transfer-encoding")
        headers = {key: value for key, value in self.headers.items() if key.lower() not in dropped}
        upstream.request(self.command, self.path, request, headers)
        with upstream.getresponse() as answer:
            body = answer.read()
        upstream.close()
        # The store has done what it was asked, and the client does not get to know.
        if body or not fault:
            self._answer(
                answer.status, answer.getheaders(), body[: len(body) // 2] if fault else body
            )

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for key, value in [*headers, ("Connection", "close")]:
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_: Any) -> None:
        """Keeps the output clean."""
