"""Every import, call and flag that a release offered still works. Additions are free."""

import ast
import re
from pathlib import Path

import pytest

from tests.interface.compatibility import breaks, unannounced
from tests.interface.listing import current_interface, from_text
from tests.shared_data import ROOT


@pytest.fixture(scope="module")
def current():
    return current_interface()


@pytest.mark.parametrize("release", ["0.1.0"])
def test_nothing_that_was_released_has_gone_or_changed_unannounced(release, current):
    released = from_text(Path(__file__).with_name(f"released-{release}.txt").read_text())
    assert "motionpiece.Tokenizer.fit" in released
    changes = (ROOT / "CHANGELOG.md").read_text().partition("### Python names")[2]
    broken = list(unannounced(released, current, changes))
    assert not broken, "\n".join(broken)


def test_every_import_in_the_docs_is_listed(current):
    """So the next release's list will protect it."""
    pytest.importorskip("torch")
    pages = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines = re.findall(r"^from motionpiece\S* import (?:\([^)]*\)|.*)", pages, re.MULTILINE)
    imports = ast.parse("\n".join(lines)).body
    documented = {f"{line.module}.{alias.name}" for line in imports for alias in line.names}
    assert "motionpiece.Tokenizer" in documented
    assert documented - current.keys() == set()


OLD = """\
f: (a, b=1, *, c=None, **rest)
motionpiece fit: command
motionpiece fit --format: takes a value; optional; default 'x'; accepts x; accepts y
"""


@pytest.mark.parametrize(
    ("before", "after", "compatible"),
    [
        ("b=1", "b=1, new=2", True),
        ("*, c=None", "c=None, *, new=2", True),
        ("(a,", "(a=0,", True),
        ("accepts y", "accepts y; accepts z; repeats", True),
        ("command", "command\nmotionpiece fit --new: takes a value; optional", True),
        ("command", "command\nmotionpiece new --new: takes a value", True),
        ("f:", "g:", False),
        ("(a,", "(renamed,", False),
        ("(a,", "(a, /,", False),
        ("b=1", "new=2, b=1", False),
        ("b=1", "b=2", False),
        ("b=1", "b", False),
        ("b=1, *", "*, b=1", False),
        ("c=None", "c=None, new", False),
        (", **rest", "", False),
        ("--format", "--kind", False),
        ("; optional", "", False),
        ("default 'x'", "default 'y'", False),
        ("; accepts y", "", False),
        ("command", "command\nmotionpiece fit --new: takes a value", False),
    ],
)
def test_additions_pass_and_breaking_changes_do_not(before, after, compatible):
    assert before in OLD
    found = list(breaks(from_text(OLD), from_text(OLD.replace(before, after))))
    assert len(found) == (0 if compatible else 1)


def test_only_what_the_changelog_names_may_break():
    old = from_text("m.A\nm.A.x\nm.B\nm.B.x\nm.B.y\nm.f: (a)\n")
    new = from_text("m.B\nm.f: (b)\n")
    assert len(list(unannounced(old, new, ""))) == 5
    assert list(unannounced(old, new, "`A`, `B`, `B.x` and `m.f` changed")) == ["m.B.y is gone"]
