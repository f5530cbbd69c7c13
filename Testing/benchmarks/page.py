"""The figures page."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/figures.md"


def write(name, text):
    """Put ``text`` in place of the section whose heading ends in ``name``, or else at the end."""
    page = PAGE.read_text(encoding="utf-8")
    old = re.search(rf"\n## [^\n]*\(`{name}`\)\n.*?(?=\n## |\Z)", page, re.DOTALL)
    PAGE.write_text(page.replace(old[0], text) if old else page + text, encoding="utf-8")
