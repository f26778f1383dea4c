"""The probe on a real GPU."""

import numpy as np
import pytest

from motionpiece.loss.device import resolve_device, why_no_gpu
from motionpiece.probe import run_probe
from motionpiece.probe.selfcheck import compare_gpu_with_numpy

from .sources import WALK_BITS, walks

pytestmark = pytest.mark.skipif(why_no_gpu() is not None, reason=f"needs a GPU: {why_no_gpu()}")


def test_every_operation_agrees_with_numpy():
    comparisons = compare_gpu_with_numpy()
    assert comparisons
    assert [c for c in comparisons if not c.difference <= c.allowed] == []


def test_it_learns_as_on_the_cpu():
    data = (*walks(2000, 0), *walks(600, 1), 32)
    gpu, cpu = run_probe(*data, steps=100), run_probe(*data, steps=100, device="cpu")
    assert gpu.device == "cuda"
    assert WALK_BITS - 0.1 < gpu.bits_per_chunk < WALK_BITS + 2
    assert gpu.bits_per_chunk == pytest.approx(cpu.bits_per_chunk, rel=0.02)


def test_after_the_initial_weights_only_ids_are_uploaded(monkeypatch):
    # CuPy refuses NumPy operands, so every upload goes through an explicit conversion.
    cupy, uploads = resolve_device("cuda").xp, []
    asarray = cupy.asarray

    def recording(array, *args, **kwargs):
        if isinstance(array, np.ndarray):
            uploads.append(array.dtype.name)
        return asarray(array, *args, **kwargs)

    monkeypatch.setattr(cupy, "asarray", recording)
    run_probe(*walks(200, 0), *walks(20, 1), 32, device="cuda", steps=10)
    assert uploads[0].startswith("float")
    assert len(uploads) > 10 and set(uploads[1:]) == {"int32"}
