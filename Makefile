# Left unset, uv finds a Python that the product supports.
PYTHON ?=
# cuda where an NVIDIA GPU answers or has before: nvidia-smi also fails during a driver update. Else cpu.
ifndef EXTRA
EXTRA := $(shell { test -e .venv/.installed-cuda || nvidia-smi -L | grep -q '^GPU'; } 2>/dev/null && echo cuda || echo cpu)
endif
# Passed on to the server or to pytest: make demo ARGS="--port 9000"
ARGS ?=
# Outside the checkout, since PostgreSQL refuses to run as root and another user may not reach a home folder.
SERVICES ?= $(or $(TMPDIR),/tmp)/cosmos-gateway-services-$(shell id -u)
# Without bytecode, a process that imports vLLM spends most of a minute compiling it.
COMPILE_BYTECODE ?= --compile-bytecode

UV := .tools/bin/uv
INPUTS := pyproject.toml $(wildcard requirements/*.txt)
INSTALL := $(UV) pip install --overrides requirements/overrides.txt --constraints requirements/$(EXTRA).txt
PRODUCT := .venv/.installed-$(EXTRA)
PYTHONS := 3.11 3.12 3.13
ANY_PYTHON := $(or $(PYTHON),python3)
# Makes the target's environment anew, unless it holds this install on this Python.
VENV = $(if $(filter rebuild,$^),,test -e $@ ||) $(UV) venv --quiet --clear $(if $(PYTHON),--python "$(PYTHON)") $(@D)

ifeq ($(filter cpu cuda,$(EXTRA)),)
$(error EXTRA is "$(EXTRA)". Use cpu or cuda)
endif
ifneq ($(PYTHON),)
ifeq ($(filter $(PYTHONS),$(shell "$(PYTHON)" -c 'import sys; print("%d.%d" % sys.version_info[:2])')),)
$(error PYTHON is "$(PYTHON)". Name an interpreter of one of these versions: $(PYTHONS))
endif
identity = "$$("$(1)" -c 'import os, sys; print(os.path.realpath(sys.base_prefix), sys.hexversion)' 2>/dev/null)"
if_other_python = $(shell test $(call identity,$(1)/bin/python) = $(call identity,$(PYTHON)) || echo rebuild)
endif

.PHONY: install demo serve test test-quick test-lifecycle test-browser test-cluster test-real test-install test-loaders faults bench services chromium lint pins check-pins uv libnuma rebuild
.NOTPARALLEL:

install: $(PRODUCT)

demo: CHECK_FIRST = doctor --demo
demo: $(PRODUCT)
	.venv/bin/cosmos-gateway serve --demo $(ARGS)

serve: CHECK_FIRST = doctor
serve: $(PRODUCT)
	.venv/bin/cosmos-gateway serve $(ARGS)

test: test-quick test-lifecycle test-browser test-cluster test-real

test-quick: .venv-quick/.installed
	.venv-quick/bin/pytest -n 2 --dist worksteal tests/app tests/engines tests/storage tests/benchmarks tests/docs $(ARGS)

test-lifecycle: .venv-quick/.installed
	.venv-quick/bin/pytest -n 2 --dist worksteal tests/lifecycle $(ARGS)

test-browser: .venv-quick/.installed
	.venv-quick/bin/pytest tests/browser $(ARGS)

chromium:
	command -v chromium-headless-shell || command -v chromium || command -v chromium-browser \
	  || { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium-headless-shell; }

test-cluster: .venv-quick/.installed
	PATH="$(SERVICES)/bin:$$PATH" .venv-quick/bin/pytest tests/cluster $(ARGS)

# The long fault run. `SEED=7 make faults` picks other kills.
faults: .venv-quick/.installed
	PATH="$(SERVICES)/bin:$$PATH" JOBS=200 KILLS=20 .venv-quick/bin/pytest tests/cluster/test_fault_run.py -s $(ARGS)

# The gateway beside the stock servers: make bench ARGS="--only image --rounds 9"
bench: .venv/.tests-installed
	PATH="$(SERVICES)/bin:$$PATH" .venv/bin/python -m benchmarks $(ARGS)

services:
	test -x "$(SERVICES)/bin/mediamtx" || micromamba create --yes --quiet --prefix "$(SERVICES)" --channel conda-forge \
	  postgresql=18.6 seaweedfs=4.18 nginx=1.31.1 docker-compose=5.5.1 mediamtx=1.17.1
	test -x "$(SERVICES)/bin/pgbouncer" || { \
	  command -v pgbouncer || { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq pgbouncer; } \
	  && ln -sf "$$(command -v pgbouncer)" "$(SERVICES)/bin"; }

test-real: .venv/.tests-installed
	PATH="$$PATH:$(SERVICES)/bin" .venv/bin/pytest tests/real $(ARGS)

test-install: .venv-quick/.installed
	.venv-quick/bin/pytest tests/install $(ARGS)

# Needs Python 3.12 or newer.
test-loaders: .venv-quick/.installed
	.venv-quick/bin/pytest tests/loaders $(ARGS)

lint: .venv-quick/.installed
	.venv-quick/bin/ruff check .
	.venv-quick/bin/ruff format --check .
	.venv-quick/bin/mypy
	.venv-quick/bin/lint-imports

# Rewrites the pins of indirect dependencies after a change to pyproject.toml. One file serves every Python.
pins: $(UV)
	for extra in cpu cuda; do \
	  $(UV) pip compile --quiet pyproject.toml --extra $$extra --group test --group lint --python-version 3.11 --universal \
	    --overrides requirements/overrides.txt --no-annotate --custom-compile-command "make pins" \
	    --output-file requirements/$$extra.txt || exit 1; \
	done

check-pins: $(UV)
	for extra in cpu cuda; do for python in $(PYTHONS); do \
	  $(UV) pip compile --quiet pyproject.toml --extra $$extra --group test --python-version $$python \
	    --overrides requirements/overrides.txt --constraints requirements/$$extra.txt >/dev/null || exit 1; \
	done; done

uv: $(UV)

$(UV):
	"$(ANY_PYTHON)" -m venv .tools
	.tools/bin/pip install --quiet uv==0.13.15

# The two builds of vLLM share a folder, so a change of extra starts from an empty environment.
# Before a start, the gateway alone is installed first: its checks take seconds, and the engines are gigabytes.
$(PRODUCT): $(INPUTS) $(call if_other_python,.venv) | $(UV) $(if $(filter cpu,$(EXTRA)),libnuma)
	$(VENV)
	$(if $(CHECK_FIRST),$(INSTALL) --quiet --python .venv --editable .)
	$(if $(CHECK_FIRST),.venv/bin/cosmos-gateway $(CHECK_FIRST) --installing $(EXTRA) $(ARGS))
	$(INSTALL) --python .venv $(COMPILE_BYTECODE) --editable '.[$(EXTRA)]'
	touch $@

.venv/.tests-installed: $(PRODUCT)
	$(INSTALL) --python .venv --group test
	touch $@

# The base install alone, which shows that the quick tests and the gateway need no torch.
.venv-quick/.installed: $(INPUTS) $(call if_other_python,.venv-quick) | $(UV)
	$(VENV)
	$(INSTALL) --python .venv-quick $(COMPILE_BYTECODE) --editable . --group test --group lint
	touch $@

# vLLM's CPU kernels link against this system library. If it stays missing, the server says so at start.
libnuma:
	@"$(ANY_PYTHON)" -c 'import ctypes; ctypes.CDLL("libnuma.so.1")' 2>/dev/null \
	  || { test "$$(id -u)" = 0 && apt-get update -qq && apt-get install -y -qq libnuma1; } \
	  || echo "libnuma is missing. Install it with: sudo apt-get install libnuma1"
