"""Whether some words of a document bear out a cell: its date, its number and sign, or its words."""

import re
from datetime import date
from itertools import groupby

from lilith.audit.comparison import ANY_SCALE, PLAIN, agreed_value
from lilith.audit.contradictions import speaks_of_gain, speaks_of_loss, speaks_of_outgoing
from lilith.audit.descriptions import describe, direction_in, speaks_of_change
from lilith.audit.figure_words import CURRENCIES
from lilith.audit.figures import Figure, claimed_figures, given_figures
from lilith.audit.number_style import NumberStyle, with_decimal_points
from lilith.audit.periods import masked
from lilith.audit.quotes import negation_in
from lilith.audit.statements import MARKER
from lilith.audit.text import NUMERAL, SKIPPED_WORDS, UNITS, blanked, keywords, tokens
from lilith.cells.columns import Column
from lilith.cells.values import currency_code, number_in, read_value, whole_dates

WORDS_PER_OWN_WORD = 5  # in a longer cell, one word in so many may be the model's own
MAX_LEFT_OUT = 1  # word between two of a name, such as a middle initial
NEGATION_REACH = 3  # words

_WORD_OR_BREAK = re.compile(r"[^\s,;()/]+|[,;()/]")
_CELL_OPENING = re.compile(r"[|\t][ ($€£¥]*$")
_POINT_OR_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![.,]?\d)")


def respelt(written: str, quoted: str, style: NumberStyle) -> str:
    """Return a cell with decimal points, if it copies numbers that have the decimal comma."""
    words = blanked(MARKER, written)
    if not set(NUMERAL.findall(words)) <= set(NUMERAL.findall(quoted)):
        return written
    pairs = zip(written, with_decimal_points(words, style), strict=True)
    return "".join(old if new == " " else new for old, new in pairs)


def has_value(quoted: str, cell: str, column: Column, style: NumberStyle) -> bool:
    """Return whether a text holds a cell's date, its number, or its figures and words."""
    value = read_value(cell, column)
    if column.is_judgement or value is None:
        return False
    if isinstance(value, date):
        return any(value in readings for readings in whole_dates(quoted, style))
    figures = [figure for figure in claimed_figures(cell) if figure.kind != "day"]
    if column.kind == "number" and (number := number_in(cell)):
        figures = [number]
    has_figures = all(_agreeing(figure, cell, quoted, style) for figure in figures)
    return has_figures and (column.kind == "number" or _has_words(quoted, cell, column))


def has_alike(text: str, cell: str, column: Column) -> bool:
    """Return whether a text could give a value like a cell's, such as a date or a name."""
    if column.kind == "yes/no":
        return True
    if column.kind == "choice":
        return any(keywords(choice) & keywords(text) for choice in column.choices)
    if column.kind == "date":
        return any(whole_dates(text))
    if sorts := {(figure.kind, figure.unit) for figure in claimed_figures(cell)}:
        return any((figure.kind, figure.unit) in sorts for figure in claimed_figures(text))
    return bool(_names_in(text)) or not _names_in(cell)


def other_choice(quoted: str, cell: str, column: Column) -> str:
    """Return a choice that a quote names in place of the cell's, or "". A negation may undo it."""
    named = [choice for choice in column.choices if _stands_in(tokens(choice), tokens(quoted))]
    if not named or read_value(cell, column) in named or negation_in(quoted):
        return ""
    return named[0]


def ambiguity(quoted: str, cell: str, column: Column, style: NumberStyle) -> str:
    """Return why a quote can be read as another value than its cell's, or ""."""
    if column.kind == "date":
        fitting = [each for each in whole_dates(quoted, style) if read_value(cell, column) in each]
        if fitting and all(len(readings) > 1 for readings in fitting):
            return "The document does not show whether it writes the day or the month first."
    figure = number_in(cell) if column.kind == "number" and not style.decimal_mark else None
    if figure and len(figure.values) > 1:
        number = _POINT_OR_THOUSANDS.search(cell, figure.start, figure.end)
        if number and number[0] in quoted:
            return f"The document does not show whether the point in {number[0]} marks thousands."
    return ""


