PYTHON ?= python3

# `make test VERSIONS=lowest` holds every runtime dependency at its floor, in an environment of its own.
ifeq ($(VERSIONS),lowest)
VENV := .cache/venv-lowest
FLOORS := $(VENV)/floors.txt
EXTRA := test
else
VENV := .venv
EXTRA := dev
endif
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check $(FLOORS:%=--no-compile --constraint %)

# What the tests need from the system, as COMMAND:DEBIAN_PACKAGE.
PROGRAMS := java:default-jre-headless mvn:maven prometheus:prometheus promtool:prometheus
PROGRAMS += prometheus-alertmanager:prometheus-alertmanager chromium:chromium npm:npm openssl:openssl

.PHONY: demo test lint packages programs
.DELETE_ON_ERROR:

demo: $(VENV)/installed
	$(BIN)/cdi-monitor demo

test: packages programs .cache/tools
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 $(PYTEST_ARGS)

lint: packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

packages: $(VENV)/installed-dev

programs:
	@sh tests/install-programs.sh $(PROGRAMS)

# Debian has neither. Without micromamba or copies on PATH, their tests are skipped, and in CI they fail.
.cache/tools:
	@! command -v micromamba >/dev/null || \
		micromamba create -qy -p $(abspath $@) --override-channels -c conda-forge kubernetes-helm docker-compose

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh tests/install-programs.sh :python3-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/floors.txt: pyproject.toml tests/support/floors.py | $(BIN)/pip
	$(BIN)/python tests/support/floors.py > $@

$(VENV)/installed: pyproject.toml $(FLOORS) | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml $(FLOORS) | $(BIN)/pip
	$(INSTALL) --editable '.[$(EXTRA)]'
	@touch $@ $(VENV)/installed
