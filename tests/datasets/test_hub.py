"""hf:// against a mock of the Hub on loopback."""

import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest

from motionpiece.errors import DatasetError, StorageError
from motionpiece.storage import Location
from tests.datasets.formats import zarr_2
from tests.datasets.writing import (
    NAMES,
    assert_reads,
    episode_file,
    expected,
    opened,
    rows,
    write,
    write_lerobot,
)
from tests.hub import serving

REPO = "hf://datasets/lab/pick"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        url, root = urlsplit(self.path), self.server.root
        path = unquote(url.path)
        for tag, folder in self.server.tags.items():
            if f"/{tag}" in path:
                path, root = path.replace(f"/{tag}", "/main"), folder
        if path == "/api/datasets/lab/pick/refs" and self.server.tags:
            tags = [{"name": tag} for tag in self.server.tags]
            status = self.server.refusals.pop() if self.server.refusals else 200
            self.answer(status, json.dumps({"branches": [{"name": "main"}], "tags": tags}).encode())
        elif match := re.fullmatch(r"/api/datasets/lab/pick/tree/main/?(.*)", path):
            folder = root / match[1]
            if not folder.is_dir():
                return self.answer(404, b"{}", "EntryNotFound")
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            found = folder.rglob("*") if deep else folder.iterdir()
            self.answer(200, json.dumps([self.entry(file, root) for file in found]).encode())
        elif path in ("/api/datasets/lab/pick", "/api/datasets/lab/pick/revision/main"):
            self.answer(200, b'{"id": "lab/pick"}')
        elif match := re.fullmatch(r"/datasets/lab/pick/resolve/main/(.+)", path):
            if match[1] in self.server.forbidden:
                return self.answer(403, b"{}")
            first, last = map(int, re.findall(r"\d+", self.headers["range"]))
            body = (root / match[1]).read_bytes()[first : last + 1]
            self.server.fetched.append((match[1], len(body)))
            self.answer(206, body)
        else:
            self.answer(404, b"{}", "RepoNotFound")

    def entry(self, file, root):
        return {
            "type": "directory" if file.is_dir() else "file",
            "path": str(file.relative_to(root)),
            "size": file.stat().st_size,
            "oid": "0" * 40,
        }

    def answer(self, status, body, error=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if error:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        """Keeps the test's output clean."""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(Hub, monkeypatch) as server:
        server.root, server.fetched, server.forbidden = tmp_path / "repo", [], []
        server.tags, server.refusals = {}, []
        write_lerobot(server.root, [5, 60])
        (server.root / "videos").mkdir()
        (server.root / "videos/episode_000000.mp4").write_bytes(b"video")
        yield server


def test_a_hub_dataset_is_read_without_video_or_inline_images(hub):
    images = [np.random.default_rng(seed).bytes(200_000) for seed in range(60)]
    write(episode_file(hub.root, 1), rows([60], first=1).add_column(1, "image", [images]))
    dataset = opened(REPO)
    assert (dataset.name, dataset.columns, dataset.warnings) == ("pick", tuple(NAMES), ())
    assert dataset.fingerprint == opened(hub.root).fingerprint
    assert_reads(dataset, expected([5, 60]))
    assert {name.split("/")[0] for name, _ in hub.fetched} == {"data", "meta"}
    assert sum(size for _, size in hub.fetched) < 2_000_000


@pytest.mark.parametrize(
    ("tags", "tail", "frames"),
    [
        (("v2.1", "v3.0", "v4.0"), "", 30),
        (("v2.0", "v2.1", "paper"), "/data/*/*.parquet", 21),
        (("v4.0",), "", 65),
        (("v3.0",), "@main", 65),
    ],
)
def test_the_revision_is_the_one_that_lerobot_reads(hub, tmp_path, tags, tail, frames):
    for tag in tags:
        hub.tags[tag] = write_lerobot(tmp_path / tag, [int(re.sub(r"\D", "", tag) or 1)])
    dataset = opened(REPO + tail)
    assert (dataset.frame_count, dataset.name.partition("@")[0]) == (frames, "pick")
    assert "@v" not in dataset.name


def test_main_is_not_read_because_the_tags_cannot_be_had(hub, tmp_path):
    hub.tags["v3.0"], hub.refusals = write_lerobot(tmp_path / "tagged", [9]), [429, 403]
    with pytest.raises(StorageError, match=r"cannot list the versions of .*403"):
        opened(REPO)
    assert opened(REPO).frame_count == 9


def test_a_format_that_is_a_folder(hub):
    zarr_2(hub.root, expected([5, 2]))
    assert opened(f"{REPO}/buffer.zarr").segments(9)[0].read().starts.tolist() == [0, 5, 7]


def test_a_missing_dataset(hub):
    with pytest.raises(DatasetError, match="hf://datasets/lab/other does not exist"):
        opened("hf://datasets/lab/other")


def test_a_failing_hub_is_not_a_bad_file(hub):
    hub.forbidden.append("data/chunk-000/episode_000001.parquet")
    with pytest.raises(StorageError, match=r"cannot read hf://.*000001\.parquet: .*403"):
        opened(REPO, skip_bad=True)


def test_the_hub_is_read_only(hub):
    with pytest.raises(StorageError, match="read-only"):
        (Location.of(REPO) / "tokenizer.json").write_bytes(b"{}")
