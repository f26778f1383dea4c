"""The plugin's options, and the tokenizer that they name."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from lerobot.configs import PreTrainedConfig
from lerobot.policies.pi0_fast.configuration_pi0_fast import PI0FastConfig
from lerobot.utils.hub import split_hub_reference
from transformers.utils import cached_file

from motionpiece import documents
from motionpiece.adapters.processor import CONFIG_FILE, FILES, MotionPieceProcessor
from motionpiece.errors import MotionPieceError

TYPE = "pi0_fast_motionpiece"
OWN_COPY = "action_tokenizer"  # where LeRobot puts the preprocessor's tokenizer in a checkpoint


@PreTrainedConfig.register_subclass(TYPE)
@dataclass
class PI0FastMotionPieceConfig(PI0FastConfig):
    # An exported folder or its Hub repository. Empty for the checkpoint's own copy.
    action_tokenizer_name: str = ""
    # What the ids mean to the weights. It is set when training starts, and checked ever after.
    action_tokenizer_digest: str = ""


def load_tokenizer(config: PI0FastMotionPieceConfig) -> MotionPieceProcessor:
    """Loads the config's tokenizer, and points the config at its local folder and its digest."""
    if config.action_tokenizer_name:
        (source, revision), subfolder = split_hub_reference(config.action_tokenizer_name), ""
    elif config.pretrained_path and config.action_tokenizer_digest:
        source, revision = str(config.pretrained_path), config.pretrained_revision
        subfolder = OWN_COPY
    else:
        raise MotionPieceError(
            "set --policy.action_tokenizer_name to a folder that `motionpiece export` wrote"
        )
    found = {
        name: cached_file(source, name, subfolder=subfolder, revision=revision) for name in FILES
    }
    folder = str(Path(found[CONFIG_FILE]).parent.absolute())
    processor = MotionPieceProcessor.from_pretrained(folder)
    if config.action_tokenizer_digest not in ("", digest := _digest(processor)):
        raise MotionPieceError(
            f"the policy was trained with another tokenizer, or other statistics, than {folder}. "
            "To train it on this one, give its checkpoint as --policy.pretrained_path, with "
            f"--policy.type={TYPE}"
        )
    config.action_tokenizer_name, config.action_tokenizer_digest = folder, digest
    return processor


def _digest(processor: MotionPieceProcessor) -> str:
    """Limits are left out, so that a trained policy can be given others."""
    return documents.digest(
        {
            "tokenizer": processor.encoder.fingerprint,
            "columns": [column.name for column in processor.columns],
            "centre": processor.normalization.centre,
            "spread": processor.normalization.spread,
        }
    )
