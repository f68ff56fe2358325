"""A page of papers, as the model sees it."""

from collections.abc import Sequence
from itertools import accumulate

from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source

PAGE_SIZE = 10
MAX_OFFSET = 9_990  # neither service pages further
FRAME_CHARS = 300  # for a heading and a footer
BRIEF_AUTHORS = 8
BRIEF_ABSTRACT_CHARS = 400


def require_offset(offset: int) -> None:
    if not 0 <= offset <= MAX_OFFSET:
        raise ToolError(f"offset must be from 0 to {MAX_OFFSET}. Narrow the search instead.")


def paper(url: str, title: str, facts: dict[str, str]) -> Source:
    lines = [title, url, *(f"{name}: {fact}" for name, fact in facts.items() if fact)]
    return Source(url, "\n".join(" ".join(line.split()) for line in lines))


def author_list(names: Sequence[str], *, full: bool) -> str:
    if full or len(names) <= BRIEF_AUTHORS:
        return "; ".join(names)
    return f"{'; '.join(names[:BRIEF_AUTHORS])}; and {len(names) - BRIEF_AUTHORS} more"


def abstract(text: str, *, full: bool) -> str:
    if full or len(text) <= BRIEF_ABSTRACT_CHARS:
        return text
    return f"{text[:BRIEF_ABSTRACT_CHARS].rsplit(' ', 1)[0]} […]"


def results(heading: str, papers: Sequence[Source], total: int, offset: int, room: int) -> Output:
    """As many papers as fit in `room` characters, and the offset of the rest."""
    sizes = accumulate(len(paper.text or "") for paper in papers)
    papers = papers[: max(sum(size <= room - FRAME_CHARS for size in sizes), 1)]
    end = offset + len(papers)
    if not papers:
        advice = "The offset is past the last." if total else "Try fewer words or filters."
        return Output(f"{heading}\n{total:,} results. {advice}")
    more = f" Go on with offset={end}." if end < total else ""
    footer = f"[Results {offset + 1} to {end} of {total:,}.{more} Look up an id for all of it.]"
    return together(heading, papers, footer)


def together(heading: str, papers: Sequence[Source], footer: str = "") -> Output:
    blocks = [heading, *(paper.text for paper in papers), footer]
    return Output("\n\n".join(filter(None, blocks)), sources=tuple(papers))
