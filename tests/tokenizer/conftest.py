import pytest

from motionpiece import Tokenizer
from tests.motions import LAYOUTS, smooth_episodes, windows


@pytest.fixture(scope="package", params=LAYOUTS)
def tokenizer(request):
    """Horizon 20, with the columns x, y and a delta dz."""
    return Tokenizer.fit(
        smooth_episodes(),
        20,
        vocab_size=2048 if request.param == "folded" else 500,
        columns=["x", "y", "dz"],
        delta="dz",
        **LAYOUTS[request.param],
    )


@pytest.fixture(scope="package")
def chunks():
    return windows(smooth_episodes(seed=1), 20, 7)
