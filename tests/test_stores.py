"""A store that throttles or hangs up is tried again, and is never taken for bad data."""

import itertools
from contextlib import closing
from types import SimpleNamespace

import pytest

from motionpiece import Tokenizer, stores
from motionpiece.datasets import Selection
from motionpiece.storage import Location, StoreUnavailableError
from tests.datasets.test_hub import REPO, hub  # noqa: F401
from tests.datasets.writing import assert_reads, expected, opened
from tests.encoded.conftest import encode, snapshot, write_episodes
from tests.flaky_store import FAULTS, FlakyStore
from tests.motions import smooth_episodes
from tests.s3 import behind_a_flaky_proxy, s3_url  # noqa: F401


def in_turn(*faults):
    turns = itertools.cycle(faults)
    return lambda method, path: next(turns)


@pytest.fixture
def flaky_s3(s3_url, monkeypatch):  # noqa: F811
    with behind_a_flaky_proxy(monkeypatch) as store:
        yield store, Location.of(s3_url)


@pytest.fixture
def flaky_hub(hub, monkeypatch):  # noqa: F811
    import huggingface_hub

    # Its pauses are whole seconds.
    monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr(stores, "_HUB_FIRST_PAUSE", 0.001)
    with closing(FlakyStore(hub.server_port)) as store:
        monkeypatch.setenv("HF_ENDPOINT", store.url)
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", store.url)
        template = store.url + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (huggingface_hub.constants, huggingface_hub.file_download):
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield store


def test_s3_faults_pass_or_stop_even_a_job_that_skips(flaky_s3, tmp_path, monkeypatch):
    store, bucket = flaky_s3
    episodes = smooth_episodes(2)
    tokenizer = Tokenizer.fit(episodes, 4, vocab_size=100)
    for number, episode in enumerate(episodes):
        file = write_episodes(tmp_path / "data" / f"{number}.parquet", [episode], number)
        (bucket / "data" / file.name).write_bytes(file.read_bytes())
    options = {"part_rows": None, "selection": Selection(skip_bad=True)}
    encode(tmp_path / "data", tokenizer, tmp_path / "out", **options)
    part = snapshot(tmp_path / "out")["part-00000.parquet"]

    store.choose = in_turn(*(step for fault in FAULTS for step in (fault, None)))
    assert not encode(bucket / "data", tokenizer, bucket / "out", **options).skipped
    assert (bucket / "out/part-00000.parquet").read_bytes() == part
    assert min(store.faults[fault] for fault in FAULTS) > 5

    (bucket / "shorter than an error").write_bytes(b"{}")
    store.choose = in_turn(None, "503", None)
    assert (bucket / "shorter than an error").read_bytes() == b"{}"

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    for fault, method in [*((fault, "GET") for fault in FAULTS), ("429", "HEAD"), ("503", "HEAD")]:
        store.choose = lambda m, path: fault if m == method and "1.parquet" in path else None  # noqa: B023
        with pytest.raises(StoreUnavailableError, match=r"1\.parquet"):
            encode(bucket / "data", tokenizer, tmp_path / "refused", **options)

    # Nor is a part that cannot be fetched taken for a damaged one.
    store.choose = lambda m, path: "503" if m == "GET" and "part-00000" in path else None
    with pytest.raises(StoreUnavailableError):
        encode(bucket / "data", tokenizer, bucket / "out", **options)
    assert (bucket / "out/_manifest.json").exists()


def test_hub_faults_pass(flaky_hub):
    seen, faults = set(), itertools.cycle(FAULTS)

    def first_time(method, path):
        fresh = path not in seen
        seen.symmetric_difference_update([path])
        return next(faults) if fresh else None

    flaky_hub.choose = first_time
    assert_reads(opened(REPO, skip_bad=True), expected([5, 60]))
    assert min(flaky_hub.faults[fault] for fault in FAULTS) > 1


@pytest.mark.parametrize("fault", ["429", "cut in the answer"])
@pytest.mark.parametrize("ending", ["lab/pick", "chunk-000", "000001.parquet", "info.json"])
def test_a_hub_that_keeps_failing_stops_even_a_job_that_skips(
    flaky_hub, monkeypatch, fault, ending
):
    monkeypatch.setattr(stores, "_HUB_PATIENCE", 0.005)
    flaky_hub.choose = lambda _, path: fault if path.partition("?")[0].endswith(ending) else None
    with pytest.raises(StoreUnavailableError):
        opened(REPO, skip_bad=True)
