#!/bin/sh
# check_release.sh DATASET
#
# Builds the source archive and both Linux wheels of the last commit, for this machine's Python, into
# dist/. Then it installs the wheel, the archive and the Git URL, each into an empty environment
# outside the checkout, and has each fit, encode and verify DATASET. All must write the same bytes,
# and the runtime must decode them with NumPy alone. The wheels get no compiler.
set -eu
dataset="$(realpath "$1")"
cd "$(dirname "$0")/../.."
root="$PWD" work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
git clone --quiet . "$work/source"
cd "$work"
new() { "${PYTHON:-python3}" -m venv "$1"; }
install() { name="$1" && shift && "$name/bin/pip" install --quiet --no-compile "$@"; }
alone() { name="$1" && shift && PATH="$work/$name/bin" CC=false CXX=false "$@"; }

new tools
install tools auditwheel build patchelf
tools/bin/python -m build --sdist --outdir dist source >/dev/null
tools/bin/pip wheel --quiet --no-deps --wheel-dir built ./source ./source/runtime
for wheel in built/*.whl; do alone tools auditwheel repair --wheel-dir dist "$wheel"; done

new wheel
alone wheel install wheel --only-binary :all: dist/motionpiece-*.whl
new archive
install archive dist/*.tar.gz
new git
install git "git+file://$work/source"
for name in wheel archive git; do
    echo "== $name"
    alone $name motionpiece fit "$dataset" -o $name.json
    alone $name motionpiece encode "$dataset" -t $name.json -o $name-encoded
    alone $name motionpiece verify $name-encoded "$dataset"
    cmp wheel.json $name.json
    cmp wheel-encoded/part-00000.parquet $name-encoded/part-00000.parquet
done

echo "== runtime"
new runtime
alone runtime install runtime --only-binary :all: dist/motionpiece_runtime-*.whl
runtime/bin/pip freeze
wheel/bin/motionpiece decode wheel-encoded -o decoded
wheel/bin/python -c '
import json, sys, pyarrow.dataset
heads = [pyarrow.dataset.dataset(folder).head(1000) for folder in ("wheel-encoded", "decoded")]
json.dump([heads[0]["tokens"].to_pylist(), heads[1]["action"].to_pylist()], sys.stdout)
' | runtime/bin/python -c '
import json, sys
from motionpiece import Tokenizer
rows, chunks = json.load(sys.stdin)
assert Tokenizer.load("wheel.json").decode(rows).tolist() == chunks
print(len(rows), "rows decode to the same values")
'
install runtime pytest pytest-timeout
runtime/bin/pytest -q --noconftest source/tests/formats/test_golden_tokenizers.py -k 'not folder'
mkdir -p "$root/dist" && cp dist/* "$root/dist"
