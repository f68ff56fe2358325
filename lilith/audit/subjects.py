"""Telling when an answer gives one document's figure as that of another document's subject."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from lilith.audit.descriptions import Description, Words, naming_words
from lilith.audit.evidence import Evidence, Reading
from lilith.audit.periods import periods_in
from lilith.audit.quotes import SAMPLE_CHARS
from lilith.audit.text import NUMERAL
from lilith.audit.values import SourceValue
from lilith.core.urls import is_web
from lilith.documents.structure import NOTICE, PAGE_MARK

TITLE_CHARS = 150
OPENING_CHARS = 1200
MIN_RECURRENCE = 4  # of a subject that only the opening names
MAX_RECURRING_NAMES = 3
CHARS_PER_MENTION = 15_000  # of such a subject, at most
FEW_DOCUMENTS = 4  # among which a sentence need not say which one it is about
MAX_TITLE_WORDS = 14
MIN_PREFIX_CHARS = 5
NEARBY_CHARS = 1500  # within which a source may itself name what a value is about
MENTIONS_OF_SUBJECT = 5  # times as many as of a name that a document is not about

_NAME = re.compile(r"[^\W_]*[^\W\d_][^\W_]*")


@dataclass(frozen=True)
class _Subject:
    """What a document is about, as its name, its title and its opening say."""

    document: str
    names: Words  # which may be proper names
    words: Words  # all of them
    opening: Words  # of its text, if that was read


class Subjects:
    """What the run's documents are about, by their names, titles and openings."""

    def __init__(self, evidence: Evidence, answer: str) -> None:
        self._evidence = evidence
        self._answer = f"{answer}\n{evidence.question}"
        self._subjects: dict[Reading, _Subject] = {}
        self._mentions: dict[tuple[Reading, str], list[str]] = {}

    def mismatch(self, said: Description, value: SourceValue) -> str | None:
        """Return why a value's document is not about what the answer names, or None."""
        if said.is_baseline and not (said.has_own_name or said.role or said.periods):
            return None  # "9% against 7%" may be another subject's
        own = self._subject(value.reading)
        for phrase in said.context:
            names = {self._in_full(name): each for name, each in _capitalised(phrase).items()}
            for name in names.keys() - own.words:
                for other in self._by_name.get(name, ()):
                    if self._contrast(own, other, name, value, names):
                        source = f"{value.shown} is from {own.document}"
                        return f"{source}, which is not about {names[name]}."
            if names.keys() & own.names and not names.keys() <= self._shared(own):
                return None
        return None

    def is_meant(self, said: Description, reading: Reading) -> bool:
        """Return whether a description names a document's subject, or need not name one."""
        own = self._subject(reading)
        named = {self._in_full(name) for phrase in said.context for name in _capitalised(phrase)}
        if named & own.names - self._shared(own):
            return True
        others = self._by_name.keys() - own.words
        return len(self._evidence.documents) < FEW_DOCUMENTS and not named & others

    def is_name(self, word: str) -> bool:
        """Return whether a word names a document's subject, as "3M" may."""
        return word.casefold() in self._by_name

    def mismatch_of_all(self, said: Description, values: Sequence[SourceValue]) -> str | None:
        """Return why none of the values behind a result is about what the answer names, or None."""
        mismatches = [self.mismatch(said, value) for value in values]
        return mismatches[0] if mismatches and all(mismatches) else None

    def _subject(self, reading: Reading) -> _Subject:
        if reading not in self._subjects:
            self._subjects[reading] = _subject_of(reading.name, reading.text.raw[:SAMPLE_CHARS])
        return self._subjects[reading]

    @cached_property
    def _by_name(self) -> dict[str, list[_Subject]]:
        documents = {name: _subject_of(name, "") for name in self._evidence.documents}
        documents |= {reading.name: self._subject(reading) for reading in self._evidence.readings}
        subjects: dict[str, list[_Subject]] = {}
        for subject in documents.values():
            for name in subject.names:
                subjects.setdefault(name, []).append(subject)
        return subjects

    def _in_full(self, name: str) -> str:
        """Return the subject's name that a word begins, as "Rolls" begins ROLLSROYCE."""
        if len(name) < MIN_PREFIX_CHARS or name in self._by_name:
            return name
        longer = [each for each in self._by_name if each.startswith(name)]
        is_plural = len(longer) == 1 and len(longer[0]) - len(name) < 4
        return longer[0] if len(longer) == 1 and not is_plural else name

    def _shared(self, own: _Subject) -> Words:
        """Return the words of a subject that other documents have too, such as "Report"."""
        return frozenset(name for name in own.names if len(self._by_name.get(name, ())) > 1)

    def _contrast(
        self, own: _Subject, other: _Subject, name: str, value: SourceValue, said: Collection[str]
    ) -> bool:
        """Return whether two documents are about different things, of which `name` is the other."""
        reading = value.reading
        own_names = [each for each in own.names - other.words if self._is_proper(each, reading)]
        if not self._is_proper(name, reading) or not own_names or set(own_names) & set(said):
            return False
        nearby = reading.text.text[
            max(0, value.offset - NEARBY_CHARS) : value.offset + NEARBY_CHARS
        ]
        if name in _capitalised(f"{nearby}\n{value.passage}"):
            return False
        most = max(len(self._mentioned(each, reading)) for each in own_names)
        if MENTIONS_OF_SUBJECT * len(self._mentioned(name, reading)) > most:
            return False
        # Two reports of one kind share a part of their names, or most of their first words.
        are_alike = bool(own.words & other.words) or 2 * len(own.opening & other.opening) > len(
            own.opening
        )
        text = f"{self._answer}\n{reading.text.text}"
        return are_alike or any(_is_used_as_name(each, text) for each in own_names)

    def _is_proper(self, name: str, reading: Reading) -> bool:
        """Return whether a word is hardly ever in lower case, in the answer or in a source."""
        found = [*self._mentioned(name, reading), *_mentions(name, self._answer)]
        return 5 * sum(map(str.islower, found)) <= len(found)

    def _mentioned(self, name: str, reading: Reading) -> list[str]:
        if (reading, name) not in self._mentions:
            self._mentions[reading, name] = _mentions(name, reading.text.text)
        return self._mentions[reading, name]


