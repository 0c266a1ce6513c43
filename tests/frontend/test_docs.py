"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [
    pytest.param(code, id=f"{page.stem}-{i}")
    for page in PAGES
    for i, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", BLOCKS)
def test_a_code_block_runs(run_script, code):
    assert run_script(f"{code}\nprint('done')").endswith("done")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_local_links_resolve(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_inventory_example(run_script):
    lines = run_script((ROOT / "examples/inventory.py").read_text()).splitlines()
    profits = [float(line.split()[-1]) for line in lines]
    assert profits[0] < max(profits) > profits[-1]
