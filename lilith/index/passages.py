"""Cutting a text into the passages that a search ranks."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import Stemmer

# MERGED places: The headings of a reader's text, and the page and inner file that each one falls in.

MAX_TITLE_CHARS = 100
# A fenced block is matched so that the comments in it are passed over.
LANDMARK = re.compile(
    r"^(?:(?P<hashes>#{1,6}) (?P<title>.+)"
    r"|- (?P<listed>.+) \([\d,]+ bytes?\b.*"
    r"|```.*\n(?:(?!```|## Page \d|# File ).*\n)*+```)",
    re.MULTILINE,
)
PAGE_MARK = re.compile(r"## (?:Page|Slide) (\d{1,9})\b")


@dataclass(frozen=True)
class Spot:
    start: int = 0
    page: int | None = None
    member: str = ""  # the path of a file inside an archive or a mail
    member_start: int = 0

    def path_from(self, path: str) -> str:
        return f"{path}/{self.member}" if self.member else path

    def address(self, path: str) -> str:
        """In the terms in which read_file goes there."""
        name, offset = " ".join(self.path_from(path).splitlines()), self.start - self.member_start
        if self.page:
            return f"{name}, page {self.page}"
        return f"{name}, offset {offset}" if offset > 0 else name


@dataclass(frozen=True)
class Place(Spot):
    """What holds from a heading to the next one."""

    level: int = 0  # of the heading; 0 before the first
    trail: tuple[tuple[int, str], ...] = ()  # the level and title of it and of those above it
    opens: bool = True  # whether a page or a member begins here
    chapter: str = ""  # the last heading on an earlier page, which still holds on this one

    @property
    def title(self) -> str:
        return self.trail[-1][1] if self.trail else ""

    @property
    def name(self) -> str:
        page = f"Page {self.page}" if self.page and not self.opens else ""
        return " > ".join(filter(None, (self.member, page, self.title, self.chapter)))


def places(text: str) -> Iterator[Place]:
    yield (place := Place())
    holders: list[tuple[str, set[str]]] = [("", set())]  # each open file, and what it has listed
    for found in LANDMARK.finditer(text):
        if found["listed"]:
            holders[-1][1].add(found["listed"])
        elif found["title"]:
            if member := _enter(holders, found[0]):
                place = Place(found.start(), None, member, found.end() + 1, level=1)
            elif place.page and len(found["hashes"]) < 3 and not PAGE_MARK.match(found[0]):
                continue  # on a page, such a line is the page's own text
            else:
                place = _under(place, found)
            yield place


def _enter(holders: list[tuple[str, set[str]]], line: str) -> str | None:
    """The path of the inner file that this heading opens, if it opens one."""
    name = line.removeprefix("# File ")
    for depth, (holder, listed) in reversed(list(enumerate(holders))):
        if name in listed:
            listed.remove(name)
            holders[depth + 1 :] = [(f"{holder}/{name}".lstrip("/"), set())]
            return holders[-1][0]
    return None


def _under(before: Place, heading: re.Match[str]) -> Place:
    level, mark = len(heading["hashes"]), PAGE_MARK.match(heading[0])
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


class Places:
    """Says where the offsets of one text are."""

    def __init__(self, text: str) -> None:
        self.text, self.all = text, list(places(text))

    def at(self, offset: int) -> Place:
        return self.all[bisect_right(self.all, offset, key=lambda place: place.start) - 1]

    def describe(self, offset: int) -> str:
        if name := self.at(offset).name:
            return f"under: {name}"
        line = self.text.count("\n", 0, offset) + 1
        return f"line {line}"


def is_title(line: str) -> bool:
    """Whether a line that has no markup looks like a heading or a caption."""
    if len(line) > MAX_TITLE_CHARS or "\t" in line or line.rstrip().endswith((".", ",", ";")):
        return False
    long_words = [word for word in line.split() if len(word) > 3 and word[0].isalpha()]
    return bool(long_words) and all(word[0].isupper() for word in long_words)


# MERGED passages: Cutting a text into the passages that a search ranks.

PAGE_CHARS = 6_000  # nearly every printed page is one passage
SECTION_CHARS = 2_000
MIN_SECTION_CHARS = 200  # a shorter one goes with the next
TOP_LINES, TOP_CHARS = 6, 250
HEAD_CHARS = 700
BREAKS = ("\n\n", ".\n", "\n", ". ", "。", " ")  # the best first


@dataclass(frozen=True)
class Passage(Spot):
    """A text's passages, joined in order, are that text."""

    text: str = ""
    heading: str = ""  # the heading's line, where the passage does not begin with it
    columns: str = ""  # the first lines of the table in which the passage begins

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def in_context(self) -> str:
        return "\n".join(filter(None, (self.heading, self.columns, self.text)))


