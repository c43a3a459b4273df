import pytest

from tests.format.by_hand import VERSION


@pytest.fixture
def write_run(tmp_path):
    """A function that adds a file of the given records to a run under `tmp_path`, and returns its path."""

    def write(*records, run="."):
        directory = tmp_path / run
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"events.out.tfevents.{len(list(directory.iterdir())):010d}.host"
        path.write_bytes(VERSION + b"".join(records))
        return path

    return write
