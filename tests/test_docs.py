"""Every Python block of the manual runs. A page's blocks run in order, and share their variables."""

import re
from pathlib import Path

import pytest

import mdf

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run(page, example_folder):
    text, variables = page.read_text("utf-8"), {"mdf": mdf, "__name__": "example"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        lines_before = text.count("\n", 0, block.start(1))  # so that a traceback shows the page's line
        exec(compile("\n" * lines_before + block[1], page, "exec"), variables)
