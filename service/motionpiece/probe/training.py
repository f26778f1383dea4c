"""Trains the probe and measures it on held-out chunks."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from threadpoolctl import threadpool_limits

from motionpiece.errors import MotionPieceError
from motionpiece.loss.device import Device, resolve_device
from motionpiece.loss.problem import Array
from motionpiece.probe.batches import BATCH_SYMBOLS, Sequences
from motionpiece.probe.corpus import SHARED_CLASS, Rows, Vocabulary
from motionpiece.probe.model import MOST_POSITIONS, Shape, Transformer
from motionpiece.probe.optimizer import Adam, learning_rate

_WEIGHT_DECAY = 0.1
_DROPOUT = 0.1
_LARGE_BLOCK_BYTES = 30 << 20

# These bound the work, whatever the size of the data.
_MOST_STEPS, _FEWEST_STEPS, _MOST_EPOCHS = 640, 100, 8
_CHECKPOINTS = 8
_CHECKPOINT_SYMBOLS = 5_000
_FINAL_SYMBOLS = 150_000

_VALIDATION_SHARE = 0.1
# The weights tried for the unigram model in its mixture with the transformer. None is zero, which
# limits the loss on a token that the transformer thought impossible.
_UNIGRAM_SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


@dataclass(frozen=True)
class ProbeResult:
    """Bits are per held-out chunk, and include the chunk's end token."""

    bits_per_chunk: float
    unigram_bits_per_chunk: float
    curve: list[tuple[int, float]]  # (step, bits per chunk), estimated from a sample of chunks
    device: str  # "cpu" or "cuda"
    seconds: float
    steps: int
    chosen_step: int  # the checkpoint that did best on the validation rows
    unigram_share: float  # the unigram model's weight in the mixture at that checkpoint
    parameters: int
    held_out_chunks: int  # how many were scored
    pooled_share: float  # of held-out tokens, those too rare in training for a class of their own


class _Scorer:
    """The cost of each symbol of some rows."""

    def __init__(self, rows: Rows, vocabulary: Vocabulary) -> None:
        self.rows = rows
        self.unigram_nats = vocabulary.unigram_nats[rows.symbols]
        self.unigram_bits_per_chunk = self.bits_per_chunk(self.unigram_nats)
        self._nats_within_class = vocabulary.nats_within_class[rows.symbols]
        sequences = Sequences(rows, vocabulary.class_of)
        self._batches = list(sequences.batches(np.argsort(sequences.lengths, kind="stable")))

    def model_nats(self, model: Transformer, device: Device) -> Array:
        losses = device.xp.concatenate([model.losses(batch) for batch, _ in self._batches])
        sources = np.concatenate([sources for _, sources in self._batches])
        nats = self._nats_within_class.copy()
        nats[sources[sources >= 0]] += device.to_numpy(losses)[sources >= 0]
        return nats

    def bits_per_chunk(self, nats: Array) -> float:
        return float(nats.sum() / math.log(2) / len(self.rows))

    def mixed_bits_per_chunk(self, model_nats: Array, unigram_share: float) -> float:
        mixture = (1 - unigram_share) * np.exp(-model_nats)
        mixture += unigram_share * np.exp(-self.unigram_nats)
        return self.bits_per_chunk(-np.log(mixture))


