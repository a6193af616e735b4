PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench openapi

run: .venv/installed
	$(BIN)/boostyard serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

openapi: .venv/installed
	$(BIN)/python -m service.openapi > openapi/openapi.json

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