def _subject_of(document: str, text: str) -> _Subject:
    stem = "" if is_web(document) else str(PurePosixPath(document).stem)
    opening = NOTICE.sub("", text[: 3 * TITLE_CHARS]).strip()[:TITLE_CHARS]
    title = re.split(r"\n|\. |\t| \| ", opening.lstrip("# ").removeprefix("Title: "))[0]
    if len(title.split()) > MAX_TITLE_WORDS or "?" in title:  # a sentence, and no title
        title = ""
    in_name = frozenset(_NAME.findall(stem.casefold()))
    in_name |= _recurring_names(text)
    names = frozenset(
        name for name in in_name | _capitalised(title).keys() if naming_words(name.upper())
    )
    return _Subject(
        document,
        names,
        in_name | frozenset(_NAME.findall(title.casefold())),
        naming_words(NUMERAL.sub("", opening)),
    )


def _recurring_names(text: str) -> Words:
    """Return the names in a text's opening that it goes on using, as a report does its firm's."""
    if len(text) < MIN_RECURRENCE * OPENING_CHARS:
        return frozenset()
    counts = Counter(_NAME.findall(PAGE_MARK.sub("", text)))
    fewest = max(MIN_RECURRENCE, len(text) // CHARS_PER_MENTION)
    names: Counter[str] = Counter()
    for name in _capitalised(text[:OPENING_CHARS]):
        as_name = sum(counts[each] for each in {name.title(), name.upper()})
        is_proper = MENTIONS_OF_SUBJECT * counts[name] <= as_name and not periods_in(name.title())
        if as_name >= fewest and is_proper:
            names[name] = as_name
    return frozenset(name for name, _ in names.most_common(MAX_RECURRING_NAMES))


def _capitalised(text: str) -> dict[str, str]:
    """Return a text's capitalised words by their lower case, and each pair of them run together."""
    names = {}
    previous = ""
    for word in _NAME.findall(text):
        if word.islower() or len(word) < 2:
            previous = ""
            continue
        names[word.casefold()] = word
        if previous:
            names[f"{previous}{word}".casefold()] = f"{previous} {word}"
        previous = word
    return names


def _mentions(name: str, text: str) -> list[str]:
    return re.findall(rf"(?<![\w./]){re.escape(name)}(?![\w/]|\.\w)", text, re.I)


def _is_used_as_name(name: str, text: str) -> bool:
    """Return whether a word is capitalised inside a sentence, or is said to own something."""
    word = f"(?i:{re.escape(name)})"
    return bool(re.search(rf"(?<=[a-z,] )(?=[A-Z]){word}\b|\b{word}['’]s\b", text))
