BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
MODEL_RUNS ?= 50

# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-model lint bench constraints

demo: .venv/installed
	$(BIN)/readiness demo

test: .venv/installed-dev
	@scripts/with-servers $(BIN)/pytest -n auto --dist worksteal -m 'not extended' $(ARGS)

test-all: .venv/installed-dev
	@scripts/with-servers $(BIN)/pytest -n auto --dist worksteal $(ARGS)

test-model: .venv/installed-dev
	@READINESS_TEST_MODEL_RUNS=$(MODEL_RUNS) \
	scripts/with-servers $(BIN)/pytest -n auto --dist worksteal readiness_tests/reference_model/test_state_machine.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	@scripts/with-servers $(BIN)/python -m benchmarks $(ARGS)

# Pins the latest releases that pyproject.toml allows.
constraints:
	rm -rf build/constraints
	scripts/create-venv build/constraints
	build/constraints/bin/pip install --quiet '.[celery,delta,odcs,postgres,redis]' --group dev --group test-survival
	build/constraints/bin/pip list --format freeze --exclude readiness --exclude pip > constraints.txt

.venv/installed: pyproject.toml constraints.txt .python-version
	@scripts/create-venv .venv
	$(PIP_INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt .python-version
	@scripts/create-venv .venv
	$(PIP_INSTALL) --editable '.[celery,delta,odcs,postgres,redis]' --group dev
	$(PIP_INSTALL) --no-deps --group test-data
	$(PIP_INSTALL) --upgrade --target .venv/survival --group test-survival
	$(BIN)/pip install --quiet --no-compile --upgrade --no-deps --target .venv/datacontract --group test-datacontract
	@touch $@ .venv/installed
