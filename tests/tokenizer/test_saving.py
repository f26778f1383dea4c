"""Saving never destroys another tokenizer, and a file knows which episodes its fit saw."""

import numpy as np
import pytest

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.adapters import MotionPieceProcessor, export
from motionpiece.tokenizer import seen
from tests.formats.cases import GOLDEN_2
from tests.motions import smooth_episodes

WAYS = {
    "save": lambda tok, folder, **o: tok.save(folder / "motionpiece_tokenizer.json", **o),
    "save_pretrained": Tokenizer.save_pretrained,
    "export": export,
    "processor": lambda tok, folder, **o: MotionPieceProcessor(tok).save_pretrained(folder, **o),
}


@pytest.mark.parametrize("way", WAYS)
def test_only_an_equal_tokenizer_is_replaced_without_asking(way, tmp_path):
    first, second, write = Tokenizer.pretrained(4, 2), Tokenizer.pretrained(4, 3), WAYS[way]
    for _ in range(2):
        write(first, tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(MotionPieceError, match=r"motionpiece_tokenizer\.json holds .* overwrite"):
        write(second, tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    write(second, tmp_path, overwrite=True)
    assert Tokenizer.from_pretrained(tmp_path).fingerprint == second.fingerprint


def test_a_text_tokenizer_is_kept_and_an_empty_file_is_not(tmp_path):
    (file := tmp_path / "tokenizer.json").write_text('{"model": "text"}')
    with pytest.raises(MotionPieceError, match="something other than this tokenizer"):
        Tokenizer.pretrained(4, 2).save(file)
    file.write_text("")
    Tokenizer.pretrained(4, 2).save(file)
    assert Tokenizer.load(file).horizon == 4


def test_a_fit_and_its_extension_know_their_episodes(tmp_path):
    episodes = [episode.astype(np.float32) for episode in smooth_episodes(count=6)]
    Tokenizer.fit(episodes[:3], 4, vocab_size=200, columns=list("abc")).save(tmp_path / "t.json")
    first = Tokenizer.load(tmp_path / "t.json")
    assert [first.has_seen(e.astype(float)) for e in episodes] == [True] * 3 + [False] * 3
    assert first.has_seen(episodes[0][:, ::-1], columns=list("cba"))
    grown = Tokenizer.fit(episodes[3:5], vocabulary=first, vocab_size=220, columns=list("abc"))
    assert [grown.has_seen(e) for e in episodes] == [True] * 5 + [False]
    assert Tokenizer.load(GOLDEN_2 / "budget.json").has_seen(episodes[0]) is None


def test_a_full_record_never_calls_a_seen_episode_new():
    record = seen.Seen.of(range(0, 4 * seen.MOST_HASHES, 2))
    assert seen.Seen.from_json(record.to_json()) == record
    assert [record.holds(n) for n in (10, 11, 3 * seen.MOST_HASHES)] == [True, False, None]


def test_a_pointer_in_place_of_the_file_is_named(tmp_path):
    file = tmp_path / "tokenizer.json"
    file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(MotionPieceError, match="git lfs pull"):
        Tokenizer.load(file)
