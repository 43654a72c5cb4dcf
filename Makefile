PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard mutstore/*/*.pyx mutstore/*/*.pxd mutstore/*/*.pxi)

.PHONY: demo test benchmarks clean

demo: .venv/installed
	$(BIN)/mutstore demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv build mutstore.egg-info mutstore-demo benchmarks/data mutstore/*/_*.c mutstore/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
