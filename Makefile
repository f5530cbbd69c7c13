# Every target does its own set-up, in .venv. On Debian and Ubuntu that includes system packages.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PINS ?= --constraint constraints.txt

VIEWER_PACKAGES := python3-venv libgl1 libgl1-mesa-dri libglx-mesa0 libegl1 libosmesa6 libglib2.0-0 libfontconfig1 \
  libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxcb-image0 libxcb-render-util0 libxcb-xinerama0 \
  libxkbcommon-x11-0 libdbus-1-3 fonts-dejavu-core
TEST_PACKAGES := xvfb xauth xdotool cmake dicom3tools plastimatch
PIP := $(BIN)/pip install --quiet $(PINS)

# Installs those of the packages $(1) that apt does not have already.
define system_packages
	@if command -v apt-get >/dev/null && apt-get install --simulate --no-upgrade --no-install-recommends $(1) 2>&1 | grep -qE '^(Inst|E:) '; then \
	  sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	  $$sudo apt-get update -qq && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-upgrade --no-install-recommends $(1); \
	fi
endef

.PHONY: demo test lint benchmark figures test-desktop test-windows test-slicer-5.10

demo: $(VENV)/.viewer
	$(BIN)/motionmodel demo

# Each test process keeps to one thread, since there is a process for every core.
test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 LP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# make test-desktop SLICER=/path/to/Slicer runs Testing/desktop in that Slicer. ONLY="-k lessons" chooses some.
test-desktop:
	$(call system_packages,xvfb xdotool)
	$(PYTHON) -m Testing.desktop "$(SLICER)" $(ONLY)

# The core's and the worker's tests on Windows's Python, under Wine. It needs micromamba, for conda-forge's Python.
test-windows:
	$(call system_packages,wine wine64)
	$(PYTHON) Testing/windows/run.py

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark ONLY="liver speed" runs only those.
benchmark: $(VENV)/.peers
	$(BIN)/python -m Testing.benchmarks $(ONLY)

# The same, and the tables replace those in docs/figures.md.
figures: $(VENV)/.peers
	$(BIN)/python -m Testing.benchmarks --write $(ONLY)

# The tests on Python 3.12, with the numpy, scipy and pydicom that Slicer 5.10 ships.
test-slicer-5.10:
	$(MAKE) -o lint .venv-5.10/.test test VENV=.venv-5.10 PYTHON=python3.12 \
	  PINS="numpy==2.0.2 scipy==1.13.1 pydicom==2.4.4 $$(grep '^torch==' constraints.txt)"

$(VENV)/.viewer: pyproject.toml constraints.txt
	$(call system_packages,$(VIEWER_PACKAGES))
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable '.[viewer]'
	touch $@

$(VENV)/.test: $(VENV)/.viewer
	$(call system_packages,$(TEST_PACKAGES))
	$(PIP) --editable '.[viewer,test]'
	touch $@

$(VENV)/.peers: $(VENV)/.test
	$(PIP) --editable '.[viewer,test,peers]'
	touch $@
