"""verify against datasets, joining rows to their source, and decoding with an extension."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import motionpiece
from motionpiece import Tokenizer
from motionpiece.cli import main
from motionpiece.datasets import Selection
from tests.encoded.conftest import encode, read_folder, snapshot, write_episodes
from tests.rotating import swaying, written

FORMATS = Path(__file__).parents[1] / "formats"


def test_the_bound_is_measured_with_the_jobs_own_options(episodes, tokenizer, tmp_path):
    one = write_episodes(tmp_path / "one.parquet", [*episodes, episodes[0] * np.nan])
    two = write_episodes(tmp_path / "two.parquet", episodes[::-1])
    selection = Selection(("action[0:2]", "action[2:3]"), episodes="2-8", skip_bad=True)
    out, back = tmp_path / "out", tmp_path / "back"
    result = motionpiece.encode(
        [one, two], tokenizer, out, selection=selection, stride=3, part_rows=99
    )
    motionpiece.decode(out, tokenizer, back, file_format="arrow")
    before, renamed = snapshot(out), one.rename(tmp_path / "uno.parquet")
    verdicts = [motionpiece.verify(f, [two, renamed]) for f in (out, back)]
    for verdict in verdicts:
        assert (verdict.state, verdict.chunks) == ("sound", result.chunks)
        np.testing.assert_allclose(verdict.largest_errors, result.largest_errors)
    assert snapshot(out) == before
    with pytest.raises(ValueError, match="encoded from one, two; give 2 datasets"):
        motionpiece.verify(out, [two])


def test_the_command(dataset, episodes, tokenizer, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code or 0, capsys.readouterr()

    out = tmp_path / "out"
    tokenizer.save(tmp_path / "t.json")
    chunks = json.loads(
        run("encode", dataset, "-t", tmp_path / "t.json", "-o", out, "--json")[1].out
    )["chunks"]
    status, printed = run("verify", out, dataset, "--json")
    facts = json.loads(printed.out)
    assert (status, facts["ok"], facts["chunks"]) == (0, True, chunks)
    assert len(facts["largest_errors"]) == 3
    assert "no dataset was given" in run("verify", out)[1].out

    assert run("verify", out, dataset, "--column", "action")[0] == 0

    more = write_episodes(tmp_path / "more.parquet", [*episodes, episodes[0]])
    status, printed = run("verify", out, more)
    assert status == 1 and "out of date" in printed.out and "damaged" not in "".join(printed)

    shutil.copy(dataset, out)
    status, printed = run("verify", out, "--json")
    assert (status, json.loads(printed.out)["ok"]) == (1, False)
    assert "actions.parquet is not in the manifest" in printed.err.splitlines()[-1]
    assert run("verify", tmp_path / "nowhere")[0] == 1


@pytest.mark.parametrize(
    ("folder", "tokenizer_file", "data"),
    [
        ("version-1/encoded", "version-1/tokenizer.json", "version-1/simulated.parquet"),
        ("version-2/encoded", "version-2/tokenizer.json", "version-2/simulated.parquet"),
        (
            "version-1/golden/encoded-arrow",
            "version-1/golden/arm.json",
            "version-1/golden/arm.parquet",
        ),
    ],
)
def test_released_folders_verify(folder, tokenizer_file, data):
    folder, given = FORMATS / folder, Tokenizer.load(FORMATS / tokenizer_file)
    assert motionpiece.verify(folder).ok
    verdict = motionpiece.verify(folder, [FORMATS / data], tokenizer=given)
    assert verdict.ok
    assert 0.5 < max(verdict.largest_errors / given.tolerance) <= 1
    with pytest.raises(ValueError, match="name it with -t"):
        motionpiece.verify(folder, [FORMATS / data])


def test_a_released_decoded_folder_verifies_and_is_kept(tmp_path):
    golden = shutil.copytree(FORMATS / "version-1/golden", tmp_path / "golden")
    given, before = Tokenizer.load(golden / "arm.json"), snapshot(golden)
    assert motionpiece.verify(golden / "decoded", tokenizer=given).ok
    assert motionpiece.decode(golden / "encoded", given, golden / "decoded").reused == 4
    assert snapshot(golden) == before


def restarting(root, episodes):
    for number, own in enumerate((episodes[:4], episodes[4:])):
        write_episodes(root / "day" / f"{number}.parquet", own, first_id=3 * (1 - number))
    return lambda row: pq.read_table(root / row["source_file"])["action"][row["source_row"]].as_py()


def text_and_shuffled(root, episodes):
    rows = [
        {"episode": f"take {7 - number}", "frame_index": frame, "action": action.tolist()}
        for number, episode in enumerate(episodes)
        for frame, action in enumerate(episode)
    ]
    np.random.default_rng(0).shuffle(rows)
    root.mkdir()
    pq.write_table(pa.Table.from_pylist(rows), root / "all.parquet")

    def stored(row):
        assert rows[row["source_row"]]["episode"] == row["source_episode"]
        return rows[row["source_row"]]["action"]

    return stored


def hdf5_demos(root, episodes):
    h5py = pytest.importorskip("h5py")
    root.mkdir()
    for number, episode in enumerate(episodes):
        with h5py.File(root / f"task-{number % 2}.hdf5", "a") as file:
            file[f"data/demo_{number // 2}/actions"] = episode

    def stored(row):
        with h5py.File(root / row["source_file"]) as file:
            return file[row["source_episode"]]["actions"][row["frame_index"]]

    return stored


@pytest.mark.filterwarnings("ignore::motionpiece.MotionPieceWarning")
@pytest.mark.parametrize("write", [restarting, text_and_shuffled, hdf5_demos])
def test_each_row_finds_its_source(episodes, tokenizer, tmp_path, write):
    stored = write(tmp_path / "data", episodes)
    count = len(encode(tmp_path / "data", tokenizer, tmp_path / "out", stride=9).parts)
    motionpiece.decode(tmp_path / "out", tokenizer, tmp_path / "back")
    rows = read_folder(tmp_path / "back").to_pylist()
    assert len({(row["source_file"], row["source_row"]) for row in rows}) == len(rows) == 39
    for row in rows:
        assert (np.abs(np.subtract(row["action"][0], stored(row))) <= tokenizer.tolerance).all()
    assert encode(tmp_path / "data", tokenizer, tmp_path / "out", stride=9).reused == count
    assert motionpiece.verify(tmp_path / "out", [tmp_path / "data"]).ok


@pytest.mark.filterwarnings("ignore::motionpiece.MotionPieceWarning")
@pytest.mark.parametrize("options", [{}, {"basis": "cosine"}, {"vocabulary": "universal"}])
def test_an_extension_decodes_its_ancestors_folders(dataset, episodes, tmp_path, options):
    size = 2048 if "vocabulary" in options else 150
    line = [Tokenizer.fit(episodes, 8, vocab_size=size, **options)]
    poses = [written("wxyz", turn)[:40] for turn in swaying()[:3]]
    new_robot = {"rotations": "wxyz:0,1,2,3"} if options else {}
    for more, kinds in [(episodes, {}), (poses, new_robot), (episodes[:4], {})]:
        size += 150
        line.append(Tokenizer.fit(more, vocab_size=size, vocabulary=line[-1], **kinds))
    for number, ancestor in enumerate(line[:-1]):
        out, own, other = (tmp_path / f"{name}-{number}" for name in ("out", "own", "other"))
        encode(dataset, ancestor, out, None, stride=4)
        motionpiece.decode(out, ancestor, own)
        motionpiece.decode(out, line[-1], other)
        assert read_folder(own) == read_folder(other)
    sibling = Tokenizer.fit([1.2 * e for e in episodes[3:]], vocab_size=size, vocabulary=line[0])
    for wrong in (line[0], sibling):
        with pytest.raises(ValueError, match="another tokenizer"):
            motionpiece.decode(tmp_path / "out-1", wrong, tmp_path / "refused")
