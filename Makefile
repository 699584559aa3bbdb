PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Tests start hundreds of gateways, and each would compile its source again.
unexport PYTHONDONTWRITEBYTECODE
# Where the end-to-end suite runs: local, vm, kind, or the path of a kubeconfig.
CLUSTER ?= $(shell docker info >/dev/null 2>&1 && echo kind || echo local)

.PHONY: help install demo test lint generate e2e cluster interop archive bench chaos fuzz mutate constraints

help: ## List the targets
	@sed -n 's/^\([a-z0-9]*\):.*## /\1\t/p' Makefile | expand -t 14

install: .venv/installed ## Make .venv, with Curfew and all that its tests need

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install ## Show clocks and a stop on a throwaway local cluster
	$(BIN)/python -m e2e.demo

test: install ## Run the tests that need no cluster
	$(BIN)/pytest tests e2e/chaos e2e/fuzz --numprocesses 3

lint: install ## Check style, types, imports and generated files
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.import_circles
	$(BIN)/python -m scripts.generate --check

generate: install ## Write the CRDs and the reference from the models
	$(BIN)/python -m scripts.generate

e2e: install ## Run the end-to-end suite on CLUSTER
	$(BIN)/python -m e2e.run $(CLUSTER)

cluster: install ## Keep CLUSTER up, with Curfew installed, until Ctrl-C
	$(BIN)/python -m e2e.playground $(CLUSTER)

interop: install ## Test against other SDKs, frameworks and servers
	$(BIN)/pytest e2e/interop --numprocesses 3 --dist worksteal

archive: install ## Test the archive on PostgreSQL, in Chromium and on a cluster
	$(BIN)/pytest tests/archive -m "postgres or browser" --numprocesses 2
	$(BIN)/python -m e2e.run local e2e/archive

bench: install ## Measure Curfew beside its peers
	$(BIN)/python -m e2e.bench $(ARGS)

chaos: install ## Break things at random and check the promises
	$(BIN)/python -m e2e.chaos $(ARGS)

fuzz: install ## Fuzz the parsers
	$(BIN)/pip install --quiet --constraint constraints.txt atheris
	$(BIN)/python -m e2e.fuzz $(ARGS)

mutate: install ## Show the changes to the rules that no test notices
	$(BIN)/pip install --quiet --constraint constraints.txt mutmut
	$(BIN)/python -m scripts.mutate $(ARGS)

constraints: install ## Pin what .venv holds
	$(BIN)/pip freeze --exclude-editable > constraints.txt
