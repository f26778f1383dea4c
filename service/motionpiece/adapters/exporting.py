"""Writes a folder that a host (LeRobot or openpi) loads in place of the FAST tokenizer.

The host passes normalized and perhaps padded actions, so the folder records how to undo both.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from motionpiece import outputs
from motionpiece.adapters.bounds import FLOAT32_ERROR
from motionpiece.adapters.folders import FILES, MODULE_OPENING
from motionpiece.adapters.normalization import Normalization
from motionpiece.adapters.openpi import TEXT_SAFE_IDS, adapted_to_pi
from motionpiece.adapters.pretrained import PretrainedProcessor
from motionpiece.adapters.processor import FORMAT, MAX_WIDTH, MotionPieceProcessor
from motionpiece.adapters.units import check_units
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.fit.pretrained import takes_normalized
from motionpiece.storage import Location
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_NEAR_ZERO = 2e-6  # the statistics of a column of zeros are no larger than a host's epsilon
_ROUNDING_WORTH_A_WARNING = 0.01  # as a share of the tolerance
_KINDS = (  # of FILES
    outputs.document("processor config", FORMAT),
    outputs.TOKENIZER,
    outputs.Kind("processor module", lambda data: data.startswith(MODULE_OPENING.encode())),
)


def export(
    tokenizer: Tokenizer,
    folder: Where,
    normalization: Normalization | None = None,
    *,
    pad_to: int | None = None,
    columns: Sequence[str] | None = None,
    action_steps: int | None = None,
    limits: Limits | None = None,
    max_ids: int | None = None,
    adapt_to_pi: bool = False,
    end_token: bool = False,
    overwrite: bool = False,
) -> MotionPieceProcessor | PretrainedProcessor:
    """Writes a folder for `AutoProcessor.from_pretrained(folder, trust_remote_code=True)`.

    An export has its tokenizer's shape. That of a pretrained tokenizer takes any other shape too,
    unless an option or a tolerance for each column ties it to its own.

    Args:
        normalization: what the host applies before it calls. Only a pretrained tokenizer goes
            without. For a host that does not normalize, pass `Normalization.identity(width)`.
        pad_to: the host's number of columns, if it pads actions with zeros.
        columns: the names of the tokenizer's columns that the host has, in the host's order. By
            default those that came with the statistics, or else all.
        action_steps: LeRobot's `n_action_steps`, where that is below the horizon.
        limits: applied to every decoded chunk, in the tokenizer's units.
        max_ids: write rows with only so many of the first ids. By default all if the statistics
            are LeRobot's, and otherwise the 1,024 that are safe in openpi.
        adapt_to_pi: openpi flips some of ALOHA's joints and converts its grippers, and then
            normalizes. The tokenizer was fitted on the dataset as it is.
        end_token: for formats 1 and 2, whose rows have no end token: add one.
        overwrite: also replace a different tokenizer, and files that no export wrote.
    """
    check_folder(folder, outputs.Guard(overwrite=overwrite))
    columns = _hosts_columns(tokenizer, normalization, columns)
    specs = [tokenizer.columns[index] for index in tokenizer.match_columns(columns)]
    width = len(specs)
    if normalization is None and not all(map(takes_normalized, specs)):
        raise MotionPieceError(
            "LeRobot and openpi pass normalized actions, and this tokenizer was fitted in the "
            "robot's own units; give the host's statistics with --stats (Normalization.read), or "
            "--normalization none (Normalization.identity) if the host passes those units"
        )
    given = normalization or Normalization.identity(width)
    # A host that pads before it normalizes has statistics for the padding too.
    extra = np.abs([given.centre[width:], given.spread[width:]])
    if given.width < width or (extra > _NEAR_ZERO).any():
        raise MotionPieceError(
            f"the statistics describe {given.width} columns, and the tokenizer has "
            f"{width}; pass those of the actions that it was fitted on"
        )
    normalization = adapted_to_pi(given, specs) if adapt_to_pi else given
    doubts: list[str] = []
    if given.statistics or given != Normalization.identity(given.width):
        envelope = tokenizer.envelope[:, tokenizer.match_columns(columns)]
        doubts += check_units(specs, envelope, normalization, given)
    if pad_to is not None:
        normalization = normalization.resized(whole("pad_to", pad_to, width, MAX_WIDTH))

    if max_ids is None and not (given.statistics and given.statistics.host == "LeRobot"):
        max_ids = TEXT_SAFE_IDS
        if max(tokenizer.codec.atom_ids) + end_token >= TEXT_SAFE_IDS:
            raise MotionPieceError(
                f"this tokenizer cannot do without its ids from {TEXT_SAFE_IDS:,} up, and openpi "
                "corrupts some of those unless its `extract_actions` skips the text; fit with "
                f"--vocabulary universal, or pass --max-ids {tokenizer.vocab_size} if the host "
                "is safe"
            )
    tokenizer = tokenizer.with_envelope()  # which stores the estimate, for formats 1 and 2
    processor = MotionPieceProcessor(
        tokenizer, normalization, columns, action_steps, limits, max_ids, end_token
    )
    for doubt in (*doubts, *_arithmetic_doubts(processor)):
        warnings.warn(doubt, MotionPieceWarning, stacklevel=2)
    flexible = PretrainedProcessor._like(processor) if all(map(takes_normalized, specs)) else None
    (flexible or processor).save_pretrained(folder, overwrite=overwrite)
    return flexible or processor


def check_folder(folder: Where, guard: outputs.Guard) -> None:
    """Raises unless all of an export's files may be written there."""
    for name, kind in zip(FILES, _KINDS, strict=True):
        guard.file(Location.of(folder) / name, kind)


