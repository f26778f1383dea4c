"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import warnings

import pytest

from docs import write_reference
from motionpiece.cli import main
from motionpiece.cli.program import command_line
from motionpiece.datasets.simulate import write_pick_and_place
from tests.shared_data import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "jobs/README.md"]
# The examples of these need a host's files or a model, and are run beside that host's tests.
RUN_ELSEWHERE = {"hosts", "serving", "training", "vocabulary"}
# The second needs a cluster, and `tests/deploy` parses its commands.
ON_RAY = {"encoding", "clusters"}
# The commands run as written, but for these options, which make them quick.
QUICK = {"evaluate": ["--probe-steps=1", "--stride=5"], "sweep": ["--scales=1", "--stride=20"]}
QUICK["fit"] = ["--stride=10"]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("motionpiece ")
    ]


def run_command(words):
    with pytest.raises(SystemExit) as stopped:
        main([*words, *QUICK.get(words[0], ())])
    assert not stopped.value.code, words


def run_page(page):
    names = {}
    with warnings.catch_warnings():
        for language, block in blocks(page):
            if language == "python":
                exec(block, names)
            elif language == "json" and '"datasets"' in block:
                with open("mixture.json", "w") as file:
                    file.write(block)
                run_command(["fit", "mixture.json", "-o", "mixed.json"])
            elif language == "sh":
                for words in commands(block):
                    run_command(words)
    return names


@pytest.fixture(scope="module")
def first_result(tmp_path_factory):
    """The folder of a reader who has followed the README, and fitted the mixture."""
    folder = tmp_path_factory.mktemp("manual")
    for seed, name in enumerate(["DATASET", "pick", "pour"]):
        write_pick_and_place(folder / name, episodes=6, seed=seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_page(ROOT / "README.md")
        run_page(ROOT / "docs/mixtures.md")
    return folder


@pytest.fixture
def here(first_result, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first_result, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.mark.parametrize(
    "name",
    sorted(
        {page.stem for page in ROOT.glob("docs/*.md") if blocks(page)}
        - {*RUN_ELSEWHERE, *ON_RAY, "mixtures", "policies"}
    ),
)
def test_the_examples_run(here, name):
    run_page(ROOT / f"docs/{name}.md")


@pytest.mark.usefixtures("transformers")
def test_an_untrained_policy_generates_whole_chunks(here):
    pytest.importorskip("torch")
    names = run_page(ROOT / "docs/policies.md")
    assert len(names["samples"]) == 8 and names["actions"].shape == (2, 15, 7)


def test_the_encoding_page_runs_on_ray(here, ray_address):
    from motionpiece.execution import open_executor

    with open_executor(ray_address):
        assert len(run_page(ROOT / "docs/encoding.md")["rows"].take(1)[0]["tokens"]) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_scripts_and_flags_exist(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for script in re.findall(r"\bjobs/[\w/]+\.(?:py|sh)", text):
        assert (ROOT / script).exists()
    for language, block in blocks(page):
        for name, *words in commands(block) if language == "sh" else ():
            command_line.commands[name].make_context(name, words)


def test_the_table_of_commands_is_whole():
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    assert set(re.findall("[a-z]+", " ".join(cells))) == set(command_line.commands)


def test_the_reference_is_that_of_the_docstrings():
    pytest.importorskip("torch")
    assert write_reference.PAGE.read_text(encoding="utf-8") == write_reference.page()
