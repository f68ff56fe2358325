"""Reading what a sentence says each figure is: what it counts, when, and which way it moved.

An answer's sentences and a source's are read alike. Where the wording is unclear, a description
says less, so that it contradicts nothing.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import cycle, pairwise
from typing import Literal

import Stemmer

from lilith.audit.figure_words import HEDGE
from lilith.audit.figures import Figure
from lilith.audit.number_style import UNKNOWN_STYLE, NumberStyle
from lilith.audit.periods import (
    Period,
    Periods,
    completed,
    find_periods,
    is_span,
    masked,
    periods_in,
    year_before,
)
from lilith.audit.text import SKIPPED_WORDS, UNITS, Span, folded
from lilith.core.words import split_words, word_set

Words = frozenset[str]
Direction = Literal[-1, 0, 1]  # a fall, none that is stated, or a rise
Role = Literal["", "from", "to", "by"]  # as in "rose from 58 to 73, by 15"

MAX_WORDS_TO_VERB = 2  # that may stand between "rose" and the figure that it speaks of
MAX_CONTEXT = 12  # earlier phrases of one sentence

_RISE = re.compile(
    r"\b(?:rose|ris[ei]\w*|gr[eo]w\w*|increas\w+|up(?![ ]to\b)|higher|gain(?:ed|[ ]of)|advanced"
    r"|raised|lifted|climb\w*|jump\w*|expand\w*|widen\w*|surg\w+|soar\w*)\b|[▲↑]",
    re.I,
)
_FALL = re.compile(
    r"\b(?:f[ae]ll\w*|drop\w*|declin\w+|decreas\w+|down|lower|reduc\w+|shr[aiu]nk\w*|narrow[ei]\w+"
    r"|slip\w*|slid|dip\w*|plung\w+|cut|contracted|sank|slump\w*|tumbl\w+|eased)\b|[▼↓]",
    re.I,
)
_CHANGE = re.compile(r"\b(?:chang|differ|improv|worsen|add(?:ed|s|ing)|lost\b)|Δ", re.I)
_COMPARATIVES: dict[str, Direction] = {"more": 1, "above": 1, "less": -1, "fewer": -1, "below": -1}
# What follows one of these is only what the figure, or the subject, is compared with.
_COMPARED = r"from|since|than|against|versus|vs\.?|compar\w+[ ](?:with|to)|relative[ ]to|unlike"
_BASELINE = re.compile(rf"\b(?:{_COMPARED})\b", re.I)
_BASE_PERIOD = re.compile(
    rf"\b(?:{_COMPARED}|(?<!year[ -])(?:over|on)|above|below)"
    r"(?:[ ](?:in|the|fiscal|year|FY|of|end|@+))*[ ]?$",
    re.I,
)
_YEAR_BEFORE = re.compile(
    r"\b(?:year[ -](?:earlier|before|ago)|(?:prior|previous)[ -]year)\b", re.I
)
_START_OF = re.compile(r"\b(?:start|beginning) of (?:fiscal |FY ?)?$", re.I)
_PAIR = re.compile(r" (?:and|to|or|(?:out )?of) #+([^#]*)")
_PAUSE = re.compile(r"[,;()—]|[ ]-[ ]|\b(?:but|while|whereas)\b", re.I)
_JOINT = re.compile(rf"\b(?:and|or|with|{_COMPARED.removeprefix('from|')})\b|\b(?:from|to)(?=\W*$)")
_NEW_THOUGHT = re.compile(r"\b(?:as|by|after|because|despite|due|thanks|which|that|when|to)\b|:")
_ROLE = re.compile(r"\b(from|to|by)\W*$", re.I)
_NOT_WORDS = re.compile(r"['’]s\b|\((?:\d{1,2}|[a-z])\)|\[\^?\w{1,3}\]|\b[FC]Y(?:\d{4})?\b")
_ACRONYM = re.compile(r"(?<=\b[A-Z])&(?=[A-Z]\b)|(?<=\b[A-Z]{2})&(?=[A-Z]\b)")
# These may stand in a clause that names nothing, and so speaks of what was named before it.
_CONNECTIVES = """year years fiscal fy earlier prior previous before ago last compared against
    versus vs relative over about around roughly nearly almost approximately just only reach stood
    came respectively per percent while whereas since between level time point points"""


_IRREGULAR = {"lost": "loss", "won": "win", "paid": "pay", "spent": "spend"}
_SKIPPED = SKIPPED_WORDS - {"not", "no"}


@dataclass(frozen=True)
class Description:
    """What is said of one figure."""

    text: str = ""  # its clause
    words: Words = frozenset()  # all that are said of it
    lead: Words = frozenset()  # those right before it, which say what it is
    trail: Words = frozenset()  # and those right after it
    context: tuple[str, ...] = ()  # its own phrase, then the sentence's earlier ones going back
    setting: Words = frozenset()  # of the nearest line that leads into its list or table
    has_own_name: bool = True  # or else `lead` comes from an earlier clause
    periods: Periods = frozenset()
    has_own_periods: bool = True  # or else they come from another clause
    base_periods: Periods = frozenset()  # that it is compared with, as in "up from 2021"
    role: Role = ""
    is_baseline: bool = False  # it is what another figure is compared with
    direction: Direction = 0
    is_change: bool = False  # something is said to have changed, whichever way

    @cached_property
    def all_words(self) -> Words:
        """Return its words with those of its context."""
        return self.words.union(*map(words_of, self.context))


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    word = _IRREGULAR.get(word, word)
    return str(Stemmer.Stemmer("english", 0).stemWord(word))  # threads cannot share a stemmer


def word_list(text: str) -> list[str]:
    """Return the stems of the words that can tell one row or column from another, in order."""
    text = masked(text, (period.span for period in find_periods(text)))
    text = _ACRONYM.sub("", _NOT_WORDS.sub(" ", text))
    stems = []
    for at, word in enumerate(split_words(text)):
        is_letter_name = at > 0 and len(word) == 1 and word.isupper()  # as in "Class A"
        if is_letter_name or word.casefold() not in _SKIPPED:
            stems.append(_stem(word.casefold()))
    return stems


@lru_cache(maxsize=1 << 12)
def words_of(text: str) -> Words:
    return frozenset(word_list(text))


_NAMING_NOTHING = frozenset(map(_stem, word_set(_CONNECTIVES)))


def naming_words(text: str) -> Words:
    """Return the words that could name a thing, without those of time, comparison and change."""
    return words_of(_FALL.sub(" ", _RISE.sub(" ", text))) - _NAMING_NOTHING


def naming(words: Words) -> Words:
    """Return those of some stems that could name a thing."""
    return frozenset(word for word in words - _NAMING_NOTHING if not direction_in(word))


def direction_in(text: str) -> Direction:
    """Return whether a text speaks of a rise or of a fall, or 0 if of neither or both."""
    rises = bool(_RISE.search(text))
    if rises == bool(_FALL.search(text)):
        return 0
    return 1 if rises else -1


def says_year_before(text: str) -> bool:
    return bool(_YEAR_BEFORE.search(text))


def speaks_of_change(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_RISE, _FALL, _CHANGE))


def describe(
    text: str,
    figures: Sequence[Figure],
    style: NumberStyle = UNKNOWN_STYLE,
    setting: Sequence[str] = (),
) -> dict[Figure, Description]:
    """Return the descriptions of a sentence's amounts and days. Its years only date those.

    `setting` are the lines above it that supply what it leaves out, the nearest first.
    """
    periods = find_periods(text, style)
    dated = {at for period in periods for at in range(*period.span)}
    days = [figure for figure in figures if figure.kind == "day"]
    amounts = [figure for figure in figures if not figure.is_date and figure.start not in dated]
    described: dict[Figure, Description] = {}
    for group in filter(None, [days, amounts]):
        starts = {figure.start for figure in group}
        others = [period for period in periods if period.span[0] not in starts]
        sentence = _Sentence(text, group, others)
        descriptions: list[Description] = []
        for figure, clause in zip(group, sentence.clauses(), strict=True):
            own = sentence.describe(figure, clause)
            descriptions.append(_inherit(own, descriptions[-1]) if descriptions else own)
        descriptions = _with_listed_periods(descriptions, sentence) or _with_shared_periods(
            _with_listed_names(_with_ends_dated(descriptions), sentence), _period_of(setting)
        )
        for figure, description in zip(group, descriptions, strict=True):
            context = *description.context, *setting
            described[figure] = replace(description, context=context, setting=_name_in(setting))
    return described


def _name_in(setting: Sequence[str]) -> Words:
    return next(filter(None, map(naming_words, setting)), frozenset())


def _period_of(setting: Sequence[str]) -> Periods:
    """Return the period of the nearest line that names any, unless it names several."""
    periods = next(filter(None, map(periods_in, setting)), frozenset())
    return frozenset() if is_span(periods) else periods


def describe_cell(
    own: Description, row_label: str, heading: str, setting: Sequence[str]
) -> Description:
    """Return the description of a figure in the answer's own table, from its row and column."""
    labels = f"{row_label}, {heading}"
    periods_named = find_periods(labels)
    marked = masked(labels, (each.span for each in periods_named), "@")
    base = {each for each in periods_named if _BASE_PERIOD.search(marked, 0, each.span[0])}
    base = set() if is_span(periods_in(labels)) else base  # "2024 vs 2023" names both ends
    periods = completed(own.periods, periods_in(heading) - base, periods_in(row_label) - base)
    is_earlier = says_year_before(labels)
    return replace(
        own,
        words=own.words | words_of(labels) | words_of(" , ".join(setting)),
        lead=words_of(labels),
        trail=frozenset(),
        context=(labels, *setting),
        setting=_name_in(setting),
        has_own_name=bool(naming_words(labels)),
        periods=periods if is_earlier else periods or _period_of(setting),
        has_own_periods=bool(periods),
        base_periods=own.base_periods | base,
        direction=own.direction or direction_in(labels),
        is_change=own.is_change or speaks_of_change(labels) or is_span(periods),
    )


