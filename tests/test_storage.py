import errno
import os
import pickle
import subprocess
import sys
from urllib.parse import quote

import pytest

from motionpiece.errors import StorageError
from motionpiece.storage import Entry, Location, is_temporary
from tests.s3 import s3_url  # noqa: F401


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return Location.of(tmp_path if request.param == "local" else request.getfixturevalue("s3_url"))


def test_write_list_read_and_delete(folder):
    file = folder / "new folder" / "é 100%.gz"
    assert not file.exists()
    assert file.parent.list() == []
    file.write_bytes(b"first")
    file.write_bytes(b"0123456789")
    (file.parent / "sub/empty").write_bytes(b"")
    assert file.parent.list() == [Entry("sub", 0, True), Entry("é 100%.gz", 10, False)]
    assert (file.is_dir(), file.parent.is_dir(), folder.is_dir()) == (False, True, True)
    assert pickle.loads(pickle.dumps(file)).read_bytes(limit=10) == b"0123456789"
    with pytest.raises(StorageError, match="has 10 bytes, over the limit of 9"):
        file.read_bytes(limit=9)
    with file.open_input() as stream:
        assert stream.read_at(3, 4) == b"456"
    file.delete()
    file.delete()
    with pytest.raises(StorageError, match=f"cannot read {file}"):
        file.read_bytes(None)
    (folder / "a/b").make_dirs()
    assert (folder / "a/b").is_dir()
    assert (folder / "a/b").list() == []


def test_local_paths_are_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = Location.of("a b/./c.json")
    assert file == Location.of((tmp_path / "a b/c.json").as_uri()) == Location.of(file)
    assert (file.name, str(file.with_name("d"))) == ("c.json", f"{tmp_path}/a b/d")


@pytest.mark.parametrize("secret", ["hunter2", "hun/ter2", "hun%2Fter2"])
def test_credentials_are_never_shown(secret):
    file = Location.of(f"s3://key:{secret}@bucket/a/?region=eu&token={secret}") / "b"
    assert (str(file), repr(file)) == ("s3://bucket/a/b", "Location('s3://bucket/a/b')")
    assert file.shareable() == "s3://bucket/a/b?region=eu"
    with pytest.raises(StorageError) as caught:
        Location.of(f"unknown://key:{secret}@bucket/a?token={secret}").exists()
    assert "ter2" not in str(caught.value)


def test_query_options_reach_the_store(s3_url):  # noqa: F811
    host = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    query = f"scheme=http&endpoint_override={quote(host)}&region=us-east-1"
    file = Location.of(f"s3://key:a/b@new-{s3_url[5:]}/a?{query}&allow_bucket_creation=true") / "b"
    file.parent.make_dirs()
    file.with_name("c").write_bytes(b"kept")
    assert Location.of(str(file.with_name("c"))).read_bytes() == b"kept"


def test_a_missing_bucket(s3_url):  # noqa: F811
    with pytest.raises(
        StorageError, match=f"cannot write {s3_url}-gone/a: .*(?i:bucket)"
    ) as caught:
        Location.of(f"{s3_url}-gone/a").write_bytes(b"data")
    assert "\n" not in str(caught.value)


def test_a_child_process_finds_the_test_server(s3_url):  # noqa: F811
    code = f"from motionpiece.storage import Location as L; L.of('{s3_url}/a').write_bytes(b'hi')"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert Location.of(f"{s3_url}/a").read_bytes() == b"hi"


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), StorageError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(
    tmp_path, monkeypatch, fault, raised
):
    file, during = Location.of(tmp_path / "a.json"), []
    file.write_bytes(b"earlier")

    def fail(descriptor):
        during.extend(sorted(os.listdir(tmp_path)))
        raise fault

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised, match=f"^(cannot write {file}: No space left on device)?$"):
        file.write_bytes(b"later")
    assert [is_temporary(name) for name in during] == [True, False]
    assert (os.listdir(tmp_path), file.read_bytes()) == (["a.json"], b"earlier")


def test_unwritable_places(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(StorageError, match=r"cannot write .*file/a: Not a directory"):
        Location.of(tmp_path / "file/a").write_bytes(b"")
    with pytest.raises(StorageError, match="it is a folder"):
        Location.of(tmp_path).write_bytes(b"")


def test_moving_and_removing(folder):
    old, new = folder / "sub/old", folder / "sub/new"
    old.write_bytes(b"moved")
    new.write_bytes(b"replaced")
    old.move_to(new)
    new.parent.delete_if_empty()
    assert (new.parent.list(), new.read_bytes()) == ([Entry("new", 5, False)], b"moved")
    new.delete()
    new.parent.delete_if_empty()
    assert folder.list() == []


def test_local_failures_give_the_cause_once(tmp_path):
    gone = Location.of(tmp_path / "gone")
    with pytest.raises(StorageError, match=f"^cannot move {gone}: No such file or directory$"):
        gone.move_to(gone.with_name("other"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_local_names_that_are_not_utf8(tmp_path):
    folder = Location.of(tmp_path) / os.fsdecode(b"\xff")
    folder.make_dirs()
    (folder / "a").write_bytes(b"data")
    (folder / "a").move_to(folder / "b")
    with (folder / "b").open_input() as stream:
        assert stream.read() == b"data"
    assert folder.parent.list() == [Entry(folder.name, 0, True)]
    (folder / "b").delete()
    folder.delete_if_empty()
    assert os.listdir(tmp_path) == []


def test_local_files_need_no_pyarrow(tmp_path):
    code = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "from motionpiece.storage import Location\n"
        "file = Location.of(sys.argv[1]); file.write_bytes(b'hi')\n"
        "print(file.read_bytes(9), len(file.parent.list()))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a"], text=True)
    assert output == "b'hi' 1\n"
