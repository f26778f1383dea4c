"""The files by which `AutoProcessor` finds one of our processors in a folder."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from motionpiece import documents
from motionpiece.storage import Location
from motionpiece.tokenizer import hub

CONFIG_FILE, TOKENIZER_FILE, _MODULE = "processor_config.json", hub.FILE, "processing_motionpiece"
FILES = (CONFIG_FILE, TOKENIZER_FILE, f"{_MODULE}.py")
MODULE_OPENING = '"""Lets AutoProcessor find its class in the motionpiece package."""'
_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)


def write(folder: Location, class_name: str, config: documents.Document) -> None:
    """Writes the module and then the config, which begins with its format and version.

    The class stays in the package. One defined in the module would live in transformers' module
    cache, where a spawned worker cannot import it to unpickle.
    """
    lines = MODULE_OPENING, f"from motionpiece.adapters import {class_name}"
    source = "\n\n".join([*lines, f'__all__ = ["{class_name}"]\n'])
    (folder / FILES[-1]).write_bytes(source.encode())
    head = {name: config[name] for name in ("format", "format_version")}
    auto = {"processor_class": class_name, "auto_map": {"AutoProcessor": f"{_MODULE}.{class_name}"}}
    (folder / CONFIG_FILE).write_bytes(documents.to_bytes({**head, **auto, **config}))


def find(name_or_path: Any, file: str, options: Mapping[str, Any]) -> Location:
    """Returns a file of a folder or a Hub repository. It needs transformers."""
    from transformers.utils import cached_file

    where = {name: options[name] for name in _HUB_OPTIONS if name in options}
    return Location.of(cached_file(name_or_path, file, **where))
