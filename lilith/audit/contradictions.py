"""Whether an answer says of a figure something else than its source does.

A figure is contradicted only by something that the answer names: another period, row or column,
another currency or sign, or the opposite direction. A synonym names nothing.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from lilith.audit.comparison import currency_of
from lilith.audit.descriptions import (
    Description,
    Words,
    direction_in,
    naming,
    naming_words,
    speaks_of_change,
    word_list,
    words_of,
)
from lilith.audit.figure_words import TEMPERATURES
from lilith.audit.periods import clash, in_words, meet
from lilith.audit.stated import StatedFigure
from lilith.audit.values import BRACKETED, TOTAL, Label, SourceValue

MISNAMED = "but the answer names something else."
NEAR_WORDS_CHARS = 40  # after a figure, in which its sign or a comparison may be told

_YEAR_AFTER = re.compile(r",? (\d{4})\b")
_RATE = re.compile(
    r" ?(?:an? |per |each |/)(hour|day|week|month|year|annum)\b(?! (?:earl|before|ago|later))", re.I
)
_GAIN = re.compile(r"\b(?:profit|income|earn|gain|surplus|inflow)", re.I)
_LOSS = re.compile(r"\b(?:los[st]|negativ|minus|deficit|outflow|below|shortfall)", re.I)
_OUTGOING = re.compile(r"\b(?:cost|expen|spen|paid|pay|charge|tax|used\b|purchas|capex)", re.I)


def contradiction(
    stated: StatedFigure,
    value: SourceValue,
    rivals: Sequence[SourceValue],
    claimed: Collection[int],
) -> str | None:
    """Return why a value is not what the answer says it is, or None.

    `rivals` are the values that share a word with the description. `claimed` has the ids of those
    that other figures of the sentence stand for.
    """
    said = stated.description
    if not stated.figure.is_date and names_other_period(said, value, rivals, claimed):
        return f"{value.named}, which is not for {in_words(said.periods)}."
    if other_row(said, value, rivals, claimed) or names_other_column(said, value, claimed):
        return f"{value.named}, {MISNAMED}"
    return None


def is_plainly_misnamed(
    said: Description, value: SourceValue, rivals: Sequence[SourceValue]
) -> bool:
    """Return whether a figure's own words name another value outright, and this one not at all.

    In a long sentence, a stray word often seems to name another row. That is too little to fail.
    """
    words = said.lead | said.trail
    if not said.has_own_name or not naming_words(said.context[0]) - value.column.words:
        words |= said.setting
    rows = [each for each in rivals if other_row(said, value, [each], ())]
    if not value.table:
        return any(_is_named_clause(naming(words), value, each) for each in rows)
    labels = [(value.row, each.row) for each in rows]
    labels += [(value.column, each.column) for each in _other_columns(value)]
    for ours, theirs in labels:
        is_part_of_ours = (
            value.is_quoted
            and theirs.words <= ours.words
            and not words & (theirs.section - ours.section)
        )
        if words & (ours.words - theirs.words) or is_part_of_ours:
            continue
        if 1 in (coverage(words, theirs), coverage(words, _distinct(theirs, ours))):
            return True
    return False


def _is_named_clause(words: Words, value: SourceValue, rival: SourceValue) -> bool:
    """Return whether half of the words are a rival clause's. One does not outweigh a quote."""
    shared = len(words & rival.row.words - value.row.words)
    fewest = 2 if value.is_quoted and not rival.is_quoted else 1
    return shared >= fewest and 2 * shared >= len(words)


