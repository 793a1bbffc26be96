PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest -q -n auto --maxprocesses 4 --dist loadgroup

# For `make installs`: the oldest Python that we support, and the newest that Numba does.
PYTHON_lowest ?= python3.11
PYTHON_newest ?= python3.15
INSTALLS ?= .installs
INSTALL_TESTS ?= tests
RESOLUTION_lowest := lowest-direct
RESOLUTION_newest := highest
UV := $(INSTALLS)/uv/bin/uv

.PHONY: demo test lint benchmark installs installs-lowest installs-newest

demo: .venv/installed
	$(BIN)/latentia cluster examples/data/faithful.csv -k 2

# Waiting threads of torch would otherwise spin, and take the cores from the other tests.
test installs-lowest installs-newest: export OMP_WAIT_POLICY := passive

test: lint
	$(BIN)/python $(PYTEST)

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmark: .venv/installed-benchmark
	$(BIN)/python benchmarks/run.py $(ONLY)

installs: installs-lowest installs-newest

# Each has its own cache of kernels, which two releases of Numba would otherwise keep overwriting.
installs-lowest installs-newest: installs-%: $(INSTALLS)/%/versions.txt
	NUMBA_CACHE_DIR=$(abspath $(INSTALLS)/$*/kernels) $(INSTALLS)/$*/bin/python $(PYTEST) $(INSTALL_TESTS)

$(INSTALLS)/%/versions.txt: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_$*) $(@D)
	$(UV) pip install --quiet --python $(@D) --resolution $(RESOLUTION_$*) \
		--editable ".[dask,stats,suite,torch,video]"
	$(UV) pip freeze --quiet --python $(@D) > $@

$(UV):
	$(PYTHON) -m venv $(INSTALLS)/uv
	$(INSTALLS)/uv/bin/pip install --quiet "uv>=0.8"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $@
