"""The versions of `tokenizer.json`. Each is one module, which never changes once released."""

from motionpiece.tokenizer.formats.version import Version
from motionpiece.tokenizer.formats.version_1 import VERSION_1
from motionpiece.tokenizer.formats.version_2 import COSINE, FOLDED, TIME

FORMAT = "motionpiece_tokenizer"
NUMBERS = (VERSION_1.number, COSINE.number)
LAYOUTS = {version.layout: version for version in (TIME, COSINE, FOLDED)}
"""Format 1 is read as the time layout without the newer fields, and written where it suffices."""
BASES = ("time", "cosine")

__all__ = ["BASES", "FOLDED", "FORMAT", "LAYOUTS", "NUMBERS", "VERSION_1", "Version"]
