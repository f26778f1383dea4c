"""The hosts' own programs and classes, for `make test-hosts`. Each test skips without its host."""

import importlib.util
import shutil
import subprocess
import sys

import pytest

from tests.shared_data import ROOT
from tests.training.conftest import datasets, language_model  # noqa: F401
from tests.two_robots import chunk, tokenizer

pytestmark = pytest.mark.timeout(1800)


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


def run(job, *arguments):
    command = [sys.executable, ROOT / "jobs/checks" / job, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@needs("lerobot")
def test_stock_lerobot_decodes_an_export(datasets):  # noqa: F811
    output = run("check_lerobot.py", datasets / "arm", "--horizon=6", "--state=observation.state")
    assert "18 of 18 checks passed" in output


@needs("lerobot")
def test_the_lerobot_plugin_trains_resumes_and_acts(datasets):  # noqa: F811
    assert "ok: the loss falls" in run("check_lerobot_training.py", datasets / "hand")


@needs("peft")
def test_the_trainer_has_soft_targets_with_lora_and_accumulation(
    language_model,  # noqa: F811
    transformers,
    tmp_path,
):
    import peft

    from motionpiece.torch import Collator, action_loss, add_action_tokens

    (model, text), tok = language_model(), tokenizer()
    collate = Collator(tok, add_action_tokens(model, text, tok), lambda sample: [5])
    model.get_input_embeddings().weight.data.normal_()
    for module in model.modules():
        module.p = 0.0  # no dropout
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True))
    samples = [{"action": chunk(robot), "robot": robot} for robot in ("arm", "hand")]
    batch = collate(samples)
    expected = action_loss(model(batch["input_ids"]).logits, batch["labels"], batch["soft_targets"])
    options = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 2, "max_steps": 1}
    options.update(remove_unused_columns=False, report_to="none", use_cpu=True)
    trainer = transformers.Trainer(
        model, transformers.TrainingArguments(tmp_path, **options), collate, samples
    )
    assert trainer.train().training_loss == pytest.approx(expected.item(), rel=1e-4)


@needs("gguf")
@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp")
def test_llama_cpp_writes_only_legal_rows(language_model, tmp_path):  # noqa: F811
    from motionpiece.torch import add_action_tokens

    model, text = language_model()
    add_action_tokens(model, text, tokenizer())
    model.get_input_embeddings().weight.data.normal_()  # New ids start out tied with each other.
    model.save_pretrained(tmp_path)
    text.save_pretrained(tmp_path)
    output = run("check_llama_cpp.py", tmp_path, "--rows=6")
    assert "6 decode under the mask, and 0 without it" in output and "2 of 2 greedy" in output
