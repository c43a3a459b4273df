# Needs Python 3.10 or newer and Java 17. Each target first sets up the environment it uses.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
LOGDIR ?= runs/demo

export PATH := $(BIN):$(PATH)
export PYSPARK_PYTHON := $(BIN)/python
export SPARK_LOCAL_IP := 127.0.0.1

.PHONY: demo test lint bench proto test-oldest test-newest

demo: .venv/ready
	spark-submit --properties-file conf/local.properties jobs/train_digits.py $(LOGDIR)

test: .venv/ready
	pytest $(ARGS)

lint: .venv/ready
	ruff check .
	ruff format --check .
	mypy --strict
	lint-imports

bench: .venv/ready
	python -m benchmarks $(ARGS)

proto: .venv/ready
	python proto/generate.py

.venv/ready: pyproject.toml requirements-dev.txt constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[all]' -r requirements-dev.txt
	touch $@

# The tests marked `compat`, on the two ends of what the package supports. micromamba supplies the Pythons.
test-oldest test-newest: test-%: .venv-%/ready
	.venv-$*/bin/python -m pytest -m compat $(ARGS)

.venv-oldest/ready: PYTHON_VERSION = 3.10
.venv-newest/ready: PYTHON_VERSION = 3.15
.venv-%/ready: pyproject.toml tests/requirements-%.txt
	micromamba create -y -q -p $(CURDIR)/.venv-$* --override-channels -c conda-forge python=$(PYTHON_VERSION) pip
	.venv-$*/bin/python -m pip install -q -e . -r tests/requirements-$*.txt
	touch $@