def unit_mismatch(stated: StatedFigure, value: SourceValue) -> str | None:
    """Return why a figure's currency, rate, sign or direction is not the source's, or None."""
    ours = currency_of(stated.figure, stated.units)
    is_money = bool(stated.figure.unit) or value.units.powers[0] > 0 or bool(value.figure.unit)
    if ours and value.currency and ours != value.currency and is_money:
        return f"The source gives {value.shown} in {value.currency}, not in {ours}."
    following = stated.statement.text[stated.figure.end :]
    qualifier = _YEAR_AFTER if stated.figure.kind == "day" else _RATE
    said, given = qualifier.match(following), qualifier.match(value.following)
    spans = {found[1].lower().replace("annum", "year") for found in (said, given) if found}
    if given and len(spans) > 1:
        return f"The source gives {value.written}{given[0]}."
    if stated.figure.is_date:
        return None
    moved = _direction_of(value)
    # That A is higher than B is also said as "B is lower than A".
    is_turned = bool(naming_words(following[: 2 * NEAR_WORDS_CHARS].partition(" than ")[2]))
    if moved and moved == -stated.direction and not is_turned:
        return f"The source gives {value.shown} as a {'rise' if moved > 0 else 'fall'}."
    is_converted = {stated.figure.unit, value.figure.unit} == set(TEMPERATURES)
    if not moved and not is_converted and _signs_differ(stated, value):
        return f"The source gives {value.shown}, with the other sign."
    return None


def names_other_period(
    said: Description, value: SourceValue, rivals: Sequence[SourceValue], claimed: Collection[int]
) -> bool:
    """Return whether the answer dates a figure otherwise than its source does."""
    # The year of "Notes due 2030" is a part of the row's name.
    wanted = said.periods - (value.row_periods - value.periods)
    if not wanted or meet(wanted, value.periods) or value.is_label:
        return False
    named = [
        other
        for other in [*value.siblings, *rivals]
        if (other.reading, other.series) == (value.reading, value.series)
        and meet(wanted, other.periods)
        and other.offset != value.offset
    ]
    if not said.has_own_periods and any(id(other) in claimed for other in named):
        return False  # the sentence's period goes with another of its figures
    if clash(wanted, value.column_periods):
        return True
    # Elsewhere a date may be that of something else, such as the end of a lease.
    is_dated_by_row = value.table is not None and not value.row.words
    if clash(wanted, value.periods):
        return bool(named) or is_dated_by_row
    return bool(named) and value.description.is_baseline


def other_row(
    said: Description, value: SourceValue, rivals: Sequence[SourceValue], claimed: Collection[int]
) -> SourceValue | None:
    """Return the value of a row or clause that the answer names in place of this one's."""
    for rival in rivals:
        if not is_comparable(value, rival) or (id(rival) in claimed and not said.has_own_name):
            continue
        if value.table:
            is_same_column = (rival.column_number, rival.column) == (
                value.column_number,
                value.column,
            )
            if said.is_change and is_a_change(value) and not is_a_change(rival):
                continue
            if is_same_column and _names_row_instead(said, value, rival):
                return rival
        elif _names_clause_instead(said, value, rival):
            return rival
    return None


def is_comparable(value: SourceValue, other: SourceValue) -> bool:
    """Return whether two different values of one table, or of prose, could be mixed up."""
    if value.is_label or other.is_label or value.table is not other.table:
        return False
    if value.reading is not other.reading or value.figure.value == other.figure.value:
        return False
    is_same_unit = value.table is not None or value.figure.unit == other.figure.unit
    return value.figure.kind == other.figure.kind and is_same_unit


def coverage(said: Words, label: Label) -> float:
    """Return the largest share of one of a label's names that the words cover."""
    if said & label.initials and len(label.names) == 1 and not label.section:
        return 1.0
    said = _spelt_out(said, label)
    return max((len(name & said) / len(name) for name in label.names), default=0.0)


def overlap(said: Words, label: Label) -> Words:
    """Return the words that a description shares with a label or with its section."""
    shared = _spelt_out(said, label) & (label.words | label.section)
    return shared if label.words == {TOTAL} else shared - {TOTAL}


