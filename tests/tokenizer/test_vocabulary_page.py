import re

from tests.shared_data import ROOT


def test_the_examples_run():
    names, page = {}, (ROOT / "docs/vocabulary.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert len(names["embeddings"]) == names["grown"].vocab_size > 2048
