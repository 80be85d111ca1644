PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALLED_DEV := .venv/.installed-dev
# NVIDIA's libraries are large, so only a machine with one of its GPUs gets them.
CUDA := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo cuda)

export PATH := $(CURDIR)/$(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

# $(call python-stubs,FOLDER)
python-stubs = $(BIN)/python -m grpc_tools.protoc -I protos --python_out=$1 --grpc_python_out=$1 \
	--mypy_out=quiet:$1 --mypy_grpc_out=quiet:$1 protos/tercet/v1/*.proto

.DEFAULT_GOAL := help
.PHONY: help install demo serve test test-clients test-deploy test-gpu soak bench lint format protos

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Create .venv, with .venv/bin/tercet

demo: $(INSTALLED) ## Watch the default model stream a tool call and a schema-bound answer
	@$(BIN)/tercet demo

serve: $(INSTALLED) ## Run the four services; takes MODEL=... and ARGS=...
	$(BIN)/tercet serve $(MODEL) $(ARGS)

test: $(INSTALLED_DEV) ## Run the tests; takes ARGS=...
	$(BIN)/pytest $(ARGS)

test-clients: $(INSTALLED_DEV) ## Run one scenario in each client language
	@$(BIN)/python -m clients.run_tours

test-deploy: $(INSTALLED_DEV) ## Check the wheel, the images, compose, the proxy and the manifests
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[deploy-checks]'
	$(BIN)/pytest -m deploy tests/deploy $(ARGS)

test-gpu: $(INSTALLED_DEV) ## Run the engine's tests and benchmark on a real GPU
	$(BIN)/pytest tests/gpu $(ARGS)
	$(BIN)/python -m benchmarks.gpu $(BENCH_ARGS)

soak: $(INSTALLED_DEV) ## Run the long soak test
	$(BIN)/pytest -m soak -s $(ARGS)

bench: $(INSTALLED_DEV) ## Time the stack, then each part; ARGS=... can name peers
	$(BIN)/python -m benchmarks $(ARGS)
	@for part in engine tokenizer_speed parser_speed grammar stack service_costs python_client gpu_host; do \
		echo; echo "== $$part"; $(BIN)/python -m benchmarks.$$part || exit; done

lint: $(INSTALLED_DEV) ## Check style, types, import rules, the protos and their stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/buf lint
	@rm -rf build/stubs && mkdir -p build/stubs && $(call python-stubs,build/stubs)
	@diff -rq -x __pycache__ -x __init__.py -x py.typed build/stubs/tercet/v1 clients/python/tercet/v1 \
		|| { echo "The stubs are stale: run make protos."; exit 1; }
	@! command -v go >/dev/null || { cd clients/go && buf generate -o ../../build/stubs \
		&& diff -rq ../../build/stubs/tercetv1 tercetv1; } \
		|| { echo "The Go stubs are stale: run make protos."; exit 1; }

format: $(INSTALLED_DEV) ## Format the Python code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

protos: $(INSTALLED_DEV) ## Generate the stubs from protos/
	$(call python-stubs,clients/python)
	if command -v go >/dev/null; then cd clients/go && buf generate; fi

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tercet needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	@echo "Installing Tercet into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(CUDA:%=[%])'
	@touch $@

$(INSTALLED_DEV): pyproject.toml | $(BIN)/python
	@echo "Installing Tercet and its development tools into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev$(CUDA:%=,%)]'
	@touch $(INSTALLED) $@
