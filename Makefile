PYTHON ?= python3
VENV ?= .venv
CUDA ?= 12
BIN := $(VENV)/bin
# The tests keep every core busy, so the threads of NumPy's BLAS would only spin.
PYTEST := OPENBLAS_NUM_THREADS=1 XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo serve notebook test test-slow lint docs commands commands-oldest core
.PHONY: benchmark benchmark-embedding gpu-check gpu-check-oldest gpu

demo: $(VENV)/installed
	$(BIN)/compsearch simulate --items 1000 --dim 5 --flip-rate 0,0.05,0.1,0.2 --plot demo.png

serve: $(VENV)/installed-web
	$(BIN)/compsearch serve

notebook: $(VENV)/installed-notebooks
	$(BIN)/jupyter notebook notebooks/1-first-study.ipynb

test: $(VENV)/installed-test
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/installed-test
	$(PYTEST) -m slow

commands: $(VENV)/installed-test
	$(BIN)/python .ci/try_commands.py

commands-oldest: $(VENV)/oldest/installed
	$(VENV)/oldest/bin/python -m pip install --quiet --no-deps --force-reinstall .
	$(VENV)/oldest/bin/python .ci/try_commands.py

core: $(VENV)/core/installed
	$(VENV)/core/bin/python -m pip install --quiet --no-deps --force-reinstall .
	$(VENV)/core/bin/python .ci/try_core.py

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build --strict

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/installed
	$(BIN)/python benchmarks/run.py

benchmark-embedding: $(VENV)/installed $(VENV)/cblearn/installed
	$(BIN)/python benchmarks/embedding_speed.py --cblearn $(VENV)/cblearn/bin/python
	$(BIN)/python benchmarks/embedding_scale.py
	$(BIN)/python benchmarks/reading_speed.py

gpu-check: $(VENV)/gpu-check/installed
	JAX_PLATFORMS=cpu $(VENV)/gpu-check/bin/python benchmarks/gpu_check.py

gpu-check-oldest: $(VENV)/gpu-check-oldest/installed
	JAX_PLATFORMS=cpu $(VENV)/gpu-check-oldest/bin/python benchmarks/gpu_check.py

gpu: $(VENV)/installed-cuda$(CUDA) $(VENV)/installed-test
	$(BIN)/python -c 'import jax; print(jax.devices("gpu"))'
	$(BIN)/python -m pip install --quiet cupy-cuda$(CUDA)x torch
	$(BIN)/python benchmarks/gpu.py
	$(MAKE) --keep-going test test-slow

$(VENV)/cblearn/installed: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet cblearn==0.4.0
	touch $@

# Apart from the rest, since JAX warns at every start about a CUDA plug-in that finds no GPU.
$(VENV)/gpu-check/installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[gpu-check]'
	touch $@

$(VENV)/gpu-check-oldest/installed: $(VENV)/bounds.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint $< --editable '.[gpu-check]'
	touch $@

$(VENV)/oldest/installed: $(VENV)/bounds.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint $< '.[web]'
	touch $@

$(VENV)/core/installed: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet jax numpy scipy optax chex jaxtyping psutil lazy-loader
	touch $@

# Each direct dependency at its lower bound.
$(VENV)/bounds.txt: pyproject.toml | $(BIN)/python
	sed -n '/^dependencies/,$$p' $< | grep -o '[a-z0-9-]*>=[0-9.]*' | sed 's/>=/==/' >$@

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