class _Sentence:
    """A sentence that is cut into one clause for each figure."""

    def __init__(self, text: str, figures: Sequence[Figure], periods: Sequence[Period]) -> None:
        self.figures = figures
        self.periods = periods
        numbers = [(figure.start, figure.end) for figure in figures]
        dates = [period.span for period in periods]
        # Every character keeps its offset in both of these.
        self.plain = masked(folded(text), [*numbers, *dates])
        marked = masked(masked(folded(text), dates, "@"), numbers, "#")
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
        if ends_the_gap and naming_words(self.plain[start : joints[-1].start()]):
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
        # The words after "5 to 7" or "87 of 201" are said of both figures.
        pair = _PAIR.match(self.marked, figure.end)
        after = self._phrases(*(pair.span(1) if pair else (figure.end, end)))[0]
        if pair:
            after = _JOINT.split(after, maxsplit=1)[0] if " of " not in pair[0][:8] else after
        trail = _NEW_THOUGHT.split(_BASELINE.split(after)[0])[0]
        # Where no boundary is found, the words up to the next figure may belong to either.
        is_open = end == figure.end and not _PAUSE.match(self.marked, end)
        following = self.plain[figure.end :][:80] if is_open or pair else ""
        if is_open and not pair:
            following = following[: len(self.marked[figure.end :].partition("#")[0])]
            trail = figure.noun if figure.kind == "amount" and not figure.unit else trail
        context = [phrase for phrase in reversed(earlier) if not _BASELINE.search(phrase)]
        lead = before.rpartition(" than ")[2]
        if not naming_words(lead):  # as in "Net income, at $612m"
            lead = next(filter(naming_words, reversed(context)), lead)
        if figure.noun and any(other.end == start for other in self.figures) and not earlier:
            lead = ""  # in "632 notices covering 53,454 workers", these may be the first figure's
        role = _ROLE.search(self.marked, start, opening)
        if role and role[1] == "by" and not direction_in(" ".join(before.split()[-2:])):
            role = None  # "cut its debt by" may give an amount that was paid
        periods, base_periods = self._periods(start, end, figure)
        about_itself = f"{before} {_BASELINE.split(after)[0]}"  # not "5% more than a year before"
        looks_back = _BASELINE.search(before.rpartition(":")[2][-40:]) or _YEAR_BEFORE.search(
            about_itself
        )
        is_baseline = bool(looks_back) and not naming_words(_BASELINE.split(before)[0])
        direction = _direction(before, after, figure)
        return Description(
            text=self.plain[start:end],
            words=words_of(f"{self.plain[start:end]} {following}"),
            lead=words_of(lead),
            trail=words_of(trail),
            context=(f"{lead} , {trail}", *context[:MAX_CONTEXT]),
            has_own_name=bool(naming_words(f"{lead} {trail}")),
            periods=periods,
            base_periods=base_periods,
            role=_role(role[1].lower() if role else ""),
            is_baseline=is_baseline or (role is not None and role[1].lower() == "from"),
            direction=direction,
            is_change=bool(direction) or speaks_of_change(self.plain[start:end]),
        )

    def _phrases(self, start: int, end: int) -> list[str]:
        """Return the words of a span, parted at its commas and brackets."""
        phrases = []
        for pause in _PAUSE.finditer(self.marked, start, end):
            phrases.append(self.plain[start : pause.start()])
            start = pause.end()
        return [*phrases, self.plain[start:end]]

    def _periods(self, start: int, end: int, figure: Figure) -> tuple[Periods, Periods]:
        """Return the periods that a clause gives its figure, and those that it compares with."""
        own = set()
        base = set()
        # Past a pause, the clause may have moved on, as in "$5m, its best result since 2019".
        pause = _PAUSE.search(self.marked, figure.end, end)
        for period in self.periods:
            at = period.span[0]
            if not start <= at < end:
                continue
            if _BASE_PERIOD.search(self.marked, max(0, at - 50), at):
                base.add(period)
            elif not (pause and naming_words(self.plain[pause.start() : at])):
                own.add(period)
                if _START_OF.search(self.marked, max(0, at - 30), at):
                    own |= year_before(frozenset([period]))  # which ended then
        return frozenset(own), frozenset(base)


