PYTHON ?= python3
KAFKA_PORT ?= 9092
BIN := .venv/bin
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --dist worksteal

.PHONY: demo tickets kafka test quick lint

# It stays for the desk only on a terminal, where somebody can end it.
demo: .venv/.run
	$(BIN)/streamcost demo $$(test -t 0 -a -t 1 && echo --stay)

tickets: .venv/.run
	$(BIN)/streamcost demo --documents $$(test -t 0 -a -t 1 && echo --stay)

kafka: .venv/.run
	$(BIN)/python -m tests.support.apache_kafka --port $(KAFKA_PORT)

test: .venv/.dev
	$(PYTEST) -n 3

quick: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(PYTEST) -n 2 --quick

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.run
