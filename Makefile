# Needs only Python 3.11 or later. Everything is installed under .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -n logical --maxprocesses 8

.PHONY: docs demo quick test lowest lint simulate campaign tools

demo: .venv/.core
	$(BIN)/piton demo

# All tests of the kernel and the graph model, and the fast files of each other package.
# A new test is in `make quick` if it is in one of these.
QUICK := tests/kernel tests/graph \
	tests/agents/test_command.py tests/agents/test_config.py tests/agents/test_failures.py \
	tests/attempt/test_answers.py \
	tests/compat/graph_mode/test_rules.py tests/compat/graphagent/test_loading.py \
	tests/compat/omc/test_descriptor.py \
	tests/engine/test_api.py \
	tests/execution/test_commands.py \
	tests/formats/native/test_reading.py tests/formats/native/test_writing.py \
	tests/library/test_roster.py \
	tests/mcp/test_server.py \
	tests/tui/test_showing.py::test_the_pane_has_prompt_log_output_evidence_and_diff \
	tests/web/test_guard.py \
	tests/workspace/test_delivery.py tests/workspace/test_snapshots.py

quick: .venv/.dev
	$(PYTEST) $(QUICK) $(ARGS)

test: .venv/.tools
	$(PYTEST) $(ARGS)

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
