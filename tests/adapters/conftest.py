import sys

import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.adapters.robot import HORIZON, NAMES, episodes


@pytest.fixture(scope="package")
def tok():
    return Tokenizer.fit(episodes(), HORIZON, vocab_size=300, columns=NAMES)


@pytest.fixture(scope="package")
def chunks():
    windows = (np.lib.stride_tricks.sliding_window_view(e, HORIZON, axis=0) for e in episodes())
    return np.concatenate([window[::3].swapaxes(1, 2) for window in windows])


@pytest.fixture
def transformers(monkeypatch, tmp_path):
    """Offline, and with the code that it loads cached in this test's folder."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    module = pytest.importorskip("transformers")
    # Both settings are read on import, which an earlier test may have done.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    cache = str(tmp_path / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", cache)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return module
