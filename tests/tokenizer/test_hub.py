"""`push_to_hub` and `from_pretrained`, against a stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler

import pytest

from motionpiece import Tokenizer
from motionpiece.errors import StorageError
from tests.hub import serving

FILE = "motionpiece_tokenizer.json"


class Hub(BaseHTTPRequestHandler):
    """The server's `repos` has each repository's branches, and each branch's files."""

    def do_POST(self):
        body, repos = self.rfile.read(int(self.headers["content-length"] or 0)), self.server.repos
        if self.path == "/api/validate-yaml":
            return self.answer(200, {})
        if self.headers["authorization"] != "Bearer secret":
            return self.answer(401, {"error": "log in"})
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization'] or 'me'}/{asked['name']}"
            if asked.get("private") or asked.get("visibility") == "private":
                self.server.private.add(name)
            status = 409 if name in repos else 200
            repos.setdefault(name, {"main": {}})
            return self.answer(status, {"url": f"{self.server.url}/{name}"})
        name, verb, branch = re.match(r"/api/models/(.+?/.+?)/(\w+)/(\w+)", self.path).groups()
        if verb == "branch":
            repos[name].setdefault(branch, dict(repos[name]["main"]))
            return self.answer(200, {})
        if verb == "preupload":
            how = {"uploadMode": "regular", "shouldIgnore": False}
            files = [{"path": file["path"], **how} for file in json.loads(body)["files"]]
            return self.answer(200, {"files": files})
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                repos[name][branch][line["value"]["path"]] = base64.b64decode(
                    line["value"]["content"]
                )
        commit = digest(repos[name][branch])
        self.answer(
            200, {"commitUrl": f"{self.server.url}/{name}/commit/{commit}", "commitOid": commit}
        )

    def do_GET(self):
        found = re.match(r"(?:/api/models)?/(.+?/.+?)/(tree|resolve)/(\w+)/?([^?]*)", self.path)
        name, verb, branch, path = found.groups() if found else [""] * 4
        hidden = name in self.server.private and self.headers["authorization"] != "Bearer secret"
        if name not in self.server.repos or hidden:
            return self.answer(404, {}, {"X-Error-Code": "RepoNotFound"})
        files = self.server.repos[name][branch]
        if verb == "tree":
            return self.answer(
                200, [{"type": "file", "path": p, "size": 1, "oid": "0"} for p in files]
            )
        headers = {"X-Repo-Commit": digest(files)}
        if path not in files:
            return self.answer(404, {}, {**headers, "X-Error-Code": "EntryNotFound"})
        self.answer(200, files[path], {**headers, "ETag": f'"{digest(files[path])}"'})

    do_HEAD = do_GET

    def answer(self, status, body, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *args):
        """Keeps the test's output clean."""


def digest(content):
    return hashlib.sha1(repr(content).encode()).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(Hub, monkeypatch) as server:
        server.repos, server.private = {}, set()
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        yield server


@pytest.fixture(scope="module")
def first():
    return Tokenizer.pretrained(8, 2)


@pytest.fixture(scope="module")
def second():
    return Tokenizer.pretrained(8, 3)


def test_what_is_pushed_comes_back_by_name_branch_and_from_the_cache(hub, first, second):
    assert first.push_to_hub("arm", token="secret", private=False).startswith(
        f"{hub.url}/me/arm/commit/"
    )
    assert b'from_pretrained("me/arm")' in hub.repos["me/arm"]["main"]["README.md"]
    second.push_to_hub("me/arm", token="secret", revision="next", private=False)
    assert (
        Tokenizer.from_pretrained("me/arm", trust_remote_code=True).fingerprint == first.fingerprint
    )
    assert Tokenizer.from_pretrained("me/arm", revision="next").fingerprint == second.fingerprint
    hub.repos.clear()
    assert (
        Tokenizer.from_pretrained("me/arm", local_files_only=True).fingerprint == first.fingerprint
    )


def test_a_models_own_files_stay(hub, first):
    theirs = {"README.md": b"A policy", "tokenizer.json": b'{"model": "text"}'}
    hub.repos["lab/policy"] = {"main": dict(theirs)}
    with pytest.raises(ValueError, match=r"tokenizer\.json"):
        Tokenizer.from_pretrained("lab/policy")
    first.push_to_hub("lab/policy", token="secret", private=False)
    assert hub.repos["lab/policy"]["main"].items() > theirs.items()
    assert Tokenizer.from_pretrained("lab/policy").fingerprint == first.fingerprint


def test_a_new_repository_is_private_and_needs_the_token(hub, first):
    with pytest.raises(StorageError, match=r"cannot push to lab/arm: .*401"):
        first.push_to_hub("lab/arm", token="wrong")
    first.push_to_hub("lab/arm", token="secret")
    with pytest.raises(StorageError, match="lab/arm is no folder, and cannot be read from the Hub"):
        Tokenizer.from_pretrained("lab/arm")
    assert Tokenizer.from_pretrained("lab/arm", token="secret").fingerprint == first.fingerprint


def test_a_folder_wins_over_the_hub(hub, first, second, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first.push_to_hub("me/arm", token="secret")
    second.save_pretrained("me/arm")
    first.save("me/arm/old/tokenizer.json")
    assert Tokenizer.from_pretrained("me/arm").fingerprint == second.fingerprint
    assert Tokenizer.from_pretrained("me/arm", subfolder="old").fingerprint == first.fingerprint
    with pytest.raises(StorageError, match=f"has no {FILE}"):
        Tokenizer.from_pretrained(tmp_path)
