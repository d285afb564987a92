"""The manual's pages, and the listings in them."""

import re

from tests.support.commands import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    """Pairs of a language and a text, in the page's order."""
    return FENCE.findall(page.read_text("utf-8"))


def listings(page, language):
    return [text for each, text in blocks(page) if each == language]
