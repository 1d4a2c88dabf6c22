# The front door: installs what is missing into .deps/, then drives CMake. See docs/building.md.

# auto, on, off, 12 or 13.
CUDA ?= auto
# The one compute capability to build for, as in 86. Default: this machine's; all in `dist` and `wheel`.
CUDA_ARCH ?=
# Passed to `gpuscope bench` by `run`, and to their scripts by `fuzz`, `versus` and `agree`.
ARGS ?=
# The interpreter that `wheel` is for, and that has PyTorch for `versus` and `agree`.
PYTHON ?= python3
# Not for `wheel`, which pip builds in build/.
BUILD_DIR ?= build
# Where `install` puts bin/, include/, lib/ and python/.
PREFIX ?= $(HOME)/.local/opt/gpuscope

TOOLS := .deps/build/bin
CONFIGURE := CUDA='$(CUDA)' CUDA_ARCH='$(CUDA_ARCH)' scripts/configure

.PHONY: all install run check test test-arm sanitize fuzz dist wheel versus agree lint standalone format clean
.NOTPARALLEL:

# Build output goes to standard error, so that `make -s run ARGS=--json` prints JSON alone.
all:
	@$(CONFIGURE) $(BUILD_DIR) everyday >&2
	@$(TOOLS)/cmake --build $(BUILD_DIR) --target product >&2

install: all
	@scripts/install $(BUILD_DIR) '$(PREFIX)'

run: all
	@$(BUILD_DIR)/bin/gpuscope bench $(ARGS)

check: all
	@scripts/install-deps test
	@$(TOOLS)/cmake --build $(BUILD_DIR)
	@scripts/lint --quick
	@$(BUILD_DIR)/tests/unit_tests --gtest_brief=1
	@GPUSCOPE_BUILD_DIR=$(BUILD_DIR) .deps/test/bin/python -m pytest --quiet -n auto -m reads_files

test: all
	@scripts/install-deps test
	@$(TOOLS)/cmake --build $(BUILD_DIR)
	@$(TOOLS)/ctest --test-dir $(BUILD_DIR) --output-on-failure --no-tests=error
	@export GPUSCOPE_BUILD_DIR=$(BUILD_DIR); status=0; \
	  .deps/test/bin/python -m pytest -n auto -m reads_files || status=1; \
	  .deps/test/bin/python -m pytest -m 'not reads_files' && exit $$status

test-arm:
	@scripts/test-arm $(BUILD_DIR)/arm

sanitize:
	@scripts/sanitize $(BUILD_DIR)/sanitize test

fuzz:
	@scripts/sanitize $(BUILD_DIR)/sanitize fuzz $(ARGS)

dist:
	@$(CONFIGURE) $(BUILD_DIR)/release release
	@$(TOOLS)/cmake --build $(BUILD_DIR)/release --target package

wheel:
	@CUDA='$(CUDA)' CUDA_ARCH='$(CUDA_ARCH)' $(PYTHON) -m pip wheel --verbose --wheel-dir dist .

versus: all
	@$(TOOLS)/cmake --build $(BUILD_DIR) --target tools >&2
	@$(PYTHON) benchmarks/versus.py --gpuscope $(BUILD_DIR)/bin/gpuscope --tools $(BUILD_DIR)/tools $(ARGS)

agree: all
	@$(TOOLS)/cmake --build $(BUILD_DIR) --target tools >&2
	@$(PYTHON) benchmarks/agree.py --tools $(BUILD_DIR)/tools $(ARGS)

lint:
	@$(CONFIGURE) $(BUILD_DIR) everyday
	@scripts/lint $(BUILD_DIR)

standalone:
	@$(CONFIGURE) $(BUILD_DIR) everyday
	@scripts/install-deps lint
	@.deps/lint/bin/python scripts/compile_alone.py $(BUILD_DIR)

format:
	@scripts/lint --fix-format

clean:
	rm -rf $(BUILD_DIR) dist
