PYTHON ?= python3
BIN := .venv/bin
# The GPU targets make an environment of their own, unless given one: make test-gpu PYTHON=python3
GPU_PYTHON := $(if $(filter command,$(origin PYTHON)),$(PYTHON),.venv-gpu/bin/python)
GPU_ENVIRONMENT := $(if $(filter command,$(origin PYTHON)),,.venv-gpu/installed)

.PHONY: run test test-crashes soak test-stores test-image lint lint-docker bench bench-chart openapi test-gpu-simulated test-gpu bench-gpu

run: .venv/installed
	$(BIN)/boostyard serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

# With PostgreSQL and S3-compatible storage, whose tests `make test` skips.
test-stores: .venv/installed-dev .tools/installed
	tests/with-servers $(BIN)/pytest -q tests/service/stores tests/service/test_queue.py \
		tests/service/durability/test_loose_files.py $(ARGS)

# Needs buildah. BASE is another base image, or a folder that holds its files.
test-image: .venv/installed-dev
	BASE=$(BASE) $(BIN)/pytest -q tests/check_image.py $(ARGS)

lint-docker: export BOOSTYARD_API_KEY = unused
lint-docker: export POSTGRES_PASSWORD = unused
lint-docker: export S3_SECRET_KEY = unused
lint-docker: .venv/installed-dev .tools/installed
	$(BIN)/hadolint docker/Dockerfile
	.tools/bin/docker-compose -f docker/compose.yaml config -q
	.tools/bin/docker-compose -f docker/compose.yaml -f docker/compose.cuda.yaml config -q
	.tools/bin/docker-compose -f docker/compose.yaml -f docker/compose.dask.yaml config -q
	.tools/bin/docker-compose -f docker/compose.cluster.yaml config -q

test-crashes: .venv/installed-dev
	TEST_KILLS=52 $(BIN)/pytest -q -s tests/service/durability/test_crashes.py $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-chart: .venv/installed-bench
	$(BIN)/python -m benchmarks.chart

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

.tools/installed:
	micromamba create -q -y -p $(CURDIR)/.tools --override-channels -c conda-forge seaweedfs=4.18 docker-compose
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed

.venv/installed-bench: .venv/installed-dev
	$(BIN)/pip install -q -c constraints.txt -e '.[bench]'
	touch $@
