"""Serves a checkpoint with llama.cpp's server on loopback, and generates under the mask.

    python jobs/checks/check_llama_cpp.py CHECKPOINT [--rows 10] [--server llama-server]

CHECKPOINT is a GPT-2 with action tokens, such as the policy/ of examples/finetune.py. This needs
`pip install gguf`, and writes the GGUF itself, since conda-forge's llama.cpp has no converter.
"""

from __future__ import annotations

import argparse
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.adapters import ActionLogitsProcessor, llama_cpp
from motionpiece.torch import add_action_tokens

BUDGET, STARTUP_SECONDS = 48, 180


def write_gguf(model: Any, text: Any, file: Path) -> None:
    config, writer = model.config, gguf.GGUFWriter(file, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(text.convert_ids_to_tokens(list(range(len(text)))))
    merges = json.loads(text.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges] or ["a b"])
    writer.add_bos_token_id(text.eos_token_id)
    writer.add_eos_token_id(text.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for name, tensor in model.transformer.state_dict(prefix="transformer.").items():
        stored = tensor.T if re.search(r"\.c_\w+\.weight", name) else tensor  # GPT-2's Conv1D
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), stored.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(program: str, file: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", file.with_suffix(".log")
    flags = f"--port {port} --host 127.0.0.1 -t 1 -np 1 -c 256 --offline -m".split()
    with log.open("wb") as output:
        server = subprocess.Popen([program, *flags, file], stdout=output, stderr=output)
    try:
        for _ in range(STARTUP_SECONDS):
            with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
                break
            if server.poll() is not None:
                sys.exit(log.read_text(errors="replace")[-2000:])
            time.sleep(1)
        yield url
    finally:
        server.kill()
        server.wait()


def decodes(tokenizer: Tokenizer, row: list[int], robot: str | None) -> bool:
    with suppress(MotionPieceError):
        return bool(tokenizer.decode([row], robot=robot).size)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint")
    parser.add_argument("--rows", type=int, default=10)
    parser.add_argument("--server", default="llama-server")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(args.checkpoint, dtype=torch.float32)
    text, tok = (c.from_pretrained(args.checkpoint) for c in (AutoTokenizer, Tokenizer))
    ids, robots = add_action_tokens(model, text, tok), [*tok.robots] or [None]
    legal = unmasked = agreeing = 0
    with tempfile.TemporaryDirectory() as scratch:
        write_gguf(model, text, file := Path(scratch, "policy.gguf"))
        with serving(args.server, file) as url:
            for seed in range(args.rows):
                robot = robots[seed % len(robots)]
                given: dict[str, Any] = {"robot": robot, "max_tokens": BUDGET}
                prompt = text.encode(f"{robot} 0.{seed}:")
                row = llama_cpp.generate(url, prompt, tok, ids, temperature=1, seed=seed, **given)
                legal += decodes(tok, row, robot)
                free = {"prompt": prompt, "n_predict": BUDGET, "return_tokens": True, "seed": seed}
                free.update(temperature=1, top_k=0, top_p=1, min_p=0)
                with suppress(MotionPieceError):  # The server refuses text that is not UTF-8.
                    written = llama_cpp._post(f"{url}/completion", free, 60)["tokens"]
                    unmasked += decodes(tok, ids.from_model([written])[0][0], robot)
                if seed < len(robots):
                    options = ActionLogitsProcessor(tok, ids, **given).options()
                    output = model.generate(torch.tensor([prompt]), **options, pad_token_id=0)
                    theirs = ids.from_model(output, len(prompt))[0][0]
                    agreeing += llama_cpp.generate(url, prompt, tok, ids, **given) == theirs
    print(f"of {args.rows} sampled rows, {legal} decode under the mask, and {unmasked} without it")
    print(f"{agreeing} of {len(robots)} greedy rows equal those of transformers")
    sys.exit(legal < args.rows)


if __name__ == "__main__":
    main()
