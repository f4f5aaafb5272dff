PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
VLLM_ENV ?= .venv-vllm
ENVS ?= $(HOME)/.cache/socialexp/environments
OLDEST_PYTHON ?= 3.12
NEWEST_PYTHON ?= 3.14
TESTS ?= @tests/versions.txt

.DEFAULT_GOAL := help
.PHONY: help install quickstart test test-cluster test-gpu test-install test-rehearsal test-release test-server test-vllm test-versions test-oldest test-newest rehearsal lint perf

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Install into .venv, at the tested versions

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,tuning,zero]'
	touch $@

quickstart: install ## Train a small model with all of SAVOIR on the built-in game: no key, GPU or download
	$(BIN)/socialexp experiment=quickstart

test: install ## Run the tests
	$(BIN)/python -m compileall -q socialexp
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal

test-cluster: install ## Run jobs on several ranks, and through a two-node SLURM started on this machine
	PATH="$(CURDIR)/$(BIN):$$PATH" launchers/local_slurm.sh pytest -m cluster

test-gpu: install ## Check bf16, each method, memory and speed on a GPU; writes outputs/gpu.json
	SOCIALEXP_TEST_DEVICE=cuda $(BIN)/pytest -m '' --timeout=3600 tests/gpu

test-install: install ## Install the last commit from a wheel and from a git URL; run the tutorial and the notebook
	$(BIN)/pytest -m install tests/test_installed.py

test-rehearsal: install ## Run a small version of the rehearsal
	$(BIN)/pytest -m rehearsal tests/rehearsal

test-release: install ## Before a release: list the files whose changes would redo users' stages
	$(BIN)/pytest -m release tests/test_release.py

test-server: install ## Talk to a real llama.cpp server (llama-server on PATH)
	$(BIN)/pytest -m server

# vLLM pins another transformers, so it has an environment of its own. The files say why nothing is resolved.
$(VLLM_ENV)/.installed: tests/vllm/wheel.txt tests/vllm/dependencies.txt
	test -x $(VLLM_ENV)/bin/python || $(PYTHON) -m venv $(VLLM_ENV)
	$(VLLM_ENV)/bin/pip install --quiet --no-deps --requirement tests/vllm/dependencies.txt
	$(VLLM_ENV)/bin/pip install --quiet --no-deps --require-hashes --requirement tests/vllm/wheel.txt
	touch $@

test-vllm: install $(VLLM_ENV)/.installed ## Run each method through a real vLLM, built for an x86-64 CPU
	SOCIALEXP_VLLM_PYTHON="$(abspath $(VLLM_ENV))/bin/python" $(BIN)/pytest -m vllm tests/vllm

test-versions: test-oldest test-newest ## Both of the next two. TESTS=tests runs the whole suite in each

UV := $(ENVS)/uv/bin/uv
$(UV):
	$(PYTHON) -m venv $(ENVS)/uv
	$(ENVS)/uv/bin/pip install --quiet uv

# The newest pyarrow needs numpy 2, and does not declare it.
test-oldest: $(UV) ## Test on Python 3.12, with each dependency at its floor
	$(UV) venv --quiet --allow-existing --python $(OLDEST_PYTHON) $(ENVS)/oldest
	sed -n '/^dependencies/,/^dev/p' pyproject.toml | grep -oE '[a-z][][a-z0-9-]*>=[0-9.]+' | sed 's/>=/==/' >$(ENVS)/floors.txt
	$(UV) pip install --quiet --python $(ENVS)/oldest --requirement $(ENVS)/floors.txt 'pyarrow<22' --editable '.[dev,tuning,zero]'
	PATH="$(ENVS)/oldest/bin:$$PATH" pytest $(TESTS)

test-newest: $(UV) ## Test on Python 3.14, with the newest release of each dependency
	$(UV) venv --quiet --allow-existing --python $(NEWEST_PYTHON) $(ENVS)/newest
	$(UV) pip install --quiet --python $(ENVS)/newest --upgrade --editable '.[dev,tuning,zero]'
	PATH="$(ENVS)/newest/bin:$$PATH" pytest $(TESTS)

rehearsal: install ## Run SAVOIR's ablation against a failing loopback judge; writes outputs/rehearsal.json
	$(BIN)/python -m tests.rehearsal

lint: install ## Check all code with ruff, and the source with mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

perf: install ## Time socialexp beside its peers; writes outputs/perf.json
	$(BIN)/python -m perf
