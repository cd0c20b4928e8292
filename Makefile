BIN := .venv/bin
LOCK := .tools/bin/uv pip compile --quiet --no-header --no-annotate --override requirements/overrides.txt setup.py

.PHONY: run install test lint docs lock

run: install  ## simulate an ad log and run the pipeline on it
	@$(BIN)/fscd demo

install: .venv/installed

.venv/installed: setup.py $(wildcard requirements/*)
	@echo "Installing into .venv, which takes a minute or two"
	@requirements/install.sh
	@touch $@

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python docs/generate.py

lock:
	$(LOCK) --python-version 3.12 --python-platform x86_64-manylinux_2_28 -o requirements/plain.txt
	$(LOCK) --extra tfx --python-version 3.12 --python-platform x86_64-manylinux_2_39 -o requirements/tfx.txt
