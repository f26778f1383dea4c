"""Fine-tunes pi0_fast through `lerobot-train` with our plugin, then loads it and asks for actions.

    python jobs/checks/check_lerobot_training.py DATASET [OPTIONS]

Needs `pip install 'lerobot[pi,peft,training]'`. The policy class, pipelines and training script are
LeRobot's. What is gated or large has a stand-in: a one-layer random PaliGemma, a word list for its
text tokenizer, blank images, and a second export of ours for the base checkpoint's FAST.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from check_lerobot import ACTION, FPS, NAME, STATE, lerobot, read, write_text_tokenizer

from motionpiece import MotionPieceError, MotionPieceWarning, Tokenizer
from motionpiece.adapters import (
    Normalization,
    PretrainedProcessor,
    export,
    soft_targets,
    training_limits,
)
from motionpiece.datasets import Episodes, Selection

IMAGE, SIDE, HORIZON, BUDGET, WIDTH = "observation.images.top", 16, 10, 48, 32
LORA = ["--peft.method_type=LORA", "--peft.r=2", "--peft.target_modules=[q_proj]"]
PLUGIN = [
    "--policy.discover_packages_path=motionpiece.adapters.lerobot",
    "--policy.type=pi0_fast_motionpiece",
]


def shrink_backbone() -> None:
    """pi0_fast has its sizes written into its constructor, so they are changed on the way out."""
    modeling = lerobot("policies.pi0_fast.modeling_pi0_fast")
    build = modeling.PaliGemmaForConditionalGenerationWithPiGemma

    def build_small(config: Any) -> Any:
        for part in (config.text_config, config.vision_config):
            part.hidden_size, part.intermediate_size = WIDTH, 2 * WIDTH
            part.num_hidden_layers, part.num_attention_heads = 1, 2
        config.text_config.head_dim, config.text_config.vocab_size = WIDTH // 2, 4200
        config.vision_config.image_size, config.vision_config.patch_size = SIDE, SIDE // 2
        config.vision_config.projection_dim = WIDTH
        return build(config=config)

    modeling.PaliGemmaForConditionalGenerationWithPiGemma = build_small


def write_dataset(episodes: Episodes, names: list[str], root: Path) -> None:
    feature = {"dtype": "float32", "shape": (len(names),), "names": names}
    image = {"dtype": "image", "shape": (SIDE, SIDE, 3), "names": ["height", "width", "channel"]}
    features = {ACTION: feature, STATE: feature, IMAGE: image}
    writer = lerobot("datasets").LeRobotDataset.create(
        NAME, FPS, features, root=root, use_videos=False
    )
    actions, blank = episodes.actions.astype(np.float32), np.zeros((SIDE, SIDE, 3), np.uint8)
    for start, stop in pairwise(episodes.starts):
        for row in range(start, stop):
            state = actions[max(start, row - 1)]
            writer.add_frame({ACTION: actions[row], STATE: state, IMAGE: blank, "task": "move"})
        writer.save_episode()
    writer.finalize()


def lerobot_train(*arguments: str) -> None:
    sys.argv = [
        "lerobot-train",
        *arguments,
        "--policy.trust_remote_code=true",
        "--trackio.enable=false",
    ]
    lerobot("scripts.lerobot_train").main()


def train(scratch: Path, run: str, tokenizer: str, steps: int, *more: str) -> Path:
    """Returns the last checkpoint."""
    policy = {
        "action_tokenizer_name": scratch / tokenizer,
        "text_tokenizer_name": scratch / "text",
        "chunk_size": HORIZON,
        "n_action_steps": HORIZON // 2,
        "max_action_tokens": BUDGET,
        "max_decoding_steps": BUDGET,
        "tokenizer_max_length": 32,
        "image_resolution": [SIDE, SIDE],
        "optimizer_lr": 0.01,
        "device": "cpu",
        "push_to_hub": "false",
    }
    lerobot_train(
        *(f"--policy.{name}={value}" for name, value in policy.items()),
        *(f"--dataset.repo_id={NAME}", f"--dataset.root={scratch / 'dataset'}"),
        *(f"--output_dir={scratch / run}", f"--steps={steps}", "--batch_size=8", "--num_workers=0"),
        *more,
    )
    return (scratch / run / "checkpoints/last/pretrained_model").resolve()


def load(checkpoint: Path, *overrides: str) -> tuple[Any, Any, Any]:
    """The policy and its two pipelines, as LeRobot's own scripts load them."""
    factory = lerobot("policies.factory")
    config = lerobot("configs").PreTrainedConfig.from_pretrained(
        checkpoint, trust_remote_code=True, cli_overrides=list(overrides)
    )
    policy_class = factory.get_policy_class(config.type)
    if config.use_peft:
        peft = importlib.import_module("peft")
        base = peft.PeftConfig.from_pretrained(str(checkpoint)).base_model_name_or_path
        policy = peft.PeftModel.from_pretrained(
            policy_class.from_pretrained(base, config=config), str(checkpoint)
        )
    else:
        policy = policy_class.from_pretrained(checkpoint, config=config)
    return policy, *factory.make_pre_post_processors(config, checkpoint)


