"""Giving a source line to each quote in a row's reply that names no source."""

import re
from collections.abc import Sequence
from itertools import count

from lilith.audit.source_lines import cut_at_quotes, split_sources
from lilith.audit.statements import MARKER
from lilith.cells.columns import Column
from lilith.cells.entries import find_entries

# What sets a quote apart from the value before it: a bracket after a space, a stop or a dash.
_APART = re.compile(r"\s\([^()]*+$|(?:[,;:–—]|\s-)$")
_NAMELESS_LINE = re.compile(r'^\[\d{1,3}\]:? ?(?=["“])', re.M)


def with_source_lines(reply: str, columns: Sequence[Column], document: str) -> str:
    """Return a row's reply with a marker and a source line for each quote that lacks them.

    A row has one document, so `Law: Ohio (from "the laws of Ohio")` needs to name no source.
    """
    reply = _NAMELESS_LINE.sub(lambda marker: f"{marker[0]} {document} ", reply)
    known = [quote.number or 0 for quote in split_sources(reply)[1]]
    numbers = count(max(known, default=0) + 1)
    pieces, sources, done = [], [], 0
    for entry in sorted(find_entries(reply, columns).values(), key=lambda entry: entry.start):
        is_cited = not set(entry.numbers(known)).isdisjoint(known)
        value, quote = _value_and_quote(entry.written)
        if quote and not is_cited and not entry.is_not_stated:
            number = next(numbers)
            pieces += [reply[done : entry.start], f"{value} [{number}]"]
            sources.append(f'\n[{number}] {document} "{quote}"')
            done = entry.start + len(entry.written)
    return "".join([*pieces, reply[done:], "\n" if sources else "", *sources])


def _value_and_quote(written: str) -> tuple[str, str | None]:
    """Split a cell into its value and the quote that ends it, if it has one."""
    before, quote, after = cut_at_quotes(MARKER.sub(",", written))
    if not quote or after.strip(" .,)*_"):
        return written, None
    before = before.rstrip()
    if not before:
        return quote, quote
    if apart := _APART.search(before):
        return before[: apart.start()].rstrip(" ,"), quote
    return written, None