def _role(word: str) -> Role:
    roles: tuple[Role, ...] = ("from", "to", "by")
    return next((role for role in roles if role == word), "")


def _direction(before: str, after: str, figure: Figure) -> Direction:
    """Return the direction of the word that stands closest to a figure, if it is close enough."""
    moves = [*_RISE.finditer(before), *_FALL.finditer(before)]
    if moves:
        last = max(moves, key=lambda move: move.start())
        if len(naming_words(before[last.end() :])) <= MAX_WORDS_TO_VERB:
            return direction_in(last[0])
    words = after.replace("-", " ").split()
    if words and figure.unit and words[0].lower() in UNITS:
        del words[0]
    following = words[0] if words else ""  # as in "an 8% rise" and "3 years more"
    return _COMPARATIVES.get(following.lower()) or direction_in(following)


def _inherit(own: Description, earlier: Description) -> Description:
    """Complete a description from the clause before it."""
    context = (*own.context, *earlier.context)[:MAX_CONTEXT]
    if own.text.lstrip(" ,(").startswith("or "):  # it restates the figure before it
        own = replace(own, is_baseline=earlier.is_baseline)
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


def _with_listed_periods(descriptions: list[Description], sentence: _Sentence) -> list[Description]:
    """Pair listed periods with listed figures, in order. Return [] if there are no such lists."""
    if not is_span(frozenset(sentence.periods)):
        return []
    counts = Counter(period.unit for period in set(sentence.periods))
    unit = max(counts, key=lambda unit: (counts[unit], unit == "year", unit))
    listed = [period for period in sentence.periods if period.unit == unit]
    if "respectively" not in sentence.plain:
        roles = [each.role for each in descriptions]
        are_levels = roles == ["from", "to"] or not any(each.is_change for each in descriptions)
        are_alike = len({(figure.kind, figure.unit) for figure in sentence.figures}) == 1
        stand_together = any(each.periods >= set(listed) for each in descriptions)
        if not (are_levels and are_alike and stand_together and len(listed) == len(descriptions)):
            return []
    if len(descriptions) % len(listed):
        return [replace(each, periods=frozenset(sentence.periods)) for each in descriptions]
    in_turn = zip(descriptions, cycle(listed))
    return [replace(each, periods=frozenset([period])) for each, period in in_turn]


