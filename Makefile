# Needs only Python 3.11 or later. Everything is installed under .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: docs demo test lowest lint simulate campaign tools

demo: .venv/.core
	$(BIN)/piton demo

test: .venv/.tools
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -n logical --maxprocesses 8 $(ARGS)

# The demo and some tests, on the lowest version of each dependency that pyproject.toml allows.
lowest: .venv/.dev
	.ci/lowest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the manual's generated tables and its examples' output. ARGS may name pages.
docs: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m manual $(ARGS)

simulate: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m simulation $(ARGS)

campaign: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m campaign $(ARGS)

# All the outside programs that tests drive. `make test` installs only those that need no root.
tools:
	.ci/tools

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Piton needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.tools: .ci/tools .venv/.dev
	.ci/tools --no-root
	@touch $@

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	@touch $@ .venv/.core
