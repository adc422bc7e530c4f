"""The manual's links lead somewhere, and the README leads to every page."""

import re

import pytest
from manual_support import PAGES


def prose(path):
    return re.sub(r"^```.*?^```$", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(path):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose(path))):
        yield (path.parent / file).resolve() if file else path, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    broken = [(to, at) for to, at in links(PAGES[page]) if not to.exists() or (at and at not in anchors(to))]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {to for to, _ in links(PAGES["README"])}
    assert [page for page, path in PAGES.items() if path.resolve() not in listed] == ["README"]
