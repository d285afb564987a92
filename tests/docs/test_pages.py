"""The manual's links, and the parts of it that must agree with the code."""

import re

import pytest

from docs.generate import regenerated
from tests.docs.pages import DOCS, FENCE, PAGES, name_of
from tests.support.commands import ROOT
from unity_bridge.diagnosis.findings import CODES

README = ROOT / "README.md"


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def links(page):
    """Pairs of a file and an anchor. Links to other sites are not followed."""
    found = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    broken = [
        f"{name_of(page)}: {path.name}#{anchor}"
        for page in (*PAGES, ROOT / "CHANGELOG.md")
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_index_lists_every_page_and_every_picture_is_shown():
    index = DOCS / "README.md"
    assert set(PAGES) - {README, index} <= {path for path, _ in links(index)}
    assert set((DOCS / "images").iterdir()) <= {path for page in PAGES for path, _ in links(page)}


def test_generated_tables_are_current():
    stale = [name_of(page) for page in PAGES if regenerated(text := page.read_text("utf-8")) != text]
    assert not stale, "run: uv run python docs/generate.py"


def test_every_finding_has_a_row():
    assert set(re.findall(r"^\| `([a-z-]+)`", prose(DOCS / "reference" / "findings.md"), re.MULTILINE)) == set(CODES)


def test_the_readme_is_short():
    assert len(README.read_text("utf-8").split()) <= 900


@pytest.mark.parametrize("files", [PAGES, sorted(ROOT.glob("unity_bridge/**/*.py"))], ids=["pages", "messages"])
def test_nothing_installs_this_package_by_its_bare_name(files):
    """That name is not ours on the package index."""
    bare = re.compile(r"""pip install ["']?unity[-_]bridge(?!(\[[\w,-]+\])? @)""")
    assert not [name_of(each) for each in files if bare.search(each.read_text("utf-8"))]
