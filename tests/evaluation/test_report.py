import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from motionpiece import Tokenizer, evaluate
from motionpiece.cli.evaluate import evaluate as command
from motionpiece.evaluation import Evaluation, summary_rows, write_report
from motionpiece.evaluation.report import render_report
from tests.evaluation.making import evaluated, strict_json, waves, write_dataset

AWKWARD = ["<script>alert(1)</script>", '"><img src=x> $\\frac{a}$', "[bold]{{ 7*7 }}\x1b[2J é"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_the_page_needs_nothing_else(tmp_path, call):
    episodes = waves([40] * 3)
    folder = write_dataset(tmp_path / "<iframe>&amp;", episodes, AWKWARD)
    Tokenizer.fit(episodes, 8, columns=AWKWARD).save(tmp_path / "<embed>.json")
    report = tmp_path / "new/report.html"
    options = ("--report", report.as_uri(), "--probe-steps", 2)
    status, out, _ = call(command, folder, "-t", tmp_path / "<embed>.json", *options)

    page = Page(report.read_text("utf-8"))
    assert all(name in page.text for name in (*AWKWARD, "<iframe>&amp;", "<embed>.json"))
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "iframe", "embed", "link"}
    assert all(to[0] == "#" for name, to in page.attributes if name.endswith(("src", "href")))
    assert status == 0
    assert "[bold]{{ 7*7 }}" in out
    assert "\x1b" not in out


def test_tokenizers_that_differ_are_shown_side_by_side(tmp_path, call):
    episodes = waves([60] * 3)
    folder = write_dataset(tmp_path / "data", episodes)
    (short := Tokenizer.fit(episodes, 8, "5%")).save(tmp_path / "loose/tokenizer.json")
    budget = len(short.head()) + 2
    Tokenizer.fit(episodes, 20, "1%").save(tmp_path / "tight/tokenizer.json")
    names, report = ["loose/tokenizer.json", "tight/tokenizer.json"], tmp_path / "report.html"
    options = ("--json", "--report", report, "--budget", budget, "--probe-steps", 2)
    _, out, _ = call(command, folder, *(f"-t{tmp_path / name}" for name in names), *options)

    loose, tight = results = strict_json(out)["tokenizers"]
    assert [result["name"] for result in results] == names
    assert (loose["horizon"], tight["horizon"]) == (8, 20)
    over = [result["tokens_per_chunk"]["share_over_budget"] for result in results]
    assert over[0] < over[1]
    means = "".join(f"{result['tokens_per_chunk']['mean']:.1f}" for result in results)
    assert f"Tokens per chunk: mean{means}" in Page(report.read_text("utf-8")).text


@pytest.mark.parametrize(
    ("episodes", "options"),
    [
        ([np.ones((1, 1))], {"horizon": 1}),
        ([np.ones((5, 2))] * 2, {"horizon": 4}),
        ([np.zeros((5, 2))] * 2, {"horizon": 4, "delta": ["*"]}),
        ([1e9 + episode for episode in waves([3, 9])], {"horizon": 50}),
        ([1e-9 * episode for episode in waves([30, 9])], {"horizon": 2}),
    ],
    ids=["one value", "constant", "no motion", "far from zero", "tiny"],
)
def test_degenerate_data_gives_finite_figures(tmp_path, episodes, options):
    tokenizers = {"one": Tokenizer.fit(episodes, **options)}
    folder = write_dataset(tmp_path, episodes)
    found = evaluate(tokenizers, folder, budget=0, probe_steps=2)
    write_report(found, tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    rows = summary_rows(found, found.tokenizers[0])
    assert not re.search(r"\b(nan|inf|None)\b", f"{page.text} {page.attributes} {rows}")
    assert strict_json(json.dumps(found.to_json()))["tokenizers"][0]["chunks"] > 0


def test_an_error_beyond_the_tolerance_is_flagged(tmp_path):
    episodes = waves([30])
    good = evaluated(Tokenizer.fit(episodes, 8), write_dataset(tmp_path, episodes))
    bad = replace(good, columns=[replace(good.columns[0], largest_error=1.0)])
    flagged = ["is exceeded" in render_report(Evaluation(1, None, [r])) for r in (good, bad)]
    assert flagged == [False, True]


def test_the_verdict_has_the_generated_error_and_no_bits(tmp_path):
    episodes = waves([30] * 2)
    result = evaluated(Tokenizer.fit(episodes, 8), write_dataset(tmp_path, episodes), probe_steps=1)
    for results in ([result], [result, result]):
        found = Evaluation(1, None, results)
        verdict = Page(render_report(found).partition('<div class="pair">')[0]).text
        for text in (verdict, str(summary_rows(found, result))):
            assert f"{result.probe.generated_error:.1%}" in text
            assert not re.search("(?i)bits per|unigram", text)


def test_the_report_may_not_replace_a_tokenizer(demo_dataset, demo_tokenizer, call):
    status, _, err = call(command, demo_dataset, "-t", demo_tokenizer, "--report", demo_tokenizer)
    assert (status, "would overwrite" in err) == (1, True)


def test_episodes_chooses_what_is_measured(demo_dataset, demo_tokenizer, call):
    _, out, _ = call(command, demo_dataset, "-t", demo_tokenizer, "--episodes", "3-5", "--no-probe")
    assert "7 columns, 3 episodes" in out
    assert "skipped: it was turned off" in out
