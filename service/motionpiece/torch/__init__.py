"""Training a policy in PyTorch. It needs `pip install 'motionpiece[torch]'`."""

from motionpiece.torch.collator import Collator
from motionpiece.torch.dataset import TokenDataset
from motionpiece.torch.language_model import add_action_tokens
from motionpiece.torch.log_probs import masked_log_probs
from motionpiece.torch.loss import action_loss

__all__ = ["Collator", "TokenDataset", "action_loss", "add_action_tokens", "masked_log_probs"]
