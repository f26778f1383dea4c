"""The versions of `tokenizer.json`. Each is one module, which never changes once released."""

from motionpiece.tokenizer.formats.version import Version
from motionpiece.tokenizer.formats.version_1 import VERSION_1
from motionpiece.tokenizer.formats.version_2 import VERSION_2

FORMAT = "motionpiece_tokenizer"
VERSIONS: dict[int, Version] = {version.number: version for version in (VERSION_1, VERSION_2)}
NEWEST_OF_BASIS: dict[str, Version] = {version.basis.name: version for version in VERSIONS.values()}

__all__ = ["FORMAT", "NEWEST_OF_BASIS", "VERSIONS", "Version"]
