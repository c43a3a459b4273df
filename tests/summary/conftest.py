import pytest

from sparksummary import summary
from sparksummary.summary.defaults import changed


@pytest.fixture(autouse=True)
def fresh_defaults():
    with changed(writer=None, step=None):
        yield


@pytest.fixture
def writer(tmp_path):
    """The default writer, with every event on disk at once and no default step."""
    with summary.create_file_writer(tmp_path, max_queue=0) as opened, opened.as_default():
        yield opened
