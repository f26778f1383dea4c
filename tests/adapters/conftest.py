import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.adapters.robot import HORIZON, NAMES, episodes


@pytest.fixture(scope="package", params=["cosine", "time"])
def tok(request):
    return Tokenizer.fit(episodes(), HORIZON, vocab_size=300, columns=NAMES, basis=request.param)


@pytest.fixture(scope="package")
def chunks():
    windows = (np.lib.stride_tricks.sliding_window_view(e, HORIZON, axis=0) for e in episodes())
    return np.concatenate([window[::3].swapaxes(1, 2) for window in windows])
