"""The policy benchmark: one small policy, trained on each tokenizer's tokens and then run."""