def _with_ends_dated(descriptions: list[Description]) -> list[Description]:
    """Date each end of a move by its own period, as in "From 2021 to 2024 it rose from 5 to 7"."""
    dated = list(descriptions)
    for at, (start, end) in enumerate(pairwise(descriptions)):
        has_both_periods = start.base_periods and start.periods and not end.periods
        if (start.role, end.role) == ("from", "to") and has_both_periods:
            dated[at] = replace(start, periods=start.base_periods, base_periods=frozenset())
            dated[at + 1] = replace(end, periods=start.periods)
    return dated


def _with_listed_names(descriptions: list[Description], sentence: _Sentence) -> list[Description]:
    """Pair names with figures in order, as in "A and B were 5 and 7, respectively"."""
    names = descriptions[0].context[0].split(" and ")
    if "respectively" not in sentence.plain or len(names) != len(descriptions):
        return descriptions
    return [
        replace(
            each,
            words=words_of(name),
            lead=words_of(name),
            has_own_name=True,
            context=(name, *each.context[1:]),
        )
        for each, name in zip(descriptions, names, strict=True)
    ]


def _with_shared_periods(descriptions: list[Description], above: Periods) -> list[Description]:
    """Give each figure without a period the one that its sentence, or the line above, gives."""
    stated = {each.periods for each in descriptions if each.periods and not each.is_baseline}
    shared: Periods = frozenset()
    if len(stated) < 2:
        shared = stated.pop() if stated else above
    dated = []
    for each in descriptions:
        if each.periods or each.base_periods:
            if each.periods and not each.is_baseline:
                shared = each.periods
        elif not each.is_baseline:
            each = replace(each, periods=shared, has_own_periods=False)
        elif not is_span(shared) and _YEAR_BEFORE.search(each.text):
            each = replace(each, periods=year_before(shared))
        dated.append(each)
    return dated
