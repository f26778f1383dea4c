"""Whatever is wrong with a folder of ours, verify finds it and a rerun or --overwrite mends it."""

import json
import shutil
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import motionpiece
from motionpiece import MotionPieceWarning
from motionpiece.errors import MotionPieceError, StorageError
from tests.encoded.conftest import encode, snapshot, write_episodes

JOB, MANIFEST = "_job.json", "_manifest.json"
FIRST, SECOND, LAST = (f"part-0000{number}.parquet" for number in range(3))
ROWS = 150  # three parts


@pytest.fixture(scope="module", params=["encode", "decode"])
def job(request, episodes, tokenizer, tmp_path_factory):
    """The command, and a folder that it has finished."""
    root = tmp_path_factory.mktemp(request.param)
    dataset = write_episodes(root / "actions.parquet", episodes)
    encode(dataset, tokenizer, root / "tokens", ROWS)

    def run(out, **options):
        if request.param == "encode":
            return encode(dataset, tokenizer, out, ROWS, **options)
        return motionpiece.decode(root / "tokens", tokenizer, out, **options)

    assert len(run(root / "sound").parts) == 3
    return run, root / "sound"


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def edit(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


def put(out, number, table):
    """Replaces a part, and makes the manifest agree with its bytes and rows."""
    file = out / f"part-{number:05d}.parquet"
    pq.write_table(table, file)

    def change(manifest):
        data, part = file.read_bytes(), manifest["parts"][number]
        manifest["rows"] += len(table) - part["rows"]
        part.update(bytes=len(data), crc32=zlib.crc32(data), rows=len(table))

    edit(out / MANIFEST, change)


def garble(*names, data=b"\xff garbage"):
    return lambda out: [(out / name).write_bytes(data) for name in names]


def remove(*names):
    return lambda out: [(out / name).unlink() for name in names]


def both(*damages):
    return lambda out: [damage(out) for damage in damages]


MENDED_BY_A_RERUN = {
    "a flipped bit": lambda out: flip(out / SECOND),
    "an empty part": garble(SECOND, data=b""),
    "a missing part": remove(SECOND),
    "a part in another's place": lambda out: shutil.copy(out / FIRST, out / SECOND),
    "a dangling link": both(remove(SECOND), lambda out: (out / SECOND).symlink_to("nowhere")),
    "a folder for a part": both(remove(SECOND), lambda out: (out / SECOND).mkdir()),
    "a garbled job file": garble(JOB),
    "no manifest": remove(MANIFEST),
    "a garbled receipt": both(remove(MANIFEST), garble("_part-00001.json")),
    "a wrong horizon": lambda out: edit(out / MANIFEST, lambda m: m.update(horizon=3)),
    "no tokenizer": lambda out: edit(out / MANIFEST, lambda m: m.pop("tokenizer")),
}
MENDED_BY_OVERWRITE = {
    "a garbled manifest": garble(MANIFEST),
    "an empty manifest": garble(MANIFEST, data=b""),
    "a manifest of other JSON": garble(MANIFEST, data=b"[]"),
    "a newer manifest": lambda out: edit(out / MANIFEST, lambda m: m.update(format_version=9)),
    "a wrong count": lambda out: edit(out / MANIFEST, lambda m: m.update(rows=1)),
    "records that differ": lambda out: edit(out / JOB, lambda m: m["job"].update(tokenizer="")),
    "no records": remove(JOB, MANIFEST),
    "only a garbled job file": both(remove(MANIFEST), garble(JOB)),
    "garbled records and parts": garble(JOB, MANIFEST, FIRST, LAST),
    "a part too many": lambda out: shutil.copy(out / FIRST, out / "part-00007.parquet"),
    "a file for the replacement": garble(MANIFEST, "_replacement"),
    "a garbled replacement": both(
        lambda out: (out / "_replacement").mkdir(),
        garble(MANIFEST, *(f"_replacement/{name}" for name in (JOB, MANIFEST, FIRST))),
    ),
}


@pytest.mark.parametrize("damage", [*MENDED_BY_A_RERUN, *MENDED_BY_OVERWRITE])
def test_damage_is_found_and_mended(job, tmp_path, damage):
    run, sound = job
    for overwrite in (False, True):
        out = shutil.copytree(sound, tmp_path / str(overwrite))
        (MENDED_BY_A_RERUN | MENDED_BY_OVERWRITE)[damage](out)
        assert overwrite or motionpiece.verify(out).problems
        if overwrite or damage in MENDED_BY_A_RERUN:
            run(out, overwrite=overwrite)
            assert snapshot(out) == snapshot(sound)
        else:
            before = snapshot(out)
            with pytest.raises(MotionPieceError, match="pass --overwrite"):
                run(out)
            assert snapshot(out) == before


def test_only_the_damaged_part_is_redone_and_not_through_a_link(job, tmp_path):
    run, sound = job
    out = shutil.copytree(sound, tmp_path / "out")
    flip(shutil.move(out / SECOND, tmp_path / "blob"))
    (out / SECOND).symlink_to(tmp_path / "blob")
    assert run(out).reused == 2
    assert snapshot(out) == snapshot(sound)
    assert (tmp_path / "blob").read_bytes() != (out / SECOND).read_bytes()


def test_a_part_with_other_rows_is_found_though_its_receipt_agrees(job, tmp_path):
    out = shutil.copytree(job[1], tmp_path / "out")
    table = pq.read_table(out / SECOND)
    put(out, 1, table.set_column(1, "episode_index", pa.array(np.add(table["episode_index"], 1))))
    verdict = motionpiece.verify(out, job[1].with_name("actions.parquet"))
    assert verdict.state == "damaged" and "by their episode_index" in verdict.problems[0]


def test_overwrite_spares_what_is_not_ours_even_without_records(job, episodes, tmp_path):
    run, sound = job
    out = shutil.copytree(sound, tmp_path / "out")
    garble(JOB, MANIFEST, "notes.txt", "_notes.json", "part-00077.parquet")(out)
    write_episodes(out / "part-00003.parquet", episodes)
    theirs = {name: data for name, data in snapshot(out).items() if not (sound / name).exists()}
    with pytest.warns(MotionPieceWarning, match="left alone"):
        run(out, overwrite=True)
    assert snapshot(out) == snapshot(sound) | theirs

    write_episodes(out / SECOND, episodes)
    before = snapshot(out)
    with pytest.raises(StorageError, match=f"holds {SECOND}, which motionpiece did not write"):
        run(out, overwrite=True)
    assert snapshot(out) == before


@pytest.mark.parametrize("name", [JOB, MANIFEST])
def test_another_programs_record_is_never_replaced(job, tmp_path, name):
    (tmp_path / name).write_text('{"files": []}')
    with pytest.raises(StorageError, match="did not write"):
        job[0](tmp_path, overwrite=True)
    assert snapshot(tmp_path) == {name: b'{"files": []}'}
