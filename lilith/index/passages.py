"""Cutting a text into the passages that a search ranks, and into search terms."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import Stemmer

from lilith.core.words import STOP_WORDS_BY_LANGUAGE, UNSEGMENTED, split_words
from lilith.documents.structure import MAX_TITLE_CHARS, OCR_NOTICE, Section, Structure, TextPosition

PAGE_CHARS = 6_000  # nearly every printed page is one passage
SECTION_CHARS = 2_000
MIN_SECTION_CHARS = 200  # a shorter one goes with the next
TOP_LINES = 6
TOP_CHARS = 250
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
    heading: str = ""  # its section's heading and notice of OCR, unless it begins with them
    columns: str = ""  # the headings of the table in which the passage begins

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def in_context(self) -> str:
        """Return the text, after the heading and the table's head that explain it."""
        return "\n".join(filter(None, (self.heading, self.columns, self.text)))


def split_passages(text: str, size: int | None = None) -> Iterator[tuple[Passage, str]]:
    """Yield each passage of a text, with the titles that say what it is about."""
    structure = Structure(text)
    for place, end in _section_spans(structure):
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
            context = [heading] if start > place.start else []
            if context and structure.recognised_by(start) == "OCR":
                context.append(OCR_NOTICE)
            passage = Passage(
                start,
                place.page,
                place.member,
                place.member_start,
                text[start:stop],
                "\n".join(context).strip(),
                structure.table_head_at(start),
            )
            lines = passage.text.split("\n")
            titles = (line for line in lines if line.startswith("##") or is_title(line))
            columns = passage.columns if " | " in passage.columns else ""  # tabs are less sure
            yield passage, "\n".join([place.member, *above, columns, *titles])


def _section_spans(structure: Structure) -> Iterator[tuple[Section, int]]:
    """Yield each page or section with its end. A short section is joined to the next."""
    current = Section()
    for place in structure.sections:
        is_long = place.start - current.start >= MIN_SECTION_CHARS
        ends_section = is_long and not place.page
        if place.opens or ends_section or not place.start:
            if place.start > current.start:
                yield current, place.start
            current = place
    if structure.text:
        yield current, len(structure.text)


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
