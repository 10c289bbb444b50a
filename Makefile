ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

HOST_TESTS := tests/bench/test_hosts.py

.PHONY: bench dashboard test test-hosts lint pytest gpu-check install

# The four small models on the bundled demonstration corpus, quickly: half their epochs, no adversarial training.
bench: install
	$(BIN)/zhner run --epochs 6 --set fgm_epsilon=0

dashboard: install
	$(BIN)/zhner dashboard

test: install
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

pytest: install
	$(BIN)/python -m compileall -q bench corpora dashboard models
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --ignore $(HOST_TESTS)

# Launches on two simulated machines. It needs Linux, and the right to create network namespaces.
test-hosts: install
	$(BIN)/pytest $(HOST_TESTS)

# Installs and fetches nothing, so it takes the `python3` in which zhner and a CUDA build of torch already are.
gpu-check:
	$(PYTHON) tests/gpu/check.py gpu-check.json

install: .venv/installed

# pip would compile the packages on one core.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -c "import compileall; compileall.compile_dir('.venv', quiet=2, workers=0)"
	echo installed > $@
