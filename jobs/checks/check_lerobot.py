"""Runs LeRobot's own code against ours. Needs `pip install 'lerobot[pi,dataset]'`.

    python jobs/checks/check_lerobot.py DATASET [OPTIONS]

The episodes are copied with LeRobot's writer. Our chunks of the copy must equal its loader's. They
then go through pi0_fast's preprocessor, `detokenize_actions` and postprocessor with an exported
tokenizer, in each normalization mode, and must come back within tolerance. No model is built
(check_lerobot_training.py does that), and a small word list stands in for PaliGemma's text
tokenizer, which is gated.
"""

from __future__ import annotations

import argparse
import importlib
import json
import shutil
import sys
import tempfile
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from motionpiece import Tokenizer
from motionpiece.adapters import Normalization, export
from motionpiece.adapters.normalization import MODES
from motionpiece.datasets import Episodes, Selection, open_dataset
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.chunks import Recording

ACTION, STATE, NAME, FPS = "action", "observation.state", "local/copy", 30


def lerobot(module: str) -> Any:
    return importlib.import_module(f"lerobot.{module}")


def read(dataset: str, selection: Selection) -> tuple[Episodes, list[str]]:
    opened = open_dataset(dataset, selection)
    for warning in opened.warnings:
        print(f"{opened.name}: {warning}")
    (segment,) = opened.segments(opened.frame_count)
    return segment.read(), list(opened.columns)


def write_copy(episodes: Episodes, names: list[str], root: Path) -> None:
    """As v3.0, in several files, with a one-frame and a three-frame episode added."""
    feature = {"dtype": "float32", "shape": (len(names),), "names": names}
    features = {ACTION: feature, STATE: feature}
    writer = lerobot("datasets").LeRobotDataset.create(
        NAME, FPS, features, root=root, use_videos=False, data_files_size_in_mb=0.05
    )
    actions = episodes.actions.astype(np.float32)
    state = actions if episodes.state is None else episodes.state.astype(np.float32)
    for start, stop in [*pairwise(episodes.starts), (0, 1), (0, 3)]:
        for row in range(start, stop):
            writer.add_frame({ACTION: actions[row], STATE: state[row], "task": "move"})
        writer.save_episode()
    writer.finalize()


def load_batch(root: Path, horizon: int) -> dict[str, Any]:
    """Every sample of the dataset, as LeRobot's loader gives it to a policy."""
    offsets = {ACTION: [frame / FPS for frame in range(horizon)]}
    dataset = lerobot("datasets").LeRobotDataset(NAME, root=root, delta_timestamps=offsets)
    batch: dict[str, Any] = next(iter(torch.utils.data.DataLoader(dataset, len(dataset))))
    return batch


def fit(episodes: Episodes, names: list[str], relative: bool, options: dict[str, Any]) -> Tokenizer:
    """A relative tokenizer keeps its last column absolute, as is usual for a gripper."""
    assert episodes.state is not None
    cuts = episodes.starts[1:-1]
    return Tokenizer.fit(
        np.split(episodes.actions, cuts),
        columns=names,
        states=np.split(episodes.state, cuts) if relative else None,
        absolute=names[-1:] if relative else (),
        **options,
    )


def cut(tokenizer: Tokenizer, episodes: Episodes) -> tuple[Floats, dict[str, Any]]:
    """Our chunks, and what LeRobot's loader should say about each."""
    everything = tuple(range(tokenizer.action_dim))
    recording = Recording(episodes.actions, episodes.starts, everything, episodes.state)
    windowing = tokenizer.windowing()
    first, valid = windowing.find(recording)
    return windowing.cut(recording, first, valid), {
        "episode_index": np.repeat(episodes.episode_index, np.diff(episodes.starts)),
        "frame_index": episodes.frame_index[first],
        "action_is_pad": np.arange(tokenizer.horizon) >= valid[:, None],
    }


def write_statistics(chunks: Floats, file: Path) -> None:
    values = chunks.reshape(-1, chunks.shape[-1]).astype(float)
    shares = {"min": 0, "q01": 0.01, "q10": 0.1, "q90": 0.9, "q99": 0.99, "max": 1}
    found = {name: np.quantile(values, share, axis=0) for name, share in shares.items()}
    found.update(mean=values.mean(axis=0), std=values.std(axis=0))
    file.write_text(json.dumps({ACTION: {name: row.tolist() for name, row in found.items()}}))


def write_text_tokenizer(folder: Path) -> None:
    words = ["<pad>", "<eos>", "<bos>", "<unk>", "Action", ":", "|"]
    words += [f"<word{index}>" for index in range(4096)]
    model = tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>")
    plain = tokenizers.Tokenizer(model)
    plain.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special = {f"{role}_token": f"<{role}>" for role in ("pad", "eos", "bos", "unk")}
    transformers.PreTrainedTokenizerFast(tokenizer_object=plain, **special).save_pretrained(folder)


def policy_config(tokenizer: Tokenizer, mode: str, steps: int, scratch: Path) -> Any:
    configs, shape = lerobot("configs"), (tokenizer.action_dim,)
    kinds, modes = configs.FeatureType, configs.NormalizationMode
    return lerobot("policies.pi0_fast.configuration_pi0_fast").PI0FastConfig(
        device="cpu",
        trust_remote_code=True,
        action_tokenizer_name=str(scratch / "exported"),
        text_tokenizer_name=str(scratch / "text"),
        chunk_size=tokenizer.horizon,
        n_action_steps=steps,
        max_action_tokens=4096,
        use_relative_actions=any(column.relative for column in tokenizer.columns),
        relative_exclude_joints=[c.name for c in tokenizer.columns if not c.relative],
        action_feature_names=list(tokenizer.column_names),
        input_features={STATE: configs.PolicyFeature(kinds.STATE, shape)},
        output_features={ACTION: configs.PolicyFeature(kinds.ACTION, shape)},
        normalization_mapping={"ACTION": modes[mode.upper().replace("-", "_")]},
    )


