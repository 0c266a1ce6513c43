"""`python -m tests.docs` writes the parts of the manual that are generated from the code."""

from pathlib import Path

from . import diagram, reference

DOCS = Path(__file__).parents[2] / "docs"

(DOCS / "api.md").write_text(reference.page())
(DOCS / "autoreset.svg").write_text(diagram.svg())
