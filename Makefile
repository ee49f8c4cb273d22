PYTHON ?= python3
MICROMAMBA ?= micromamba
DETECTRON2_BUILD ?= cpu
BIN := .venv/bin

.PHONY: setup evaluate test peers detectron2

setup: .venv/.installed

# All OpenCV wheels share one folder, and the extras pull in builds that lack the WLS filter.
.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=/path/to/python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[train,yolo,annotate,monocular,view,record,graphcut,dev]'
	$(BIN)/pip uninstall --quiet --yes opencv-python opencv-python-headless
	$(BIN)/pip install --quiet --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@

evaluate: setup
	$(BIN)/bt evaluate $(if $(DATASET),--dataset "$$DATASET")

# Each test process gets one thread: PyTorch's threads spin when they share a core.
test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Without its dependencies, which would bring a second OpenCV.
peers: setup
	$(BIN)/pip install --no-deps supervision pydeprecate

detectron2: setup .venv/detectron2/bin/python

.venv/detectron2/bin/python:
	@command -v $(MICROMAMBA) >/dev/null || { echo "detectron2 comes from conda-forge: install micromamba, or run make detectron2 MICROMAMBA=conda"; exit 1; }
	$(MICROMAMBA) create --yes --quiet --prefix "$(CURDIR)/.venv/detectron2" --override-channels --channel conda-forge python=3.12 'setuptools<82' 'detectron2=0.6=$(DETECTRON2_BUILD)*'
