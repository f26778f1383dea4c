"""Times the cross-entropy kernel against a plain copy and against torch, on one GPU.

    python jobs/benchmarks/bench_loss.py [--mebibytes 2048] [--json results.json]

Ours goes through the public function, with torch tensors. There are two times, each a median.
"Queued" is the GPU's time for one of several calls made back to back, as in a training loop, with
`check_targets=False`. "Alone" is the wall-clock time of one checked call on an idle GPU, from
Python until the result is ready. The copy and torch are timed in the same two ways.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch

from motionpiece.loss import cross_entropy, cross_entropy_with_grad
from motionpiece.loss.device import resolve_device

DTYPES = ("float32", "float16", "bfloat16")
CLASSES = (1024, 2048, 4096, 4099, 16_384, 32_000, 50_257, 65_536, 128_256, 262_144)
TARGET_SHARE, TARGET_CLASSES = 0.9, 4096


class Times(NamedTuple):
    """Microseconds for one call."""

    queued: float
    alone: float


@dataclass(frozen=True)
class Timing:
    microseconds: float
    share_of_copy: float
    times_torch: float
    alone_share_of_copy: float
    alone_times_torch: float

    def __str__(self) -> str:
        shares = f"{self.share_of_copy:.0%} ({self.alone_share_of_copy:.0%})"
        return f"{shares} | {self.times_torch:.1f}x ({self.alone_times_torch:.1f}x)"

    def meets_target(self) -> bool:
        return self.share_of_copy >= TARGET_SHARE and self.times_torch > 1


@dataclass(frozen=True)
class Result:
    dtype: str
    rows: int
    classes: int
    loss: Timing
    gradient: Timing


def median_microseconds(call: Callable[[], object], repeats: int = 25, warm_up: int = 3) -> float:
    times = []
    for _ in range(warm_up + repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[warm_up:])


def queued_microseconds(call: Callable[[], object], repeats: int = 25, warm_up: int = 3) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(warm_up + repeats + 1)]
    for event in events:
        call()
        event.record()
    torch.cuda.synchronize()
    return 1e3 * statistics.median(float(a.elapsed_time(b)) for a, b in pairwise(events[warm_up:]))


def time_both_ways(call: Callable[[], object]) -> Times:
    return Times(queued_microseconds(call), median_microseconds(call))


def time_copy(size: int) -> Times:
    source = torch.randn(size // 4, device="cuda")
    return time_both_ways(partial(torch.empty_like(source).copy_, source))


def measure(dtype: str, classes: int, size: int, copy: Times) -> Result:
    element = getattr(torch, dtype)
    rows = max(1, size // (classes * element.itemsize))
    logits = torch.randn(rows, classes, device="cuda", dtype=element).mul_(3)
    targets = torch.randint(classes, (rows,), device="cuda")
    tracked = logits.detach().requires_grad_()

    def torch_loss(scores: torch.Tensor = logits) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(scores, targets, reduction="none")

    def torch_gradient() -> torch.Tensor:
        return torch.autograd.grad(torch_loss(tracked).sum(), tracked)[0]

    # A fast kernel counts only if it is right.
    wide = logits.float().requires_grad_() if element != torch.float32 else tracked
    expected = torch_loss(wide)
    loss, gradient = cross_entropy_with_grad(logits, targets)
    torch.testing.assert_close(cross_entropy(logits, targets), expected, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(loss, expected, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected.sum(), wide)[0].to(element))
    del wide, expected, gradient

    def timing(ours: Callable[..., object], theirs: Callable[[], object], passes: int) -> Timing:
        queued = queued_microseconds(partial(ours, logits, targets, check_targets=False))
        alone = median_microseconds(partial(ours, logits, targets))
        peer = time_both_ways(theirs)
        copies = passes * logits.nbytes / (2 * size)  # A copy reads and writes each byte.
        return Timing(
            queued,
            copies * copy.queued / queued,
            peer.queued / queued,
            copies * copy.alone / alone,
            peer.alone / alone,
        )

    forward = timing(cross_entropy, torch_loss, passes=1)
    return Result(dtype, rows, classes, forward, timing(cross_entropy_with_grad, torch_gradient, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mebibytes", type=int, default=2048, help="size of the logits")
    parser.add_argument("--classes", type=int, nargs="+", default=CLASSES)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()

    device = resolve_device("cuda")
    size = options.mebibytes << 20
    copy = time_copy(size)
    bandwidth = 2 * size / copy.queued
    print(f"{device.description}, CuPy {device.xp.__version__}, torch {torch.__version__}")
    print(f"{options.mebibytes} MiB of logits; a copy moves {bandwidth / 1e3:.0f} GB/s\n")
    print("| Type | Classes | Loss: of copy (alone) | vs torch | Gradient: of copy | vs torch |")
    print("|---|--:|--:|--:|--:|--:|")
    results = []
    for dtype in options.dtypes:
        for classes in options.classes:
            result = measure(dtype, classes, size, copy)
            print(f"| {dtype} | {classes:,} | {result.loss} | {result.gradient} |", flush=True)
            results.append(result)

    judged = [result for result in results if result.classes >= TARGET_CLASSES]
    print(f"\nTarget from {TARGET_CLASSES:,} classes: {TARGET_SHARE:.0%} of copy, ahead of torch")
    for form in ("loss", "gradient"):
        missed = [f"{r.dtype} x {r.classes}" for r in judged if not getattr(r, form).meets_target()]
        verdict = f"{form}: met in {len(judged) - len(missed)} of {len(judged)} cases"
        print(verdict + (f"; missed for {', '.join(missed)}" if missed else ""))
    if options.json:
        report = {"gpu": device.description, "copy_gb_per_second": bandwidth / 1e3}
        options.json.write_text(json.dumps({**report, "results": [asdict(r) for r in results]}))


if __name__ == "__main__":
    main()
