"""Runs openpi's own transforms and FAST tokenizer class against an export. Needs openpi installed.

    python jobs/checks/check_openpi.py DATASET [OPTIONS]

Chunks go through its normalization and tokenization, and the tokens that a perfect policy would
generate go back. No model is built. With `--aloha` they also go through `adapt_to_pi` and are made
relative, with the previous action as the state.

PaliGemma's SentencePiece model is Gemma's with 1,024 <loc> and 128 <seg> symbols after it. Unless
`--text-model` names the real file, it is rebuilt so from the Gemma model that SigLIP 2 publishes.
"""

from __future__ import annotations

import argparse
import copy
import re
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from openpi import transforms
from openpi.models.tokenizer import FASTTokenizer
from openpi.policies import aloha_policy
from openpi.shared import download, normalize
from sentencepiece import sentencepiece_model_pb2
from transformers.utils import cached_file

from motionpiece import RepairError, Tokenizer
from motionpiece.adapters import Normalization, PretrainedProcessor, export
from motionpiece.adapters.openpi import TEXT_SAFE_IDS, adapted_to_pi
from motionpiece.datasets import Selection, open_dataset

GEMMA = "google/siglip2-base-patch16-224"
MANUAL = Path(__file__).parents[2] / "docs/hosts.md"
BUDGET, STRIDE, GRIPPERS = 1024, 7, (6, 13)


def write_text_model(file: Path) -> Path:
    model = sentencepiece_model_pb2.ModelProto()
    model.ParseFromString(Path(cached_file(GEMMA, "tokenizer.model")).read_bytes())
    for piece in [f"<loc{n:04}>" for n in range(1024)] + [f"<seg{n:03}>" for n in range(128)]:
        model.pieces.add(piece=piece, type=model.SentencePiece.USER_DEFINED)
    file.write_bytes(model.SerializeToString())
    return file