def _spelt_out(said: Words, label: Label) -> Words:
    """Add the words of a label that is named by its initials."""
    if not said & label.initials:
        return said
    own_initials = "".join(word[0] for word in label.opening if word != TOTAL)
    is_own = any(initials[0] == own_initials[:1] for initials in said & label.initials)
    return said | (label.words if is_own else label.section)


def _names_row_instead(said: Description, value: SourceValue, rival: SourceValue) -> bool:
    """Return whether a description fits the rival's row better than the value's own."""
    own_words = said.lead
    if 2 * len(overlap(said.trail, rival.row)) >= len(said.trail):
        own_words |= said.trail
    own_words -= value.column.words
    for phrase in said.context[1:2]:  # as in "For Scotland, the count was"
        words = naming_words(phrase)
        is_its_name = words in rival.row.names or (
            rival.is_quoted and coverage(words, rival.row) == 1
        )
        if said.has_own_name and phrase in said.text and is_its_name:
            own_words |= words
    spoken = said.words
    if said.setting and not naming_words(said.context[0]) - value.column.words:
        own_words |= said.setting  # as "Nausea:" does for a list of a trial's arms
        spoken |= said.setting
    ours = overlap(spoken, value.row) - value.column.words
    ours -= value.row.section & rival.row.section
    theirs = overlap(own_words, rival.row) - (value.row.section & rival.row.section)
    named = coverage(own_words, rival.row)
    is_own_named = coverage(spoken, value.row) == 1
    if named <= 0.5:
        # A part of its label is enough for the row that the answer quotes.
        return rival.is_quoted and bool(theirs) and not ours
    if named < 1 and (is_own_named or (value.is_quoted and ours)):
        return False
    if theirs > ours:
        return True
    if is_own_named or len(theirs) < len(ours):
        return False
    # The quoted "Net income attributable to the firm" may be called "Net income".
    is_short_form = (
        value.is_quoted and value.row.opening[: len(rival.row.opening)] == rival.row.opening
    )
    return len(theirs) > len(ours) or (named == 1 and theirs == ours and not is_short_form)


def _names_clause_instead(said: Description, value: SourceValue, rival: SourceValue) -> bool:
    """Return whether a description has words that set the rival's clause apart, and not ours."""
    if not all(
        each.description.has_own_name and each.description.context for each in (value, rival)
    ):
        return False
    noun = words_of(value.figure.noun)
    is_shared = rival.siblings is value.siblings and not rival.figure.noun
    if noun & said.words and noun != words_of(rival.figure.noun) and not is_shared:
        return False  # it counts what this value counts
    ours = _contrasting_words(value, rival)
    theirs = _contrasting_words(rival, value)
    named = theirs & (said.lead | said.trail)
    unexplained = naming_words(said.text) - named - value.row.words - words_of(value.reading.name)
    is_named = 2 * len(named) >= len(theirs) or len(named) >= len(unexplained)
    return bool(ours and named) and not ours & said.words and is_named


def _contrasting_words(value: SourceValue, other: SourceValue) -> Words:
    """Return the words that set a value's clause against another's.

    Within a sentence, what only one clause says before or after its figure holds for both. So in
    "Lane won 240 votes, Moss 198", only "Lane" is set against "Moss".
    """
    own = value.description
    theirs = other.description
    words = naming_words(own.context[0]) - other.row.words
    if value.siblings is not other.siblings:
        return words
    before, _, after = theirs.context[0].rpartition(" , ")
    is_first = value.offset < other.offset
    if is_first and not naming_words(after):
        words -= own.trail - own.lead
    if is_first and not naming_words(before):
        return words - own.lead
    if is_first:
        opening = [word for word in word_list(own.context[0]) if word in words & own.lead]
        words -= set(opening[max(2, len(naming_words(before) - value.row.words)) :])
    return words


