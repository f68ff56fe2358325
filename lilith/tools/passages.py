"""Finding the passages of a text that best fit a query, and saying where they are."""

import heapq
import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

PASSAGE_CHARS = 700
TABLE_CHARS = 4000
MIN_PASSAGES, MAX_PASSAGES = 10, 100
MAX_TERMS = 40
PLACE_CHARS = 100
HEADING = re.compile(r"^#{1,6} (.+)", re.MULTILINE)
TABLE_ROWS = re.compile(r"(?:\|.*(?:\n|\Z))*")
ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters: no spaces part their words.
UNSPACED = re.compile("([\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+)")
THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")

Span = tuple[int, int]


class Places:
    """The page, slide, sheet or heading, and the archive's file, that an offset falls in."""

    def __init__(self, text: str, last: int) -> None:
        self.text = text
        self.starts, self.names = [0], [""]
        file = ""
        for heading in HEADING.finditer(text, 0, last + PLACE_CHARS):
            name = heading[1][:PLACE_CHARS]
            if heading[0].startswith("# File ") and text.startswith("Archive of "):
                file, name = name, ""
            self.starts.append(heading.start())
            self.names.append(" > ".join(filter(None, (file, name))))

    def describe(self, offset: int) -> str:
        name = self.names[bisect_right(self.starts, offset) - 1]
        line = self.text.count("\n", 0, offset) + 1
        return f"under: {name}" if name else f"line {line}"


def search(text: str, query: str, offset: int, room: int) -> str:
    terms = _terms(query)
    spans = list(_passages(text, offset))
    scores, found = _scores(text, spans, terms, _fold(query))
    if not scores:
        return f"[No passage has any word of the query. The text has {len(text):,} characters.]"
    count = min(max(room // (2 * PASSAGE_CHARS), MIN_PASSAGES), MAX_PASSAGES)
    best = heapq.nlargest(count, scores, scores.__getitem__)
    places = Places(text, spans[max(best)][0])
    parts: list[str] = []
    shown: list[Span] = []
    for start, end in (spans[index] for index in best):
        if any(first <= start and end <= last for first, last in shown):
            continue
        end = _with_rows(text, start, end, min(room, TABLE_CHARS))
        shown.append((start, end))
        part = f"[offset {start}, {places.describe(start)}]\n{_table_head(text, start)}"
        part += text[start : min(end, start + room)].strip("\n")
        if text.startswith("\n| ", end - 1) and part.endswith("|"):
            part += f"\n[The table goes on at offset {end}.]"
        if parts and len(part) > room:
            break
        parts.append(part)
        room = max(0, room - len(part))
    absent = ", ".join(term for term in terms if term not in found)
    opening = (
        f"[The best {len(parts)} of {len(scores):,} matching passages, in {len(text):,} characters."
        f"{f' Not found: {absent}.' if absent else ''} Read on from one with its offset.]"
    )
    return "\n\n".join([opening, *parts])


def _fold(text: str) -> str:
    """Without the differences of case, accent, width and spacing that a search should ignore."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return THOUSANDS.sub("", " ".join(text.casefold().split()))


def _terms(query: str) -> list[str]:
    """Words, and pairs of characters where a script has no spaces; else the query as it is."""
    folded = _fold(query)
    terms = []
    for is_word, letters in groupby(folded, lambda c: unicodedata.category(c)[0] in "LMN"):
        for piece in filter(None, UNSPACED.split("".join(letters)) if is_word else ()):
            pairs = list(map("".join, pairwise(piece))) if UNSPACED.match(piece) else []
            terms += pairs or [piece]
    return list(dict.fromkeys(terms))[:MAX_TERMS] or [folded]


def _pattern(term: str) -> re.Pattern[str]:
    """A number or a short word matches whole, and a longer word with any ending."""
    stem = re.escape(re.sub(r"(?<=[a-z]{4})(?:ies|es|s|ed|ing|y)$", "", term))
    if term.isdigit():
        return re.compile(rf"{stem}(?<!\d{stem})(?!\d)")
    if term.isascii() and term.isalnum():
        return re.compile(rf"{stem}(?<![a-z]{stem})" + "s?(?![a-z])" * (len(term) < 4))
    return re.compile(stem)


def _passages(text: str, start: int) -> Iterator[Span]:
    """Stretches that end at a line's end where they can, and never run past a heading."""
    while start < len(text):
        end = start + PASSAGE_CHARS
        if heading := HEADING.search(text, start + 1, end + len("###### x")):
            end = heading.start()
        elif end < len(text):
            cuts = (text.rfind(mark, start + PASSAGE_CHARS // 4, end) for mark in ("\n", ". ", " "))
            end = next((cut + 1 for cut in cuts if cut >= 0), end)
        yield start, min(end, len(text))
        start = end


def _scores(
    text: str, spans: list[Span], terms: list[str], phrase: str
) -> tuple[dict[int, float], Counter[str]]:
    """BM25 for passages of one length, doubled for the exact phrase; and each term's passages."""
    patterns = {term: _pattern(term) for term in terms}
    matches, exact = {}, set()
    for index, (start, end) in enumerate(spans):
        passage = _fold(text[start:end])
        if counts := {
            t: n for t, pattern in patterns.items() if (n := len(pattern.findall(passage)))
        }:
            matches[index] = counts
            if phrase in passage:
                exact.add(index)
    found = Counter(term for counts in matches.values() for term in counts)
    rarity = {term: math.log(1 + (len(spans) - n + 0.5) / (n + 0.5)) for term, n in found.items()}
    scores = {
        index: sum(rarity[term] * n / (n + 0.5) for term, n in counts.items())
        * (1 + (index in exact))
        for index, counts in matches.items()
    }
    return scores, found


def _with_rows(text: str, start: int, end: int, room: int) -> int:
    """A passage that opens a table takes its rows too: the words sought are in its title."""
    opening = text.rfind("\n| --- |", start, end + len("| --- |"))
    rows = TABLE_ROWS.match(text, opening + 1, start + room + 1) if opening >= 0 else None
    if not rows:
        return end
    is_cut = rows.end() > start + room
    return max(end, text.rfind("\n", start, rows.end() - 1) + 1 if is_cut else rows.end())


def _table_head(text: str, start: int) -> str:
    """The first lines of the table that a passage starts in, which name its columns."""
    if " | " not in text[start : start + PASSAGE_CHARS].partition("\n")[0]:
        return ""
    top = max(text.rfind("\n\n", 0, start), 0)
    lines = text[top : min(start, top + PASSAGE_CHARS)].split("\n")[:-1]
    head = [line for line in lines if " | " in line][:2]
    return "\n".join([*head, "…\n"]) if head else ""
