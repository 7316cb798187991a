"""The code blocks of the README and the manual run, in order, a page at a time."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *ROOT.glob("doc/*.md"), *ROOT.glob("doc/methods/*.md")]
CODE = {page: BLOCK.findall(page.read_text(encoding="utf-8")) for page in sorted(PAGES)}


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in CODE if CODE[p]], ids=lambda p: p.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in CODE[page]:
        exec(compile(block, str(page), "exec"), namespace)
    plt.close("all")
