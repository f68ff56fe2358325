"""Cutting a text into sections, into the passages that a search ranks, and into search terms."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import Stemmer

from lilith.core.words import STOP_WORDS_BY_LANGUAGE, UNSEGMENTED, split_words

MAX_TITLE_CHARS = 100
# A fenced block is matched so that the comments in it are passed over.
LANDMARK = re.compile(
    r"^(?:(?P<hashes>#{1,6}) (?P<title>.+)"
    r"|- (?P<listed>.+) \([\d,]+ bytes?\b.*"
    r"|```.*\n(?:(?!```|## Page \d|# File ).*\n)*+```)",
    re.MULTILINE,
)
PAGE_MARK = re.compile(r"## (?:Page|Slide) (\d{1,9})\b")

PAGE_CHARS = 6_000  # nearly every printed page is one passage
SECTION_CHARS = 2_000
MIN_SECTION_CHARS = 200  # a shorter one goes with the next
TOP_LINES = 6
TOP_CHARS = 250
HEAD_CHARS = 700
BREAKS = ("\n\n", ".\n", "\n", ". ", "。", " ")  # the best first

_DIGITS = re.compile(r"\d+")
# Accents, but for that of the Russian й, vowel points, and characters that do not show.
MARKS = re.compile("(?<!и)\u0306|[\u0300-\u0305\u0307-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640"
                   "\u064b-\u065f\u00ad\u200c\u200d\u2060\ufe0f]")  # fmt: skip
PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
SAMPLE_CHARS = 20_000
MAX_WORD_CHARS = 40
ENGLISH = "english"
BY_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}


@dataclass(frozen=True)
class TextPosition:
    """An offset in a text, with the page and the inner file that it falls in."""

    start: int = 0
    page: int | None = None
    member: str = ""  # the path of a file inside an archive or a mail
    member_start: int = 0

    def path_from(self, path: str) -> str:
        """Return the path of the inner file, given that of the file that holds it."""
        return f"{path}/{self.member}" if self.member else path

    def address(self, path: str) -> str:
        """Return the position as the path, and the page or offset, that read_file takes."""
        name = " ".join(self.path_from(path).splitlines())
        offset = self.start - self.member_start
        if self.page:
            return f"{name}, page {self.page}"
        return f"{name}, offset {offset}" if offset > 0 else name


@dataclass(frozen=True)
class Section(TextPosition):
    """The part of a text from one heading to the next."""

    level: int = 0  # of the heading; 0 before the first
    trail: tuple[tuple[int, str], ...] = ()  # the level and title of it and of those above it
    opens: bool = True  # whether a page or a member begins here
    chapter: str = ""  # the last heading on an earlier page, which still holds on this one

    @property
    def title(self) -> str:
        return self.trail[-1][1] if self.trail else ""

    @property
    def name(self) -> str:
        """Return the section's name for a reader, such as "a.pdf > Page 3 > Results"."""
        page = f"Page {self.page}" if self.page and not self.opens else ""
        return " > ".join(filter(None, (self.member, page, self.title, self.chapter)))


def find_sections(text: str) -> Iterator[Section]:
    """Yield a text's sections in order, beginning with the one before the first heading."""
    place = Section()
    yield place
    holders: list[tuple[str, set[str]]] = [("", set())]  # each open file, and what it has listed
    for found in LANDMARK.finditer(text):
        if found["listed"]:
            holders[-1][1].add(found["listed"])
        elif found["title"]:
            if member := _open_member(holders, found[0]):
                place = Section(found.start(), None, member, found.end() + 1, level=1)
            elif place.page and len(found["hashes"]) < 3 and not PAGE_MARK.match(found[0]):
                continue  # on a page, such a line is the page's own text
            else:
                place = _section_under(place, found)
            yield place


def _open_member(holders: list[tuple[str, set[str]]], line: str) -> str | None:
    """Return the path of the inner file that this heading opens, if any, and note it as open."""
    name = line.removeprefix("# File ")
    for depth, (holder, listed) in reversed(list(enumerate(holders))):
        if name in listed:
            listed.remove(name)
            holders[depth + 1 :] = [(f"{holder}/{name}".lstrip("/"), set())]
            return holders[-1][0]
    return None


def _section_under(before: Section, heading: re.Match[str]) -> Section:
    """Return the section that a heading begins, given the section before it."""
    level = len(heading["hashes"])
    mark = PAGE_MARK.match(heading[0])
    above = (step for step in before.trail if step[0] < level)
    chapter = before.title if before.level > 2 else before.chapter
    return replace(
        before,
        start=heading.start(),
        level=level,
        trail=(*above, (level, heading["title"].strip()[:MAX_TITLE_CHARS])),
        page=int(mark[1]) if mark else before.page,
        opens=bool(mark),
        chapter=chapter if heading[0].startswith("## Page") else "",
    )


class SectionMap:
    """The sections of one text, for looking up where an offset is."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.all = list(find_sections(text))

    def at(self, offset: int) -> Section:
        """Return the section that holds an offset."""
        return self.all[bisect_right(self.all, offset, key=lambda place: place.start) - 1]

    def describe(self, offset: int) -> str:
        """Return the name of an offset's section, or its line number if that has no name."""
        if name := self.at(offset).name:
            return f"under: {name}"
        line = self.text.count("\n", 0, offset) + 1
        return f"line {line}"