def in_bfloat16(checkpoint: Path, copy: Path) -> Path:
    """Copies a checkpoint as LeRobot saves it once its normalizer has seen a batch in bfloat16."""
    before = load(checkpoint)[1]
    for step in before.steps:
        if isinstance(step, lerobot("processor").NormalizerProcessorStep):
            step.to(dtype=torch.bfloat16)
    before.save_pretrained(shutil.copytree(checkpoint, copy))
    return copy


def trains_with(checkpoint: Path, exported: Path) -> bool:
    files = (
        folder / "processor_config.json" for folder in (checkpoint / "action_tokenizer", exported)
    )
    first, second = (json.loads(file.read_text()) for file in files)
    return bool(first == second)


def refused(reason: str, call: Callable[[], object]) -> bool:
    try:
        call()
    except MotionPieceError as error:
        return reason in str(error)
    return False


def act(checkpoint: Path, batch: dict[str, Any], *overrides: str) -> Any:
    """Two chunks' worth of `select_action`. A row that needs repair is an error."""
    policy, before, after = load(checkpoint, *overrides)
    observation = {key: batch[key] for key in (STATE, IMAGE, "task")}
    with warnings.catch_warnings(record=True) as caught:  # LeRobot would swallow an exception
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".*held inside it")  # as a barely trained policy's are
        steps = [after(policy.select_action(before(dict(observation)))) for _ in range(HORIZON)]
    if repairs := [one for one in caught if one.category is MotionPieceWarning]:
        sys.exit(f"with {overrides}: {repairs[0].message}")
    return torch.stack(steps).numpy()


