"""The plugin's options, and the tokenizer that they name."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lerobot.configs import PreTrainedConfig
from lerobot.policies.pi0_fast.configuration_pi0_fast import PI0FastConfig
from lerobot.utils.constants import ACTION
from lerobot.utils.hub import split_hub_reference

from motionpiece import documents
from motionpiece.adapters import folders
from motionpiece.adapters.pretrained import PretrainedProcessor
from motionpiece.adapters.processor import MotionPieceProcessor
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
    # Trains towards `adapters.soft_targets`. In `eval()` mode the loss is the plain one.
    soft_targets: bool = True
    _export = None  # what `load_tokenizer` found; with no annotation, it is no option

    def _save_pretrained(self, save_directory: Path) -> None:
        """A checkpoint names its own copy of the tokenizer, so that it can be moved.

        The config does this, since LoRA and distributed checkpoints never ask the policy to save.
        """
        portable = copy.copy(self)
        if (export := self._export) is not None:
            export.save_pretrained(save_directory / OWN_COPY, overwrite=True)
            portable.action_tokenizer_name = ""
        PI0FastConfig._save_pretrained(portable, save_directory)


def load_tokenizer(config: PI0FastMotionPieceConfig) -> MotionPieceProcessor:
    """Loads the config's tokenizer, and points the config at its local folder and its digest."""
    name, has_own = (
        config.action_tokenizer_name,
        config.pretrained_path and config.action_tokenizer_digest,
    )
    # A run that resumes reads the path at which it first found the export, which may be gone.
    if has_own and (not name or (Path(name).is_absolute() and not Path(name).exists())):
        source = str(config.pretrained_path)
        where = {"revision": config.pretrained_revision, "subfolder": OWN_COPY}
    elif name:
        source, revision = split_hub_reference(name)
        where = {"revision": revision}
    else:
        raise MotionPieceError(
            "set --policy.action_tokenizer_name to a folder that `motionpiece export` wrote"
        )
    file = folders.find(source, folders.CONFIG_FILE, where)
    folders.find(source, folders.FILES[-1], where)  # The preprocessor loads from the same folder.
    any_shape = folders.config(source, where).get("processor_class") == PretrainedProcessor.__name__
    export: Any = PretrainedProcessor if any_shape else MotionPieceProcessor
    export, folder = export.from_pretrained(source, **where), str(file.parent)
    processor: MotionPieceProcessor = export
    if any_shape:
        processor = export.shaped(config.chunk_size, config.output_features[ACTION].shape[0])
    if config.action_tokenizer_digest not in ("", digest := _digest(processor)):
        raise MotionPieceError(
            f"the policy was trained with another tokenizer, or other statistics, than {folder}. "
            "To train it on this one, give its checkpoint as --policy.pretrained_path, with "
            f"--policy.type={TYPE}"
        )
    config.action_tokenizer_name, config.action_tokenizer_digest = folder, digest
    config._export = export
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
