"""`motionpiece doctor`."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable
from importlib import metadata
from typing import TYPE_CHECKING

import click

from motionpiece import __version__, _native
from motionpiece.cli.console import show
from motionpiece.errors import MotionPieceError

if TYPE_CHECKING:
    from motionpiece.probe.selfcheck import Comparison

_LIBRARIES = ("numpy", "pyarrow", "ray", "click", "rich", "jinja2", "threadpoolctl")
_OPTIONAL = ("huggingface_hub", "torch", "transformers", "cupy")


@click.command()
def doctor() -> None:
    """Say what is installed, and check the GPU against NumPy."""
    from motionpiece.loss.device import resolve_device, why_no_gpu
    from motionpiece.probe.selfcheck import compare_gpu_with_numpy

    no_gpu = why_no_gpu()
    # CuPy is published under one name for each version of CUDA, so go by what is imported.
    providers = metadata.packages_distributions()
    show(
        [
            ("motionpiece", __version__),
            ("native core", f"{_native.__file__}, from sources {_native.SOURCE_DIGEST[:12]}"),
            ("Python", f"{platform.python_version()}, {sys.executable}"),
            ("system", platform.platform()),
            *((name, _versions(providers.get(name, ()))) for name in (*_LIBRARIES, *_OPTIONAL)),
            ("GPU", f"none: {no_gpu}" if no_gpu else resolve_device("cuda").description),
        ]
    )
    if no_gpu is None:
        click.echo()
        report_differences(compare_gpu_with_numpy())


def report_differences(comparisons: list[Comparison]) -> None:
    """Prints the table, then raises if any operation differs by more than rounding."""
    show(
        [
            (name, f"{'ok' if found <= allowed else 'DIFFERS'}  {found:.1e}, allowed {allowed:.1e}")
            for name, found, allowed in comparisons
        ]
    )
    if failed := sum(found > allowed for _, found, allowed in comparisons):
        raise MotionPieceError(
            f"{failed} of {len(comparisons)} GPU operations differ from NumPy; use --device cpu"
        )


def _versions(distributions: Iterable[str]) -> str:
    return ", ".join(map(metadata.version, sorted(set(distributions)))) or "not installed"