def default_steps(training_symbols: int, classes: int) -> int:
    """Enough steps for a few passes over small data, and fewer when many classes slow each step."""
    affordable = _MOST_STEPS * 4096 // (2048 + max(classes, 2048))
    return min(affordable, max(_FEWEST_STEPS, _MOST_EPOCHS * training_symbols // BATCH_SYMBOLS))


def _split_off_validation(rows: Rows) -> tuple[Rows, Rows]:
    """Keeps back the last rows. A random choice would leak, as neighbouring chunks overlap."""
    if len(rows) == 1:
        return rows, rows
    cut = len(rows) - math.ceil(_VALIDATION_SHARE * len(rows))
    return rows.between(0, cut), rows.between(cut, len(rows))


def run_probe(
    train_tokens: Array,
    train_offsets: Array,
    held_tokens: Array,
    held_offsets: Array,
    vocab_size: int,
    *,
    device: str = "auto",
    seed: int = 0,
    steps: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> ProbeResult:
    """Train a small transformer on chunks of tokens, and report its loss on other chunks.

    Chunk `i` of a set is `tokens[offsets[i]:offsets[i + 1]]`. Keep the training chunks in episode
    order: the last tenth of them chooses the checkpoint and its mixture with the unigram model,
    and should share few frames with the rest. The held-out chunks influence nothing.

    Args:
        device: "auto", "cpu" or "cuda".
        steps: Training steps. The default depends on the data, never on the clock or the device.
        progress: Called after each step with the steps done and the steps in all.
    """
    for name, value, least in (
        ("vocab_size", vocab_size, 1),
        ("seed", seed, 0),
        ("steps", steps, 1),
    ):
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise MotionPieceError(f"{name} must be an integer of at least {least}, not {value!r}")
    where = resolve_device(device)
    known = Rows.checked(train_tokens, train_offsets, vocab_size, "training")
    held = Rows.checked(held_tokens, held_offsets, vocab_size, "held-out").thinned(_FINAL_SYMBOLS)
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each step
    # hands its arrays back to the system, and a quarter of the time goes to page faults.
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)
    # The matrices are too small to gain much from threads, and on a busy machine, threads that wait
    # for each other make them many times slower.
    with threadpool_limits(limits=1, user_api="blas"):
        return _train(known, held, Vocabulary(known, vocab_size), where, seed, steps, progress)


def _train(
    known: Rows,
    held: Rows,
    vocabulary: Vocabulary,
    where: Device,
    seed: int,
    steps: int | None,
    progress: Callable[[int, int], object] | None,
) -> ProbeResult:
    started = time.perf_counter()
    training, validation_rows = _split_off_validation(known)
    validation = _Scorer(validation_rows.thinned(_CHECKPOINT_SYMBOLS), vocabulary)
    sample = _Scorer(held.thinned(_CHECKPOINT_SYMBOLS), vocabulary)
    final = _Scorer(held, vocabulary)
    # The curve is measured on a sample. This ratio corrects for a sample that is easier or harder
    # than the held-out chunks as a whole.
    sample_to_all = final.unigram_bits_per_chunk / sample.unigram_bits_per_chunk

    shape = Shape(positions=min(int(np.diff(known.offsets).max()), MOST_POSITIONS))
    model = Transformer(where.xp, shape, vocabulary.log_prior, seed)
    optimizer = Adam(model, _WEIGHT_DECAY)
    batches = Sequences(training, vocabulary.class_of).shuffled_for_ever(seed)
    steps = steps or default_steps(len(training.symbols), len(vocabulary.log_prior))
    checkpoints = {math.ceil(steps * (i + 1) / _CHECKPOINTS) for i in range(_CHECKPOINTS)}

    curve = [(0, final.unigram_bits_per_chunk)]
    best_bits, best_step, best_share, best_values = math.inf, 0, 1.0, model.values.copy()
    for step in range(1, steps + 1):
        model.backpropagate(next(batches), _DROPOUT)
        optimizer.step(learning_rate(step, steps))
        if step in checkpoints:
            nats = validation.model_nats(model, where)
            bits, share = min(
                (validation.mixed_bits_per_chunk(nats, s), s) for s in _UNIGRAM_SHARES
            )
            if bits < best_bits:
                best_bits, best_step, best_share = bits, step, share
                best_values[...] = model.values
            sample_bits = sample.mixed_bits_per_chunk(sample.model_nats(model, where), share)
            curve.append((step, sample_bits * sample_to_all))
        if progress is not None:
            progress(step, steps)

    model.values[...] = best_values
    pooled = np.count_nonzero(vocabulary.class_of[held.symbols] == SHARED_CLASS)
    return ProbeResult(
        bits_per_chunk=final.mixed_bits_per_chunk(final.model_nats(model, where), best_share),
        unigram_bits_per_chunk=final.unigram_bits_per_chunk,
        curve=curve,
        device=where.name,
        seconds=time.perf_counter() - started,
        steps=steps,
        chosen_step=best_step,
        unigram_share=best_share,
        parameters=model.values.size,
        held_out_chunks=len(held),
        pooled_share=float(pooled / max(1, len(held.symbols) - len(held))),
    )
