PYTHON ?= python3
BIN := .venv/bin

# For `make installs`: the oldest Python that we support, and the newest that Numba does.
PYTHON_lowest ?= python3.11
PYTHON_newest ?= python3.15
INSTALLS ?= .installs
# Every command, estimator and extra. `INSTALL_TESTS=tests` runs the rest too.
INSTALL_TESTS ?= $(wildcard $(addprefix tests/, cli core inputs kernels tables vision test_bare_install.py \
	test_command.py test_kernels.py test_manual.py test_model_files.py test_report.py test_scale.py \
	test_tables.py test_text.py test_tracking.py)) -k "not vae_digits"
RESOLUTION_lowest := lowest-direct
RESOLUTION_newest := highest
UV := $(INSTALLS)/uv/bin/uv

.PHONY: demo test lint benchmark installs installs-lowest installs-newest

demo: .venv/installed
	$(BIN)/latentia cluster examples/data/faithful.csv -k 2

test: lint
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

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
	NUMBA_CACHE_DIR=$(abspath $(INSTALLS)/$*/kernels) $(INSTALLS)/$*/bin/python -m pytest -q $(INSTALL_TESTS)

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
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
