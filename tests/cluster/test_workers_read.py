"""The workers read, and the driver only decides."""

import pytest

import motionpiece
from motionpiece import Source, Tokenizer
from motionpiece.datasets import tables
from motionpiece.fit.episode_shard import EpisodeShard
from tests.evaluation.making import waves, write_dataset


def test_inspect_and_fit_work_where_the_driver_cannot_read(ray_address, tmp_path, monkeypatch):
    names = ["hip", "knee", "ankle"]
    folders = [write_dataset(tmp_path / f"set{n}", waves([90] * (3 + n)), names) for n in (0, 1)]
    sources = [Source(folders[0], rate=30), Source(folders[1], rate=60, weight=2)]
    options = {"horizon": 8, "vocab_size": 300, "fps": 30}
    described, fitted = motionpiece.inspect(folders[0]), Tokenizer.fit(sources, **options)

    def refuse(*arguments):
        raise AssertionError("the driver read data, or held a shard")

    monkeypatch.setattr(tables.TableFile, "__init__", refuse)
    monkeypatch.setattr(EpisodeShard, "__init__", refuse)
    with pytest.raises(AssertionError, match="the driver read"):
        motionpiece.inspect(folders[0])
    assert motionpiece.inspect(folders[0], address=ray_address) == described
    assert Tokenizer.fit(sources, **options, address=ray_address).fingerprint == fitted.fingerprint
