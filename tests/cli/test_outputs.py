"""No output replaces what is not ours."""

import json
import os
import runpy
import sys

import pytest

from motionpiece import MotionPieceError, Tokenizer, outputs
from motionpiece.adapters import export
from motionpiece.adapters.folders import FILES
from motionpiece.cli import main
from motionpiece.errors import StorageError
from motionpiece.storage import Location
from tests.cli.conftest import SMALL_FIT
from tests.encoded.conftest import snapshot
from tests.s3 import s3_url  # noqa: F401
from tests.shared_data import ROOT

FIT = f"fit {' '.join(SMALL_FIT)}"
WRITERS = [
    FIT + " {data} -o {out}",
    FIT + " {data} -o new.json --checkpoint {out}",
    "evaluate {data} -t t.json --no-probe --report {out}",
    "sweep {data} --horizon 4 --vocab-size 150 --scales 1,2 --no-fast -o {out}",
]
"""Every flag that names a file to write."""


def refused(call, here, line):
    """The one line of a command that fails before it does any work, and changes nothing."""
    before = snapshot(here)
    status, out, err = call(line)
    assert (status, out, snapshot(here)) == (1, "", before), err
    (message,) = err.splitlines()
    return message


@pytest.mark.parametrize("writer", WRITERS)
def test_an_input_is_never_replaced_under_any_name(call, here, writer):
    os.symlink("data/d.parquet", "soft")
    os.symlink("data", "linked")
    os.link("data/d.parquet", "hard")
    spellings = ["data/d.parquet", "arm/../data/d.parquet", "soft", "linked/d.parquet", "hard"]
    spellings.append((here / "data/d.parquet").as_uri())
    cases = [("data/d.parquet", out) for out in spellings]
    cases += [(data, "hard") for data in ("data", "d*/*.parquet", "mix.json", "soft")]
    cases.append(("mix.json", "mix.json"))
    for data, out in cases:
        line = writer.format(data=data, out=out) + " --overwrite"
        assert "would overwrite the input" in refused(call, here, line)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("data", "out"),
    [
        ("arm", "arm/meta/info.json"),
        ("arm", "arm/videos/wrist.mp4"),
        ("arm/data/chunk-000/episode_000000.parquet", "arm/videos/wrist.mp4"),
        ("data", "data/new.parquet"),
    ],
)
def test_a_dataset_keeps_all_its_files_and_gains_no_data(call, here, writer, data, out):
    (here / "arm/videos").mkdir()
    (here / "arm/videos/wrist.mp4").write_bytes(b"frames")
    assert "input" in refused(call, here, writer.format(data=data, out=out) + " --overwrite")


@pytest.mark.parametrize(
    "line",
    [
        "evaluate data -t t.json --report t.json",
        "fit data --vocabulary t.json --vocab-size 300 -o t.json",
        "encode data -t t.json -o t.json",
        "encode data -t t.json -o data",
        "encode encoded/part-00000.parquet -t t.json -o encoded",
        "encode data -t t.json -o data/tokens",
        "encode arm -t t.json -o arm/data/tokens",
        "decode encoded -t t.json -o arm/../encoded",
        "export model/motionpiece_tokenizer.json model",
        "export t.json model --stats model/processor_config.json",
    ],
)
def test_other_inputs_are_kept_too(call, here, line):
    call("export --normalization none t.json model")
    assert "input" in refused(call, here, line + " --overwrite")


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_of_another_kind_needs_overwrite(call, here, writer):
    line = writer.format(data="data", out="theirs.svg")
    mention = {"model": {"format": "motionpiece_tokenizer"}, "note": "motionpiece_checkpoint"}
    for text in (
        json.dumps(mention),
        "<p>See the <title>MotionPiece report",
        (here / "encoded/_manifest.json").read_text(),
    ):
        (here / "theirs.svg").write_text(text)
        assert "--overwrite" in refused(call, here, line)
    assert call(line + " --overwrite").status == 0
    assert snapshot(here).get("theirs.svg") != text.encode()


@pytest.mark.parametrize("writer", WRITERS)
def test_our_own_output_is_replaced_even_in_a_dataset(call, here, writer):
    line = writer.format(data="data", out="data/ours.svg")
    assert [call(line).status for _ in range(2)] == [0, 0]


def test_a_tokenizer_is_ours_when_reformatted_cut_short_or_empty(here):
    whole = (here / "t.json").read_text()
    for text in (json.dumps(json.loads(whole), sort_keys=True, indent=2), whole[:200], ""):
        (here / "t.json").write_text(text)
        assert outputs.Guard().file("t.json", outputs.TOKENIZER) == Location.of("t.json")


@pytest.mark.parametrize("checkpoint", ["new.json", "link", "new.json/inside"])
def test_two_outputs_are_never_one_file(call, here, checkpoint):
    os.symlink("new.json", "link")
    line = f"{FIT} data -o new.json --checkpoint {checkpoint} --overwrite"
    assert "cannot both be written" in refused(call, here, line)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_place_that_cannot_be_written_is_found_before_the_work(call, here, writer):
    os.mkfifo("pipe")
    causes = {"pipe": "a pipe", "encoded": "a folder", "t.json/below": "cannot write"}
    if sys.platform == "linux":
        causes["/sys/out"] = "cannot write /sys/out"  # read-only even to root
    for out, cause in causes.items():
        assert cause in refused(call, here, writer.format(data="data", out=out))


@pytest.mark.parametrize("name", FILES)
def test_export_leaves_a_models_own_files(call, here, name):
    (here / "model").mkdir()
    (here / "model" / name).write_text('{"processor_class": "PaliGemmaProcessor"}')
    assert name in refused(call, here, "export t.json model")
    with pytest.raises(MotionPieceError, match=name):
        export(Tokenizer.load("t.json"), "model")
    assert call("export --normalization none t.json model --overwrite").status == 0
    assert call("export --normalization none t.json model --pad-to 8").status == 0


@pytest.mark.parametrize(
    "name", ["tokenizer.json", "report.html", "encoded", "pick-and-place/meta/info.json"]
)
def test_the_demo_leaves_a_users_files(call, here, name):
    (here / "mine" / name).parent.mkdir(parents=True)
    (here / "mine" / name).write_text("{}")
    before = snapshot(here)
    status, _, err = call("demo -o mine")
    assert (status, name in err, snapshot(here)) == (1, True, before)


def test_the_pipeline_checks_its_last_output_before_its_first_step(here, capsys):
    (here / "report.html").write_text("<html>mine")
    with pytest.raises(SystemExit):
        main(["data", "-o", ".", *SMALL_FIT], runpy.run_path(ROOT / "jobs/pipeline.py")["pipeline"])
    assert "report.html exists" in capsys.readouterr().err
    assert not (here / "tokenizer.json").exists()


def test_the_rule_holds_in_an_object_store(here, s3_url):  # noqa: F811
    bucket = Location.of(s3_url)
    for name in ("data/d.parquet", "t.json", "mix.json"):
        (bucket / name).write_bytes((here / name).read_bytes())

    def check(name, overwrite):
        guard = outputs.Guard(datasets=[f"{s3_url}/data"], overwrite=overwrite)
        return guard.file(f"{s3_url}/{name}", outputs.TOKENIZER)

    with pytest.raises(StorageError, match="would overwrite the input"):
        check("data/%64.parquet?region=us-east-1", True)
    with pytest.raises(StorageError, match="not a MotionPiece tokenizer"):
        check("mix.json", False)
    assert check("t.json", False) == bucket / "t.json"
    assert [entry.name for entry in bucket.list()] == ["data", "mix.json", "t.json"]
