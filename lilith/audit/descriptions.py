"""Reading what a sentence says each of its figures is: what it counts, when, and which way it moved.

An answer's sentences and a source's are read alike. Where the wording is unclear, a description
says less, so that it contradicts nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import Stemmer

from lilith.audit.figures import DATE, HEDGE, MONTHS, Figure, given_figures
from lilith.audit.text import SKIPPED_WORDS, Span, folded
from lilith.core.words import split_words, word_set

Words = frozenset[str]
Direction = Literal[-1, 0, 1]  # a fall, none that is stated, or a rise
Role = Literal["", "from", "to", "by"]  # as in "rose from 58 to 73, by 15"

MAX_WORDS_TO_VERB = 2  # that may stand between "rose" and the figure that it speaks of
MAX_CONTEXT = 12  # earlier phrases of one sentence

_RISE = re.compile(
    r"\b(?:rose|ris[ei]\w*|gr[eo]w\w*|increas\w+|up(?![ ]to\b)|higher|gained|climb\w*|jump\w*"
    r"|expand\w*|widen\w*|surg\w+|soar\w*)\b",
    re.I,
)
_FALL = re.compile(
    r"\b(?:f[ae]ll\w*|drop\w*|declin\w+|decreas\w+|down|lower|reduc\w+|shr[aiu]nk\w*|narrow[ei]\w+"
    r"|slip\w*|slid|dip\w*|plung\w+)\b",
    re.I,
)
_CHANGE = re.compile(
    r"\b(?:chang|differ|improv|worsen|add(?:ed|s|ing)|more\b|less\b|fewer)|Δ", re.I
)
# What follows one of these is only what the figure, or the subject, is compared with.
_COMPARED = r"from|since|than|against|versus|vs\.?|compared[ ](?:with|to)|relative[ ]to|unlike"
_BASELINE = re.compile(rf"\b(?:{_COMPARED})\b", re.I)
_BASE_YEAR = re.compile(
    rf"\b(?:{_COMPARED}|over|on)(?:[ ](?:in|the|fiscal|year|FY|@+))*[ ]?$", re.I
)
_YEAR_BEFORE = re.compile(
    r"\b(?:year[ -](?:earlier|before|ago)|(?:prior|previous)[ -]year)\b", re.I
)
_PAUSE = re.compile(r"[,;()—]|[ ]-[ ]|\b(?:but|while|whereas)\b", re.I)
_JOINT = re.compile(rf"\b(?:and|or|with|{_COMPARED.removeprefix('from|')})\b|\b(?:from|to)(?=\W*$)")
_NEW_THOUGHT = re.compile(r"\b(?:as|by|after|because|despite|due|thanks|which|that|when|to)\b|:")
_ROLE = re.compile(r"\b(from|to|by)\W*$", re.I)
_QUARTERS = {"first": "q1", "second": "q2", "third": "q3", "fourth": "q4"}
_QUARTER = re.compile(rf"\b({'|'.join(_QUARTERS)})[ -]quarter\b", re.I)
_NOT_WORDS = re.compile(
    r"['’]s\b|\((?:\d{1,2}|[a-z])\)|\[\^?\w{1,3}\]|(?:\b[FC]Y)?(?:1[89]|20)\d\d\b"
)
_ACRONYM = re.compile(r"(?<=\b[A-Z])&(?=[A-Z]\b)|(?<=\b[A-Z]{2})&(?=[A-Z]\b)")
_SPACED_YEAR = re.compile(r"\b[12](?: \d){3}\b")
# These may stand in a clause that names nothing, and so speaks of what was named before it.
_CONNECTIVES = """year years fiscal fy earlier prior previous before ago last compared against versus
    vs relative over about around roughly nearly almost approximately just only reach stood came
    end ended respectively per percent while whereas since between level time point points"""


@dataclass(frozen=True)
class Description:
    """What is said of one figure."""

    text: str = ""  # its clause
    words: Words = frozenset()  # all that are said of it
    lead: Words = frozenset()  # those right before it, which say what it is
    trail: Words = frozenset()  # and those right after it
    context: tuple[str, ...] = ()  # its own phrase, then the sentence's earlier ones going back
    has_own_name: bool = True  # or else `lead` comes from an earlier clause
    years: frozenset[int] = frozenset()
    has_own_years: bool = True  # or else they come from another clause
    base_years: frozenset[int] = frozenset()  # that it is compared with, as in "up from 2021"
    role: Role = ""
    is_baseline: bool = False  # it is what another figure is compared with
    direction: Direction = 0
    is_change: bool = False  # something is said to have changed, whichever way


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    if word in MONTHS:
        return f"month{MONTHS[word]}"
    return str(Stemmer.Stemmer("english", 0).stemWord(word))  # threads cannot share a stemmer


def word_list(text: str) -> list[str]:
    """Return the stems of the words that can tell one row or column from another, in order."""
    text = _ACRONYM.sub("", _NOT_WORDS.sub(" ", text))
    text = _QUARTER.sub(lambda found: _QUARTERS[found[1].lower()], text)
    stems = []
    for at, word in enumerate(split_words(text)):
        is_letter_name = at > 0 and len(word) == 1 and word.isupper()  # as in "Class A"
        if is_letter_name or word.casefold() not in SKIPPED_WORDS:
            stems.append(_stem(word.casefold()))
    return stems


@lru_cache(maxsize=1 << 12)
def words_of(text: str) -> Words:
    return frozenset(word_list(text))


PERIOD_WORDS = frozenset([*_QUARTERS.values(), *map(_stem, MONTHS)])
_NAMING_NOTHING = PERIOD_WORDS | frozenset(map(_stem, word_set(_CONNECTIVES)))


def naming_words(text: str) -> Words:
    """Return the words that could name a thing, without those of time, comparison and change."""
    return words_of(_FALL.sub(" ", _RISE.sub(" ", text))) - _NAMING_NOTHING


@lru_cache(maxsize=1 << 12)
def years_in(label: str) -> frozenset[int]:
    """Return the years that a heading or a row's label names."""
    label = _SPACED_YEAR.sub(lambda found: found[0].replace(" ", ""), label)
    years = [figure for figure in given_figures(label) if figure.kind == "year"]
    return frozenset(int(year.value) for year in years)