def _hosts_columns(
    tokenizer: Tokenizer, normalization: Normalization | None, columns: Sequence[str] | None
) -> Sequence[str]:
    names = normalization.statistics.names if normalization and normalization.statistics else ()
    if columns:
        # A name that the tokenizer lacks is being renamed. One that it has must mean the same.
        for place, (theirs, ours) in enumerate(zip(names, columns, strict=False)):
            if theirs != ours and theirs in tokenizer.column_names:
                raise MotionPieceError(
                    f"the host's column {place} is {theirs} in info.json, not {ours}; "
                    "leave out --use-column to match by name"
                )
        return columns
    if names:
        try:
            used = tokenizer.match_columns(names[: tokenizer.action_dim])
        except MotionPieceError as error:
            raise MotionPieceError(
                f"the names in info.json do not match: {error}. If they are other names for the "
                "same columns, give the tokenizer's with --use-column, in the host's order"
            ) from None
        return [tokenizer.column_names[index] for index in used]
    try:
        tokenizer.stream()  # refused where robots share their tokens
    except MotionPieceError:
        raise MotionPieceError(
            "the tokenizer has several robots; name the host's columns with --use-column (columns=)"
        ) from None
    return tokenizer.column_names


def _arithmetic_doubts(processor: MotionPieceProcessor) -> Iterator[str]:
    """Warnings about what a host computes around the tokenizer."""
    if fps := processor.action_tokenizer.fps:
        yield (
            f"the tokenizer was fitted on actions resampled to {fps:g} Hz, and hosts do not "
            "resample; the host's dataset must have that rate"
        )
    blurred, turned = [], []
    for column, centre in zip(processor.columns, processor.normalization.centre, strict=False):
        if column.kind.grouped:
            turned += [column.name] * column.relative
            continue
        largest = max(abs(centre), abs(column.median)) * (processor.time_horizon**column.delta)
        if (share := FLOAT32_ERROR * largest / column.tolerance) > _ROUNDING_WORTH_A_WARNING:
            blurred.append(f"{share:.0%} in {column.name}")
    if blurred:
        yield (
            "a host that normalizes in float32, as LeRobot does, can add to the error, as a share "
            f"of the tolerance, about {', '.join(blurred)}; choose a wider tolerance there"
        )
    if turned:
        yield (
            f"{', '.join(turned)} hold a rotation relative to the state, which hosts get wrong by "
            "subtracting; fit them with --absolute, or have the host call `to_relative`"
        )
