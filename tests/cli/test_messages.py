"""Messages are true, can be shown anywhere, and what they suggest runs as printed."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from motionpiece import Tokenizer, shell
from motionpiece.cli import main
from motionpiece.execution import InProcess
from motionpiece.fit.checkpoint import Checkpoint
from motionpiece.fitting import FitRequest, fit_datasets
from motionpiece.storage import Location
from tests.cli.conftest import SMALL_FIT
from tests.conftest import COMMAND

NAMES = [
    "left\u3000arm\xa0x",
    '-n it\'s "$HOME" `id` !! * [a] {b,c} \\ ~ #',
    "腕 é می\u200cخ 🦾",
    "two\nlines\t\x1b[31m1\u202e\n",
    "[bold]x[/red] %s {0}",
]
UNDECODABLE = os.fsdecode(b"caf\xe9")


def words_of(line):
    """What bash makes of a line."""
    printed = subprocess.check_output([b"bash", b"-c", b"printf '%s\\0' " + line])
    return [os.fsdecode(word) for word in printed.split(b"\0")[:-1]]


@pytest.fixture
def on_terminal(here, monkeypatch):
    """Runs a command whose output has this encoding. Returns the bytes of stdout."""

    def run(encoding, *words):
        out = io.TextIOWrapper(io.BytesIO(), encoding)
        err = io.TextIOWrapper(io.BytesIO(), encoding, "backslashreplace")
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            main(list(map(str, words)))
        out.flush(), err.flush()
        assert not stopped.value.code, err.buffer.getvalue()
        assert b"\x1b" not in out.buffer.getvalue() + err.buffer.getvalue()
        return out.buffer.getvalue()

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_a_shell_reads_back_any_words(encoding, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    words = [*NAMES, UNDECODABLE, ""]
    assert words_of(shell.printable(shell.join(*words)).encode(encoding)) == words


def test_a_uri_keeps_its_place_and_endpoint_but_not_its_secrets():
    given = Location.of("s3://key:secret@bucket/50%2541%3F?endpoint_override=127.0.0.1:9&token=x")
    (word,) = words_of(shell.join(given).encode())
    assert Location.of(word) == Location("/50%41?", "s3", "bucket", "", given.query[:-8])


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8", UNDECODABLE + NAMES[3]),
        ("ascii", NAMES[0] + NAMES[4]),
        ("cp1252", NAMES[1] + NAMES[2]),
    ],
)
def test_any_name_goes_through_every_command(on_terminal, here, encoding, name):
    folder = here / name.replace("/", "")
    folder.mkdir()
    dataset = (here / "arm").rename(folder / folder.name)
    info = json.loads((dataset / "meta/info.json").read_text())
    info["features"]["action"]["names"][0] = name
    (dataset / "meta/info.json").write_text(json.dumps(info))

    shown = on_terminal(encoding, "inspect", dataset, "--robot", "腕")
    line = next(line for line in shown.splitlines() if b"motionpiece fit" in line)
    on_terminal(encoding, *words_of(line)[1:], *SMALL_FIT)
    tokenizer = (here / "tokenizer.json").rename(folder / f"{folder.name}.json")
    assert Tokenizer.load(tokenizer).column_names[0] == f"腕/{name}"
    for words in (
        ["encode", dataset, "-t", tokenizer, "-o", folder / "tokens", "--stride", 50],
        ["decode", folder / "tokens", "-t", tokenizer, "-o", folder / "back"],
        ["verify", folder / "tokens", dataset],
        ["inspect", tokenizer, folder / "tokens"],
        [
            "evaluate",
            dataset,
            "-t",
            tokenizer,
            "--no-probe",
            "--stride",
            50,
            "--report",
            folder / "r",
        ],
        ["export", tokenizer, folder / "model", "--normalization=none"],
    ):
        assert on_terminal(encoding, *words)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_goes_nowhere_ends_quietly(here):
    def errors(stdout):
        ended = subprocess.run([COMMAND, "fit", "--help"], stdout=stdout, stderr=subprocess.PIPE)
        assert ended.returncode == 1
        return ended.stderr

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        assert (errors(closed), errors(full)) == (b"", b"error: No space left on device\n")


@pytest.mark.parametrize("missing", ["click", "pyarrow"])
def test_with_numpy_alone_it_says_what_to_install(here, missing):
    script = f"import runpy, sys; sys.modules['{missing}'] = None; runpy.run_module('motionpiece')"
    ended = subprocess.run([sys.executable, "-c", script, "inspect", "data"], capture_output=True)
    (line,) = ended.stderr.decode().splitlines()
    assert missing in line and line.endswith("pip install .")


def interrupt_fit(**request):
    """Leaves the checkpoint of a fit that was stopped while it merged."""

    def stop(stage, done, total):
        if os.path.exists("new.json.checkpoint"):
            raise KeyboardInterrupt

    request = FitRequest(horizon=4, vocab_size=200, **request)
    with pytest.raises(KeyboardInterrupt):
        fit_datasets(["arm"], "new.json", request, InProcess(), observe=stop)
    with open("new.json.checkpoint") as file:
        return json.load(file)


def test_fit_speaks_of_resuming_only_when_it_kept_merges(call):
    fit = ["fit", "arm", "-o", "new.json", *SMALL_FIT]
    assert "resumed" not in call(fit).out
    kept = len(interrupt_fit()["merges"])
    assert f"from a checkpoint with {kept} merges" in call(fit).out
    interrupt_fit()
    assert "resumed" not in call([*fit, "--overwrite"]).out

    # Merges that were learned for other columns, as another release may design them, are dropped.
    checkpoint = Checkpoint(Location.of("new.json.checkpoint"), interrupt_fit()["job"])
    state = checkpoint.load(False)
    state.quantizer = "another"
    checkpoint.save_now_and_then(state)
    status, out, _ = call(fit)
    assert (status, "resumed" in out) == (0, False)


@pytest.mark.parametrize(("tolerance", "warns"), [("2", True), ("2%", False), ("0.02", False)])
def test_a_tolerance_that_lacks_its_percent_sign_gets_a_warning(call, tolerance, warns):
    status, _, err = call(["fit", "arm", "-o", "new.json", "--tolerance", tolerance, *SMALL_FIT])
    assert (status, any("warning:" in line and "2%" in line for line in err.splitlines())) == (
        0,
        warns,
    )


def test_export_has_the_flag_that_a_dataset_asks_for(call, here):
    table = pq.read_table("data/d.parquet")
    pq.write_table(table.rename_columns(["pose", "episode_index"]), "poses.parquet")
    line = "export t.json model --normalization none --limits-from poses.parquet"
    assert "--column" in call(line).err
    assert call(line + " --column pose").status == 0
    limits = json.loads((here / "model/processor_config.json").read_text())["limits"]
    assert limits["high"] == pytest.approx(np.max(table["action"].to_pylist(), axis=0))
    assert call("export t.json model --column pose").status == 2
