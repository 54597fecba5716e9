PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= --extra hil
BIN := $(VENV)/bin
READY := $(VENV)/.ready
SYNC := UV_PROJECT_ENVIRONMENT=$(VENV) $(BIN)/uv sync --quiet --locked --inexact --compile-bytecode \
	--python $(BIN)/python $(EXTRAS)

.PHONY: setup demo test test-system check format bench

setup: $(READY)

$(READY): pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv $(VENV) && $(BIN)/pip install --quiet uv; }
	$(SYNC)
	touch $@

demo: $(READY)
	$(BIN)/motorcade-hil demo

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m "not system"

test-system: $(READY)
	$(SYNC) --group examples --group fuzz
	$(BIN)/pytest -m system

check: $(READY)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(READY)
	$(SYNC) --group bench
	$(BIN)/python -m benchmarks
