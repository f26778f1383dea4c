"""Learning a tokenizer from episodes.

`driver` is the algorithm, top to bottom. It asks each `shard` for counts, and `episode_shard` is
what answers, in this process or in a Ray actor. `from_arrays` and `from_datasets` set up the shards
for `Tokenizer.fit` and for the fit command, from the same `options`. For datasets, `planning` opens
them, and a `trial` on a few chunks of each tells `sharding` and `memory` what they will cost.
"""
