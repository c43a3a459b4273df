import pytest

from tests.merging.runs import Run


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


@pytest.fixture
def summed(tmp_path):
    return Run(tmp_path / "run", "sum")
