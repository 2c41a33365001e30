# Needs only Python 3.11 or later. Everything is installed under .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint simulate campaign tools

demo: .venv/.core
	$(BIN)/piton demo

test: .venv/.dev
	$(BIN)/pytest -n logical --maxprocesses 8 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

simulate: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m simulation $(ARGS)

campaign: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m campaign $(ARGS)

# The outside programs that some tests drive. Without them those tests are skipped.
tools:
	.ci/tools

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Piton needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	@touch $@ .venv/.core
