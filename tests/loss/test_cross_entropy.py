"""The public functions on the CPU."""

import subprocess
import sys

import numpy as np
import pytest

from motionpiece.errors import MotionPieceError
from motionpiece.loss import TargetError, arrays, cross_entropy, cross_entropy_with_grad
from motionpiece.loss.device import resolve_device, why_no_gpu
from motionpiece.loss.numpy_backend import narrow

from .reference import ELEMENTS, FORMS, extreme_cases, random_case

EXTREMES = extreme_cases()


@pytest.mark.parametrize("element", ["float64", "float32", "float16"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(3, 1), (7, 33), (140, 2051), (2, 70_001)])
def test_every_form_matches_the_reference(element, form, shape):
    case = random_case(*shape, element, form)
    before = case.stored.copy()
    loss, gradient = cross_entropy_with_grad(case.stored, case.targets, **case.options())
    case.check(loss, gradient)
    assert loss.dtype == (np.float64 if element == "float64" else np.float32)
    assert gradient.dtype == element
    np.testing.assert_array_equal(cross_entropy(case.stored, case.targets, **case.options()), loss)
    np.testing.assert_array_equal(case.stored, before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_logits(name):
    case = EXTREMES[name]
    case.check(*cross_entropy_with_grad(case.stored, case.targets, **case.options()))


@pytest.mark.parametrize("form", FORMS)
def test_gradient_matches_finite_differences(form):
    case = random_case(4, 9, "float64", form)
    _, gradient = cross_entropy_with_grad(case.logits, case.targets, **case.options())
    for column, step in enumerate(1e-6 * np.eye(9)):
        above = cross_entropy(case.logits + step, case.targets, **case.options())
        below = cross_entropy(case.logits - step, case.targets, **case.options())
        np.testing.assert_allclose(gradient[:, column], (above - below) / 2e-6, atol=1e-7)


def test_lists_strided_arrays_and_no_rows():
    np.testing.assert_allclose(cross_entropy([[0.0, 0.0]], [1]), [np.log(2)])
    case = random_case(6, 70, form="ids-masked")
    allowed = np.asfortranarray(case.options()["allowed"])
    case.check(
        *cross_entropy_with_grad(np.asfortranarray(case.stored), case.targets, allowed=allowed)
    )
    assert cross_entropy(np.zeros((0, 5), np.float32), []).shape == (0,)


def test_nan_spoils_only_its_own_row():
    loss = cross_entropy([[0, np.nan], [0, 1.0]], [0, 0])
    assert np.isnan(loss).tolist() == [True, False]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([0, 3], "row 1 is 3; ids must be from 0 to 2"),
        ([-1, 0], "row 0 is -1"),
        (np.array([0, 156], np.uint8), "row 1 is 156"),
        ([0.0, 1.0], "must be integers"),
        ([0, 1, 2], r"shape \(2,\) or weights of shape \(2, 3\)"),
        ([[1, 0, 0], [0.5, -0.5, 1]], "class 1 in row 1 is -0.5"),
        ([[1, 0, np.nan], [1, 0, 0]], "class 2 in row 0 is nan"),
        ([["a"] * 3] * 2, "real numbers"),
    ],
)
def test_bad_targets_are_named(targets, message):
    with pytest.raises(TargetError, match=message):
        cross_entropy(np.zeros((2, 3), np.float32), targets)


def test_an_unchecked_bad_id_gives_nan():
    loss, gradient = cross_entropy_with_grad(np.zeros((2, 3)), [0, 3], check_targets=False)
    assert np.isnan(loss).tolist() == np.isnan(gradient).all(axis=1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"logits": np.zeros(3)}, "logits must have shape"),
        ({"logits": np.zeros((2, 0))}, "logits must have shape"),
        ({"logits": np.zeros((2, 3), int)}, "logits must be one of"),
        ({"label_smoothing": 1.5}, "label_smoothing"),
        ({"label_smoothing": np.nan}, "label_smoothing"),
        ({"ignore_index": 0.5}, "ignore_index"),
        ({"allowed": np.ones((2, 3), bool)}, r"int32 bit mask of shape \(2, 1\)"),
        ({"allowed": np.ones((1, 1), np.int32)}, "bit mask"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(MotionPieceError, match=message):
        cross_entropy(**{"logits": np.zeros((2, 3)), "targets": [0, 1], **changes})


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("form", ["ids-smooth", "weights"])
def test_cpu_tensors_agree_with_torch_and_are_not_copied(element, form):
    torch = pytest.importorskip("torch")
    case = random_case(9, 130, element, form)
    logits = torch.tensor(case.logits).to(getattr(torch, element)).requires_grad_()
    targets = torch.from_numpy(case.targets)
    assert arrays.view(logits, "logits").array.ctypes.data == logits.data_ptr()

    loss, gradient = cross_entropy_with_grad(logits, targets, label_smoothing=case.smoothing)
    theirs = torch.nn.functional.cross_entropy(
        logits.float(), targets, label_smoothing=case.smoothing, reduction="none"
    )
    theirs.sum().backward()
    torch.testing.assert_close(loss, theirs)
    torch.testing.assert_close(gradient, logits.grad)


def test_bfloat16_rounds_as_torch_does():
    torch = pytest.importorskip("torch")
    ties = [1 + 2**-8, 1 + 3 * 2**-8, np.inf, -np.inf, 3.4e38, -0.0]
    values = np.append(np.random.default_rng(0).normal(size=1000), ties).astype(np.float32)
    expected = torch.from_numpy(values).bfloat16().view(torch.int16).numpy()
    np.testing.assert_array_equal(narrow(values, "bfloat16"), expected)


def test_the_cpu_path_imports_neither_cupy_nor_torch():
    script = (
        "import sys, motionpiece.loss as m; m.cross_entropy([[1.0]], [0]);"
        "sys.exit('cupy' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_devices_by_name():
    assert resolve_device("cpu").xp is np
    with pytest.raises(MotionPieceError, match="auto, cpu, cuda"):
        resolve_device("gpu")


@pytest.mark.skipif(why_no_gpu() is None, reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error():
    assert resolve_device("auto").name == "cpu"
    with pytest.raises(MotionPieceError, match=r"needs a GPU, but CuPy"):
        resolve_device("cuda")
