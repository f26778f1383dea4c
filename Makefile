PYTHON ?= python3
BIN = .venv/bin
NATIVE = $(filter-out native/fuzz/%,$(wildcard native/*/*.h native/*/*.cpp)) native/CMakeLists.txt
FLOORS ?= build/floors
HOSTS ?= build/hosts
PIP_INSTALL = -m pip install --quiet --no-compile
INSTALL = MAKEFLAGS= $(BIN)/python $(PIP_INSTALL) -C build-dir=build/native
# Most of the cluster tests' time is waiting, so the others run beside them.
PYTEST = pytest -q --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# pip would spend minutes compiling modules that nothing imports. Python compiles the others on
# first use, and has to keep the result, or every Ray process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest test-slow test-floors test-hosts lint sanitize fuzz gpu-check json clean

demo: .venv/installed
	$(BIN)/motionpiece demo

# The sanitizers need no Python and run while pip installs. Lint then runs beside pytest.
test:
	$(MAKE) --no-print-directory -j2 pytest lint sanitize

pytest: .venv/installed-for-tests json
	$(BIN)/$(PYTEST) -m 'not slow'

test-slow: .venv/installed-for-tests
	$(BIN)/pytest -q -m slow

test-floors: $(FLOORS)/installed json
	$(FLOORS)/bin/$(PYTEST)

# LeRobot needs Python 3.12 and pins its own versions. llama.cpp's server must be on the path.
test-hosts: $(HOSTS)/installed
	$(HOSTS)/bin/pytest -q tests/hosts

$(HOSTS)/installed: pyproject.toml $(NATIVE)
	$(PYTHON) -m venv $(HOSTS)
	$(HOSTS)/bin/python $(PIP_INSTALL) -C build-dir=$(HOSTS)/native --editable . \
		'lerobot[pi,peft,training]==0.7.1' gguf pytest pytest-timeout
	touch $@

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# One job at a time, or it would take the core that pip needs.
sanitize: json
	MAKEFLAGS= $(MAKE) -s -C native/fuzz check

fuzz: json
	$(MAKE) -s -j3 -C native/fuzz fuzz

gpu-check:
	PYTHON=$(PYTHON) jobs/gpu_check.sh

# The C library needs nlohmann/json. Where that is not installed, Debian's package is unpacked here,
# with package lists of its own, which needs no root and changes nothing outside build/.
JSON = $(CURDIR)/build/json
APT = apt-get -qq -o Dir::State::Lists=$(JSON)/lists -o Dir::Cache=$(JSON)/cache
json:
	@$(CXX) -E -x c++ -I$(JSON)/usr/include -include nlohmann/json_fwd.hpp /dev/null >/dev/null 2>&1 \
		|| { mkdir -p $(JSON)/lists/partial $(JSON)/cache && cd $(JSON) && $(APT) update \
			&& $(APT) download nlohmann-json3-dev && dpkg -x nlohmann*.deb .; } \
		|| { echo 'Install nlohmann/json 3.10 or later, such as nlohmann-json3-dev.' >&2; exit 1; }

# A new pip works out what to install in half the time of the one that comes with Python.
$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP_INSTALL) --upgrade 'pip>=23.1'

.venv/installed: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(INSTALL) -C cmake.define.MOTIONPIECE_WERROR=ON --editable '.[test]' $(TEST_EXTRAS)
	touch $@ .venv/installed

# Each "name>=version" of pyproject.toml becomes "name==version", for the build's tools too.
$(FLOORS)/installed: pyproject.toml $(NATIVE)
	$(PYTHON) -m venv $(FLOORS)
	grep -oE '"[A-Za-z][][A-Za-z0-9_,.-]*>=[0-9.]+' pyproject.toml \
		| sed -E 's/"//; s/\[.*\]//; s/>=/==/' >$(FLOORS)/floors.txt
	echo 'numcodecs<0.16' >>$(FLOORS)/floors.txt # zarr 2.18.0 needs this, but does not say so
	$(FLOORS)/bin/python $(PIP_INSTALL) -c $(FLOORS)/floors.txt 'pip>=23.1' \
		scikit-build-core pybind11 cmake ninja
	$(FLOORS)/bin/python $(PIP_INSTALL) -c $(FLOORS)/floors.txt --no-build-isolation \
		-C build-dir=$(FLOORS)/native --editable '.[test]'
	touch $@

clean:
	rm -rf .venv build dist motionpiece-demo
