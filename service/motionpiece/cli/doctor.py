"""`motionpiece doctor`."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable
from importlib import metadata
from typing import TYPE_CHECKING

import click

from motionpiece import __version__, _native
from motionpiece.cli.console import print_json, show
from motionpiece.cli.options import json_option
from motionpiece.errors import MotionPieceError

if TYPE_CHECKING:
    from motionpiece.probe.selfcheck import Comparison

_LIBRARIES = ("numpy", "pyarrow", "ray", "click", "rich", "jinja2", "threadpoolctl")
_OPTIONAL = ("huggingface_hub", "h5py", "zarr", "matplotlib", "torch", "transformers", "cupy")


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Say what is installed, and check the GPU against NumPy."""
    from motionpiece.loss.device import resolve_device, why_no_gpu
    from motionpiece.probe.selfcheck import compare_gpu_with_numpy

    no_gpu = why_no_gpu()
    gpu = None if no_gpu else resolve_device("cuda").description
    # CuPy is published under one name for each version of CUDA, so go by what is imported.
    providers = metadata.packages_distributions()
    libraries = {name: _versions(providers.get(name, ())) for name in (*_LIBRARIES, *_OPTIONAL)}
    if as_json:
        comparisons = [] if no_gpu else compare_gpu_with_numpy()
        print_json(
            {
                "motionpiece": __version__,
                "native_core": _native.__file__,
                "source_digest": _native.SOURCE_DIGEST,
                "python": platform.python_version(),
                "executable": sys.executable,
                "system": platform.platform(),
                "libraries": libraries,
                "gpu": gpu,
                "why_no_gpu": no_gpu,
                "gpu_checks": [comparison._asdict() for comparison in comparisons],
            }
        )
        _require_agreement(comparisons)
        return
    show(
        [
            ("motionpiece", __version__),
            ("native core", f"{_native.__file__}, from sources {_native.SOURCE_DIGEST[:12]}"),
            ("Python", f"{platform.python_version()}, {sys.executable}"),
            ("system", platform.platform()),
            *((name, version or "not installed") for name, version in libraries.items()),
            ("GPU", gpu or f"none: {no_gpu}"),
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
    _require_agreement(comparisons)


def _require_agreement(comparisons: list[Comparison]) -> None:
    if failed := sum(found > allowed for _, found, allowed in comparisons):
        raise MotionPieceError(
            f"{failed} of {len(comparisons)} GPU operations differ from NumPy; use --device cpu"
        )


def _versions(distributions: Iterable[str]) -> str | None:
    return ", ".join(map(metadata.version, sorted(set(distributions)))) or None
