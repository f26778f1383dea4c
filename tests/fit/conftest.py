from tests.encoded.conftest import dataset, episodes, tokenizer  # noqa: F401
