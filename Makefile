PYTHON ?= python3
VENV ?= .venv
MARKERS ?= not slow
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup run test test-slow test-lowest lint docs benchmark gpu headline nonpc

setup: $(READY)

$(READY): pyproject.toml plugins/example/pyproject.toml plugins/closer/pyproject.toml plugins/lora/pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable '.[dev]' --editable plugins/example --editable plugins/closer \
		--editable plugins/lora
	touch $@

run: $(READY)
	$(BIN)/fscil run --plugins dino,ln,ncm $(ARGS)

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m '$(MARKERS)' $(ARGS)

test-slow:
	$(MAKE) test MARKERS=slow

# Each "NAME>=VERSION" of pyproject.toml becomes a constraint NAME==VERSION, in an environment of its own.
test-lowest:
	mkdir -p .venv-lowest
	grep -oE '"[a-z-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > .venv-lowest/lowest.txt
	$(MAKE) test VENV=.venv-lowest PIP_ARGS='--constraint .venv-lowest/lowest.txt'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(READY)
	$(BIN)/python docs/generate.py

benchmark: $(READY)
	$(BIN)/python benchmarks/speed.py $(ARGS)

# A compute node may have no network, so these install nothing. Without `.venv`, they take fscil from $(PYTHON).
INSTALLED_PYTHON = $(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON))

gpu:
	$(INSTALLED_PYTHON) -m fscil_plugins doctor --device cuda $(ARGS)

headline:
	$(INSTALLED_PYTHON) benchmarks/headline.py $(ARGS)

nonpc: $(READY)
	$(BIN)/fscil run --preset nonpc --dataset cifar100 --out results/nonpc $(ARGS)
