"""The code blocks of the README and of docs/."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[3]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


class Block(NamedTuple):
    name: str  # the page, and from the second block of a language, its number
    language: str
    text: str


def blocks_of(page):
    seen = []
    for language, text in re.findall(
        r"^```(\w*)\n(.*?)^```$", PAGES[page].read_text(), re.DOTALL | re.MULTILINE
    ):
        seen.append(language)
        yield Block(page if seen.count(language) == 1 else f"{page}-{seen.count(language)}", language, text)


def blocks_in(language):
    return [block for page in PAGES for block in blocks_of(page) if block.language == language]
