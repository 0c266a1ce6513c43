"""The manual's pages, and the code blocks in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    page: str
    number: int
    language: str
    code: str


BLOCKS = [
    Block(page.stem, number, *found)
    for page in PAGES
    for number, found in enumerate(_FENCED.findall(page.read_text()))
]


def code_of(page, language):
    """Each block of that language on a page, which must have one."""
    found = [block.code for block in BLOCKS if (block.page, block.language) == (page, language)]
    assert found, f"{page}.md has no {language} block"
    return found


def prose_of(path):
    return _FENCED.sub("", path.read_text())
