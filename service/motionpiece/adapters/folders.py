"""The files by which `AutoProcessor` finds one of our processors in a folder."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from motionpiece import documents
from motionpiece.storage import Location
from motionpiece.tokenizer import hub
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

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


def write(
    where: Where,
    processor: type,
    tokenizer: Tokenizer,
    content: documents.Document,
    overwrite: bool,
) -> None:
    """Writes the tokenizer, the module, and last the config, which names that tokenizer.

    The class stays in the package. One defined in the module would live in transformers' module
    cache, where a spawned worker cannot import it to unpickle.
    """
    folder, class_name = Location.of(where), processor.__name__
    tokenizer.save(folder / TOKENIZER_FILE, overwrite=overwrite)
    lines = MODULE_OPENING, f"from motionpiece.adapters import {class_name}"
    source = "\n\n".join([*lines, f'__all__ = ["{class_name}"]\n'])
    (folder / FILES[-1]).write_bytes(source.encode())
    head = {name: content[name] for name in ("format", "format_version")}
    auto = {"processor_class": class_name, "auto_map": {"AutoProcessor": f"{_MODULE}.{class_name}"}}
    (folder / CONFIG_FILE).write_bytes(documents.to_bytes({**head, **auto, **content}))


def config(name_or_path: Any, options: Mapping[str, Any]) -> Any:
    """Returns the config of a folder or a Hub repository, unchecked."""
    return json.loads(find(name_or_path, CONFIG_FILE, options).read_bytes())


def find(name_or_path: Any, file: str, options: Mapping[str, Any]) -> Location:
    """Returns a file of a folder or a Hub repository. It needs transformers."""
    from transformers.utils import cached_file

    where = {name: options[name] for name in _HUB_OPTIONS if name in options}
    return Location.of(cached_file(name_or_path, file, **where))