def loss_by_hand(policy: Any, batch: dict[str, Any]) -> tuple[float, float]:
    """Returns the policy's loss, and the cross-entropy of its logits with the soft targets."""
    seen, keys = [], lerobot("utils.constants")
    head = policy.model.paligemma_with_expert.paligemma.lm_head
    with head.register_forward_hook(lambda head, inputs, output: seen.append(output)):
        loss = policy.forward(batch)[0].item()
    tokens, losses = batch[keys.ACTION_TOKENS], []
    of_rows = tokens.masked_fill(~batch[keys.ACTION_CODE_TOKEN_MASK], -100)
    soft = soft_targets(policy._exported.encoder, policy._ids, of_rows)
    for row, step in batch[keys.ACTION_TOKEN_MASK][:, 1:].nonzero().tolist():
        label, log_probs = tokens[row, step + 1], seen[0][row, step].detach().log_softmax(-1)
        weights = soft[row, step + 1] if of_rows[row, step + 1] >= 0 else [1]
        near = enumerate(weights, label - len(weights) // 2)
        losses.append(-sum(weight * log_probs[one] for one, weight in near if weight))
    return loss, float(np.mean(losses))


def check(
    dataset: str, selection: Selection, steps: int, options: Any, scratch: Path
) -> dict[str, bool]:
    episodes, names = read(dataset, selection)
    write_dataset(episodes, names, scratch / "dataset")
    write_text_tokenizer(scratch / "text")
    actions = np.split(episodes.actions.astype(np.float32), episodes.starts[1:-1])
    tokenizer = Tokenizer.fit(actions, HORIZON, columns=names, **options)
    stats, limits = scratch / "dataset/meta/stats.json", training_limits(tokenizer, actions)
    export(tokenizer, scratch / "ours", Normalization.read(stats), limits=limits)
    export(tokenizer, scratch / "min-max", Normalization.read(stats, "min-max"))
    export(tokenizer, scratch / "reversed", Normalization.identity(len(names)), columns=names[::-1])
    PretrainedProcessor(envelope=(-0.5, 0.5)).save_pretrained(scratch / "narrow")
    PretrainedProcessor(0.2, (-50, 50)).save_pretrained(scratch / "any-shape")
    export(Tokenizer.pretrained(HORIZON, len(names), 0.2), scratch / "foreign")

    base = train(scratch, "base", "foreign", 2, "--policy.type=pi0_fast")
    start = f"--policy.pretrained_path={base}"
    stock = train(scratch, "stock", "ours", 1, "--policy.type=pi0_fast", start)
    print(f"stock pi0_fast fine-tunes on our ids: {trains_with(stock, scratch / 'ours')}")
    early = train(scratch, "early", "ours", 1, *PLUGIN, start, "--policy.optimizer_lr=1e-9")
    tuned = train(scratch, "tuned", "ours", steps, *PLUGIN, start)
    lora = train(scratch, "lora", "ours", 1, *PLUGIN, start, *LORA)
    unfitted = train(scratch, "unfitted", "any-shape", 1, *PLUGIN, start)
    config_path = f"--config_path={tuned / 'train_config.json'}"
    lerobot_train(PLUGIN[0], config_path, "--resume=true", f"--steps={steps + 2}")
    resumed = (scratch / "tuned/checkpoints/last/pretrained_model").resolve()
    results = {
        "the plugin fine-tunes on our ids": trains_with(tuned, scratch / "ours"),
        "it resumes on them": resumed != tuned and trains_with(resumed, scratch / "ours"),
    }
    for reason, name, *more in (
        ("normalizes actions otherwise", "min-max"),
        ("the dataset's column", "reversed"),
        ("outside the export's envelope", "narrow"),
        ("are relative", "ours", "--policy.use_relative_actions=true"),
        ("chunks have the shape", "ours", f"--policy.chunk_size={HORIZON + 1}"),
    ):
        run = functools.partial(train, scratch, "refused", name, 1, *PLUGIN, start, *more)
        results[f"training stops with '{reason}'"] = refused(reason, run)
        shutil.rmtree(scratch / "refused", ignore_errors=True)

    # A checkpoint must work wherever it is copied to, without the export.
    moved = Path(shutil.move(resumed, scratch / "moved"))
    lora = Path(shutil.move(lora.parent, scratch / "moved-lora")) / lora.name
    for export_folder in ("ours", "any-shape"):
        shutil.rmtree(scratch / export_folder)
    lerobot_train(
        PLUGIN[0], f"--config_path={lora / 'train_config.json'}", "--resume=true", "--steps=2"
    )
    results["a moved LoRA run resumes"] = (scratch / "lora/checkpoints/000002").exists()
    offsets = {ACTION: [frame / FPS for frame in range(HORIZON)]}
    samples = lerobot("datasets").LeRobotDataset(
        NAME, scratch / "dataset", delta_timestamps=offsets
    )
    batch = next(iter(torch.utils.data.DataLoader(samples, 16, shuffle=True)))
    losses = []
    for checkpoint in (early, moved):
        policy, before, _ = load(checkpoint)
        losses.append(policy.forward(before(dict(batch)))[0].item())
    print(f"the loss went from {losses[0]:.2f} to {losses[1]:.2f} in {steps + 2} steps")
    results["the loss falls"] = losses[1] < losses[0]

    given = before(dict(batch))
    soft, by_hand = loss_by_hand(policy.train(), given)
    plain = load(moved, "--soft_targets=false")[0].train().forward(given)[0].item()
    results["training has soft targets"] = abs(soft - by_hand) < 1e-4 < abs(soft - plain)
    results["evaluation has none"] = abs(policy.eval().forward(given)[0].item() - plain) < 1e-5

    weights = [load(one)[0].state_dict() for one in (base, early)]
    results["it starts from the base's weights"] = all(
        torch.allclose(value, weights[1][name], atol=1e-4) for name, value in weights[0].items()
    )
    low, high = np.concatenate(actions).min(axis=0), np.concatenate(actions).max(axis=0)
    greedy = act(moved, batch)
    for name, chosen in {
        "greedy": greedy,
        "sampled": act(moved, batch, "--temperature=1"),
        "sampled before fine-tuning": act(early, batch, "--temperature=1"),
    }.items():
        results[f"{name} actions keep the limits"] = bool(
            ((low <= chosen) & (chosen <= high)).all()
        )
    for name, checkpoint in (("LoRA", lora), ("pretrained", unfitted)):
        results[f"a {name} checkpoint acts"] = act(checkpoint, batch).shape == greedy.shape
    # A distributed checkpoint gets only this call, and the weights' shards.
    load(moved)[0].config.save_pretrained(scratch / "sharded")
    results["the config alone saves the tokenizer"] = trains_with(
        scratch / "sharded", moved / "action_tokenizer"
    )
    results["statistics in bfloat16 are taken"] = (
        act(in_bfloat16(moved, scratch / "bf16"), batch).shape == greedy.shape
    )
    uncached = act(moved, batch, "--use_kv_cache=false")
    results["the loop without a cache agrees"] = np.array_equal(greedy, uncached)

    foreign = load(base)[1](dict(batch))
    results["a foreign preprocessor is refused"] = refused(
        "another tokenizer", lambda: load(moved)[0].forward(foreign)
    )
    # FSDP casts the batch on its way into `forward`.
    for name, given in (("our", load(moved)[1](dict(batch))), ("foreign", foreign)):
        cast = {**given, ACTION: given[ACTION].bfloat16()}
        stopped = refused("another tokenizer", functools.partial(load(moved)[0].forward, cast))
        results[f"{name} targets are told apart in bfloat16"] = stopped == (name == "foreign")
    results["a foreign tokenizer is refused"] = refused(
        "another tokenizer", lambda: load(moved, f"--action_tokenizer_name={scratch / 'foreign'}")
    )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--episodes", default="0-3")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--basis")
    parser.add_argument("--vocabulary")
    args = parser.parse_args()
    options = {"basis": args.basis, "vocabulary": args.vocabulary}
    shrink_backbone()
    with tempfile.TemporaryDirectory() as scratch:
        selection = Selection(episodes=args.episodes)
        results = check(args.dataset, selection, args.steps, options, Path(scratch))
    print(", ".join(f"{name} {version(name)}" for name in ("lerobot", "transformers", "torch")))
    for name, passed in results.items():
        print(f"{'ok' if passed else 'FAILED'}: {name}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
