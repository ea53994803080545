# Each target sets up what it needs in .venv. Flags go in ARGS: make serve ARGS="--model base"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# It lints the web page. npx comes with Node.js, and fetches this version into its own cache.
BIOME := npx --yes @biomejs/biome@2.6.11
C_FILES := $(wildcard src/earful/kernels/c/*.[ch] src/earful/kernels/c/vectors/*.h)

.PHONY: serve test test-slow lint bench constraints

serve: .venv/.installed
	$(BIN)/earful serve $(ARGS)

test: .venv/.installed-test
	$(BIN)/pytest $(ARGS)

test-slow: .venv/.installed-test .venv/agents/.installed
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_FILES) tests/kernels/*.c benchmarks/common/*.c
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

bench: .venv/.installed-test .venv/.installed-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

# Pins what is installed now.
constraints: .venv/.installed-test .venv/.installed-bench
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Earful needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv

# Installing also compiles the kernels.
.venv/.installed: pyproject.toml constraints.txt setup.py $(C_FILES) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/agents/.installed: harness/agents/requirements.txt | $(BIN)/python
	$(BIN)/python -m venv .venv/agents
	.venv/agents/bin/python -m pip install --quiet --no-compile --requirement $<
	touch $@

# Compiling these packages takes minutes, and few of their modules are ever imported. Those are
# compiled, once, when they are first used.
unexport PYTHONDONTWRITEBYTECODE
.venv/.installed-%: .venv/.installed
	$(INSTALL) '.[$*]' --no-compile
	touch $@
