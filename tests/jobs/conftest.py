import sys
import types

import pytest

from tests.jobs.environments import run


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """What `sparksummary pack-env` made: its `archive`, and the `flags` that it printed."""
    archive = tmp_path_factory.mktemp("packed") / "my environments" / "env.tar.gz"
    archive.parent.mkdir()
    flags = run(sys.executable, "-m", "sparksummary.cli", "pack-env", archive)
    return types.SimpleNamespace(archive=archive, flags=flags)
