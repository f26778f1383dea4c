#!/bin/sh
# Builds and audits both Linux wheels for this machine's Python, into dist/. Then, in new
# environments whose PATH has no compiler, runs the demo from one and the stored tokenizers from
# the other.
set -eu
cd "$(dirname "$0")/../.."
root="$PWD" work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
for name in tools full runtime; do "${PYTHON:-python3}" -m venv "$work/$name"; done
alone() {
    name="$1"
    shift
    (cd "$work" && PATH="$work/$name/bin" CC=false CXX=false "$@")
}

"$work/tools/bin/pip" install --quiet auditwheel patchelf
"$work/tools/bin/pip" wheel --quiet --no-deps --wheel-dir "$work/built" . ./runtime
for wheel in "$work"/built/*.whl; do
    alone tools auditwheel repair --wheel-dir "$work/audited" "$wheel"
done

alone runtime pip install --quiet --only-binary :all: "$work"/audited/motionpiece_runtime-*.whl
alone runtime pip freeze
alone runtime pip install --quiet pytest pytest-timeout
alone runtime pytest -q --noconftest "$root/tests/formats/test_golden_tokenizers.py" -k 'not folder'

alone full pip install --quiet --only-binary :all: "$work"/audited/motionpiece-*.whl
ln -s "$(command -v bash)" "$work/full/bin"  # Ray starts its workers with it.
alone full motionpiece demo
mkdir -p dist && cp "$work"/audited/*.whl dist
