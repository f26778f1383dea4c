"""Two jobs and one folder. The second starts from inside the first, at a chosen step."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import motionpiece
from motionpiece.encoded import claims
from motionpiece.errors import MotionPieceError, StorageError
from motionpiece.storage import Location
from tests.encoded.conftest import encode, snapshot
from tests.s3 import s3_url  # noqa: F401


@pytest.fixture
def no_locks(monkeypatch):
    """A local folder then behaves as one on an object store."""
    monkeypatch.setattr(claims, "_lock", lambda *_: False)
    monkeypatch.setattr(claims, "_PAUSE", 0.001)


def succeeds(*arguments, **options):
    try:
        return bool(encode(*arguments, **options))
    except MotionPieceError:
        return False


def while_writing(then):
    """An observer that calls `then` once, when the first part is written."""
    return lambda stage, done, total: (stage, done) == ("writing parts", 1) and then()


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_running_job_keeps_a_local_folder(dataset, tokenizer, tmp_path, overwrite):
    def intrude():
        with pytest.raises(StorageError, match="another job is writing"):
            encode(dataset, tokenizer, tmp_path / "out", stride=2, overwrite=overwrite)

    encode(dataset, tokenizer, tmp_path / "out", observe=while_writing(intrude))
    encode(dataset, tokenizer, tmp_path / "alone")
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "alone")


def test_a_second_run_of_the_same_job_waits_for_the_first(dataset, tokenizer, tmp_path):
    waiting, second = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:

        def start():
            options = {"observe": lambda stage, *_: stage.startswith("waiting") and waiting.set()}
            second.append(pool.submit(encode, dataset, tokenizer, tmp_path / "out", **options))
            assert waiting.wait(60)

        first = encode(dataset, tokenizer, tmp_path / "out", observe=while_writing(start))
    assert second[0].result().reused == len(first.parts)


def test_on_s3_only_overwrite_takes_a_running_jobs_place(dataset, tokenizer, s3_url, monkeypatch):  # noqa: F811
    monkeypatch.setattr(claims, "_PAUSE", 0.001)
    out = f"{s3_url}/out"

    def intrude():
        with pytest.raises(StorageError, match="another job is writing"):
            encode(dataset, tokenizer, out, 1000)
        encode(dataset, tokenizer, out, 1000, overwrite=True)

    with pytest.raises(StorageError, match="another job has taken over"):
        encode(dataset, tokenizer, out, observe=while_writing(intrude))
    verdict = motionpiece.verify(out, [dataset])
    assert (verdict.problems, verdict.parts) == ([], 1)


@pytest.mark.usefixtures("no_locks")
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_job_that_pauses_before_any_change_never_leaves_a_mixture(
    dataset, tokenizer, tmp_path, monkeypatch, overwrite
):
    """The pause falls after the job has looked for its claim, which is the worst moment."""
    state = {"left": 0}

    def pausing(change):
        def pause_and_change(file, *arguments):
            state["left"] -= 1
            if state["left"] == 0:
                # Once the first has withdrawn its claim, the second is merely the next job.
                state["late"] = file.name.startswith("_claim") and not arguments
                state["second"] = succeeds(dataset, tokenizer, out, 200, overwrite=overwrite)
            change(file, *arguments)

        return pause_and_change

    for name in ("write_bytes", "delete", "move_to"):
        monkeypatch.setattr(Location, name, pausing(getattr(Location, name)))
    outcomes = set()
    for step in range(1, 100):
        out, state["left"] = tmp_path / str(step), step
        first = succeeds(dataset, tokenizer, out, 150, stride=2)
        if state["left"] > 0:
            break
        outcomes.add((first, state["second"]))
        assert not (first and state["second"]) or state["late"], step
        if (out / "_manifest.json").exists():
            assert not motionpiece.verify(out, [dataset]).problems, step
        encode(dataset, tokenizer, out, 200, overwrite=True)
        assert len(snapshot(out)) == 5
    assert 10 < step < 99
    assert {(False, True)} | (set() if overwrite else {(True, False)}) <= outcomes


KILLED = """
import os, sys
from motionpiece.encoded.claims import claimed
from motionpiece.storage import Location

with claimed(Location.of(sys.argv[1]), {}, False, print):
    os.kill(os.getpid(), 9)
"""


def test_a_killed_job_holds_up_no_other_on_its_machine(dataset, tokenizer, tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out"]).returncode == -9
    (claim,) = (tmp_path / "out").iterdir()
    encode(dataset, tokenizer, tmp_path / "out")
    assert not claim.exists()


@pytest.mark.usefixtures("no_locks")
def test_a_claim_left_on_a_store_does_not_hold_up_the_rerun(
    dataset, tokenizer, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(claims, "_withdraw", lambda claim: None)
        encode(dataset, tokenizer, tmp_path / "out", observe=while_writing(lambda: 1 / 0))
    (claim,) = (tmp_path / "out").glob("_claim-*")
    assert encode(dataset, tokenizer, tmp_path / "out").reused == 1
    assert not claim.exists()
