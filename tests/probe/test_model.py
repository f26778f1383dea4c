"""The transformer, its batches and its optimizer."""

from dataclasses import replace

import numpy as np
import pytest

from motionpiece.probe import layers
from motionpiece.probe.batches import CONTEXT, NO_TARGET, Sequences
from motionpiece.probe.corpus import END_CLASS, MOST_CLASSES, Rows, Vocabulary
from motionpiece.probe.model import Shape, Transformer
from motionpiece.probe.optimizer import Adam

from .sources import flatten

CLASSES = 11
SHAPE = Shape(positions=6, width=8, heads=2, hidden=12)


def make_model(features=0):
    model = Transformer(
        np, replace(SHAPE, features=features), np.zeros(CLASSES), seed=0, dtype="float64"
    )
    model.values += np.random.default_rng(1).normal(0, 0.3, model.values.size)
    return model


def pack(rows):
    rows = Rows.checked(*flatten(rows), CLASSES - 1, "test")
    return Sequences(rows, np.arange(CLASSES)).pack(np.arange(len(rows)))


def losses_in_row_order(model, rows):
    batch, sources = pack(rows)
    return model.losses(batch)[sources >= 0][np.argsort(sources[sources >= 0])]


@pytest.mark.parametrize(("dropout", "features"), [(0, 0), (0.3, 0), (0, 3)])
def test_every_parameters_gradient_matches_finite_differences(dropout, features):
    model = make_model(features)
    batch, sources = pack([[1, 2, 3, 1, 2, 9, 4], [], [5, 5], [7, 1, 0], [3]])
    observed = np.random.default_rng(3).normal(size=(sources.size, features)) if features else None

    def loss():
        model._rng = np.random.default_rng(0)
        return model.backpropagate(batch, dropout, observed).sum()

    loss()
    gradients = {name: p.gradient.copy() for name, p in model.parameters.items()}
    rng = np.random.default_rng(2)
    for name, (value, _) in model.parameters.items():
        assert np.abs(gradients[name]).max() > 1e-3, name
        for _ in range(3):
            direction = rng.normal(size=value.shape)
            value += 1e-6 * direction
            above = loss()
            value -= 2e-6 * direction
            below = loss()
            value += 1e-6 * direction
            slope = (gradients[name] * direction).sum()
            assert slope == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-7), name


def test_next_token_probabilities_sum_to_one_so_no_slot_sees_its_target():
    model = make_model()
    rows = [[4, 2, last, 7] for last in range(CLASSES - 1)] + [[4, 2]]
    nats = [losses_in_row_order(model, [row])[2] for row in rows]
    assert np.exp(-np.array(nats)).sum() == pytest.approx(1)


def test_chunks_that_share_a_lane_do_not_see_each_other():
    model, rows = make_model(), [[1, 2, 3, 4, 5, 6, 7, 8], [3, 1], [], [9, 9, 2]]
    assert pack(rows)[0].shape == (4, 2, 9)
    alone = np.concatenate([losses_in_row_order(model, [row]) for row in rows])
    np.testing.assert_allclose(losses_in_row_order(model, rows), alone)


def test_batches_hold_every_symbol_once_after_its_predecessor():
    rng = np.random.default_rng(0)
    lengths = [0, 0, CONTEXT - 1, CONTEXT, 700, *rng.integers(0, 60, 50)]
    rows = Rows.checked(*flatten([rng.integers(1, 50, n) for n in lengths]), 50, "test")
    class_of = np.append(np.arange(50), END_CLASS)
    sequences, seen = Sequences(rows, class_of), []
    for batch, sources in sequences.batches(rng.permutation(len(sequences.lengths))):
        assert batch.shape[2] <= CONTEXT
        inputs, positions, targets, _ = batch.reshape(4, -1)
        real = sources >= 0
        index = sources[real]
        assert (targets[~real] == NO_TARGET).all()
        np.testing.assert_array_equal(targets[real], class_of[rows.symbols[index]])
        np.testing.assert_array_equal(inputs[real], class_of[rows.symbols[index - 1]])
        assert np.isin(index - positions[real], rows.offsets).all()
        seen += index.tolist()
    assert sorted(seen) == list(range(len(rows.symbols)))


def test_classes_give_a_distribution_over_a_large_vocabulary():
    tokens = np.random.default_rng(0).integers(0, 9000, 40_000)
    vocabulary = Vocabulary(Rows.checked(tokens, [0, len(tokens)], 65_536, "test"), 65_536)
    assert len(vocabulary.log_prior) == MOST_CLASSES
    assert np.exp(-vocabulary.unigram_nats).sum() == pytest.approx(1)
    within = np.bincount(vocabulary.class_of, np.exp(-vocabulary.nats_within_class))
    np.testing.assert_allclose(within, 1)


def test_dropout_keeps_the_mean():
    out, _ = layers.dropout(np.ones(100_000, np.float32), 0.2, np.random.default_rng(0))
    assert (out == 0).mean() == pytest.approx(0.2, abs=0.01)
    assert out.mean() == pytest.approx(1, abs=0.01)


def test_adam_follows_the_textbook_formula():
    model = make_model()
    optimizer, expected, mean, square = Adam(model, 0.1), model.values.copy(), 0, 0
    for step in (1, 2, 3):
        gradient = model.gradients[...] = np.random.default_rng(step).normal(size=expected.size)
        optimizer.step(0.05)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        expected[:-CLASSES] *= 1 - 0.05 * 0.1
        expected -= 0.05 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 0.01)
    np.testing.assert_allclose(model.values, expected)
