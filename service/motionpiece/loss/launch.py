"""Which kernel to compile for a problem and how to launch it. Nothing here needs a GPU."""

from __future__ import annotations

import struct
from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

from motionpiece.loss.problem import Array, Problem

ENTRY_POINT = "cross_entropy_rows"
COMPILER_OPTIONS = ("--std=c++17",)

# Mirrors `Arguments` in cross_entropy.cu.
ARGUMENTS = struct.Struct("=6Q5q2if4x")

_C_TYPES = {
    "float32": "float",
    "float16": "Half",
    "bfloat16": "BFloat",
    "int32": "int",
    "int64": "long long",
}
_WARP = 32
_PACKET_BYTES = 16  # A packet is one 128-bit load.
_STATIC_SHARED_BYTES = 1024
_MOST_BLOCKS = 8  # in a cluster
_SHARE_BYTES = 64 << 10  # of a row, for one block of a cluster


class Variant(NamedTuple):
    """The options that are compiled into a kernel, so that unused ones cost nothing."""

    logits: str
    targets: str
    smooth: bool
    masked: bool
    gradient: bool
    blocks_per_row: int = 1

    @classmethod
    def of(cls, problem: Problem, gradient: bool, blocks_per_row: int = 1) -> Variant:
        smooth, masked = problem.smoothing > 0, problem.allowed is not None
        elements = problem.logits.element, problem.targets.element
        return cls(*elements, smooth, masked, gradient, blocks_per_row)

    def entry_point(self, name: str = ENTRY_POINT) -> str:
        """The source text that instantiates this variant as a kernel called `name`."""
        flags = ("float" in self.targets, self.smooth, self.masked, self.gradient)
        parameters = [_C_TYPES[self.logits], _C_TYPES[self.targets]]
        parameters += [str(flag).lower() for flag in flags] + [str(self.blocks_per_row)]
        cluster = f"__cluster_dims__({self.blocks_per_row}, 1, 1)" * (self.blocks_per_row > 1)
        return (
            f'extern "C" __global__ void __launch_bounds__(1024) {cluster}\n'
            f"{name}(const Arguments args) {{\n"
            f"  cross_entropy<{', '.join(parameters)}>(args);\n"
            "}\n"
        )


class Geometry(NamedTuple):
    """How a launch divides the rows among threads and blocks."""

    threads_per_row: int  # in each of the row's blocks
    rows_per_block: int
    parked_packets: int  # how much of each row waits in a block's shared memory for the gradient
    blocks_per_row: int = 1

    @property
    def shared_bytes(self) -> int:
        return self.rows_per_block * self.parked_packets * _PACKET_BYTES

    def blocks(self, rows: int) -> int:
        return -(-rows // self.rows_per_block) * self.blocks_per_row


def kernel_source() -> str:
    return (resources.files("motionpiece.loss") / "cross_entropy.cu").read_text(encoding="utf-8")


def parking_bytes(shared_limit: int) -> int:
    """The shared memory that a block has for keeping logits until it computes their gradient.

    `shared_limit` is the most that the GPU allows a block in all.
    """
    return shared_limit - _STATIC_SHARED_BYTES


def choose_geometry(
    row_bytes: int, gradient: bool, shared_limit: int, has_clusters: bool = False
) -> Geometry:
    """Give each thread enough of a row to outweigh the cost of merging the threads' results."""
    packets = row_bytes // _PACKET_BYTES
    blocks = 1
    # Small shares let several blocks run on a multiprocessor, some reading while others write.
    while gradient and has_clusters and blocks < _MOST_BLOCKS and row_bytes > blocks * _SHARE_BYTES:
        blocks *= 2
    packets_per_thread = 8 if gradient else 16
    most_threads = 1024 if gradient else 256
    threads = _WARP
    while threads < most_threads and 2 * threads * blocks * packets_per_thread <= packets:
        threads *= 2
    return divide_row(packets if gradient else 0, threads, blocks, shared_limit)


def divide_row(packets: int, threads: int, blocks: int, shared_limit: int) -> Geometry:
    """The geometry that parks as many of a row's `packets` as fit."""
    rows_per_block = 4 if threads == _WARP else 1
    room = parking_bytes(shared_limit) // _PACKET_BYTES // rows_per_block
    turns, rest = divmod(packets, threads * blocks)
    return Geometry(
        threads, rows_per_block, min(turns * threads + min(rest, threads), room), blocks
    )


def pack_arguments(
    problem: Problem,
    geometry: Geometry,
    loss: Array,
    gradient: Array | None,
    bad_target: Array | None,
    address_of: Callable[[Array], int],
) -> bytes:
    """The kernel's `Arguments`. Within a row, the elements of every array must be adjacent."""
    inputs = (problem.logits.array, problem.targets.array, problem.allowed)
    rows, classes = problem.logits.array.shape
    return ARGUMENTS.pack(
        *[0 if a is None else address_of(a) for a in (*inputs, loss, gradient, bad_target)],
        rows,
        *[0 if a is None else a.strides[0] // a.itemsize for a in inputs],
        problem.ignore_index,
        classes,
        geometry.parked_packets,
        problem.smoothing,
    )
