PYTHON ?= python3
VENV ?= .venv
PORT ?= 3000
FLOOR_TESTS ?= -m "not server"
BIN := $(abspath $(VENV))/bin
FLOORS := $(abspath $(VENV))/floors
# /dev/shm if it has 2 GB free. macOS has none, and a container's is small.
MEMORY_DIR = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 2000000 { print $$6 }')
# Syncing and deleting files would be much of the tests' time, so they are kept in memory.
IN_MEMORY = TMPDIR="$(or $(MEMORY_DIR),$(TMPDIR))"
WORKERS = 2
PYTEST_OPTIONS = -n $(WORKERS) --dist loadgroup -o tmp_path_retention_policy=failed

.PHONY: dev test test-fast test-floors servers lint

dev: $(VENV)/.installed .dagster/dagster.yaml
	PATH="$(BIN):$$PATH" DAGSTER_HOME="$(CURDIR)/.dagster" \
		exec "$(BIN)/dagster" dev -w workspace.yaml --host 127.0.0.1 --port $(PORT)

test: $(VENV)/.installed-dev
	$(IN_MEMORY) "$(BIN)/pytest" $(PYTEST_OPTIONS)

test-fast: WORKERS = auto
test-fast: $(VENV)/.installed-dev
	$(IN_MEMORY) "$(BIN)/pytest" $(PYTEST_OPTIONS) -m "not server" \
		-p support.own_core -p support.reused_duckdb

# Runs FLOOR_TESTS on the oldest dependencies that pyproject.toml allows.
test-floors: $(VENV)/.installed-dev
	"$(BIN)/uv" venv --quiet --clear --python "$(BIN)/python" "$(FLOORS)"
	"$(BIN)/python" .ci/floors.py > "$(FLOORS)/constraints.txt"
	"$(BIN)/uv" pip install --quiet --python "$(FLOORS)" \
		--constraints "$(FLOORS)/constraints.txt" --editable ".[all,dev]"
	$(IN_MEMORY) "$(FLOORS)/bin/pytest" $(PYTEST_OPTIONS) $(FLOOR_TESTS)

# Installs the test servers that are not Debian's, in ~/.cache/pz-dagster.
servers: $(VENV)/.installed-dev
	"$(BIN)/python" tests/support/conda_programs.py

lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	"$(BIN)/pip" install --quiet --editable ".[all]"
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/bin/pip
	"$(BIN)/pip" install --quiet --editable ".[all,dev]"
	touch $@ $(VENV)/.installed

.dagster/dagster.yaml:
	mkdir -p .dagster
	printf 'telemetry:\n  enabled: false\nnux:\n  enabled: false\n' > $@
