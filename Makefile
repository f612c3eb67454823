# Every target but `gpu` does its own set-up, in .venv. They need Python 3.11 or later and g++.
PYTHON ?= python3
# Extra arguments for pytest or the benchmark, as in `make test ARGS="-k im2col"`.
ARGS ?=

VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
DONE := $(VENV)/done
PLUGINS := conv_ops_cuda conv_ops_webgpu
CYTHON := -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi'
COMPILED := setup.py pyproject.toml $(shell find conv_ops $(CYTHON) -o -name '*.h')
SOURCES := $(COMPILED) $(shell find conv_ops -name '*.py' -o -name '*.pyi')

.PHONY: demo test test-large bench docs lint sanitize gpu clean
.PRECIOUS: $(DONE)/group-%
.NOTPARALLEL:

demo: $(DONE)/core $(DONE)/group-demo
	$(BIN)/python examples/demo.py

# Threads that spin while they wait would slow the other test process many times over.
test sanitize: export OMP_WAIT_POLICY = passive
test sanitize: export OPENBLAS_NUM_THREADS = 1
# Mesa complains without this.
test bench sanitize: export XDG_RUNTIME_DIR ?= $(CURDIR)/$(VENV)

test: $(DONE)/plugins $(DONE)/wheel $(DONE)/group-test
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile $(ARGS)

# Planes past 2**31 cells, which need 9 GiB of memory, and a million calls.
test-large: $(DONE)/core $(DONE)/group-test
	$(BIN)/python -m pytest -m large tests/hardening $(ARGS)

bench: $(DONE)/plugins $(DONE)/group-test
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(DONE)/core $(DONE)/group-docs
	$(BIN)/mkdocs build --strict

# mypy reads the frameworks' own annotations, so it needs the test group.
lint: $(DONE)/group-lint $(DONE)/group-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" cython-lint $(shell find conv_ops tests $(CYTHON))
	$(BIN)/mypy

sanitize: $(DONE)/group-build $(DONE)/group-test
	PYTHON=$(BIN)/python .ci/sanitize $(ARGS)

gpu:
	PYTHON=$(PYTHON) tests/cuda/on_gpu.sh $(ARGS)

clean:
	rm -rf build dist site $(DONE)/core $(DONE)/wheel
	find conv_ops -name '*.so' -delete

$(DONE)/venv:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	mkdir -p $(DONE) && touch $@

$(DONE)/group-%: pyproject.toml $(DONE)/venv
	$(INSTALL) --group $*
	@touch $@

$(DONE)/core: $(COMPILED) $(DONE)/group-build
	@echo "Compiling conv_ops. The first build takes a minute or two."
	PYTHONWARNINGS='ignore:Editable installation' \
	$(INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

$(DONE)/plugins: $(PLUGINS:%=%/pyproject.toml) $(DONE)/core
	$(INSTALL) --no-deps --no-build-isolation $(PLUGINS:%=--editable ./%)
	@touch $@

# This packs what `core` compiled. Python files are copied afresh, in case one was removed.
$(DONE)/wheel: $(SOURCES) $(DONE)/core
	rm -f dist/conv_ops-*.whl
	find build/lib.* -type f ! -name '*.so' -delete
	$(BIN)/python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist .
	@touch $@
