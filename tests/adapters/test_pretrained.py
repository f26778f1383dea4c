"""`motionpiece export pretrained`, called in the ways that hosts call FAST+."""

import pickle

import numpy as np
import pytest
from click.testing import CliRunner

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.adapters import PretrainedProcessor, export
from motionpiece.cli.export import export as command
from tests.adapters.robot import decode_as_lerobot


def actions(horizon, width):
    phases = np.random.default_rng(0).uniform(0, 6, (3, 1, width))
    return np.sin(np.arange(horizon)[:, None] / 10 + phases)


def run(*arguments):
    return CliRunner().invoke(command, ["pretrained", *map(str, arguments)])


@pytest.mark.parametrize("shape", [(30, 7), (1, 7), (50, 14), (10, 32)])
def test_the_shape_comes_from_the_call_the_attributes_or_the_last_encode(shape):
    processor, given = PretrainedProcessor(), actions(*shape)
    processor(actions(5, 3))
    rows = processor(given)
    back = processor.decode(rows)
    assert back.shape == given.shape and abs(back - given).max() <= 0.04
    assert max(map(max, rows)) < processor.bpe_tokenizer.get_vocab_size() == 1024

    processor.time_horizon, processor.action_dim = shape
    processor(actions(5, 3))
    assert np.array_equal(pickle.loads(pickle.dumps(processor)).decode(rows), back)
    assert np.allclose(decode_as_lerobot(processor, rows[0], shape[0]), back[0])
    processor.time_horizon = processor.action_dim = 2
    assert np.array_equal(processor.decode(rows, time_horizon=shape[0], action_dim=shape[1]), back)


def test_without_a_shape_nothing_is_guessed(transformers, tmp_path):
    assert run(tmp_path).exit_code == 0
    processor = transformers.AutoProcessor.from_pretrained(tmp_path, trust_remote_code=True)
    # LeRobot swallows an error of `bpe_tokenizer`, and then reads `scale`.
    for call in (lambda: processor.decode([[1]]), lambda: processor.scale):
        with pytest.raises(MotionPieceError, match="shape is unknown"):
            call()


def test_the_folder_loads_with_its_settings(transformers, tmp_path):
    flags = "--tolerance", 0.01, "--envelope", -5, 5, "--horizon", 8, "--action-dim", 3
    assert run(tmp_path / "out", *flags).exit_code == 0
    processor = transformers.AutoProcessor.from_pretrained(tmp_path / "out", trust_remote_code=True)
    rows = Tokenizer.pretrained(8, 3, 0.01, envelope=(-5, 5)).encode(4 * actions(8, 3))
    assert abs(processor.decode(rows) - 4 * actions(8, 3)).max() <= 0.01


def test_an_export_of_a_pretrained_tokenizer_starts_from_its_shape(transformers, tmp_path):
    tok = Tokenizer.pretrained(8, 3, 0.02)
    export(tok, tmp_path)
    processor = transformers.AutoProcessor.from_pretrained(tmp_path, trust_remote_code=True)
    assert processor.encoder.horizon == processor.time_horizon == 8
    assert abs(processor.decode(tok.encode(actions(8, 3))) - actions(8, 3)).max() <= 0.02
    assert abs(processor.decode(processor(actions(20, 5))) - actions(20, 5)).max() <= 0.02


def test_another_export_is_replaced_only_on_request(tmp_path):
    export(Tokenizer.pretrained(8, 3), tmp_path)
    assert "--overwrite" in str(run(tmp_path).exception)
    assert run(tmp_path, "--overwrite").exit_code == run(tmp_path).exit_code == 0
    assert "--overwrite" in str(run(tmp_path, "--tolerance", 0.1).exception)
    with pytest.raises(MotionPieceError, match="overwrite"):
        export(Tokenizer.pretrained(8, 3), tmp_path)


def test_options_of_the_other_kind_of_export_are_refused(tmp_path):
    assert "no --pad-to" in run(tmp_path, "--pad-to", 32).output
    result = CliRunner().invoke(command, ["t.json", str(tmp_path), "--horizon", "8"])
    assert "--horizon is for `export pretrained`" in result.output


@pytest.mark.parametrize(
    ("made", "exported"),
    [({"delta": 0}, {}), ({"tolerance": [0.1, 0.2, 0.1]}, {}), ({}, {"action_steps": 4})],
)
def test_an_export_of_one_shape_refuses_a_host_that_sets_another(tmp_path, made, exported):
    processor = export(Tokenizer.pretrained(8, 3, **made), tmp_path, **exported)
    processor.time_horizon, processor.action_dim = 8, 3
    for name in ("time_horizon", "action_dim"):
        with pytest.raises(MotionPieceError, match=f"sets {name} to 16"):
            setattr(processor, name, 16)
