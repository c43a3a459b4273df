# Needs Python 3.10 or newer and Java 17. Each target first sets up the environment it uses.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
LOGDIR ?= runs/demo

export PATH := $(BIN):$(PATH)
export PYSPARK_PYTHON := $(BIN)/python
export SPARK_LOCAL_IP := 127.0.0.1

.PHONY: demo test lint bench proto test-oldest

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

# uv is several times quicker, but doesn't read pip's settings, so pip steps in where it fails.
install = $(1)/bin/python -m pip install -q uv && \
	($(1)/bin/python -m uv pip install -q --native-tls --python $(1)/bin/python $(2) || $(1)/bin/python -m pip install -q $(2))

.venv/ready: pyproject.toml requirements-dev.txt constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(call install,.venv,-c constraints.txt -e '.[all]' -r requirements-dev.txt)
	touch $@

# The tests marked `compat`, on the oldest versions that the package supports. micromamba supplies the Python.
test-oldest: .venv-oldest/ready
	.venv-oldest/bin/python -m pytest -m compat $(ARGS)

.venv-oldest/ready: pyproject.toml tests/requirements-oldest.txt
	micromamba create -y -q -p $(CURDIR)/.venv-oldest --override-channels -c conda-forge python=3.10 pip
	$(call install,.venv-oldest,-e . -r tests/requirements-oldest.txt)
	touch $@
