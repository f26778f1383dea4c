#!/bin/sh
# Builds this checkout in a temporary folder, then runs `doctor`, the GPU tests and the loss
# benchmark. A step that fails does not stop the later ones. Arguments go to the benchmark.
#
# Needs CuPy, torch, click, rich, pytest, pytest-timeout, scikit-build-core and pybind11, but
# neither Ray nor a network. Writes steps.json and loss.json to $RESULTS, or to build/gpu-check.
set -u
cd "$(dirname "$0")/.."
python="${PYTHON:-python3}"
results="${RESULTS:-build/gpu-check}"
mkdir -p "$results" && rm -f "$results/loss.json" && site="$(mktemp -d)" || exit
trap 'rm -rf "$site"' EXIT
export PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1

outcomes="" status=0
step() {
    name="$1"
    shift
    echo "== $name"
    if "$python" "$@"; then outcome=passed; else outcome=failed status=1; fi
    outcomes="$outcomes${outcomes:+, }\"$name\": \"$outcome\""
    echo "{$outcomes}" >"$results/steps.json"
}

step build -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$site" .
# Without a GPU the tests would all skip, which must not pass for a check.
step gpu -c 'import sys; from motionpiece.loss.device import why_no_gpu; sys.exit(why_no_gpu())'
step doctor -m motionpiece doctor
step tests -m pytest -q --noconftest tests/loss/test_*gpu*.py tests/probe/test_*gpu*.py
step benchmark jobs/benchmarks/bench_loss.py --json "$results/loss.json" "$@"
cat "$results/steps.json"
exit $status
