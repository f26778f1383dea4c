"""`explain`, `plot` and the table that a notebook shows."""

import re

import numpy as np
import pytest

from motionpiece import MotionPieceError, Rotation, Tokenizer
from tests.motions import LAYOUTS, smooth_episodes, windows
from tests.reference.cosine import shapes

NUMBER = re.compile(r"[-+]?\d[\d.]*(?:e[-+]\d+)?")


def followed(lines, column, frames):
    """The column's path, made from nothing but the words."""
    time, curves = np.arange(frames), shapes(frames, column.delta)
    levels, moves = {0: 0 if column.delta else column.median}, np.zeros(frames)
    steps, included = np.zeros(frames), curves[:0]
    for phrase in (phrase for line in lines for phrase in line.split(None, 1)[1].split("; ")):
        name, words = phrase.split(" ", 1)
        if name != column.name:
            continue
        first, *_, last = [float(number) for number in NUMBER.findall(words)] * 2 or [0, 0]
        if words.startswith(("starts at", "has a mean of")):
            levels[0] = first
        elif words.startswith("goes to"):
            levels[int(last)] = first
        elif words.startswith("has its mean moved"):
            moves += first
        elif words.startswith(("moves by", "jumps by")):
            steps[int(last)] += first
        elif words.startswith("changes speed"):
            moves += first * np.maximum(time - last + 1, 0)
        elif words.startswith("is corrected"):
            moves += first * (time == last)
        elif words.startswith("ramps"):
            moves += first * ((time + 1) / frames if column.delta else time / time[-1] - 0.5)
        elif words.startswith("gets a wave"):
            moves += last * frames**0.5 * curves[int(2 * first) + 1 - column.delta]
        elif words.startswith("has jumps, which those shapes include"):
            included = curves[: len(column.head)]
        else:
            assert words.startswith("has its jump on"), words
    moves -= included @ steps.cumsum() @ included
    since = [max(frame for frame in levels if frame <= t) for t in time]
    return moves + [levels[start] + steps[start : t + 1].sum() for t, start in enumerate(since)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_doing_what_the_words_say_gives_the_decoded_chunk(layout):
    episodes = smooth_episodes(count=4, frames=50, columns=10)
    for episode in episodes:
        episode[:, 2] = np.sign(episode[:, 2])
        episode[::7, 3] += 0.4
        episode[:, 4] = episode[::9, 4].repeat(9)[:50]
    options = {"columns": list("abcdefghij"), "delta": "b", **LAYOUTS[layout]}
    tokenizer = Tokenizer.fit(
        episodes, 12, vocab_size=2048 if layout == "folded" else 600, **options
    )
    for row in tokenizer.encode(windows(episodes, 12, 9)):
        lines = tokenizer.explain(row)
        assert [int(line.split()[0]) for line in lines] == row
        assert str(lines).splitlines() == lines
        for column, values in zip(tokenizer.columns, tokenizer.decode(row).T, strict=True):
            path = column.kind.path(values)
            assert followed(lines, column, 12) == pytest.approx(
                path, abs=0.01 + 0.01 * np.ptp(path)
            )


def test_the_end_and_illegal_tokens(tokenizer, chunks):
    row = tokenizer.encode(chunks[0], end=True)
    *_, end, after = tokenizer.explain(np.array([*row, 3]))
    assert "ends the row" in end and "follows the end token" in after
    assert "not in the vocabulary" in tokenizer.explain([-1])[0]
    assert "illegal here" in str(tokenizer.explain([0, 0]))
    assert tokenizer.explain([]) == []
    with pytest.raises(MotionPieceError, match="one row"):
        tokenizer.explain([row, row])


@pytest.mark.parametrize("layout", ["cosine", "folded"])
def test_a_rotation_is_told_in_degrees_and_a_far_value_opens_the_gate(layout):
    options = {"columns": list("xabc"), "rotations": Rotation("rotvec", "[abc]")}
    tokenizer = Tokenizer.fit(smooth_episodes(count=1, columns=4), 8, **options, **LAYOUTS[layout])
    chunk = np.zeros((8, 4))
    chunk[:, 1], chunk[5:, 0] = np.radians(np.linspace(-20, 20, 8)), 1e6
    text = str(tokenizer.explain(tokenizer.encode(chunk)))
    assert text.count("opens the gate") == 1
    assert set(re.findall(r"x gets a part of a value beyond reach on frame (\d+)", text)) == {"5"}
    turns = re.findall(r"degrees about x\) ramps by (\S+)", text)
    assert sum(map(float, turns)) == pytest.approx(40, abs=2)


@pytest.mark.parametrize("tokenizer", ["cosine"], indirect=True)
def test_the_plot_has_the_chunk_its_decoding_and_the_band(tokenizer, chunks):
    pytest.importorskip("matplotlib")
    chunk = chunks[0, :15]
    back = tokenizer.decode(tokenizer.encode(chunk), frames=15)
    x, _, summed = tokenizer.plot(chunk).axes
    assert np.array_equal(x.lines[0].get_ydata(), chunk[:, 0])
    assert summed.lines[1].get_ydata() == pytest.approx(back[:, 2].cumsum())
    band = x.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(chunk[:, 0].max() + tokenizer.tolerance[0])


def test_names_stay_text():
    pytest.importorskip("matplotlib")
    name = r"<script>$\nonsense{$"
    tokenizer = Tokenizer.fit(smooth_episodes(count=1, columns=1), 4, vocab_size=99, columns=[name])
    assert "&lt;script&gt;$" in tokenizer._repr_html_()
    assert "<script" not in tokenizer._repr_html_()
    assert tokenizer.plot(np.zeros((4, 1)))._repr_png_().startswith(b"\x89PNG")
