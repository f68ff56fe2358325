"""The problems of a checked text as plain lines, in the manner of a linter."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from lilith.checked import Checked
from lilith.core.records import Finding
from lilith.core.usage import dollars
from lilith.documents.structure import NOTICE, Structure

PLAIN_SUFFIXES = ("", ".md", ".markdown", ".txt", ".rst")  # whose lines are those of the text
CONTEXT_CHARS = 50  # on each side of a finding
MAX_SHOWN_CHARS = 100

# A line that is no part of the body, such as "[Header: Draft]".
_ASIDE = re.compile(r"\[(?P<label>[A-Z][^:\[\]\n]{0,40}): .*\]$", re.MULTILINE)
_LINE = re.compile(r"^.+", re.MULTILINE)


def problem_lines(checked: Checked) -> Iterator[str]:
    """Yield two lines for each problem: its place and its reason, then the words around it."""
    line_starts = [0, *(found.end() for found in re.finditer("\n", checked.text))]
    has_lines = not checked.original or checked.original.suffix.lower() in PLAIN_SUFFIXES
    structure = Structure(checked.text)
    paragraph_starts = [] if has_lines else _paragraph_starts(structure)
    for finding in checked.audit:
        if finding.verdict == "ok":
            continue
        start = finding.start or 0
        line = bisect_right(line_starts, start)
        place = checked.name
        if has_lines:
            place += f":{line}:{start - line_starts[line - 1] + 1}"
        elif page := structure.page_at(start):
            place += f", page {page}"
        elif aside := _ASIDE.match(checked.text, line_starts[line - 1]):
            place += f", {aside['label'].lower()}"
        else:
            place += f", paragraph {max(bisect_right(paragraph_starts, start), 1)}"
            if heading := structure.section_at(start).title:
                place += f', under "{heading}"'
        shown = _shortened(finding.text)
        yield _on_one_line(f"{place}: {finding.verdict}: {shown}: {_reason(finding)}")
        if finding.kind != "claim":
            yield f"    {_context(checked.text, start, start + len(finding.text))}"


def summary_line(checked: Checked) -> str:
    """Return the count of each verdict, and what was not checked."""
    counts = Counter(finding.verdict for finding in checked.audit)
    tally = f"{counts['failed']} failed, {counts['untraced']} untraced, {counts['ok']} ok"
    if checked.journal:
        return f"{tally}. A model judged the claims, for {dollars(checked.cost_usd)}."
    return f"{tally}. Only figures and quotations were checked."


def _paragraph_starts(structure: Structure) -> list[int]:
    """Return where each paragraph of the body starts. A table counts as one.

    The readers write a paragraph, a heading or a list item as one line.
    """
    starts = []
    for line in _LINE.finditer(structure.text):
        table = structure.table_at(line.start())
        is_later_row = table is not None and table.start < line.start()
        is_added = NOTICE.fullmatch(line[0]) or _ASIDE.match(line[0])
        if line[0].strip() and not is_later_row and not is_added:
            starts.append(line.start())
    return starts


def _reason(finding: Finding) -> str:
    """Return why a finding is a problem, with its source and page unless the reason has them."""
    reason = finding.why
    where = [finding.source] if finding.source not in reason else []
    if finding.page and f"page {finding.page}" not in reason:
        where.append(f"page {finding.page}")
    return f"{reason} ({', '.join(where)})" if where else reason


def _context(text: str, start: int, end: int) -> str:
    """Return a span of the text with the nearest words on its line."""
    before = text[max(start - CONTEXT_CHARS, 0) : start].rpartition("\n")[2]
    after = text[end : end + CONTEXT_CHARS].partition("\n")[0]
    if len(before) == CONTEXT_CHARS:
        before = f"…{before.split(' ', 1)[-1]}"
    if len(after) == CONTEXT_CHARS:
        after = f"{after.rsplit(' ', 1)[0]}…"
    return _on_one_line(before + _shortened(text[start:end]) + after)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_SHOWN_CHARS else f"{text[: MAX_SHOWN_CHARS - 1]}…"


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
