"""Fine-tunes a language model on several robots, then saves, loads and runs it under the mask.

    python examples/finetune.py DATASET DATASET... [--model distilbert/distilgpt2] [--steps 100]

Each dataset is one robot, and needs an `observation.state`, which the prompt spells out. Its first
episodes train, and the next quarter as many are held out. It writes train/, held/ and policy/.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from motionpiece import Source, Tokenizer, encode
from motionpiece.adapters import ActionLogitsProcessor
from motionpiece.torch import Collator, TokenDataset, add_action_tokens, masked_log_probs

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("datasets", nargs="+", type=Path)
parser.add_argument("--model", default="distilbert/distilgpt2")
parser.add_argument("--episodes", type=int, default=60, help="how many of each dataset train")
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--batch", type=int, default=4)
args = parser.parse_args()
torch.manual_seed(0)


def load(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(name)


def prompt(sample):
    state = " ".join(str(round(10 * value)) for value in sample["observation.state"])
    return text.encode(f"{sample['robot']} {state}:")


# Fit, and encode both splits with the state beside each row.
splits = {"train": range(args.episodes), "held": range(args.episodes, args.episodes * 5 // 4)}
sources = {k: [Source(p, robot=p.name, episodes=splits[k]) for p in args.datasets] for k in splits}
tok = Tokenizer.fit(sources["train"], horizon=10, weights="equal")
for split in splits:
    encode(sources[split], tok, split, keep="observation.state")

# Train.
model, text = load(args.model)
ids = add_action_tokens(model, text, tok)
data, collate = TokenDataset("train", weights="equal"), Collator(tok, ids, prompt, keep="robot")
loader = torch.utils.data.DataLoader(data, args.batch, sampler=data.sampler(), collate_fn=collate)
optimizer = torch.optim.AdamW(model.train().parameters(), fused=True)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-4, args.steps, pct_start=0.1)
for step, batch in zip(range(args.steps), loader, strict=False):
    logits = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits
    scores = masked_log_probs(
        logits[:, :-1], batch["labels"][:, 1:], tok, ids, robot=batch["robot"]
    )
    loss = -scores.sum() / (batch["labels"] >= 0).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    if step % 25 == 0:
        print(f"step {step}: loss {loss.item():.2f}", flush=True)
model.save_pretrained("policy")
text.save_pretrained("policy")

# Load, generate and decode.
(model, text), tok = load("policy"), Tokenizer.from_pretrained("policy")
ids, held = add_action_tokens(model, text, tok), TokenDataset("held", tok, weights="equal")
samples = [held[n] for n in range(32)]
robots, inputs = [one["robot"] for one in samples], Collator(tok, ids, prompt).prompts(samples)
mask = ActionLogitsProcessor(tok, ids, robot=robots, max_tokens=64)
output = model.generate(**inputs, **mask.options(), pad_token_id=ids.end_id)
rows, _ = ids.from_model(output, prompt_length=inputs["input_ids"].shape[1])
actions, columns = tok.decode_padded(rows, robot=robots)

# Compare with the held-out chunks, as their own tokens give them.
truth, _ = tok.decode_padded([one["tokens"] for one in samples], robot=robots)
for robot, used in zip(tok.robots, tok.columns_of(list(tok.robots)), strict=True):
    own = np.s_[np.array(robots) == robot, :, : len(used)]
    guesses = actions[own], [tok.columns[place].median for place in used]
    errors = [(abs(guess - truth[own]) / tok.tolerance[list(used)]).mean() for guess in guesses]
    print(
        f"{robot}: held-out error {errors[0]:.2f} tolerances; the median pose has {errors[1]:.2f}"
    )
