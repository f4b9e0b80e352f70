# Each target installs what it needs into .venv, and brings its own throwaway cluster.
# To use a cluster of yours instead, name it: SAFEDEBUG_TEST_KUBECONFIG=FILE make test (see docs/internals.md).

PYTHON ?= python3
WORKERS ?= 5
OLDEST_KUBERNETES := 1.25
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Otherwise every run of the editable install would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

WITH_CLUSTER := $(if $(SAFEDEBUG_TEST_KUBECONFIG),,$(BIN)/python -m lab run --)
PYTEST_WORDS := pytest -q -n $(WORKERS) --dist worksteal
PYTEST := $(BIN)/python -m $(PYTEST_WORDS)
LOCAL := -m 'local and not wide'
# One test at a time, since on the guest's one slow processor a busy pod starves the others.
GUEST_PYTEST := env SAFEDEBUG_TEST_NODE=guest $(BIN)/python -m pytest -q

.PHONY: demo check test coverage lint prepare-lab test-newest test-oldest test-runtimes test-wide test-v2 bench soak soak-bugs krew picture

demo: .venv/installed
	@$(WITH_CLUSTER) $(BIN)/python -m lab.demo

# With no cluster named, a test that reached for one would fail here rather than pass on some machines.
check: lint
	SAFEDEBUG_TEST_KUBECONFIG= $(PYTEST) -m 'not equipped'

# The lab's first build, and then the guest, leave one processor free for `check`.
test: .venv/installed
	$(MAKE) -j2 check test-runtimes WORKERS=3
	$(MAKE) test-newest

prepare-lab: .venv/installed
	$(if $(SAFEDEBUG_TEST_KUBECONFIG),,$(BIN)/python -m lab prepare)

# The report is printed after a failed test too. TESTS=tests/e2e narrows the run.
coverage: .venv/installed
	rm -rf build/coverage
	$(WITH_CLUSTER) $(BIN)/coverage run -m $(PYTEST_WORDS) $(TESTS); tested=$$?; \
	$(BIN)/coverage combine --quiet && $(BIN)/coverage report && $(BIN)/coverage html && exit $$tested

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run $$(find . -name '*.sh' -not -path './.*' -not -path './build/*' -not -path './dist/*')

test-newest: .venv/installed
	$(WITH_CLUSTER) $(PYTEST) -m 'equipped and not wide and not local'

# What `make test` has no time for: more cases of its tests, the slowest ones, every Java, and the oldest Kubernetes.
test-wide: test-oldest
	LAB_ALL_JAVAS=1 $(WITH_CLUSTER) $(PYTEST) -m wide

test-oldest: .venv/installed
ifdef SAFEDEBUG_TEST_KUBECONFIG
	@echo "Not testing on Kubernetes $(OLDEST_KUBERNETES), since you named a cluster."
else
	LAB_K8S=$(OLDEST_KUBERNETES) $(WITH_CLUSTER) $(PYTEST) -m streams
endif

# The tests of crun and the local ones run beside the guest. It is gone before the long run, which it would slow.
test-runtimes: prepare-lab
ifdef SAFEDEBUG_TEST_KUBECONFIG
	@echo "Not testing on containerd 2 with crun or on cgroup v2, since you named a cluster."
	$(PYTEST) $(LOCAL)
else
	LAB_CONTAINERD=2 LAB_RUNTIME=crun $(WITH_CLUSTER) sh -c "\
	{ $(BIN)/python -m lab guest up && $(GUEST_PYTEST) -m v2; } & \
	$(PYTEST) tests/lab/test_runtimes.py && $(PYTEST) $(LOCAL) && wait \$$!"
endif

test-v2: .venv/installed
	LAB_GUEST=1 $(WITH_CLUSTER) $(GUEST_PYTEST) $(or $(TESTS),tests/lab/test_guest.py tests/budget tests/in_target tests/recipes)

bench: .venv/installed
	$(WITH_CLUSTER) $(BIN)/python -m bench $(if $(RUNS),--runs=$(RUNS)) $(ONLY)

# These restart the kubelet and the API server, so they never use a cluster that you named.
SOAK := $(BIN)/python -m lab run -- $(BIN)/python -m soak $(if $(PARALLEL),--parallel=$(PARALLEL))

soak: .venv/installed
	$(SOAK) $(if $(RUNS),--runs=$(RUNS)) $(if $(SEED),--seed=$(SEED)) $(ONLY)

soak-bugs: .venv/installed
	$(SOAK) --bugs

picture: .venv/installed
	$(WITH_CLUSTER) $(BIN)/python -m lab.picture docs/run.svg

krew: .venv/installed
	$(BIN)/python -m krew

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
