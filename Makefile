PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(shell find mutstore -name "*.pyx" -o -name "*.pxd")

.PHONY: demo test lint test-short test-long faults pins picture benchmarks fuzz clean

demo: .venv/installed
	$(BIN)/mutstore demo

test: .venv/installed-dev
	$(MAKE) --jobs 2 lint test-short

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# uv leaves modules uncompiled, so Python must be free to keep what it compiles.
test-short: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not long"

test-long: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile -m long

# One at a time, since these start clusters and time their kills.
faults: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --capture no --verbose tests/faults

# Rewrites docs/cli.md and the list of public Python names.
pins: .venv/installed-dev
	$(BIN)/python -m tests.pins

# Remakes the README's picture from the running demo.
picture: .venv/installed-dev
	$(BIN)/python -m tests.picture

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks

# Builds a second copy of the kernels with GCC's sanitizers, and runs that copy on mutated BAMs.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
TRIALS ?= 20000
fuzz: .venv/installed-dev
	CFLAGS="$(SANITIZERS) -g" LDFLAGS="$(SANITIZERS)" $(BIN)/python setup.py --quiet build --build-base build/fuzz --build-lib build/fuzz/lib
	PYTHONPATH=build/fuzz/lib:. PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" $(BIN)/python -P -m tests.fuzz $(TRIALS)

clean:
	rm -rf .venv build mutstore.egg-info mutstore-demo benchmarks/data
	find mutstore -name "_*.c" -delete -o -name "*.so" -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv # it fetches and builds side by side
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	touch $@ .venv/installed
