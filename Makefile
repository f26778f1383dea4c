PYTHON ?= python3
BIN = .venv/bin
NATIVE = $(filter-out native/fuzz/%,$(wildcard native/*/*.h native/*/*.cpp)) native/CMakeLists.txt
INSTALL = $(BIN)/python -m pip install --quiet -C build-dir=build/native

.PHONY: demo test lint sanitize fuzz gpu-check clean

demo: .venv/installed
	$(BIN)/motionpiece demo

# Most of the cluster tests' time is waiting, so the others run beside them.
test: lint
	$(BIN)/pytest -q --numprocesses 2 --dist loadgroup
	$(MAKE) sanitize

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

sanitize:
	$(MAKE) -s -j2 -C native/fuzz check

fuzz:
	$(MAKE) -s -j3 -C native/fuzz fuzz

gpu-check:
	PYTHON=$(PYTHON) jobs/gpu_check.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=23.1'

.venv/installed: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(INSTALL) -C cmake.define.MOTIONPIECE_WERROR=ON --editable '.[test]' $(TEST_EXTRAS)
	touch $@ .venv/installed

clean:
	rm -rf .venv build dist motionpiece-demo
