"""The lossless layer: integer cells to token ids and back, and the trainer that picks merges."""

from motionpiece.cells.codec import DENSE, HELD, INACTIVE, CellCodec
from motionpiece.cells.trainer import train

__all__ = ["DENSE", "HELD", "INACTIVE", "CellCodec", "train"]
