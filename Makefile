VENV ?= .venv
BIN := $(VENV)/bin
SOURCE := addons apis authoring cli config credentials egress guard policy proxy sandbox store system __init__.py __main__.py

.PHONY: run install test test-quick coverage lint demo bench soak docs clean

run: install
	@$(BIN)/sbx daemon start --policy balanced $(ARGS)

install: $(VENV)/.installed
	@$(BIN)/python -m compileall -q $(SOURCE)

test: install $(VENV)/.dev
	$(BIN)/pytest -n auto $(ARGS)

test-quick: install $(VENV)/.dev
	$(BIN)/pytest -n auto --quick $(ARGS)

# A failing test fails the target, but only after the report.
coverage: install $(VENV)/.dev
	rm -rf build/coverage
	$(BIN)/coverage run -m pytest -n auto --timeout 600 $(ARGS); status=$$?; \
	$(BIN)/coverage combine -q && $(BIN)/coverage html -q && $(BIN)/coverage report && exit $$status

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(VENV)/src && ../bin/mypy --config-file "$(CURDIR)/pyproject.toml" -p sbx
	cd $(VENV)/src && PYTHONPATH=. ../bin/lint-imports --no-cache "$(CURDIR)/pyproject.toml"

demo: install
	@$(BIN)/python tools/demo.py

bench: install $(VENV)/.dev
	$(BIN)/python bench/run.py $(ARGS)

soak: install $(VENV)/.dev
	SBX_SOAK=1 $(BIN)/pytest tests/proxy/faults --timeout 3600 $(ARGS)

docs: install
	$(BIN)/python tools/command_reference.py > docs/commands.md

clean:
	rm -rf $(VENV) build *.egg-info

$(BIN)/python:
	@python="$(PYTHON)"; [ -n "$$python" ] || python=$$(tools/find-python) || exit 1; \
	echo "Making $(VENV) with $$python"; "$$python" -m venv $(VENV)

# The checkout is the package, so tools that go by folder name see it through the link src/sbx.
$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	mkdir -p $(VENV)/src && ln -sfn "$(CURDIR)" $(VENV)/src/sbx
	touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[aws,notify,otel,postgres]' --requirement requirements-dev.txt
	touch $@
