"""The public functions on a real GPU."""

import numpy as np
import pytest

from motionpiece.errors import MotionPieceError
from motionpiece.loss import TargetError, arrays, cross_entropy, cross_entropy_with_grad
from motionpiece.loss.device import resolve_device, why_no_gpu

from .reference import ELEMENTS, FORMS, extreme_cases, random_case

pytestmark = pytest.mark.skipif(why_no_gpu() is not None, reason=f"needs a GPU: {why_no_gpu()}")


@pytest.fixture
def cupy():
    return resolve_device("cuda").xp


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a torch that is built for CUDA")
    return torch


def check_cupy(cupy, case, logits=None):
    logits = cupy.asarray(case.stored) if logits is None else logits
    targets = cupy.asarray(case.targets)
    loss, gradient = cross_entropy_with_grad(logits, targets, **case.options())
    assert gradient.dtype == logits.dtype
    case.check(loss.get(), gradient.get())
    case.check(cross_entropy(logits, targets, **case.options()).get())


@pytest.mark.parametrize("element", ["float32", "float16"])
@pytest.mark.parametrize("form", FORMS)
def test_cupy_arrays_match_the_reference(cupy, element, form):
    for shape in [(5, 1), (1001, 37), (300, 1003), (150, 4096), (40, 32_003), (7, 262_147)]:
        check_cupy(cupy, random_case(*shape, element, form))


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("form", FORMS)
def test_tensors_match_the_reference(torch, element, form):
    for shape in [(50, 7), (150, 4099), (9, 128_256)]:
        case = random_case(*shape, element, form)
        logits = torch.tensor(case.logits).to("cuda", getattr(torch, element)).requires_grad_()
        targets = torch.from_numpy(case.targets).cuda()
        loss, gradient = cross_entropy_with_grad(logits, targets, **case.options())
        assert loss.is_cuda and gradient.is_cuda and gradient.dtype == logits.dtype
        case.check(loss.cpu().numpy(), arrays.view(gradient.cpu(), "gradient").array)
        case.check(cross_entropy(logits, targets, **case.options()).cpu().numpy())


@pytest.mark.parametrize("classes", [300, 20_001])
def test_extreme_logits(cupy, classes):
    for case in extreme_cases(classes).values():
        check_cupy(cupy, case)


def test_strided_logits(cupy):
    case = random_case(20, 5001, "float16")
    logits = cupy.asarray(case.stored)
    check_cupy(cupy, case, cupy.pad(logits, ((0, 0), (3, 2)))[:, 3:-2])
    check_cupy(cupy, case, logits[::-1].copy()[::-1])
    check_cupy(cupy, case, cupy.asfortranarray(logits))


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_targets_from_the_host(cupy, dtype):
    case = random_case(20, 100)
    case.check(cross_entropy(cupy.asarray(case.stored), case.targets.astype(dtype)).get())


def test_rows_past_the_reach_of_32_bit_offsets(cupy):
    rows, classes = 2**16 + 8, 2**15
    if cupy.cuda.Device().mem_info[0] < 5 * rows * classes:
        pytest.skip("needs 11 GB of free GPU memory")
    case = random_case(8, classes, "float16")
    logits, targets = cupy.zeros((rows, classes), np.float16), cupy.zeros(rows, np.int64)
    logits[-8:], targets[-8:] = cupy.asarray(case.stored), cupy.asarray(case.targets)
    loss, gradient = cross_entropy_with_grad(logits, targets)
    case.check(loss[-8:].get(), gradient[-8:].get())


def test_bad_arguments_are_named_and_leave_the_gpu_usable(cupy):
    logits = cupy.zeros((2, 3), np.float32)
    with pytest.raises(TargetError, match=f"row 1 is {2**40}"):
        cross_entropy(logits, cupy.asarray([0, 2**40]))
    with pytest.raises(TargetError, match="class 2 in row 0 is -1"):
        cross_entropy(logits, cupy.asarray([[1, 1, -1.0], [1, 0, 0]]))
    with pytest.raises(MotionPieceError, match="not float64"):
        cross_entropy(logits.astype(np.float64), [0, 0])
    with pytest.raises(MotionPieceError, match="targets is on GPU"):
        cross_entropy(logits.get(), cupy.asarray([0, 0]))
    loss = cross_entropy(logits, cupy.asarray([0, 3]), check_targets=False)
    np.testing.assert_allclose(loss.get(), [np.log(3), np.nan], rtol=1e-6)
    assert cross_entropy(logits[:0], []).shape == (0,)


@pytest.mark.parametrize("element", ELEMENTS)
def test_tensors_are_not_copied(cupy, torch, element):
    logits = torch.randn(8, 100, device="cuda", dtype=getattr(torch, element))[:, 1:]
    assert arrays.view(logits, "logits").array.data.ptr == logits.data_ptr()


@pytest.mark.parametrize("own_cupy_stream", [False, True])
def test_the_kernel_is_ordered_with_torchs_stream(cupy, torch, own_cupy_stream):
    # Both the writes before the call and the kernel are slow enough to lose any race.
    source = torch.randn(16_384, 16_384, device="cuda")
    targets = torch.randint(16_384, (16_384,), device="cuda")
    expected = [x.clone() for x in cross_entropy_with_grad(source, targets)]
    logits = torch.zeros_like(source)
    cupy_stream = cupy.cuda.Stream(non_blocking=True) if own_cupy_stream else cupy.cuda.Stream.null
    with torch.cuda.stream(torch.cuda.Stream()), cupy_stream:
        for scale in (2.0, 3.0, 1.0):
            torch.cuda.synchronize()
            torch.cuda._sleep(50_000_000)
            torch.mul(source, scale, out=logits)
            loss, gradient = cross_entropy_with_grad(logits, targets, check_targets=False)
            last = loss[-64:].clone(), gradient[-64:].clone()
    torch.cuda.synchronize()
    assert torch.equal(last[0], expected[0][-64:]) and torch.equal(last[1], expected[1][-64:])
    assert torch.equal(loss, expected[0])
