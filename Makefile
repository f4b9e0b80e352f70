# Each target installs what it needs into .venv, and brings its own throwaway cluster.
# To use a cluster of yours instead, name it: SAFEDEBUG_TEST_KUBECONFIG=FILE make test (see docs/development.md).

PYTHON ?= python3
WORKERS ?= 4
OLDEST_KUBERNETES := 1.25
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Otherwise every run of the editable install would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

WITH_CLUSTER := $(if $(SAFEDEBUG_TEST_KUBECONFIG),,$(BIN)/python -m lab run --)
PYTEST := $(BIN)/python -m pytest -q -n $(WORKERS) --dist worksteal

.PHONY: demo test lint test-newest test-oldest bench krew picture

demo: .venv/installed
	@$(WITH_CLUSTER) $(BIN)/python -m lab.demo

test: lint test-oldest test-newest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run $$(find . -name '*.sh' -not -path './.*' -not -path './build/*' -not -path './dist/*')

test-newest: .venv/installed
	$(WITH_CLUSTER) $(PYTEST)

test-oldest: .venv/installed
ifdef SAFEDEBUG_TEST_KUBECONFIG
	@echo "Not testing on Kubernetes $(OLDEST_KUBERNETES), since you named a cluster."
else
	LAB_K8S=$(OLDEST_KUBERNETES) $(WITH_CLUSTER) $(PYTEST) -m streams
endif

bench: .venv/installed
	$(WITH_CLUSTER) $(BIN)/python -m bench $(ONLY)

picture: .venv/installed
	$(WITH_CLUSTER) $(BIN)/python -m lab.picture docs/run.svg

krew: .venv/installed
	$(BIN)/python -m krew

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
