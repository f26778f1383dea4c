"""The tokenizer: a fitted quantizer and a vocabulary, with its file, its stream and its repair."""
