"""A model's Markdown for the terminal, with nothing lost and nothing that steers it."""

from collections import Counter
from functools import cache

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segment
from rich.text import Text

from lilith.cli.terminal import harmless
from lilith.report.markdown import keep_literal

MAX_RENDERED_CHARS = 50_000


@cache
def _parser() -> MarkdownIt:
    # Tags, entities and addresses stay as they were written, where Markdown would hide them.
    hiding = ["html_block", "html_inline", "entity", "link", "image", "reference", "autolink"]
    return MarkdownIt().enable("table").disable(hiding)


def render(console: Console, text: str) -> list[list[Segment]]:
    """The lines to show. Plain text, if a narrow table or a renumbered list would lose a word."""
    text = harmless(text).strip("\n")
    if len(text) <= MAX_RENDERED_CHARS:
        markdown = Markdown("", code_theme="ansi_dark")
        markdown.parsed = tokens = _parser().parse(text)
        for token in tokens:
            keep_literal(token.children or [])
        lines = console.render_lines(markdown, pad=False)
        shown = "".join(segment.text for line in lines for segment in line)
        languages = "".join(token.info for token in tokens if token.type == "fence")
        if _letters(text) <= _letters(shown + languages):
            return lines
    return console.render_lines(Text(text), pad=False)


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))