def direction_in(text: str) -> Direction:
    """Return whether a text speaks of a rise or of a fall, or 0 if of neither or both."""
    rises = bool(_RISE.search(text))
    if rises == bool(_FALL.search(text)):
        return 0
    return 1 if rises else -1


def speaks_of_change(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_RISE, _FALL, _CHANGE))


def describe(text: str, figures: Sequence[Figure], dates: Sequence[Figure]) -> list[Description]:
    """Return a description for each of a sentence's `figures`, which stand in order."""
    sentence = _Sentence(text, figures, dates)
    descriptions: list[Description] = []
    for figure, clause in zip(figures, sentence.clauses(), strict=True):
        own = sentence.describe(figure, clause)
        descriptions.append(_inherit(own, descriptions[-1]) if descriptions else own)
    return _with_shared_years(descriptions, sentence)


def describe_cell(own: Description, row_label: str, heading: str, caption: str) -> Description:
    """Return the description of a figure in the answer's own table, from its row and column."""
    labels = f"{row_label}, {heading}"
    years = own.years or years_in(heading) or years_in(row_label)
    return replace(
        own,
        words=own.words | words_of(labels) | words_of(caption),
        lead=words_of(DATE.sub(" ", labels)),
        trail=frozenset(),
        context=(labels, caption),
        years=years or years_in(caption),
        has_own_years=bool(years),
        direction=own.direction or direction_in(labels),
        is_change=own.is_change or speaks_of_change(labels) or len(years) > 1,
    )


