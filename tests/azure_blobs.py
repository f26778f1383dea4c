"""A stand-in on loopback for an Azure storage account with a flat namespace and one container.

It answers the calls of the Blob REST API that pyarrow and Azure's Python client make for us.
"""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

_DATE = "Mon, 01 Jan 2024 00:00:00 GMT"
_HEADERS = {
    "x-ms-request-id": "1",
    "x-ms-client-request-id": "1",
    "x-ms-version": "2024-08-04",
    "ETag": '"0x1"',
    "Last-Modified": _DATE,
    "x-ms-creation-time": _DATE,
    "x-ms-blob-type": "BlockBlob",
    "x-ms-server-encrypted": "true",
    "x-ms-request-server-encrypted": "true",
    "x-ms-lease-id": "00000000-0000-0000-0000-000000000000",
    "x-ms-lease-state": "available",
    "x-ms-lease-status": "unlocked",
    "x-ms-has-immutability-policy": "false",
    "x-ms-has-legal-hold": "false",
    "x-ms-default-encryption-scope": "$account-encryption-key",
    "x-ms-deny-encryption-scope-override": "false",
}


class AzureBlobs(ThreadingHTTPServer):
    """`history` has every content that each blob has had. A PUT of `refused` bytes gets a 403."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.blobs, self.history, self.refused = {}, [], None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        url, blobs = urlsplit(self.path), self.server.blobs
        name, query = "/".join(unquote(url.path).split("/")[3:]), dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if query.get("sig") != "dummy/signature=" or body == self.server.refused:
            return self._answer(403, code="AuthorizationFailure")
        if query.get("action") == "getAccessControl":
            return self._answer(400, code="HierarchicalNamespaceNotEnabled")
        if query.get("comp") == "list":
            return self._answer(200, self._listing(query.get("prefix", ""), "delimiter" in query))
        if query.get("comp") == "batch":
            return self._delete_all(re.findall(r"DELETE /*\w+/\w+/([^? ]+)", body.decode()))
        if self.command == "PUT" and not query.get("comp"):
            blobs[name] = body
            self.server.history.append((name, body))
            return self._answer(201)
        if name and name not in blobs:
            return self._answer(404, code="BlobNotFound")
        if query.get("comp") == "lease":
            return self._answer(
                {"acquire": 201, "break": 202}.get(self.headers["x-ms-lease-action"], 200)
            )
        if self.command == "DELETE":
            del blobs[name]
            return self._answer(202)
        data = blobs.get(name, b"")
        if wanted := self.headers.get("x-ms-range"):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            span = f"bytes {first}-{min(last, len(data) - 1)}/{len(data)}"
            return self._answer(206, data[first : last + 1], **{"Content-Range": span})
        self._answer(200, data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def _delete_all(self, names):
        answer = ""
        for number, name in enumerate(names):
            del self.server.blobs[unquote(name)]
            answer += f"--part\r\nContent-ID: {number}\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n"
        kind = {"Content-Type": "multipart/mixed; boundary=part"}
        self._answer(202, f"{answer}--part--\r\n".encode(), **kind)

    def _listing(self, prefix, by_folder):
        entries = {}
        for name, data in sorted(self.server.blobs.items()):
            head, slash, _ = name.removeprefix(prefix).partition("/")
            if name.startswith(prefix) and slash and by_folder:
                entries[head] = f"<BlobPrefix><Name>{escape(prefix + head)}/</Name></BlobPrefix>"
            elif name.startswith(prefix):
                entries[name] = (
                    f"<Blob><Name>{escape(name)}</Name><Properties><Content-Length>{len(data)}"
                    f"</Content-Length><Last-Modified>{_DATE}</Last-Modified></Properties></Blob>"
                )
        found = "".join(entries.values())
        return f"<EnumerationResults><Blobs>{found}</Blobs></EnumerationResults>".encode()

    def _answer(self, status, body=b"", code="", **more):
        self.send_response(status)
        more.setdefault("Content-Type", "application/xml" if body else "text/plain")
        for key, value in {**_HEADERS, **more, "x-ms-error-code": code}.items():
            self.send_header(key, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        """Keeps the output clean."""
