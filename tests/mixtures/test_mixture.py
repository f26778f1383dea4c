"""Weights, robots and the mixture file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from motionpiece import MotionPieceError, Source, Tokenizer, encode
from motionpiece.datasets import Selection
from motionpiece.execution import InProcess
from motionpiece.fitting import FitRequest, fit_datasets
from tests.mixtures.making import JOINTS, QUICK, arm, mixture, numbers, poses, write

APART = ["--robot", "a=left", "--robot", "b=right"]


@pytest.fixture
def fit(call):
    """Two datasets of one layout, `a` and `b`, and a quick fit that returns the file's bytes."""
    write("a", arm(0, 2.0))
    write("b", arm(1, 6.0, episodes=3))

    def run(*arguments):
        Path("t.json").unlink(missing_ok=True)
        call("fit", *arguments, *QUICK, "-o", "t.json")
        return Path("t.json").read_bytes()

    return run


def test_each_robot_has_its_own_columns_and_tolerances(fit):
    fit("a", "b", *APART, "--tolerance", "left/k*=0.01")
    tokenizer = Tokenizer.load("t.json")
    found = dict(zip(tokenizer.column_names, tokenizer.tolerance, strict=True))
    assert set(found) == {f"{robot}/{joint}" for robot in ("left", "right") for joint in JOINTS}
    assert found["left/knee"] == 0.01
    assert found["right/hip"] == pytest.approx(3 * found["left/hip"], rel=0.1)


def test_encode_asks_for_the_robot_only_where_several_can_match(fit, call):
    write("c", arm(2, width=2), ["pan", "tilt"])
    fit("a", "b", "c", *APART, "--robot", "head")
    asked = call("encode", "b", "-t", "t.json", "-o", "e", ok=False)
    assert "--robot b=left or --robot b=right" in asked
    wrong = call("encode", "b", "-t", "t.json", "-o", "e", "--robot", "arm", ok=False)
    assert "no robot 'arm'; its robots are left, right, head" in wrong

    assert "warning" not in call(
        "encode", "b", "c", "-t", "t.json", "-o", "e", "--robot", "b=right"
    )
    row = pyarrow.dataset.dataset("e").to_table().slice(0, 1).to_pylist()[0]
    tokenizer, names = Tokenizer.load("t.json"), [f"right/{joint}" for joint in JOINTS]
    assert row["tokens"] == tokenizer.encode(arm(1, 6.0)[0][:6], columns=names)
    changed = call("encode", "b", "c", "-t", "t.json", "-o", "e", "--robot", "b=left", ok=False)
    assert "--robot was 'right' and is now 'left'" in changed


def test_unnamed_columns_join_only_their_own_robot(fit, call):
    write("bare", arm(2, 2.0), None)
    fit("a", "bare", "--robot", "a=left")
    assert Tokenizer.load("t.json").action_dim == 6
    assert "warning" not in call("encode", "bare", "-t", "t.json", "-o", "e")
    fit("a", "bare", "--robot", "left")
    assert Tokenizer.load("t.json").column_names == tuple(f"left/{joint}" for joint in JOINTS)
    assert "by position" in call("encode", "bare", "-t", "t.json", "-o", "f", "--robot", "left")


def test_weights_count_by_their_ratio(fit):
    plain, doubled = fit("a", "b"), fit("a", "b", "--weight", "b=2")
    assert doubled != plain
    assert fit("b", "a", "--weight", "./a=0.5", "--shards", 3) == doubled
    assert fit("a", "b", "--weight", "equal") == doubled  # b has half as many chunks


def test_a_heavier_dataset_gets_shorter_rows(fit, call):
    means = []
    for weight in ("b=0.02", "b=50"):
        fit("a", "b", *APART, "--weight", weight)
        text = call("evaluate", "a", "b", *APART, "-t", "t.json", "--no-probe", "--json")
        found = json.JSONDecoder().raw_decode(text)[0]["tokenizers"][0]["datasets"]
        means.append([dataset["mean_tokens"] for dataset in found])
    assert means[0][0] < means[1][0]
    assert means[0][1] > means[1][1]


