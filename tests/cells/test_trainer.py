from unittest import mock

import numpy as np
import pytest

from motionpiece import _native
from motionpiece.cells import train, trainer
from motionpiece.cells.shards import adding_tree, local_shards
from motionpiece.cells.trainer import (
    Schedule,
    TrainingPlan,
    add_reports,
    cell_shards,
    learn_merges,
)
from tests.reference import trainer as twin
from tests.reference.random_cases import random_cells, random_layout

ONE_PER_ROUND = Schedule(growth=2**16, share=1.0)


def learn(cells, plan, shards=1, **options):
    with local_shards(cell_shards(plan, cells, shards), 1) as group:
        group.call("load")
        with mock.patch.object(group, "call", wraps=group.call) as call:
            codec = learn_merges(group, plan, **options)
        left = sum(counts @ np.arange(len(counts)) for counts in group.call("length_counts"))
        return codec, left, [entry.args[0] for entry in call.call_args_list]


@pytest.mark.parametrize("seed", range(24))
def test_native_trainer_picks_the_twins_merges(seed):
    rng = np.random.default_rng(seed)
    bins, zero = random_layout(rng, rng.integers(1, 4), most_bins=3)
    cells = random_cells(rng, bins, zero, 10, int(rng.integers(4, 11)))
    plan = TrainingPlan(
        bins,
        zero,
        vocab_size=sum(bins) + 30,
        lookahead=int(rng.choice([2, 4, 8])),
        spatial_vocab_size=int(rng.choice([0, sum(bins) + 3])),
        min_count=int(rng.choice([1, 2])),
        schedule=Schedule(growth=2, share=0.5, overlap=0.3) if seed % 2 else ONE_PER_ROUND,
    )
    codec, left, _ = learn(cells, plan, shards=3)
    assert (codec.spatial_merges, codec.temporal_merges, left) == twin.train(cells.tolist(), plan)


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(5)
    bins, zero = random_layout(rng, 6, kinds=("motion", "motion", "held"), most_bins=6)
    return random_cells(rng, bins, zero, 900, 24), bins, zero


@pytest.mark.parametrize(("shards", "threads"), [(2, 1), (7, 2), (1, 3), (64, 2)])
def test_merges_do_not_depend_on_shards_threads_or_order(corpus, shards, threads):
    cells, bins, zero = corpus
    one = train(cells, bins, zero, 600, spatial_vocab_size=50)
    shuffled = np.random.default_rng(shards).permutation(cells)
    many = train(shuffled, bins, zero, 600, spatial_vocab_size=50, shards=shards, threads=threads)
    assert one.vocab_size == 600
    assert (many.spatial_merges, many.temporal_merges) == (one.spatial_merges, one.temporal_merges)


def test_reports_add_up_to_that_of_one_shard_with_all_their_chunks(corpus):
    cells, bins, zero = corpus
    plan = TrainingPlan(bins, zero, 300)
    merges = learn(cells, plan)[0].temporal_merges
    with (
        local_shards(cell_shards(plan, cells, 1), 1) as one,
        local_shards(cell_shards(plan, cells, 5), 1) as many,
    ):
        one.call("load"), many.call("load")
        rounds = [("apply", merges[first : first + 40]) for first in range(0, len(merges), 40)]
        for call in [("census", 8, 0, 9), ("census", 8, 9, 999), *rounds, ("census", 8, 0, 999)]:
            reports = many.call(*call)
            total = add_reports([add_reports(reports[:2]), *reports[2:]])
            np.testing.assert_array_equal(total, *one.call(*call))
    with pytest.raises(ValueError, match="damaged"):
        add_reports([total, total[:-9]])


@pytest.mark.parametrize("count", [7, 8, 9, 63, 64, 65, 600])
def test_each_shard_reports_once_on_the_way_to_the_driver(count):
    holding = {shard: [shard] for shard in range(count)}
    for level in adding_tree(count):
        holding = {
            n: [s for one in (n, *below) for s in holding[one]] for n, below in level.items()
        }
    assert len(holding) <= 8
    assert sorted(shard for own in holding.values() for shard in own) == list(range(count))


def test_encoding_gives_the_trainers_final_count(corpus):
    cells, bins, zero = corpus
    codec, left, _ = learn(cells, TrainingPlan(bins, zero, 1000, spatial_vocab_size=50))
    assert len(codec.encode_flat(cells)[0]) == left


def test_resuming_after_any_round_gives_the_same_merges(corpus):
    cells, bins, zero = corpus
    plan, seen = TrainingPlan(bins, zero, 500), []
    whole, _, _ = learn(cells, plan, after_round=lambda merges: seen.append(list(merges)))
    for merges in (seen[0], seen[len(seen) // 2], seen[-1]):
        assert learn(cells, plan, 2, resume=merges)[0].temporal_merges == whole.temporal_merges


def test_pairs_forgotten_as_too_rare_are_found_again():
    """Many copies of one chunk raise the floor far above the pairs of the few others."""
    rng = np.random.default_rng(1)
    rare = rng.integers(0, 3, (6, 8, 2))
    cells = np.concatenate([np.zeros((9000, 8, 2), int), rare, rare])
    codec, _, rounds = learn(cells, TrainingPlan([3, 3], [1, 1], 40))
    assert rounds.count("census") > 1
    assert codec.vocab_size == 40


def test_a_census_in_pages_gives_the_same_merges(corpus, monkeypatch):
    cells, bins, zero = corpus
    plan = TrainingPlan(bins, zero, 200)
    whole, _, _ = learn(cells, plan)
    monkeypatch.setattr(trainer, "PAIRS_PER_PAGE", 1000)
    paged, _, rounds = learn(cells, plan, 2)
    assert rounds.count("census") > 3
    assert paged.temporal_merges == whole.temporal_merges


def test_a_wide_corpus_with_more_pairs_than_the_driver_keeps_gets_its_best_merge():
    cells = np.random.default_rng(0).geometric(0.1, (1500, 1, 64)).clip(1, 30)
    atoms = (cells[:, 0] - 1 + 30 * np.arange(64)).astype(int)
    present = np.zeros((1500, 30 * 64), np.float32)
    np.put_along_axis(present, atoms, 1, axis=1)
    together = np.triu(present.T @ present, 1)
    assert (together >= 2).sum() > _native.PairCounts.most_pairs(1922)
    codec = train(cells, [31] * 64, [0] * 64, 1922)
    assert codec.temporal_merges[0] == (*np.unravel_index(together.argmax(), together.shape), 0)


def test_long_chunks_and_the_widest_lookahead_keep_the_counts_exact():
    """The trainer stores frames modulo 256, and masks of 32 frames."""
    rng = np.random.default_rng(2)
    cells = rng.integers(0, 3, (12, 700, 2)) * (rng.random((12, 700, 1)) < 0.06)
    codec, left, _ = learn(cells, TrainingPlan([3, 3], [0, 0], 150, lookahead=32), 2)
    assert len(codec.encode_flat(cells)[0]) == left


def test_a_vocabulary_below_the_atoms_names_the_size_that_works():
    with pytest.raises(ValueError, match="smallest that works is 9"):
        train(np.zeros((1, 2, 2), int), [5, 5], [0, 0], vocab_size=8)


def test_an_empty_corpus_learns_nothing():
    assert train(np.zeros((0, 2, 1), int), [3], [0], vocab_size=50, shards=4).vocab_size == 3
