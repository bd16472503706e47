# `make lab` and `make test` set up .venv themselves. Choose NVIDIA's wheels by hand with CUDA=cu12 or CUDA=cu13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# A driver for CUDA 12 cannot run what CUDA 13 builds. With no driver, take the newest.
DRIVER_CUDA := $(shell $(PYTHON) -c 'import ctypes as c; v = c.c_int(); \
	c.CDLL("libcuda.so.1").cuDriverGetVersion(c.byref(v)); print(v.value // 1000)' 2>/dev/null)
CUDA ?= $(if $(filter 12,$(DRIVER_CUDA)),cu12,cu13)
INSTALLED := $(VENV)/installed-$(CUDA)

.PHONY: lab test long sanitizers pytorch installs colab lint bench setup

lab: setup
	$(BIN)/workbench doctor
	$(BIN)/jupyter lab notebooks/tour.ipynb $(LAB_FLAGS)

STRICT_CXX := -Wall -Wextra -Werror
SANITIZED := tests/interpreter --ignore=tests/interpreter/core/test_libraries.py \
	tests/api/programs/test_runtime_calls.py tests/api/functions/test_calls.py

PYTEST := WORKBENCH_CPU_CXXFLAGS='$(STRICT_CXX)' $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

test: setup
	$(PYTEST) --nbval --nbval-current-env --cuda-cpu $(PYTEST_FLAGS)

# The tests that try more targets, build modes and seeds than `make test` has time for.
long: setup
	$(PYTEST) --long -m long $(PYTEST_FLAGS)

# The CPU executor's C++ under the address and undefined-behaviour sanitizers. Python has to start with them loaded.
sanitizers: setup
	WORKBENCH_CPU_CXXFLAGS='$(STRICT_CXX) -Og -g1 -fsanitize=address,undefined -fno-sanitize=enum -fno-sanitize-recover=all' \
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:handle_segv=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=16 \
	$(BIN)/python -m pytest -n 2 --dist loadfile -m 'not gpu' -k 'not fast-math' $(SANITIZED) $(PYTEST_FLAGS)

WITH_PYTORCH := tests/features/pytorch tests/features/extensions notebooks/pytorch tests/test_manual_examples.py \
	tests/api/launches/test_same_checks.py tests/api/launches/test_cpu.py

# PyTorch has a folder of its own, so that the other tests show that it is optional. Its CPU build is enough.
pytorch: setup $(VENV)/pytorch
	WORKBENCH_CPU_CXXFLAGS='$(STRICT_CXX)' PYTHONPATH=$(abspath $(VENV)/pytorch) $(BIN)/python -m pytest \
	--nbval --nbval-current-env --cuda-cpu $(WITH_PYTORCH) -k 'torch or tensor or extensions' $(PYTEST_FLAGS)

$(VENV)/pytorch: | setup
	$(BIN)/python -m pip install --quiet --no-compile --target $@ torch==2.13.0

# These two make new environments outside the checkout. Which programs they need is in CONTRIBUTING.md.
installs: setup
	$(BIN)/python -m pytest -n 2 tests/installing/ways.py $(INSTALLS) $(PYTEST_FLAGS)

colab: setup
	$(BIN)/python -m pytest tests/installing/colab.py $(PYTEST_FLAGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(shell find workbench/interpreter/native workbench/engine/source/pytorch workbench/engine/host/extension_support -name '*.h' -o -name '*.cpp')
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m pip install --quiet cupy-cuda$(CUDA:cu%=%)x 'cuda-toolkit[cublas]==$(CUDA:cu%=%).*' kernel_tuner nvcc4jupyter
	$(BIN)/python -m tests.benchmarks $(BENCH)

setup: $(INSTALLED)

# An older pip spends a minute on putting these packages in order, and compiling all their modules takes another.
# An editable install copies the JupyterLab extension, so a change to it needs a new one.
$(INSTALLED): pyproject.toml $(shell find extensions/jupyterlab -type f)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.3'
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$(CUDA),test,lint]'
	rm -f $(VENV)/installed-*
	touch $@
