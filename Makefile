PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs services lock

demo: .venv/installed
	$(BIN)/n3c demo $(DEMO)

test: .venv/installed
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(TESTS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[bench]'
	$(BIN)/python -m benchmarks $(BENCH)

docs: .venv/installed
	$(BIN)/python -m n3c_assets_tests.manual.reference

services: .venv/installed
	$(BIN)/python -m n3c_assets_tests.servers

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[cluster,dev]'
	touch $@

lock: .venv/installed
	$(BIN)/pip freeze --exclude-editable > constraints.txt