def policy_without_model(config: Any) -> Any:
    policy_class = lerobot("policies.pi0_fast.modeling_pi0_fast").PI0FastPolicy
    policy = policy_class.__new__(policy_class)
    torch.nn.Module.__init__(policy)
    policy.config = config
    policy.action_tokenizer = transformers.AutoProcessor.from_pretrained(
        config.action_tokenizer_name, trust_remote_code=True
    )
    policy._paligemma_tokenizer = transformers.AutoTokenizer.from_pretrained(
        config.text_tokenizer_name
    )
    return policy


def check_round_trip(
    tokenizer: Tokenizer, batch: dict[str, Any], stats: Path, mode: str, steps: int, scratch: Path
) -> bool:
    normalization = Normalization.read(stats, mode)
    export(tokenizer, scratch / "exported", normalization, action_steps=steps, overwrite=True)
    shutil.rmtree(scratch / "checkpoint", ignore_errors=True)
    config = policy_config(tokenizer, mode, steps, scratch)
    pipelines = lerobot("policies.pi0_fast.processor_pi0_fast")
    stored = {ACTION: json.loads(stats.read_text())[ACTION]}
    before, after = pipelines.make_pi0_fast_pre_post_processors(config, stored)
    before.save_pretrained(scratch / "checkpoint")
    config.action_tokenizer_name = str(scratch / "checkpoint/action_tokenizer")

    constants = lerobot("utils.constants")
    prepared = before(dict(batch))
    generated = prepared[constants.ACTION_TOKENS][:, 1:]  # <bos> belongs to the prompt
    policy = policy_without_model(config)
    back = after(policy.detokenize_actions(generated, steps, tokenizer.action_dim))

    error = tokenizer.error(batch[ACTION][:, :steps].numpy(), back.numpy()).max(axis=(0, 1))
    tokens = prepared[constants.ACTION_CODE_TOKEN_MASK].sum(dim=1).double().mean()
    print(
        f"{'relative' if config.use_relative_actions else 'absolute'}, {mode}, {steps} steps: "
        f"{len(back)} chunks of {tokens:.1f} tokens, "
        f"largest error {(error / tokenizer.tolerance).max():.4f} of the tolerance"
    )
    return bool((error <= tokenizer.tolerance).all())


def check(
    dataset: str, selection: Selection, options: dict[str, Any], scratch: Path
) -> dict[str, bool]:
    root, horizon = scratch / "copy", options["horizon"]
    write_copy(*read(dataset, selection), root)
    write_text_tokenizer(scratch / "text")
    episodes, names = read(str(root), Selection(state=(STATE,)))
    batch = load_batch(root, horizon)
    print(f"LeRobot wrote {len(batch[ACTION])} frames in {len(episodes.files)} files")
    sample = {key: batch[key][::4] for key in (ACTION, STATE, "task")}

    results = {}
    for kind in ("absolute", "relative") if selection.state else ("absolute",):
        tokenizer = fit(episodes, names, kind == "relative", options)
        chunks, labels = cut(tokenizer, episodes)
        theirs = lerobot("processor.relative_action_processor").to_relative_actions(
            batch[ACTION], batch[STATE], [column.relative for column in tokenizer.columns]
        )
        # Past an episode's end LeRobot repeats the last delta, where our chunks hold still.
        same = ~(labels["action_is_pad"][..., None] & [c.delta for c in tokenizer.columns])
        results[f"{kind} chunks equal the loader's"] = np.array_equal(
            chunks.astype(np.float32)[same], theirs.numpy()[same]
        )
        for key, ours in labels.items():
            results[f"{kind} {key} equals the loader's"] = np.array_equal(ours, batch[key])

        stats = root / "meta/stats.json"
        if kind == "relative":
            stats = scratch / "relative_stats.json"
            write_statistics(chunks, stats)
        for mode, steps in [*((mode, horizon) for mode in MODES), ("mean-std", horizon // 3 + 1)]:
            passed = check_round_trip(tokenizer, sample, stats, mode, steps, scratch)
            results[f"{kind} round trip, {mode}, {steps} steps"] = passed
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--episodes", default="0-4")
    parser.add_argument("--state", help="a column as wide as the action, to check relative actions")
    parser.add_argument("--horizon", type=int, default=30)
    parser.add_argument("--tolerance", default="2%")
    parser.add_argument("--delta", action="append", default=[], metavar="PATTERN")
    parser.add_argument("--basis")
    parser.add_argument("--vocabulary")
    args = parser.parse_args()
    fitting = ("horizon", "tolerance", "delta", "basis", "vocabulary")
    options = {name: getattr(args, name) for name in fitting}
    print(", ".join(f"{name} {version(name)}" for name in ("lerobot", "transformers", "torch")))
    selection = Selection(state=(args.state,) if args.state else (), episodes=args.episodes)
    with tempfile.TemporaryDirectory() as scratch:
        results = check(args.dataset, selection, options, Path(scratch))
    failed = [name for name, passed in results.items() if not passed]
    print(f"{len(results) - len(failed)} of {len(results)} checks passed")
    if failed:
        sys.exit("failed: " + "; ".join(failed))


if __name__ == "__main__":
    main()