def split(text: str, size: int | None = None) -> Iterator[tuple[Passage, str]]:
    """Each passage, with the titles that say what it is about."""
    block = 0  # where the latest paragraph or table begins
    for place, end in _sections(text):
        opening = text[place.start : min(end, place.start + 2 * TOP_CHARS)]
        heading, _, rest = opening.partition("\n") if place.level else ("", "", opening)
        above = [title for _, title in place.trail]
        if place.page:  # the title of a page is among its first lines
            above.append("\n".join([*filter(None, rest.split("\n"))][:TOP_LINES])[:TOP_CHARS])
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


def _sections(text: str) -> Iterator[tuple[Place, int]]:
    """Each page, or stretch under a heading, with its end."""
    current = Place()
    for place in places(text):
        is_long = place.start - current.start >= MIN_SECTION_CHARS
        if place.opens or (is_long and not place.page) or not place.start:
            if place.start > current.start:
                yield current, place.start
            current = place
    if text:
        yield current, len(text)


def _pieces(text: str, start: int, end: int, room: int) -> Iterator[tuple[int, int]]:
    """Stretches of like length, which end with a paragraph, a line or a sentence if they can."""
    while (left := end - start) > room:
        limit = start + (room if left > 2 * room else min(room, left * 2 // 3))
        cuts = ((text.rfind(mark, start + room // 4, limit), mark) for mark in BREAKS)
        stop = next((cut + len(mark) for cut, mark in cuts if cut >= 0), limit)
        yield start, stop
        start = stop
    yield start, end


def is_row(line: str) -> bool:
    return " | " in line or "\t" in line.lstrip()


def _table_head(text: str, top: int, start: int) -> str:
    """The first lines of the table that goes on at `start`, which name its columns."""
    if " | " not in text[start : start + HEAD_CHARS].partition("\n")[0]:
        return ""
    lines = text[top : min(start, top + HEAD_CHARS)].split("\n")[:-1]
    return "\n".join([line for line in lines if " | " in line][:2])


# MERGED terms: Text as search terms: without case, accents and endings, in any script.

# Thai, Lao, Tibetan, Burmese, Khmer, kana, Chinese characters and Hangul. Spaces do not part
# their words, or not from their endings.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3"
INDIC = "\u0900-\u0963\u0970-\u0dff"  # their vowel signs are no letters to `re`
WORD = re.compile(rf"\d+|[{UNSPACED}]+|[{INDIC}]+|[^\W\d_{UNSPACED}]+")
IS_UNSPACED = re.compile(f"[{UNSPACED}]")
# Accents, but for that of the Russian й, vowel points, and characters that do not show.
MARKS = re.compile("(?<!и)\u0306|[\u0300-\u0305\u0307-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640"
                   "\u064b-\u065f\u00ad\u200c\u200d\u2060]")  # fmt: skip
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
# Words that say nothing of a subject. They also tell the languages in Latin letters apart.
COMMON = {
    language: frozenset(words.split())
    for language, words in {
        ENGLISH: """a about an and any are as at be been but by can could did do does for from had
            has have how i if in into is it its many me much my no not of on or our please s should
            so such than that the their them then there these they this those to us was we were what
            when where which who whom whose why will with would you your""",
        "german": "der die das und ist von mit den dem des ein eine nicht im zu auf fur wie wurde",
        "french": "le la les et est des du de un une dans pour que qui sur au aux ont sont quel",
        "spanish": "el la los las y es de del un una en para que por con se cual como fue",
        "italian": "il la le gli e di del della un una che per con sono nel dei quale",
        "portuguese": "o os as e de do da dos das um uma em para que com nao foi qual",
        "dutch": "de het een en van is dat op te voor met zijn niet werd hoe",
        "swedish": "och att det som en ett av ar pa for med till inte har",
        "danish": "og at det som en et af er pa for med til ikke har",
        "finnish": "ja on ei oli etta se ovat myos kun tai mutta",
        "turkish": "ve bir bu ile icin da de olarak daha cok",
    }.items()
}


def fold(text: str) -> str:
    """Without the differences of case, accent and width that a search should ignore."""
    if not text.isascii():
        bare = MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", bare)
        for letter, plain in PLAIN_LETTERS.items():
            text = text.replace(letter, plain)
    return THOUSANDS.sub("", text.lower())


def words(text: str) -> list[str]:
    """Runs of letters or of digits. Where a script has no spaces, each character is a word."""
    found = WORD.findall(folded := fold(text))
    if not IS_UNSPACED.search(folded):
        return found
    return [one for word in found for one in (word if IS_UNSPACED.match(word) else [word])]


def language_of(text: str) -> str:
    """The language of a text's words in Latin letters; English where nothing tells."""
    counts = Counter(words(text[:SAMPLE_CHARS]))
    return max(COMMON, key=lambda language: sum(counts[word] for word in COMMON[language]))


@lru_cache(maxsize=1 << 16)
def stem(word: str, language: str) -> str:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    # A stemmer keeps state, so threads cannot share one. Making one costs next to nothing.
    stemmer = Stemmer.Stemmer(BY_SCRIPT.get(script, language), 0)
    return str(stemmer.stemWord(word[:MAX_WORD_CHARS])) or word


def terms(text: str, language: str) -> list[str]:
    return [stem(word, language) for word in words(text)]
