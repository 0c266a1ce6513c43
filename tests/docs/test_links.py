"""Every link in the manual leads somewhere, and the README leads to every page."""

import re
import tomllib

import pytest
from support.manual import PAGES, ROOT, prose_of


def links_of(page):
    """The local ones, each as a path and an anchor."""
    text = re.sub(r"`[^`]*`", "", prose_of(page))
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchors_of(path).count(anchor) != 1)
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links_of(ROOT / "README.md")} == set()


def test_the_manual_names_the_extras_that_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras, readme = project["optional-dependencies"], (ROOT / "README.md").read_text()
    assert [extra for extra in extras if f"`{extra}`" not in readme] == []
    manual = "".join(page.read_text() for page in PAGES)
    named = ",".join(re.findall(r'"(?:manyenv|\.)\[(.*?)\]"', manual))
    assert set(named.split(",")) <= extras.keys()
