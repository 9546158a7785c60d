PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint parts bench chaos simulate infra-check requirements

demo: .venv/.installed
	$(BIN)/drasi-workflows demo

test: parts
	$(BIN)/pytest -n 3 --dist loadfile

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: parts
	$(BIN)/python -m benchmarks $(ARGS)

chaos: parts
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: .venv/.installed
	$(BIN)/python -m tests.simulation 100000

infra-check: parts
	$(BIN)/pytest infra/checks -rs

requirements: .venv/.installed
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt

parts: .venv/.installed
	$(BIN)/python -m tests.support.installs

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c requirements.txt -e ".[dev]"
	touch $@
