PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run test test-all test-outside lint mutants bench soak

run: .venv/runnable  ## Serve the demo fleet
	$(BIN)/fleetdoor serve --demo $(ARGS)

test: $(INSTALLED)  ## The tests that need only Python
	$(BIN)/python -m pytest -q -n auto -m "not outside" $(ARGS)

test-all: test test-outside  ## Those, and the ones that install Node, third-party servers and services

test-outside: $(INSTALLED)
	$(BIN)/python -m tests.outside.tools
	$(BIN)/python -m pytest -q -n auto -m outside $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

mutants: $(INSTALLED)  ## Break the door on purpose, and see the tests fail
	$(BIN)/python -m tests.mutants $(ARGS)

bench: $(INSTALLED)  ## Needs nginx and wrk on PATH, and an idle machine
	$(BIN)/python -m tests.bench $(ARGS)

soak: $(INSTALLED)  ## Ten minutes of load and faults
	$(BIN)/python -m tests.soak $(ARGS)

INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt --editable

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runnable: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[hoziron]'
	touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[all,dev]'
	touch $@ .venv/runnable
