"""The exported folder, its statistics and its command."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

from motionpiece import MotionPieceError, MotionPieceWarning, Tokenizer
from motionpiece.adapters import MotionPieceProcessor, Normalization, export
from motionpiece.cli.export import export as command
from motionpiece.errors import FormatError
from tests.adapters.robot import (
    HORIZON,
    NAMES,
    episodes,
    export_raw,
    host_functions,
    write_statistics,
)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_auto_processor_loads_saves_and_pickles(transformers, tok, chunks, tmp_path):
    first, second = tmp_path / "my tökenizer-1.0", tmp_path / "saved"
    normalization = Normalization.read(write_statistics(tmp_path, "openpi"))
    given = host_functions("openpi", "quantiles")[0](chunks)
    rows = export(tok, first, normalization, pad_to=32, action_steps=4)(given)

    loaded = transformers.AutoProcessor.from_pretrained(str(first), trust_remote_code=True)
    assert loaded(given) == rows
    assert (loaded.time_horizon, loaded.action_dim) == (HORIZON, 32)
    assert loaded.vocab_size == tok.vocab_size
    loaded.save_pretrained(second)
    assert contents(second) == contents(first)
    again = transformers.AutoProcessor.from_pretrained(second, trust_remote_code=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        assert worker.submit(again, given).result() == rows
        text = worker.submit(again.bpe_tokenizer.decode, rows[0]).result()
    assert text == loaded.bpe_tokenizer.decode(rows[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "upgrade motionpiece"),
        ({"tokenizer_fingerprint": "0"}, "export again"),
        ({"spread": [1, 1, 0, 1, 1]}, "column 2 needs"),
        ({"centre": [0], "spread": [1]}, "at least 5"),
        ({"centre": None}, "damaged"),
        ({"columns": ["wrist", "wrist"]}, "named twice"),
        ({"action_steps": 10**9}, "action_steps"),
    ],
)
def test_a_damaged_config_is_refused(transformers, tok, tmp_path, change, message):
    export_raw(tok, tmp_path)
    file = tmp_path / "processor_config.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), **change}))
    with pytest.raises(FormatError, match=message):
        MotionPieceProcessor.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("text", "mode", "message"),
    [
        ("{", None, "not JSON"),
        ("[]", None, "not a stats.json"),
        ('{"action.arm": {}}', None, r"no 'action'; it has \['action.arm'\]"),
        ('{"norm_stats": {"actions": {"mean": [0], "q01": null}}}', None, "no 'q01'"),
        ('{"norm_stats": {}}', "min-max", "openpi normalizes by"),
        ('{"action": {"mean": [0, 1], "std": [1]}}', None, "unusable mean and std"),
        ('{"action": {"mean": [NaN], "std": [1]}}', None, "finite centre"),
        ('{"action": {"min": [2], "max": [1]}}', "min-max", "spread above 0"),
    ],
)
def test_bad_statistics_are_refused(tmp_path, text, mode, message):
    (tmp_path / "stats.json").write_text(text)
    with pytest.raises(MotionPieceError, match=message):
        Normalization.read(tmp_path / "stats.json", mode)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalization": Normalization.identity(4)}, "describe 4 columns"),
        ({"normalization": Normalization.identity(6)}, "describe 6 columns"),
        ({"pad_to": 4}, "pad_to must be at least 5"),
        ({"action_steps": HORIZON + 1}, "action_steps"),
        ({"columns": ["elbow"]}, "no column elbow"),
    ],
)
def test_a_host_that_cannot_match_is_refused(tok, tmp_path, options, message):
    with pytest.raises(MotionPieceError, match=message):
        export_raw(tok, tmp_path, **options)
    assert not contents(tmp_path)


def test_a_normalization_of_other_data_is_refused(tok, tmp_path):
    with pytest.raises(MotionPieceError, match="wrist"):
        export(tok, tmp_path, Normalization((400, 90, 0.5, 0.7, 0), (1,) * 5))


def test_warns_where_float32_would_blur_a_tight_tolerance(tmp_path):
    far = [episode + np.array([1e6, 0, 0, 0, 0]) for episode in episodes()]
    tight = Tokenizer.fit(far, HORIZON, vocab_size=300, columns=NAMES)
    with pytest.warns(MotionPieceWarning, match=r"float32.* \d+% in x_mm;"):
        export_raw(tight, tmp_path)


def test_the_command_writes_what_the_function_does(tok, tmp_path):
    tok.save(tmp_path / "tokenizer.json")
    stats = write_statistics(tmp_path, "lerobot")
    stats.write_text(stats.read_text().replace('"action"', '"arm"'))
    options = ["--stats", stats, "--stats-key", "arm", "--normalization", "min-max"]
    options += ["--pad-to", 8, "--action-steps", 2]
    arguments = [tmp_path / "tokenizer.json", tmp_path / "command", *options]
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert "8 frames and 8 columns" in result.output
    normalization = Normalization.read(stats, "min-max", "arm")
    export(tok, tmp_path / "function", normalization, pad_to=8, action_steps=2)
    assert contents(tmp_path / "command") == contents(tmp_path / "function")


def test_the_command_says_what_the_host_must_do(tmp_path):
    states = [np.roll(episode, 1, axis=0) for episode in episodes()]
    relative = Tokenizer.fit(episodes(), HORIZON, columns=NAMES, states=states, absolute="gripper")
    relative.save(tmp_path / "tokenizer.json")
    arguments = [str(tmp_path / "tokenizer.json"), str(tmp_path / "out")]
    result = CliRunner().invoke(
        command, [*arguments, "--use-column=wrist", "--use-column=gripper", "--normalization=none"]
    )
    assert "2 columns" in result.output
    assert "relative to the state, apart from gripper." in result.output
    assert "need --stats" in CliRunner().invoke(command, [*arguments, "--stats-key=a"]).output


def test_a_fit_in_the_robots_units_is_not_exported_without_statistics(tok, tmp_path):
    with pytest.raises(MotionPieceError, match=r"--stats .* --normalization none"):
        export(tok, tmp_path)
    assert not contents(tmp_path)


def test_importing_the_adapters_needs_numpy_alone():
    script = "import sys, motionpiece.adapters; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in modules
    assert not {"torch", "transformers", "scipy", "pyarrow", "click", "ray"} & set(modules)
