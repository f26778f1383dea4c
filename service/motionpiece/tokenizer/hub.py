"""Tokenizers in folders and on the Hugging Face Hub."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from motionpiece import documents
from motionpiece.errors import MotionPieceError, StorageError
from motionpiece.storage import Location, one_line
from motionpiece.tokenizer.display import headline
from motionpiece.tokenizer.model import Model

FILE = "motionpiece_tokenizer.json"
"""Not tokenizer.json, which in a model's repository is that of its text."""
_FILES = (FILE, "tokenizer.json")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_CARD = """---
library_name: motionpiece
tags:
- robotics
- action-tokenizer
---

A MotionPiece tokenizer for robot actions: {headline}.

```python
from motionpiece import Tokenizer

tok = Tokenizer.from_pretrained("{name}")
actions = tok.decode(tok.encode(chunk))  # within tok.tolerance of the chunk
```
"""


def is_hub_name(name: object) -> bool:
    """Whether it is like "owner/name", and nothing on this machine is called that."""
    return isinstance(name, str) and bool(_REPOSITORY.fullmatch(name)) and not os.path.lexists(name)


def fetch(name: str | os.PathLike[str] | Location, subfolder: str = "", **options: Any) -> Model:
    options.pop("trust_remote_code", None)  # a habit from FAST, and there is no code to trust
    if not is_hub_name(name):
        folder = Location.of(name) / subfolder if subfolder else Location.of(name)
        if not folder.is_dir():
            return Model.load(folder)
        for file in _FILES:
            if (folder / file).exists():
                return Model.load(folder / file)
        raise StorageError(f"{folder} has no {' or '.join(_FILES)}")
    with _hub(f"{name} is no folder, and cannot be read from the Hub") as api:
        from huggingface_hub.errors import EntryNotFoundError

        options["subfolder"] = subfolder or None
        try:
            return Model.load(api.hf_hub_download(name, FILE, **options))
        except EntryNotFoundError:
            with suppress(EntryNotFoundError):
                return Model.load(api.hf_hub_download(name, _FILES[1], **options))
            raise


def save(model: Model, target: Location, overwrite: bool) -> None:
    """A trained policy may depend on a file that is there, so only an equal one is replaced."""
    if not overwrite:
        require_free(target, model)
    target.write_bytes(model.to_bytes())


def require_free(target: Location, model: Model) -> None:
    """Raises if the file holds anything but this tokenizer."""
    if not target.exists() or target.is_dir():
        return
    with suppress(MotionPieceError):
        data = target.read_bytes(documents.MAX_BYTES)
        if not data or Model.from_bytes(data, target).fingerprint == model.fingerprint:
            return
    raise StorageError(
        f"{target} holds something other than this tokenizer, and a trained policy may depend on "
        "it; choose another name, or replace it with overwrite=True (--overwrite)"
    )


def push(
    model: Model,
    name: str,
    *,
    private: bool = True,
    token: str | bool | None = None,
    revision: str | None = None,
    commit_message: str = "Upload a MotionPiece tokenizer",
    create_pr: bool = False,
) -> str:
    """One commit. The repository's other files stay, and it gets a card only if it has none."""
    with _hub(f"cannot push to {name}", token) as api:
        from huggingface_hub import CommitOperationAdd

        name = api.create_repo(name, private=private is not False, exist_ok=True).repo_id
        if revision and not create_pr and not revision.startswith("refs/"):
            api.create_branch(name, branch=revision, exist_ok=True)
        files = {FILE: model.to_bytes()}
        if "README.md" not in api.list_repo_files(name, revision=revision):
            files["README.md"] = _CARD.format(headline=headline(model), name=name).encode()
        commit = api.create_commit(
            name,
            [CommitOperationAdd(*file) for file in files.items()],
            commit_message=commit_message,
            revision=revision,
            create_pr=create_pr,
        )
        return str(commit.commit_url)


@contextmanager
def _hub(failure: str, token: str | bool | None = None) -> Iterator[Any]:
    try:
        from huggingface_hub import HfApi
    except ImportError:
        raise StorageError(f"{failure}; the Hub needs: pip install huggingface_hub") from None
    try:
        yield HfApi(endpoint=os.environ.get("HF_ENDPOINT"), token=token)
    except (MotionPieceError, MemoryError, TypeError):
        raise
    except Exception as error:  # Each release of the client has error types of its own.
        raise StorageError(f"{failure}: {one_line(error)}") from None
