#!/bin/sh
# Runs the GPU tests and the loss benchmark. Needs CuPy, torch, pytest and pytest-timeout, but
# neither Ray nor a build of the native module. Arguments go to the benchmark.
set -eu
cd "$(dirname "$0")/.."
python="${PYTHON:-python3}"
export PYTHONPATH="service${PYTHONPATH:+:$PYTHONPATH}"

# Without a GPU the tests would all skip, which must not pass for a check.
"$python" -c 'import sys; from motionpiece.loss.device import why_no_gpu; sys.exit(why_no_gpu())'
"$python" -m pytest -q --noconftest tests/loss/test_*gpu*.py tests/probe/test_*gpu*.py
"$python" jobs/bench_loss.py "$@"
