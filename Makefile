PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.runtime
	$(BIN)/dgsynergy infer examples/photos -o out --save overlay,obj,npz
	@echo "Overlays:" out/*.overlay.jpg
	@echo "Meshes:  " out/*.obj

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(BIN)/pip install --editable ".[dev]"
	$(BIN)/pip install --no-deps rtmlib  # it asks for builds of OpenCV that need a display
	touch $@
