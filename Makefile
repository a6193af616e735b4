PYTHON ?= python3
BIN := .venv/bin
# The GPU targets make an environment of their own, unless given one: make test-gpu PYTHON=python3
GPU_PYTHON := $(if $(filter command,$(origin PYTHON)),$(PYTHON),.venv-gpu/bin/python)
GPU_ENVIRONMENT := $(if $(filter command,$(origin PYTHON)),,.venv-gpu/installed)

.PHONY: run test lint bench openapi test-gpu-simulated test-gpu bench-gpu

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
	$(BIN)/python -m service.reference > docs/parameters.md

test-gpu-simulated: $(GPU_ENVIRONMENT)
	NUMBA_ENABLE_CUDASIM=1 BOOSTYARD_REQUIRE_GPU=1 $(GPU_PYTHON) -m pytest -q tests/gpu $(ARGS)

test-gpu: $(GPU_ENVIRONMENT)
	NUMBA_ENABLE_CUDASIM=0 BOOSTYARD_REQUIRE_GPU=1 $(GPU_PYTHON) -m pytest -q tests/gpu $(ARGS)

bench-gpu: $(GPU_ENVIRONMENT)
	NUMBA_ENABLE_CUDASIM=0 $(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

.venv-gpu/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install -q -c constraints.txt -e '.[gpu]' pytest hypothesis
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
