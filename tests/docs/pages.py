"""The manual, taken apart."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    language: str  # all that follows the opening fence
    text: str
    line: int


def _tokens(markdown):
    return MarkdownIt("commonmark").enable("table").parse(markdown)


def blocks(markdown):
    fences = (token for token in _tokens(markdown) if token.type == "fence")
    return [Block(fence.info.strip(), fence.content, fence.map[0] + 1) for fence in fences]


def inline_code(markdown):
    return [part.content for token in _tokens(markdown) for part in token.children or () if part.type == "code_inline"]


def anchors(markdown):
    headings = re.findall(r"^#+ (.*)", markdown, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
