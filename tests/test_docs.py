"""Every Python example in the docs runs, and what the docs point to exists.

A page's blocks run in order, in an empty directory, with `spark` predefined. A block that can't run here has
`<!-- not run: REASON -->` on the line before it.
"""

import re
from pathlib import Path

import pytest

from tests.promises.surface import PINNED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """(code, whether it runs). Blank lines in front make a traceback give the page's own line numbers."""
    text = page.read_text()
    return [("\n" * text.count("\n", 0, m.start(2)) + m[2], not m[1]) for m in BLOCK.finditer(text)]


@pytest.mark.spark
@pytest.mark.filterwarnings("error::sparksummary.SparkSummaryWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "spark": spark}
    for source, runs in examples(page):
        code = compile(source, str(page), "exec")
        if runs:
            exec(code, names)
    assert not list(tmp_path.rglob("_sparksummary.*.open")), "an example left its writer open"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in sources] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    names = set(re.findall(r"^sparksummary\.(?:\w+\.)*(\w+)", PINNED.read_text(), re.MULTILINE))
    assert {name for name in names if not re.search(rf"\b{name}\b", reference)} == set()