def test_a_file_and_flags_give_the_same_bytes(fit, call):
    hand = [np.hstack([w, numbers(p, "wxyz")]) for w, p in zip(arm(3), poses(), strict=False)]
    write("sets/c", hand, None, fps=None)
    Path("recipes").mkdir()
    file = mixture(
        {"path": "../a", "robot": "left", "tolerance": {"*": "1%", "2": 0.05}, "delta": "hip"},
        {"path": "../b", "robot": "right", "weight": 3, "angle": ["knee=20"], "tolerance": 0.1},
        {"path": "../sets/c", "robot": "hand", "source_fps": 10, "rotation": "wxyz:3,4,5,6=2"},
        file="recipes/mix.json",
        fps=15,
    )
    flags = """a b sets/c --robot c=hand --weight b=3 --fps 15 --source-fps c=10
        --tolerance left/*=1% --tolerance left/wrist=0.05 --tolerance right/*=0.1 --delta left/hip
        --angle right/knee=20 --rotation wxyz:hand/action.[3-6]=2"""
    assert fit(file) == fit(*flags.split(), *APART)
    assert "--robot hand --source-fps 10" in call("inspect", file)
    call("encode", file, "-t", "t.json", "-o", "e")
    assert set(pyarrow.dataset.dataset("e").to_table()["dataset"].to_pylist()) == {"a", "b", "c"}


