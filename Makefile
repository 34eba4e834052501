PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-blender lint

demo: $(VENV)/.runtime
	$(BIN)/dgsynergy infer examples/photos -o out --save overlay,obj,npz
	@echo "Overlays:" out/*.overlay.jpg
	@echo "Meshes:  " out/*.obj

test: $(VENV)/.dev
	$(BIN)/pytest

# Blender's importers and Khronos' validator read our files. It needs npm, and Python 3.11 for bpy.
test-blender: $(VENV)/.dev $(VENV)/.readers
	BLENDER_PYTHON=$(VENV)/blender/bin/python GLTF_VALIDATOR=$(abspath $(VENV))/node_modules/gltf-validator \
		$(BIN)/pytest tests/test_exports.py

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

$(VENV)/.readers:
	$(PYTHON) -m venv $(VENV)/blender
	$(VENV)/blender/bin/pip install bpy==5.0.1
	npm install --prefix $(VENV) gltf-validator
	touch $@
