"""The manual's pages, and the code blocks in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    page: str
    section: str  # The title of the nearest `##` heading above it.
    number: int
    language: str
    code: str

    def is_at(self, place):
        """A place is a page, or a section of one, as in "trainers#RLlib"."""
        return place in (self.page, f"{self.page}#{self.section}")


def _blocks_of(page):
    text = page.read_text()
    for number, found in enumerate(_FENCED.finditer(text)):
        titles = ["", *re.findall(r"^## (.*)", text[: found.start()], re.MULTILINE)]
        yield Block(page.stem, titles[-1], number, *found.groups())


BLOCKS = [block for page in PAGES for block in _blocks_of(page)]


def code_of(place, language):
    """Each block of that language in a page or section, which must have one."""
    found = [block.code for block in BLOCKS if block.is_at(place) and block.language == language]
    assert found, f"{place} has no {language} block"
    return found


def prose_of(path):
    return _FENCED.sub("", path.read_text())