def test_each_dataset_has_its_own_selection(fit, call):
    write("c", arm(2), state=arm(2))
    file = mixture(
        {"path": "a", "robot": "left", "column": "action[0:2]", "episodes": ["0-1", 4]},
        {"path": "c", "robot": "right", "relative_to": "state", "absolute": "wrist"},
    )
    fit(file)
    tokenizer = Tokenizer.load("t.json")
    assert tokenizer.action_dim == 5
    assert [c.name for c in tokenizer.columns if c.relative] == ["right/hip", "right/knee"]
    call("encode", file, "-t", "t.json", "-o", "e")
    rows = pyarrow.dataset.dataset("e").to_table().to_pylist()
    assert {row["episode_index"] for row in rows if row["dataset"] == "a"} == {0, 1, 4}
    assert "--relative-to" in call("encode", "c", "-t", "t.json", "-o", "f", ok=False)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ('{"datasets": ["a",]}', "", "is not valid JSON"),
        ('{"format": "motionpiece"}', "", "not a mixture file"),
        ('{"datasets": []}', "", "lists no datasets"),
        ('{"datasets": ["a"], "fsp": 3}', "", "unknown key 'fsp'; did you mean 'fps'?"),
        ('{"datasets": ["a"], "fps": 3, "fps": 4}', "", "'fps' is given twice"),
        ('{"datasets": ["a"], "fps": 10}', "--fps 15", "--fps says 15 and the mixture file 10"),
        ('{"datasets": ["mix.json"]}', "", "cannot list another"),
        (
            [{"path": "a", "wieght": 2}],
            "",
            "dataset 1: unknown key 'wieght'; did you mean 'weight'",
        ),
        (["a", {"robot": "x"}], "", 'dataset 2: it has no "path"'),
        ([{"path": "a", "weight": 0}], "", "weight must be a number above 0"),
        ([{"path": "a", "weight": True}], "", "weight must be a number above 0"),
        ([{"path": "a", "robot": "x/y"}], "", "robot must be a name"),
        ([{"path": "a", "delta": "elbow"}], "", "the delta of a: no column matches 'elbow'"),
        ([{"path": "a", "tolerance": [1, None]}], "", "a tolerance is a number or a share"),
        ([{"path": "a", "robot": "x"}], "--robot y", "--robot says y for a"),
        ([{"path": "a", "episodes": "0-1"}], "--episodes 2", "--episodes says 2 for a"),
        ([{"path": "a", "tolerance": 1}], "--tolerance hip=2", "--tolerance says 2 for hip"),
        (
            [{"path": "a", "delta": "hip"}, {"path": "b", "delta": "knee"}],
            "",
            "differ in its delta",
        ),
        ([{"path": "a", "tolerance": 1}, {"path": "b", "tolerance": 2}], "", "its tolerance"),
        ([{"path": "a", "relative_to": "action"}, "b"], "", "differ in its relative_to"),
        (["a", "b"], "--weight c=2", "--weight names 'c', and the datasets are a, b"),
        (["a", "b"], "--weight 2", "DATASET=NUMBER or equal"),
        (["a", "b"], "--weight a=nan", "must be a number above 0"),
        (["a", "b"], "--robot x --robot y", "--robot is given twice"),
    ],
)
def test_mistakes_are_named(fit, call, content, flags, message):
    text = content if isinstance(content, str) else json.dumps({"datasets": content})
    Path("mix.json").write_text(text)
    assert message in call("fit", "mix.json", *flags.split(), "-o", "t.json", ok=False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_is_read(fit, encoding):
    Path("mix.json").write_text('{\r\n"datasets": ["a", "b"]}\r\n', encoding)
    assert fit("mix.json") == fit("a", "b")


def test_a_checkpoint_notices_another_weight_robot_or_rate(fit):
    def run(output, observe=lambda *_: None, fps=15, **changes):
        said = {"robots": ("arm",), "weights": ("b=2",), "source_fps": ("a=20",), **changes}
        request, selection = FitRequest(6, vocab_size=300, stride=4, fps=fps), Selection(**said)
        options = {"selection": selection, "checkpoint": "progress", "observe": observe}
        return fit_datasets(["a", "b"], output, request, InProcess(), **options)

    def interrupt(*_):
        if Path("progress").exists():
            shutil.copy("progress", "kept")

    run("whole.json", interrupt)
    shutil.copy("kept", "progress")
    for changes, message in [
        ({"weights": ("b=3",)}, "b --weight was 2.0 and is now 3.0"),
        ({"weights": ()}, "b --weight was 2.0 and is now 1.0"),
        ({"robots": ("leg",)}, "a --robot was 'arm' and is now 'leg'"),
        ({"source_fps": ()}, "a --source-fps was 20.0 and is now 30.0"),
        ({"fps": 10}, "--fps was 15"),
    ]:
        with pytest.raises(MotionPieceError, match=message):
            run("other.json", **changes)
    assert run("resumed.json").resumed_merges
    assert Path("resumed.json").read_bytes() == Path("whole.json").read_bytes()


@pytest.mark.slow
def test_sixty_robots_share_one_tokenizer(tmp_path):
    widths = [7 + number % 20 for number in range(60)]
    robots = {f"r{n}": arm(n, episodes=2, frames=24, width=w) for n, w in enumerate(widths)}
    sources = [Source(episodes, robot=name) for name, episodes in robots.items()]
    tok = Tokenizer.fit(sources, 8, stride=8)
    assert tok.action_dim == sum(widths) == 990
    assert Tokenizer.fit(sources[::-1], 8, stride=8, shards=3).fingerprint == tok.fingerprint

    encode(sources, tok, tmp_path / "encoded", stride=8)
    rows = pq.read_table(tmp_path / "encoded").to_pylist()
    assert len(rows) == 60 * 6
    for number, (name, episodes) in enumerate(robots.items()):
        columns = [f"{name}/action.{place}" for place in range(widths[number])]
        tokens = [row["tokens"] for row in rows[6 * number : 6 * number + 6]]
        error = np.concatenate(tok.decode(tokens, columns=columns)) - np.concatenate(episodes)
        assert (abs(error) <= tok.tolerance[list(tok.match_columns(columns))]).all()
