"""GCS through an emulator and Azure through a stand-in, both on loopback.

Each URI carries anonymous or dummy credentials, so that no client looks for a metadata server.
"""

import socket
import subprocess
import sys
from contextlib import closing

import pytest

from motionpiece import Tokenizer, stores
from motionpiece.errors import StorageError
from motionpiece.storage import Entry, Location, StoreUnavailableError
from tests.azure_blobs import AzureBlobs
from tests.encoded.conftest import encode, snapshot, write_episodes
from tests.motions import smooth_episodes


def on_gcs(port):
    return Location.of(f"gs://anonymous@bucket/top?scheme=http&endpoint_override=127.0.0.1:{port}")


def on_azure(port):
    signature = "sv=2024&sig=dummy%2Fsignature%3D"
    return Location.of(f"abfs://account@127.0.0.1:{port}/box/top?enable_tls=false&{signature}")


@pytest.fixture(autouse=True)
def without_a_proxy(monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")


@pytest.fixture
def blobs():
    with closing(AzureBlobs()) as server:
        yield server


@pytest.fixture
def azure(blobs):
    return on_azure(blobs.server_port)


@pytest.fixture
def gcs():
    """The emulator has its own process, since pyarrow holds the GIL during some requests."""
    code = (
        "from gcp_storage_emulator.server import create_server\n"
        "server = create_server('127.0.0.1', 0, in_memory=True, default_bucket='bucket')\n"
        "server.start()\n"
        "print(server._api._httpd.server_port, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as emulator:
        yield on_gcs(int(emulator.stdout.readline()))
        emulator.kill()


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # Bound and not listening, so nothing else can answer there.
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("store", ["azure", "gcs"])
def test_files_are_replaced_and_moved(store, request):
    folder = request.getfixturevalue(store)
    (folder / "old").write_bytes(b"first")
    (folder / "old").write_bytes(b"moved")
    (folder / "new").write_bytes(b"replaced")
    (folder / "old").move_to(folder / "new")
    assert (folder.list(), (folder / "new").read_bytes()) == ([Entry("new", 5, False)], b"moved")


@pytest.mark.parametrize("store", ["azure", "gcs"])
def test_an_encoded_folder_is_overwritten(store, request, tmp_path):
    folder, episodes = request.getfixturevalue(store), smooth_episodes(2)
    data = write_episodes(tmp_path / "data.parquet", episodes)
    first, second = (Tokenizer.fit(episodes, horizon, vocab_size=100) for horizon in (4, 5))
    encode(data, first, folder)
    encode(data, second, folder, overwrite=True)
    encode(data, second, tmp_path / "here")
    here = {name: data for name, data in snapshot(tmp_path / "here").items() if name[0] == "p"}
    assert here and {name: (folder / name).read_bytes() for name in here} == here


def test_a_blob_is_never_seen_empty_and_outlives_a_failed_write(blobs, azure):
    blobs.refused = b"third"
    for data in (b"first", b"second"):
        (azure / "a").write_bytes(data)
    with pytest.raises(StorageError, match="cannot write") as caught:
        (azure / "a").write_bytes(b"third")
    assert "dummy" not in str(caught.value)
    assert blobs.history == [("top/a", b"first"), ("top/a", b"second")]


def test_azure_is_not_written_without_its_client(blobs, azure, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.storage.blob", None)
    with pytest.raises(StorageError, match=r"motionpiece\[azure\]"):
        (azure / "a").write_bytes(b"data")
    assert not blobs.history


def test_a_store_that_cannot_be_reached_is_given_up(closed_port, monkeypatch):
    monkeypatch.setattr(stores, "_GCS_PATIENCE", 1)
    monkeypatch.setattr(stores, "_AZURE_RETRIES", {"retry_total": 0})
    with pytest.raises(StoreUnavailableError):
        on_gcs(closed_port).exists()
    with pytest.raises(StoreUnavailableError):
        on_azure(closed_port).write_bytes(b"data")


def test_any_other_store_is_refused_for_writing():
    with pytest.raises(StorageError, match="mock:// locations are read-only"):
        Location.of("mock:///a").write_bytes(b"data")