def names_other_column(said: Description, value: SourceValue, claimed: Collection[int]) -> bool:
    """Return whether the nearest phrase that names a column of the row names another one."""
    if not value.table or value.column_number is None:
        return False
    for distance, phrase in enumerate(said.context):
        words = words_of(phrase) - value.row.words - value.row.section
        supporting = (words | said.words) if not distance else words
        for rival in _other_columns(value):
            theirs = _distinct(rival.column, value.column)
            ours = _distinct(value.column, rival.column)
            has_more_words = len(theirs.words & words) > len(ours.words & supporting)
            is_named = coverage(words, theirs) > 0.5 and has_more_words
            is_taken = id(rival) in claimed and (distance > 0 or not said.has_own_name)
            if is_named and not is_taken and coverage(supporting, ours) < 1:
                return True
        if supporting & value.column.words:
            return False
    return False


def _other_columns(value: SourceValue) -> Iterator[SourceValue]:
    """Yield the row's other values whose columns differ in words. Years are judged apart."""
    for rival in value.siblings:
        is_other = rival.column_number not in (None, value.column_number)
        are_dated_alike = bool(rival.column_periods) == bool(value.column_periods)
        are_headings = value.is_label and rival.is_label  # as two arms' sizes are
        are_alike = are_dated_alike and rival.is_percent == value.is_percent
        if is_other and are_alike and (are_headings or is_comparable(value, rival)):
            yield rival


def _distinct(label: Label, other: Label) -> Label:
    """Return a label without the words that it shares with another."""
    names = (name - other.words for name in label.names)
    return Label(tuple(filter(None, names)), label.words - other.words)


def is_a_change(value: SourceValue) -> bool:
    """Return whether a source's label or clause gives a value as a change."""
    if value.table:
        section = value.passage.rpartition("\n")[0]
        return speaks_of_change(value.label) or bool(
            value.row.section and speaks_of_change(section)
        )
    said = value.description
    return (
        said.is_change
        and said.role not in ("from", "to")
        and not said.is_baseline
        and bool(said.direction or value.is_negative)
    )


def speaks_of_gain(text: str) -> bool:
    return bool(_GAIN.search(text))


def speaks_of_loss(text: str) -> bool:
    return bool(_LOSS.search(text))


def speaks_of_outgoing(text: str) -> bool:
    return bool(_OUTGOING.search(text))


def _direction_of(value: SourceValue) -> int:
    """Return whether a source gives a value as a rise or a fall, or 0 if as neither."""
    if not value.table:
        if not is_a_change(value):
            return 0
        return -1 if value.is_negative else value.description.direction
    heading = value.label.rpartition(" · ")[2]
    is_change = speaks_of_change(heading) or (value.is_percent and speaks_of_change(value.label))
    is_change |= value.figure.sign == "-" and speaks_of_change(value.label)
    is_change |= value.is_negative and value.figure.kind == "percent"
    if not is_change or value.is_label:
        return 0
    return -1 if value.is_negative else direction_in(value.label) or 1


def _signs_differ(stated: StatedFigure, value: SourceValue) -> bool:
    """Return whether one side gives a negative amount where the other gives a positive one."""
    after = " ".join(stated.statement.text[stated.figure.end :][:NEAR_WORDS_CHARS].split()[:1])
    said = after if _GAIN.match(after) or _LOSS.match(after) else stated.wording
    source = value.description.text if not value.table else value.label
    if stated.is_negative:
        return not (value.is_negative or _LOSS.search(source) or _OUTGOING.search(source))
    if not value.is_negative:
        is_called_a_loss = _LOSS.search(said) and not _GAIN.search(said)
        return bool(is_called_a_loss and _GAIN.search(source) and not _LOSS.search(source))
    if _LOSS.search(said) or _OUTGOING.search(said) or stated.description.is_change:
        return False
    if speaks_of_change(value.label if value.table else value.passage):
        return False  # the size of a change is often stated alone
    if any(map(_GAIN.search, BRACKETED.findall(source))):
        return False  # under "Other (income) expense", brackets mean income
    # An outflow in brackets may be stated without them, but not as a gain.
    return value.figure.sign == "-" or bool(_GAIN.search(said))
