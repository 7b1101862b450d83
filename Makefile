PYTHON ?= python3
BIN := .venv/bin
PYTEST := XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo serve notebook test test-slow lint reference benchmark benchmark-embedding gpu

demo: .venv/installed
	$(BIN)/compsearch simulate --items 1000 --dim 5 --flip-rate 0,0.05,0.1,0.2 --plot demo.png

serve: .venv/installed-web
	$(BIN)/compsearch serve

notebook: .venv/installed-notebooks
	$(BIN)/jupyter notebook notebooks/1-first-study.ipynb

test: .venv/installed-test
	$(PYTEST) -m 'not slow'

test-slow: .venv/installed-test
	$(PYTEST) -m slow

reference: .venv/installed-test
	$(BIN)/python docs/make_reference.py

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed
	$(BIN)/python benchmarks/run.py

benchmark-embedding: .venv/installed .venv/cblearn/installed
	$(BIN)/python benchmarks/embedding_speed.py --cblearn .venv/cblearn/bin/python
	$(BIN)/python benchmarks/embedding_scale.py

gpu: .venv/installed-cuda .venv/installed-test
	$(BIN)/python -c 'import jax; print(jax.devices("gpu"))'
	$(BIN)/python -m pip install --quiet cupy-cuda12x torch
	$(MAKE) --keep-going test test-slow benchmark

.venv/cblearn/installed: | $(BIN)/python
	$(PYTHON) -m venv .venv/cblearn
	.venv/cblearn/bin/python -m pip install --quiet cblearn==0.4.0
	touch $@

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
