PYTHON ?= python3
VENV ?= .venv
OUT ?= out
TESTS ?= -n auto --maxprocesses 8 --dist loadfile
BIN := $(VENV)/bin
LOWEST := .venv-lowest
# The pins are for Python 3.11. Later Pythons take the newest releases.
CONSTRAINTS ?= $(shell $(PYTHON) -c 'import sys; print("-c constraints.txt" * (sys.version_info[:2] == (3, 11)))')

.PHONY: demo test test-lowest lint benchmark benchmark-gpu studies constraints

$(BIN)/recalibrax: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(CONSTRAINTS) --editable '.[dev]'
	touch $@

demo: $(BIN)/recalibrax
	$(BIN)/recalibrax run configs/mgus2.toml --out $(OUT)

test: $(BIN)/recalibrax
	$(BIN)/python -m pytest $(TESTS)

# The lowest version of each dependency that pyproject.toml allows, which uv can choose and pip cannot.
$(LOWEST)/bin/recalibrax: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[dev]'
	touch $@

test-lowest: $(LOWEST)/bin/recalibrax
	$(LOWEST)/bin/python -m pytest $(TESTS)

lint: $(BIN)/recalibrax
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

benchmark: $(BIN)/recalibrax
	for name in bootstrap scale assessment posterior simulation interfaces; do $(BIN)/python benchmarks/$$name.py || exit; done

benchmark-gpu: $(BIN)/recalibrax
	$(BIN)/python -m pip install --quiet $(CONSTRAINTS) --editable '.[cuda]'
	$(BIN)/python benchmarks/scale.py --gpu

studies: $(BIN)/recalibrax
	$(BIN)/python examples/coverage_study.py --out $(OUT)/coverage --scale 0.5
	$(BIN)/python examples/defaults_study.py
	$(BIN)/python examples/posterior_study.py

constraints:
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip list --format freeze --exclude recalibrax --exclude pip --exclude setuptools > constraints.txt
