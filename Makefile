PYTHON ?= python3
# The release that the tests run on. It goes in first, so that pip does not pick a larger build.
TORCH ?= torch==2.13.0
BIN := .venv/bin
LOWEST := build/lowest
SEAWEEDFS := build/seaweedfs

.PHONY: demo test test-spark test-store test-lowest lint

demo: .venv/.installed
	$(BIN)/deepcross demo

# Two test processes share the cores, so each keeps to one unless a test asks for more threads.
# Tests start many processes, which would each compile the source if Python may not cache bytecode.
test: .venv/.installed-dev
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests of predict_spark. They start a local Spark on loopback, which needs Java 17 or later.
test-spark: .venv/.installed-spark
	OMP_NUM_THREADS=1 $(BIN)/pytest -m spark tests/spark

# The tests of s3:// URIs. They start a SeaweedFS server on loopback, which micromamba installs.
test-store: .venv/.installed-dev $(SEAWEEDFS)/bin/weed
	PATH="$(CURDIR)/$(SEAWEEDFS)/bin:$$PATH" OMP_NUM_THREADS=1 $(BIN)/pytest -m store tests/cli/store

# The tests, or those named in TESTS, on the oldest releases that pyproject.toml allows.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest $(TESTS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(SEAWEEDFS)/bin/weed:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(SEAWEEDFS)" \
		--override-channels --channel conda-forge seaweedfs=4.18

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[serve]"
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/.installed-spark: .venv/.installed-dev
	$(BIN)/pip install --quiet --editable ".[spark]"
	touch $@

# Each "name>=version" becomes the constraint "name==version". Torch stays at TORCH.
$(LOWEST)/.installed: pyproject.toml
	test -d $(LOWEST) || $(PYTHON) -m venv $(LOWEST)
	grep -oE '"[a-z0-9_-]+>=[0-9.]+' pyproject.toml | sed -e 's/"//' -e '/^torch>/d' -e 's/>=/==/' \
		> $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --no-compile "$(TORCH)"
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/constraints.txt \
		--editable ".[test]"
	touch $@
