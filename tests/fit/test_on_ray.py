"""What format 2 adds to a fit gives the same bytes on Ray."""

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.execution import InProcess, open_executor
from motionpiece.fit.options import FitRequest
from motionpiece.fitting import fit_datasets
from tests.encoded.conftest import write_episodes
from tests.motions import smooth_episodes
from tests.rotating import swaying, written


@pytest.mark.slow
def test_extending_by_a_robot_with_a_rotation(ray_address, tmp_path):
    old = Tokenizer.fit(smooth_episodes(), 6, vocab_size=300, basis="cosine")
    old.save(tmp_path / "old.json")
    poses = [np.column_stack([written("wxyz", e), e.as_rotvec()[:, 1] ** 2]) for e in swaying()]
    dataset = [str(write_episodes(tmp_path / "poses.parquet", poses))]
    request = FitRequest(vocab_size=560, rotations="wxyz:0,1,2,3", vocabulary=tmp_path / "old.json")
    new = fit_datasets(dataset, tmp_path / "here.json", request, InProcess(), shards=5).tokenizer
    with open_executor(ray_address) as executor:
        assert fit_datasets(dataset, tmp_path / "there.json", request, executor).shards == 2
    assert (tmp_path / "here.json").read_bytes() == (tmp_path / "there.json").read_bytes()
    rows = old.encode(smooth_episodes(1)[0].reshape(-1, 6, 3))
    np.testing.assert_array_equal(new.decode(rows, columns=old.column_names), old.decode(rows))
    assert (new.vocab_size, new.rotations[0].columns) == (560, (3, 4, 5, 6))
