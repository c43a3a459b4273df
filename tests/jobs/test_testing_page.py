"""The tests that docs/testing.md shows pass under pytest."""

import re

import pytest

from tests.support.spark import ROOT


@pytest.mark.spark
@pytest.mark.usefixtures("spark")  # the page's own fixture finds this session
def test_the_pages_tests_pass(tmp_path, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "testing.md").read_text(), re.DOTALL)
    module = tmp_path / "test_orders.py"
    module.write_text("\n\n".join(blocks))
    code = pytest.main([str(module), f"--basetemp={tmp_path / 'temp'}", "-p", "no:timeout"])
    output = capsys.readouterr().out
    assert (code, "3 passed" in output) == (pytest.ExitCode.OK, True), output
