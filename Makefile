PYTHON ?= python3
VENV ?= .venv
PORT ?= 3000
BIN := $(abspath $(VENV))/bin

.PHONY: dev test test-fast lint

dev: $(VENV)/.installed .dagster/dagster.yaml
	PATH="$(BIN):$$PATH" DAGSTER_HOME="$(CURDIR)/.dagster" \
		exec "$(BIN)/dagster" dev -w workspace.yaml --host 127.0.0.1 --port $(PORT)

test: $(VENV)/.installed-dev
	"$(BIN)/pytest" -n 2 --dist loadgroup

test-fast: $(VENV)/.installed-dev
	"$(BIN)/pytest" -n 2 --dist loadgroup -m "not server"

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
