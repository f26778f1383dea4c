"""The CUDA source, run on the CPU against the float64 reference."""

import itertools
import shutil

import numpy as np
import pytest

from motionpiece.loss.launch import Geometry, Variant, choose_geometry, divide_row, kernel_source
from motionpiece.loss.numpy_backend import narrow, widen
from motionpiece.loss.problem import Operand

from .harness import EmulatedGpu, KernelFault, problem_of
from .reference import ELEMENTS, FORMS, Case, extreme_cases, random_case

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

EXTREMES = extreme_cases()
PLAIN = Variant("float32", "int64", smooth=False, masked=False, gradient=True)
CLUSTERED = Variant("float32", "float32", smooth=True, masked=True, gradient=True)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    problems = [problem_of(random_case(1, 1, e, form)) for e in ELEMENTS for form in FORMS]
    variants = [Variant.of(problem, gradient) for problem in problems for gradient in (False, True)]
    variants += [PLAIN._replace(targets=name) for name in ("int32", "float16", "bfloat16")]
    variants += [CLUSTERED._replace(blocks_per_row=blocks) for blocks in (2, 8)]
    return EmulatedGpu(tmp_path_factory.mktemp("harness"), variants, kernel_source())


def check(gpu, case, problem=None, geometry=None):
    outcome = gpu.run(problem or problem_of(case), True, geometry)
    assert not outcome.bad_target
    case.check(outcome.loss, outcome.gradient)


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_matches_the_reference(gpu, element, form):
    for rows, classes in [(6, 1), (6, 37), (6, 1003), (3, 8221)]:
        case = random_case(rows, classes, element, form)
        case.check(gpu.run(problem_of(case), False).loss)
        check(gpu, case)


@pytest.mark.parametrize("element", ELEMENTS)
def test_rows_of_every_length_around_a_packet_and_a_cache_line(gpu, element):
    for classes in [*range(2, 11), 31, 32, 33, 63, 64, 65, 71, 72, 73, 255, 256, 257]:
        check(gpu, random_case(4, classes, element, "ids-masked"))


@pytest.mark.parametrize(("threads", "parked"), [(64, 100), (256, 0), (512, 5000), (1024, 3000)])
def test_any_block_size_and_any_share_of_parked_logits(gpu, threads, parked):
    case = random_case(1, 20_011, form="weights-smooth-masked")
    check(gpu, case, geometry=Geometry(threads, 1, parked))


@pytest.mark.parametrize(("blocks", "room"), [(2, 1 << 20), (8, 1 << 20), (8, 4096)])
def test_a_cluster_of_blocks_shares_a_row(gpu, blocks, room):
    case = random_case(2, 20_011, form="weights-smooth-masked")
    geometry = divide_row(20_011 // 4, 64, blocks, room)
    check(gpu, case, geometry=geometry)
    read = gpu.run(problem_of(case), True, geometry).logit_bytes_read
    assert (read < 1.01 * case.stored.nbytes) == (room > 4096)


def test_a_row_longer_than_shared_memory(gpu):
    check(gpu, random_case(1, 131_075, "bfloat16"))


@pytest.mark.parametrize("name", EXTREMES)
@pytest.mark.parametrize("geometry", [None, Geometry(128, 1, 20)], ids=["warp", "block"])
def test_extreme_logits(gpu, name, geometry):
    check(gpu, EXTREMES[name], geometry=geometry)


def test_nan_spoils_only_its_own_row(gpu):
    case = random_case(3, 100, form="weights")
    case.stored[1, 50] = np.nan
    assert np.isnan(gpu.run(problem_of(case), False).loss).tolist() == [False, True, False]


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("form", ["ids-masked", "weights"])
def test_rows_that_are_shifted_spaced_and_reversed(gpu, element, form):
    def scatter(array, shift):
        shape = (2 * len(array), *[size + 5 for size in array.shape[1:]])
        room = np.full(shape, -1, array.dtype)[::-2]
        view = room[:, shift : shift + array.shape[1]] if array.ndim == 2 else room
        view[...] = array
        return view

    case = random_case(5, 203, element, form)
    problem = problem_of(case)
    problem.logits = Operand(scatter(case.stored, 3), element)
    problem.targets = Operand(scatter(case.targets, 1), problem.targets.element)
    if problem.allowed is not None:
        problem.allowed = scatter(problem.allowed, 2)
    check(gpu, case, problem)


@pytest.mark.parametrize("element", ["int32", "float16", "bfloat16"])
def test_narrow_targets(gpu, element):
    case = random_case(4, 150, form="ids" if element == "int32" else "weights")
    stored = narrow(case.targets, element)
    case.targets = widen(stored, element, case.targets.dtype)
    problem = problem_of(case)
    problem.targets = Operand(stored, element)
    check(gpu, case, problem)


@pytest.mark.parametrize("bad", [-1, 50, 2**32 + 3, -(2**40)])
def test_a_bad_id_is_flagged_and_never_used_as_an_address(gpu, bad):
    case = random_case(3, 50, form="ids-masked")
    case.targets[2] = bad
    outcome = gpu.run(problem_of(case), True)
    assert outcome.bad_target
    assert np.isnan(outcome.loss).tolist() == [False, False, True]


@pytest.mark.parametrize("bad", [-0.1, np.nan, np.inf])
def test_a_bad_weight_is_flagged(gpu, bad):
    case = random_case(2, 300, form="weights")
    case.targets[1, 170] = bad
    assert gpu.run(problem_of(case), False).bad_target


@pytest.mark.parametrize("with_gradient", [False, True])
def test_logits_are_read_once(gpu, with_gradient):
    case = Case(np.random.default_rng(0).normal(size=(1, 16_384)), [5])
    read = gpu.run(problem_of(case), with_gradient).logit_bytes_read
    # The target's logit is read apart, and the unaligned ends again for the gradient.
    assert 0 <= read - case.stored.nbytes <= 4 + 128 + 16


@pytest.mark.parametrize("shared_limit", [48 << 10, 99 << 10, 227 << 10])
def test_launch_shapes_fit_the_gpu(shared_limit):
    for row_bytes in [2, 100, *(3 * 2**power for power in range(8, 22))]:
        for with_gradient, has_clusters in itertools.product((False, True), repeat=2):
            geometry = choose_geometry(row_bytes, with_gradient, shared_limit, has_clusters)
            assert geometry.blocks_per_row == 1 or (has_clusters and geometry.threads_per_row > 32)
            assert geometry.threads_per_row * geometry.rows_per_block <= 1024
            assert geometry.threads_per_row == 32 or geometry.rows_per_block == 1
            assert geometry.shared_bytes < shared_limit


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("__syncthreads();", "", "Not equal to tolerance"),
        ("__syncthreads();", "if (lane) __syncthreads();", "deadlock"),
        ("i < edge_columns()", "i <= edge_columns()", "out of bounds"),
        ("sync_cluster();  //", "//", "block that has ended"),
    ],
    ids=["no barrier", "divergent barrier", "overrun", "early end"],
)
def test_the_harness_notices_a_planted_bug(tmp_path, right, wrong, message):
    broken = EmulatedGpu(
        tmp_path, [PLAIN._replace(blocks_per_row=2)], kernel_source().replace(right, wrong)
    )
    with pytest.raises((AssertionError, KernelFault), match=message):
        check(broken, random_case(1, 2001), geometry=Geometry(128, 1, 0, 2))