def lacks_its_minus(quoted: str, cell: str, column: Column, style: NumberStyle) -> bool:
    """Return whether a loss or a fall is given as a positive number, where either was possible.

    A question about a cost, a loss or a fall asks for its size.
    """
    value = read_value(cell, column)
    figure = number_in(cell)
    if column.kind != "number" or not figure or not isinstance(value, int | float) or value <= 0:
        return False
    asked = column.wording
    if speaks_of_loss(asked) or speaks_of_outgoing(asked) or direction_in(asked) < 0:
        return False
    given = _agreeing(figure, cell, quoted, style)
    return bool(given) and all(_is_negative(each, quoted, asked, style) for each in given)


def _is_negative(figure: Figure, text: str, asked: str, style: NumberStyle) -> bool:
    """Return whether a figure has a minus or a table's brackets, or is the opposite of `asked`.

    A loss is that of a profit, and a fall that of a change.
    """
    before = text[: figure.start].rpartition("\n")[2]
    if figure.sign == "-" or (figure.sign and _CELL_OPENING.search(before)):
        return True
    said = describe(text, claimed_figures(text, style), style).get(figure)
    if not said:
        return False
    is_fall = said.direction < 0 and said.role in ("", "by")
    is_loss = speaks_of_loss(said.context[0])
    return (is_fall and speaks_of_change(asked)) or (is_loss and speaks_of_gain(asked))


def _agreeing(figure: Figure, cell: str, quoted: str, style: NumberStyle) -> list[Figure]:
    """Return a quote's figures that give one of a cell's, at any scale but in the same currency."""
    ours = currency_code(cell, figure)[:1]
    return [
        given
        for given in given_figures(quoted, style)
        if agreed_value(figure, PLAIN, given, ANY_SCALE) is not None
        and (not ours or currency_code(quoted, given)[:1] in ("", ours))  # C$ is CAD, not US$
    ]


def _has_words(quoted: str, cell: str, column: Column) -> bool:
    """Return whether a text has all of a cell's names and codes, and nearly all its other words.

    Its figures and their units are judged apart, and it may repeat words of its question.
    """
    figures = claimed_figures(cell)
    words = masked(cell, ((figure.start, figure.end) for figure in figures))
    if figures:
        words = " ".join(word for word in words.split() if not _is_unit(word))
    names = _names_in(words)
    if not all(_stands_in(name, tokens(quoted)) for name in names):
        return False
    wanted = keywords(words) - keywords(column.wording)
    if not wanted and not figures:
        wanted = keywords(words)
    if len(wanted - keywords(quoted)) > len(wanted) // WORDS_PER_OWN_WORD:
        return False
    return bool(figures or names) or _is_negated_alike(quoted, cell)


def _is_unit(word: str) -> bool:
    word = word.strip("().,;").casefold()
    return word in UNITS or word in CURRENCIES


def _is_negated_alike(quoted: str, cell: str) -> bool:
    """Return whether a cell has no negation of its own, and drops none from before its words."""
    if negation_in(cell):
        return bool(negation_in(quoted))
    words = quoted.split()
    places = [at for at, word in enumerate(words) if keywords(word) & keywords(cell)]
    return not any(negation_in(" ".join(words[max(0, at - NEGATION_REACH) : at])) for at in places)


def _names_in(text: str) -> list[list[str]]:
    """Return the tokens of each run of capitalised words and codes, such as "Unit 4B".

    A capital at the start of a phrase makes no name.
    """
    words = _WORD_OR_BREAK.findall(text)
    opens_a_phrase = len(words) > 1 and words[0].istitle() and words[1].islower()
    runs = groupby(words[opens_a_phrase:], key=_may_be_in_a_name)
    names = [tokens(" ".join(run)) for is_name, run in runs if is_name]
    return [name for name in names if not set(name) <= SKIPPED_WORDS]


def _may_be_in_a_name(word: str) -> bool:
    is_code = any(map(str.isdecimal, word))
    is_capitalised = word[0].isalpha() and not word[0].islower()
    return is_code or (is_capitalised and word.casefold() != "the")


def _stands_in(name: list[str], words: list[str]) -> bool:
    """Return whether a name's words stand together, and in their order."""
    ends = [at for at, word in enumerate(words) if [word] == name[:1]]
    for part in name[1:]:
        following = {end + 1 + gap for end in ends for gap in range(MAX_LEFT_OUT + 1)}
        ends = [at for at in following if words[at : at + 1] == [part]]
    return bool(ends)
