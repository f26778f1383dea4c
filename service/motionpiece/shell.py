"""Text for a terminal: names that are safe to show, and commands that run as they are printed."""

from __future__ import annotations

import codecs
import re
import shlex
import sys
from collections.abc import Iterable
from dataclasses import replace

from motionpiece.storage import Location

# Controls, line breaks, marks that reorder a line, and the surrogates that stand for undecodable
# bytes. The spaces and joiners of other scripts are ordinary text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Escapes control characters, so a file name cannot add lines or send terminal commands."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], str(text))


def join(*words: object) -> str:
    """A command, or some flags, on one line that gives the program these very words.

    Pass a path as a `Location`: it is then absolute, so cannot be taken for a flag, and a URI keeps
    its endpoint but not its secrets.
    """
    return " ".join(_quote(_address(w) if isinstance(w, Location) else str(w)) for w in words)


def _address(location: Location) -> str:
    if location.is_local:
        return location.path
    return replace(location, path=location.path.replace("%", "%25").replace("?", "%3F")).shareable()


def _quote(word: str) -> str:
    if not _UNSAFE.search(word) and (word.isascii() or _terminal_is_utf8()):
        return shlex.quote(word)
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b"\\'" else f"\\{byte:03o}"
        for byte in word.encode(errors="surrogateescape")
    )
    return f"$'{''.join(escaped)}'"


def _terminal_is_utf8() -> bool:
    return codecs.lookup(getattr(sys.stdout, "encoding", None) or "utf-8").name == "utf-8"


def flag_for(flag: str, dataset: str, value: object) -> str:
    """Returns a `DATASET=VALUE` flag for a message, ready to be pasted into a shell."""
    return join(flag, f"{dataset}={value}")


def some(items: Iterable[object], limit: int = 3) -> str:
    """Returns the first few items and a count of the rest, for a one-line message."""
    shown = [str(item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest
