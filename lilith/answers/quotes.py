"""Whether a quote stands in a text."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, islice

from lilith.answers.words import TOKEN, plain, without_markup, without_notes

CONTEXT_CHARS = 200
MAX_COMPARED_CHARS = 20_000_000  # bounds the search among near misses in a repetitive text

_ELLIPSIS = re.compile(r"\.(?: ?\.){2,}|…")


def find_quote(quote: str, text: str) -> str | None:
    """The passage around the quote, if its words, numbers and symbols stand in the text.

    White space, punctuation, markup and letter case do not count, and an ellipsis may skip text.
    """
    tried = set()
    for quoted, read in _readings(quote, text):
        if (quoted, read) in tried or not any(map(str.isalnum, quoted)):
            continue
        tried.add((quoted, read))
        read = plain(read)
        parts = ["".join(_tokens(plain(part))) for part in _ELLIPSIS.split(quoted)]
        if places := _locate([part for part in parts if part], _tokens(read)):
            return _passage(read, places)
    return None


def _readings(quote: str, text: str) -> Iterator[tuple[str, str]]:
    """Notes are never dropped on both sides at once, or [1] would stand for [2]."""
    bare_quote, bare_text = without_markup(quote), without_markup(text)
    yield bare_quote, bare_text
    yield bare_quote, without_markup(without_notes(text))
    yield without_markup(without_notes(quote)), bare_text
    if re.search(r"[<>=\\]", quote):  # it may quote the markup itself
        yield quote, text


def _tokens(text: str) -> list[str]:
    """Numbers are fenced, so that 1 and 5 do not run together as words may."""
    return [f"({t})" if t[-1].isdecimal() else t.casefold() for t in TOKEN.findall(text)]


def _locate(parts: list[str], tokens: list[str]) -> list[range]:
    """The tokens that each part covers, in order; nothing if a part is missing."""
    joined = "".join(tokens)
    edges = list(accumulate(map(len, tokens), initial=0))
    places: list[range] = []
    for part in parts:
        place = _find_whole(part, joined, edges, places[-1].stop if places else 0)
        if place is None:
            return []
        places.append(place)
    return places


def _find_whole(part: str, joined: str, edges: list[int], first: int) -> range | None:
    """The first match, from token `first` on, that cuts no token at either end."""
    for _ in range(1 + MAX_COMPARED_CHARS // len(part)):
        start = joined.find(part, edges[first])
        if start < 0:
            break
        first, stop = bisect_left(edges, start), bisect_left(edges, start + len(part))
        if edges[first] == start:
            if edges[stop] == start + len(part):
                return range(first, stop)
            first += 1
    return None


def _passage(text: str, places: list[range]) -> str:
    ends = {index for place in places for index in (place[0], place[-1])}
    tokens = islice(TOKEN.finditer(text), places[-1].stop)
    spans = {index: token.span() for index, token in enumerate(tokens) if index in ends}
    windows: list[tuple[int, int]] = []
    for place in places:
        start = max(0, spans[place[0]][0] - CONTEXT_CHARS)
        if windows and start <= windows[-1][1]:
            start = windows.pop()[0]
        windows.append((start, spans[place[-1]][1] + CONTEXT_CHARS))
    return " … ".join(" ".join(text[start:stop].split()) for start, stop in windows)
