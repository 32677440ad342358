PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow bytecode lint docs lock

demo: .venv/installed
	@$(BIN)/kaizen demo

test: bytecode
	$(BIN)/pytest -n auto -m "not services and not slow"

# Tests with servers run apart, since Prefect stays in the process, and by file, since a file's tests share a server.
test-slow: bytecode
	$(BIN)/pytest -n auto -m "slow and not services"
	$(BIN)/pytest -n 2 --dist loadfile -m services

# The tests start Kaizen thousands of times. Where PYTHONDONTWRITEBYTECODE is set, each start would compile it again.
bytecode: .venv/installed
	$(BIN)/python -m compileall -q kaizen_core flows dashboards

docs: .venv/installed
	$(BIN)/python tests/support/reference.py > docs/commands.md

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd kaizen_core/targets/child && ../../../$(BIN)/mypy --strict --explicit-package-bases --config-file= .
	$(BIN)/lint-imports

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: requirements.lock pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -r requirements.lock -e .
	@touch $@
