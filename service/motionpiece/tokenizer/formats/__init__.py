"""The versions of `tokenizer.json`. Each is one module, which never changes once released."""

from motionpiece.tokenizer.formats import version_2, version_3
from motionpiece.tokenizer.formats.version import Version
from motionpiece.tokenizer.formats.version_1 import VERSION_1
from motionpiece.tokenizer.formats.version_3 import FOLDED

FORMAT = "motionpiece_tokenizer"
NUMBERS = (1, 2, 3)
STORED = {
    (version.number, version.layout): version
    for module in (version_2, version_3)
    for version in (module.TIME, module.COSINE, module.FOLDED)
}
"""Format 1 is read as format 2's time layout without the newer fields."""

BASES = {"cosine": version_3.COSINE, "time": version_3.TIME}
"""What a new fit writes, by the name of its basis."""

__all__ = ["BASES", "FOLDED", "FORMAT", "NUMBERS", "STORED", "VERSION_1", "Version"]