def is_title(line: str) -> bool:
    """Return whether a line that has no markup looks like a heading or a caption."""
    if len(line) > MAX_TITLE_CHARS or "\t" in line or line.rstrip().endswith((".", ",", ";")):
        return False
    long_words = [word for word in line.split() if len(word) > 3 and word[0].isalpha()]
    return bool(long_words) and all(word[0].isupper() for word in long_words)


# Passages


@dataclass(frozen=True)
class Passage(TextPosition):
    """A piece of a text that a search ranks. Joined in order, the passages are the whole text."""

    text: str = ""
    heading: str = ""  # the heading's line, where the passage does not begin with it
    columns: str = ""  # the first lines of the table in which the passage begins

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def in_context(self) -> str:
        """Return the text, after the heading and the table's head that explain it."""
        return "\n".join(filter(None, (self.heading, self.columns, self.text)))


def split_passages(text: str, size: int | None = None) -> Iterator[tuple[Passage, str]]:
    """Yield each passage of a text, with the titles that say what it is about."""
    block = 0  # where the latest paragraph or table begins
    for place, end in _section_spans(text):
        opening = text[place.start : min(end, place.start + 2 * TOP_CHARS)]
        heading = ""
        if place.level:
            heading, _, opening = opening.partition("\n")
        above = [title for _, title in place.trail]
        if place.page:  # the title of a page is among its first lines
            top = list(filter(None, opening.split("\n")))[:TOP_LINES]
            above.append("\n".join(top)[:TOP_CHARS])
        room = size or (PAGE_CHARS if place.page else SECTION_CHARS)
        for start, stop in _pieces(text, place.start, end, room):
            passage = Passage(
                start,
                place.page,
                place.member,
                place.member_start,
                text[start:stop],
                heading if start > place.start else "",
                _table_head(text, block, start),
            )
            block = max(block, text.rfind("\n\n", start, stop + 1))
            lines = passage.text.split("\n")
            titles = (line for line in lines if line.startswith("##") or is_title(line))
            yield passage, "\n".join([place.member, *above, passage.columns, *titles])


def _section_spans(text: str) -> Iterator[tuple[Section, int]]:
    """Yield each page or section with its end. A short section is joined to the next."""
    current = Section()
    for place in find_sections(text):
        is_long = place.start - current.start >= MIN_SECTION_CHARS
        ends_section = is_long and not place.page
        if place.opens or ends_section or not place.start:
            if place.start > current.start:
                yield current, place.start
            current = place
    if text:
        yield current, len(text)


def _pieces(text: str, start: int, end: int, room: int) -> Iterator[tuple[int, int]]:
    """Yield spans of similar length and at most `room` characters, each cut at the best break."""
    while end - start > room:
        length = min(room, (end - start) * 2 // 3)  # so that the last piece is not tiny
        stop = _best_break(text, start + room // 4, start + length)
        yield start, stop
        start = stop
    yield start, end


def _best_break(text: str, start: int, end: int) -> int:
    """Return the offset after the best of BREAKS in this span, or the span's end."""
    for mark in BREAKS:
        found = text.rfind(mark, start, end)
        if found >= 0:
            return found + len(mark)
    return end


def is_row(line: str) -> bool:
    """Return whether a line is a row of a table."""
    return " | " in line or "\t" in line.lstrip()


def _table_head(text: str, top: int, start: int) -> str:
    """Return the first lines of the table that continues at `start`, which name its columns."""
    if " | " not in text[start : start + HEAD_CHARS].partition("\n")[0]:
        return ""
    lines = text[top : min(start, top + HEAD_CHARS)].split("\n")[:-1]
    return "\n".join([line for line in lines if " | " in line][:2])


# Search terms


def _fold(text: str) -> str:
    """Remove the differences of case, accent and width that a search should ignore."""
    if not text.isascii():
        bare = MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", bare)
        for letter, plain in PLAIN_LETTERS.items():
            text = text.replace(letter, plain)
    return THOUSANDS.sub("", text.lower())


def search_words(text: str) -> list[str]:
    """Return a text's folded words. A number, or a character of Chinese or Thai, is a word too."""
    text = _DIGITS.sub(r" \g<0> ", _fold(text))
    if not text.isascii():
        text = UNSEGMENTED.sub(lambda run: f" {' '.join(run[0])} ", text)
    return split_words(text)


def language_of(text: str) -> str:
    """Guess the language of a text in Latin letters by its stop words. The default is English."""
    counts = Counter(search_words(text[:SAMPLE_CHARS]))

    def stop_words_found(language: str) -> int:
        return sum(counts[word] for word in STOP_WORDS_BY_LANGUAGE[language])

    return max(STOP_WORDS_BY_LANGUAGE, key=stop_words_found)


@lru_cache(maxsize=1 << 16)
def stem(word: str, language: str) -> str:
    """Return a word without its ending. Its script, if not Latin, overrules `language`."""
    script = unicodedata.name(word[0], "").partition(" ")[0]
    # A stemmer keeps state, so threads cannot share one. Making one costs next to nothing.
    stemmer = Stemmer.Stemmer(BY_SCRIPT.get(script, language), 0)
    return str(stemmer.stemWord(word[:MAX_WORD_CHARS])) or word


def terms(text: str, language: str) -> list[str]:
    """Return the stems of a text's words, as the index stores them."""
    return [stem(word, language) for word in search_words(text)]
