"""Fine-tunes a language model on several robots, then saves, loads and runs it under the mask.

    python examples/finetune.py DATASET DATASET... [--model distilbert/distilgpt2] [--steps 250]

Each dataset is one robot, and needs an `observation.state`, which the prompt spells out. Its first
episodes train, and the next quarter as many are held out. It writes train/, held/ and policy/.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from motionpiece import Source, Tokenizer, encode
from motionpiece.adapters import ActionLogitsProcessor
from motionpiece.torch import Collator, TokenDataset, action_loss, add_action_tokens

STATE = "observation.state"
parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("datasets", nargs="+", type=Path)
parser.add_argument("--model", default="distilbert/distilgpt2")
parser.add_argument("--episodes", type=int, default=60, help="how many of each dataset train")
parser.add_argument("--steps", type=int, default=250)
parser.add_argument("--batch", type=int, default=8)
args = parser.parse_args()
torch.manual_seed(0)


def load(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(name)


def prompt(sample):
    """Spells out the robot's name, and each number of its state as a percentile."""
    shares = (np.array(states[sample["robot"]]) < sample[STATE]).mean(axis=0)
    return text.encode(f"{sample['robot']} {' '.join(f'{100 * s:.0f}' for s in shares)}:")


def start_smooth(table):
    """Makes the embeddings of near ids alike, as their values in a row's head are."""
    picked = table[torch.randint(ids.first_id, (64,))]
    angles = torch.arange(tok.vocab_size)[:, None] * torch.logspace(-2.2, -0.4, 64)
    table[ids.span] += (angles + 7 * torch.rand(64)).cos() @ (picked - picked.mean(0)) / 11


def action_logits(batch):
    """`model(**batch).loss` would do too, but the text's logits take most of a CPU's time."""
    with torch.autocast("cpu", torch.bfloat16):
        hidden = model.base_model(batch["input_ids"], attention_mask=batch["attention_mask"])[0]
    return hidden @ model.lm_head.weight[ids.span.start : ids.span.stop].T


# Fit, and encode both splits with the state beside each row.
splits = {"train": range(args.episodes), "held": range(args.episodes, args.episodes * 5 // 4)}
sources = {k: [Source(p, robot=p.name, episodes=splits[k]) for p in args.datasets] for k in splits}
tok = Tokenizer.fit(sources["train"], horizon=10, weights="equal")
for split in splits:
    encode(sources[split], tok, split, keep=STATE)
data = TokenDataset("train", weights="equal")
states = {r: [s[STATE] for s in islice(data, 1000) if s["robot"] == r] for r in tok.robots}

# Train.
model, text = load(args.model)
ids = add_action_tokens(model, text, tok)
start_smooth(model.get_input_embeddings().weight.data)
collate = Collator(tok, ids, prompt)
loader = torch.utils.data.DataLoader(data, args.batch, sampler=data.sampler(), collate_fn=collate)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, args.steps, pct_start=0.1)
for step, batch in enumerate(islice(loader, args.steps)):
    loss = action_loss(action_logits(batch), batch["labels"] - ids.first_id, batch["soft_targets"])
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
    if step % 25 == 0:
        print(f"step {step}: loss {loss.item():.2f}", flush=True)
model.save_pretrained("policy")
text.save_pretrained("policy")

# Load, generate and decode.
(model, text), tok = load("policy"), Tokenizer.from_pretrained("policy")
ids = add_action_tokens(model, text, tok)
samples = list(islice(TokenDataset("held", tok, weights="equal"), 128))
robots, inputs = [one["robot"] for one in samples], collate.prompts(samples)
mask = ActionLogitsProcessor(tok, ids, robot=robots, max_tokens=96)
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
