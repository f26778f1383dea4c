#!/bin/sh
# Runs the GPU tests and the loss benchmark on this checkout, built in a temporary folder.
# Needs CuPy, torch, pytest and pytest-timeout, but not Ray. Arguments go to the benchmark.
set -eu
cd "$(dirname "$0")/.."
python="${PYTHON:-python3}"
site="$(mktemp -d)"
trap 'rm -rf "$site"' EXIT
"$python" -m pip install --quiet --no-deps --target "$site" .
export PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}"

# Without a GPU the tests would all skip, which must not pass for a check.
"$python" -c 'import sys; from motionpiece.loss.device import why_no_gpu; sys.exit(why_no_gpu())'
"$python" -m pytest -q --noconftest tests/loss/test_*gpu*.py tests/probe/test_*gpu*.py
"$python" jobs/bench_loss.py "$@"