class _Sentence:
    """A sentence that is cut into one clause for each figure."""

    def __init__(self, text: str, figures: Sequence[Figure], dates: Sequence[Figure]) -> None:
        self.figures = figures
        self.years = [date for date in dates if date.kind == "year"]
        text = folded(text)
        # Every character keeps its offset in both of these.
        self.plain = _masked(text, [*figures, *self.years], " ")
        marked = _masked(_masked(text, dates, "@"), figures, "#")
        self.marked = re.sub(r"(?<=@),(?= ?@)|\((?=#)(?=#+\))|(?<=#)\)(?=%)", " ", marked)

    def clauses(self) -> list[Span]:
        cuts = [self._cut(first.end, second.start) for first, second in pairwise(self.figures)]
        return list(pairwise([0, *cuts, len(self.marked)])) if self.figures else []

    def _cut(self, start: int, end: int) -> int:
        """Return where one figure's clause ends and the next one's begins."""
        end = self._before_hedge(start, end)
        if pause := _PAUSE.search(self.marked, start, end):
            return pause.start()
        joints = list(_JOINT.finditer(self.marked, start, end))
        if not joints:
            return start
        # In "for research and development and $5m", the last "and" is the one that joins clauses.
        ends_the_gap = not naming_words(self.plain[joints[-1].end() : end])
        is_second = len(joints) > 1 and naming_words(self.plain[start : joints[0].start()])
        if ends_the_gap and is_second:
            return joints[-1].start()
        return joints[0].start()

    def _before_hedge(self, earliest: int, start: int) -> int:
        """Return where a figure begins if a word such as "about" counts as a part of it."""
        hedge = HEDGE.search(self.marked, max(earliest, start - 24), start)
        return hedge.start() if hedge else start

    def describe(self, figure: Figure, clause: Span) -> Description:
        """Return what a figure's own clause says of it."""
        start, end = clause
        opening = self._before_hedge(start, figure.start)
        *earlier, before = self._phrases(start, opening)
        after = self._phrases(figure.end, end)[0]
        trail = _NEW_THOUGHT.split(_BASELINE.split(after)[0])[0]
        # Where no boundary is found, the words up to the next figure may belong to either.
        following = self.plain[figure.end :][:80] if end == figure.end else ""
        lead = before
        if not naming_words(before):  # as in "Net income, at $612m"
            lead = next(filter(naming_words, earlier), before)
        context = [phrase for phrase in reversed(earlier) if not _BASELINE.search(phrase)]
        role = _ROLE.search(self.marked, start, opening)
        if role and role[1] == "by" and not direction_in(" ".join(before.split()[-2:])):
            role = None  # "cut its debt by" may give an amount that was paid
        years, base_years = self._years(start, end, figure)
        looks_back = _BASELINE.search(before[-40:]) or _YEAR_BEFORE.search(f"{before} {after}")
        is_baseline = bool(looks_back) and not naming_words(_BASELINE.split(before)[0])
        return Description(
            text=self.plain[start:end],
            words=words_of(f"{self.plain[start:end]} {following}"),
            lead=words_of(lead),
            trail=words_of(trail),
            context=(f"{lead} , {trail}", *context[:MAX_CONTEXT]),
            has_own_name=bool(naming_words(f"{lead} {trail}")),
            years=years,
            base_years=base_years,
            role=_role(role[1].lower() if role else ""),
            is_baseline=is_baseline or (role is not None and role[1].lower() == "from"),
            direction=_direction(before, _PAUSE.split(after)[0]),
            is_change=speaks_of_change(self.plain[start:end]),
        )

    def _phrases(self, start: int, end: int) -> list[str]:
        """Return the words of a span, parted at its commas and brackets."""
        phrases = []
        for pause in _PAUSE.finditer(self.marked, start, end):
            phrases.append(self.plain[start : pause.start()])
            start = pause.end()
        return [*phrases, self.plain[start:end]]

    def _years(self, start: int, end: int, figure: Figure) -> tuple[frozenset[int], frozenset[int]]:
        """Return the years that a clause gives its figure, and those that it compares with."""
        own, base = set(), set()
        # Past a second pause, the clause has moved on, as in "$5m, its best result since 2019".
        pauses = [pause.start() for pause in _PAUSE.finditer(self.marked, figure.end, end)]
        for year in self.years:
            if not start <= year.start < end:
                continue
            is_base = _BASE_YEAR.search(self.marked, max(0, year.start - 50), year.start)
            is_aside = bool(pauses) and naming_words(self.plain[pauses[0] : year.start])
            if is_base:
                base.add(int(year.value))
            elif not is_aside:
                own.add(int(year.value))
        return frozenset(own), frozenset(base)


def _masked(text: str, figures: Sequence[Figure], mask: str) -> str:
    characters = list(text)
    for figure in figures:
        characters[figure.start : figure.end] = mask * (figure.end - figure.start)
    return "".join(characters)


def _role(word: str) -> Role:
    roles: tuple[Role, ...] = ("from", "to", "by")
    return next((role for role in roles if role == word), "")


def _direction(before: str, after: str) -> Direction:
    """Return the direction of the word that stands closest to a figure, if it is close enough."""
    moves = [*_RISE.finditer(before), *_FALL.finditer(before)]
    if moves:
        last = max(moves, key=lambda move: move.start())
        if len(naming_words(before[last.end() :])) <= MAX_WORDS_TO_VERB:
            return direction_in(last[0])
    return direction_in(" ".join(after.split()[:1]))  # as in "an 8% rise"


def _inherit(own: Description, earlier: Description) -> Description:
    """Complete a description from the clause before it."""
    context = (*own.context, *earlier.context)[:MAX_CONTEXT]
    if own.has_own_name:
        return replace(own, context=context)
    return replace(
        own,
        words=own.words | earlier.words,
        lead=earlier.lead | earlier.trail,
        context=context,
        direction=own.direction or earlier.direction,
        is_change=own.is_change or earlier.is_change,
    )


def _with_shared_years(descriptions: list[Description], sentence: _Sentence) -> list[Description]:
    """Give each figure without a year of its own the one that the sentence means for it."""
    listed = [int(year.value) for year in sentence.years]
    if "respectively" in sentence.plain and len(listed) > 1:
        if len(descriptions) % len(listed):
            return [replace(each, years=frozenset(listed)) for each in descriptions]
        years = (listed[at % len(listed)] for at in range(len(descriptions)))
        return [replace(d, years=frozenset([y])) for d, y in zip(descriptions, years, strict=True)]
    stated = [each.years for each in descriptions if each.years and not each.is_baseline]
    shared = stated[0] if len(set(stated)) == 1 else frozenset()
    completed = []
    for each in descriptions:
        if each.years or each.base_years:
            shared = shared if each.is_baseline else each.years or shared
        elif not each.is_baseline:
            each = replace(each, years=shared, has_own_years=False)
        elif len(shared) == 1 and _YEAR_BEFORE.search(each.text):
            each = replace(each, years=frozenset([min(shared) - 1]))
        completed.append(each)
    return completed
