PYTHON ?= python3
BIN := .venv/bin

# What the tests need from the system, as COMMAND:DEBIAN_PACKAGE.
PROGRAMS := java:default-jre-headless mvn:maven prometheus:prometheus promtool:prometheus
PROGRAMS += prometheus-alertmanager:prometheus-alertmanager chromium:chromium openssl:openssl

.PHONY: demo test lint programs

demo: .venv/installed
	$(BIN)/cdi-monitor demo

test: .venv/installed-dev programs .cache/tools
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

programs:
	@sh tests/install-programs.sh $(PROGRAMS)

# Debian has neither. Without micromamba or copies on PATH, their tests are skipped, and in CI they fail.
.cache/tools:
	@! command -v micromamba >/dev/null || \
		micromamba create -qy -p $(abspath $@) --override-channels -c conda-forge kubernetes-helm docker-compose

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh tests/install-programs.sh :python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/installed