def class_in_the_manual() -> Any:
    names: dict[str, Any] = {}
    (example,) = re.findall(r"```py\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    exec(example, names)
    return names["TokenizerWithoutText"]


def unsafe_ids(host: Any, count: int) -> list[int]:
    """The ids that the text changes: alone, twice in a row, or beside another."""
    text, random = host._paligemma_tokenizer, np.random.default_rng(0)

    def survives(row: list[int]) -> bool:
        ids = host._act_tokens_to_paligemma_tokens(row).tolist()
        written = text.decode([*text.encode("Action: "), *ids, *text.encode("|")])
        return bool(text.encode(written.split("Action: ")[1].split("|")[0].strip()) == ids)

    return [
        token
        for token in range(count)
        if not all(
            survives(row)
            for other in random.integers(TEXT_SAFE_IDS, size=8).tolist()
            for row in ([token], [token, token], [other, token, other])
        )
    ]


def samples_of(episodes: list[Any], states: list[Any], horizon: int) -> list[dict[str, Any]]:
    images = {"cam_high": np.zeros((3, 2, 2), np.uint8)}
    return [
        {"actions": actions[at : at + horizon], "state": state[at], "images": images}
        for actions, state in zip(episodes, states, strict=True)
        for at in range(0, len(actions) - horizon + 1, STRIDE)
    ]


def round_trip(
    host: Any, samples: list[dict[str, Any]], steps: Any, stats: Any
) -> tuple[Any, float]:
    """The chunks that reach the robot, and the mean number of action tokens."""
    shape = samples[0]["actions"].shape
    before = transforms.compose(
        [*steps.inputs, transforms.Normalize(stats, True), transforms.TokenizeFASTInputs(host)]
    )
    after = transforms.compose(
        [
            transforms.ExtractFASTActions(host, *shape),
            transforms.Unnormalize(stats, True),
            *steps.outputs,
        ]
    )
    frame, chunks, lengths = len(host._paligemma_tokenizer.encode("Action: ")) + 2, [], []
    for sample in samples:
        given = before({**copy.deepcopy(sample), "prompt": "move"})
        targets = given["tokenized_prompt"][given["token_loss_mask"]]
        generated = np.pad(targets, (0, BUDGET - len(targets)))
        try:
            chunks.append(after({"actions": generated, "state": given["state"]})["actions"])
        except RepairError:
            chunks.append(np.full(shape, np.inf))
        lengths.append(len(targets) - frame)
    return np.array(chunks), float(np.mean(lengths))


def check(args: argparse.Namespace, scratch: Path) -> bool:
    dataset = open_dataset(args.dataset, Selection(episodes=args.episodes))
    read = dataset.segments(dataset.frame_count)[0].read()
    episodes = np.split(read.actions.astype(np.float32), read.starts[1:-1])
    states = [np.concatenate([actions[:1], actions[:-1]]) for actions in episodes]
    steps, options = transforms.Group(), {"basis": args.basis, "vocabulary": args.vocabulary}
    if args.aloha:
        joints = transforms.make_bool_mask(6, -1, 6, -1)
        steps = transforms.Group(
            [aloha_policy.AlohaInputs(True), transforms.DeltaActions(joints)],
            [transforms.AbsoluteActions(joints), aloha_policy.AlohaOutputs(True)],
        )
        options.update(states=states, absolute=GRIPPERS)
    tokenizer = Tokenizer.fit(episodes, args.horizon, **options)

    samples = samples_of(episodes, states, args.horizon)
    running = {key: normalize.RunningStats() for key in ("state", "actions")}
    seen = [transforms.compose(steps.inputs)(copy.deepcopy(sample)) for sample in samples]
    for key, tally in running.items():
        tally.update(np.array([one[key] for one in seen]))
    normalize.save(scratch, {key: tally.get_statistics() for key, tally in running.items()})
    stats, ours = normalize.load(scratch), Normalization.read(scratch / "norm_stats.json")

    chunks, passed = np.array([sample["actions"] for sample in samples]), True
    for name, host_class, max_ids, must_hold in (
        ("as exported by default", FASTTokenizer, None, True),
        ("all ids", FASTTokenizer, tokenizer.vocab_size, False),
        ("all ids, without the text", class_in_the_manual(), tokenizer.vocab_size, True),
    ):
        export(tokenizer, scratch / "exported", ours, max_ids=max_ids, adapt_to_pi=args.aloha)
        host = host_class(BUDGET, str(scratch / "exported"))
        with warnings.catch_warnings(record=True):
            back, length = round_trip(host, samples, steps, stats)
        errors = (tokenizer.error(chunks, back) / tokenizer.tolerance).max(axis=(1, 2))
        print(
            f"{name}: {len(chunks)} chunks of {length:.1f} tokens, {(errors > 1).mean():.1%} out "
            f"of tolerance, largest error {errors.max():.4f} of it"
        )
        passed &= not must_hold or errors.max() <= 1
    PretrainedProcessor().save_pretrained(scratch / "pretrained")
    unfitted = FASTTokenizer(BUDGET, str(scratch / "pretrained"))
    back, length = round_trip(unfitted, samples, steps, stats)
    spread = (adapted_to_pi(ours, tokenizer.columns) if args.aloha else ours).spread
    worst = (np.abs(back - chunks) / spread).max()
    print(f"export pretrained: {length:.1f} tokens, largest normalized error {worst:.4f} of 0.04")
    passed &= worst <= 0.04
    unsafe = unsafe_ids(host, 2 * TEXT_SAFE_IDS)
    print(f"{len(unsafe)} of the first {2 * TEXT_SAFE_IDS} ids do not survive the text: {unsafe}")
    return passed and min(unsafe, default=TEXT_SAFE_IDS) >= TEXT_SAFE_IDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--episodes", default="0-9")
    parser.add_argument("--horizon", type=int, default=32)
    parser.add_argument("--aloha", action="store_true")
    parser.add_argument("--basis")
    parser.add_argument("--vocabulary")
    parser.add_argument("--text-model", type=Path, help="paligemma_tokenizer.model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        text_model = args.text_model or write_text_model(Path(scratch) / "text.model")
        download.maybe_download = lambda url, **options: text_model  # all that openpi asks for here
        sys.exit(not check(args, Path(scratch)))


if __name__ == "__main__":
    main()
