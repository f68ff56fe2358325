"""Reading the figures in a text: amounts, percentages, dates and times, in digits or in words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from lilith.audit.dates import DATE, DOTTED_DATE, YEAR, read_date
from lilith.audit.figure_words import (
    ARTICLES,
    ASIAN_CURRENCY,
    BASIS_POINTS,
    CURRENCIES,
    CURRENCY,
    FRACTION,
    HEDGE,
    HUNDREDTHS,
    IMPLIED,
    IMPLYING,
    MEASURES,
    ONE_IN,
    PERCENT,
    POINTER,
    SCALE_LETTER,
    SCALE_WORD,
    SPELLED,
    TEMPERATURES,
    alternatives,
    power_of,
    word_table,
)
from lilith.audit.number_style import UNKNOWN_STYLE, NumberStyle, with_decimal_points
from lilith.audit.text import SKIPPED_WORDS, UNITS, blanked, folded, spelled

_DIGITS = r"""\d{1,3}(?:,\d{2,3}){0,6},\d{3}(?:\.\d{1,12})?(?!\d)
    | \d{1,3}(?:\.\d{3}){1,6},\d{1,6}(?!\d) | \d{1,3}(?:\.\d{3}){2,6}(?!\d)
    | [1-9]\d{0,2}(?:[ ']\d{3}){1,6}(?:[.,]\d{1,2})?(?![.,]?\d)
    | (?<!\d,)\d{1,9},\d{1,2}(?![.,]?\d)
    | \d{1,20}(?:\.\d{1,20})?(?!\d) | (?<![\w.)])\.\d{1,20}(?!\d)"""
# Chinese, Japanese and Korean count in groups of four digits: 3億5000万 is 3 × 10⁸ + 5000 × 10⁴.
_PLACE_SIGNS = word_table({"十 십": 1, "百 백": 2, "千 천": 3})
_GROUP_SIGNS = word_table({"万 萬 만": 4, "億 亿 억": 8, "兆 万亿 조": 12})
_SIGN = alternatives(_PLACE_SIGNS | _GROUP_SIGNS)
_COUNT = r"(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,12})(?:\.\d{1,6})?"
_COMPOUND = rf"""(?<![\d제]){_COUNT}(?:{_SIGN}){{1,2}}+  # 제3조 is "Article 3"
    (?:(?:(?<=[천만억조])[ ])?{_COUNT}(?:{_SIGN}){{1,2}}+){{0,8}}
    (?:(?:(?<=[천만])[ ])?(?:\d,\d{{3}}|\d{{1,4}})(?![.,]?\d|[년월年%]))?"""
_COMPOUND_PART = re.compile(rf"({_COUNT})?({_SIGN})?")
_FIGURE = re.compile(
    rf"""(?P<minus>(?<![\w)%\]-])-)?
    (?:(?P<currency>{CURRENCY})[ ]?(?P<inner>[-(])?)?
    (?: (?P<compound>{_COMPOUND})
      | (?<!\d)(?P<digits>{_DIGITS})(?:[ ]?(?P<fraction>[¼-¾⅐-⅞]))?
        (?:e(?P<exponent>[-+]?\d{{1,2}})\b
          | [ ]?(?:[x×*]|\\times)[ ]?10(?P<power>\^\{{?-?\d{{1,2}}\}}?|⁻?[⁰¹²³⁴-⁹]{{1,2}}))?
      | \b(?P<spelled>{SPELLED})\b )
    (?:(?<=\d)(?:st|nd|rd|th)\b)?
    (?:\)(?=[ ]?(?:%|{SCALE_WORD})))?
    (?:[ -]{{0,3}}(?P<scale>{SCALE_WORD})|[ ]?(?P<letter>{SCALE_LETTER})(?![\w/²³]))?
    (?:[ -]?(?P<points>{BASIS_POINTS})|[ -]?(?P<percent>{PERCENT}))?""",
    re.X | re.I,
)
_YEAR = re.compile(YEAR)
_NEXT_WORD = re.compile(r"[ -]?(°?[^\W\d_]+(?:/h)?|[$€£¥₹₩](?!\s?\d))")
_RANGE = re.compile(r" ?(?:-|to|and|or) ?")
_NAME_ENDING = re.compile(r"[ -][Cc]entur|'?s\b|-[A-Z]\b", re.ASCII)
_SUFFIX = re.compile(r"(?:x|am|pm|fold)$", re.I)
_PREFIX = re.compile(r"(?:[A-Za-z_]|[A-Z][A-Za-z]*-|\d\.)$")
_YEAR_PREFIX = re.compile(r"(?:\b[FC]Y|[a-z]-|Q\d-?)$", re.I)
_IDENTIFIER = re.compile(
    rf"(?<![\d.])(?!{DOTTED_DATE})\d++(?:\.\d++){{2,}}+(?<!\.\d{{3}})"
    r"|\b10\.\d{4,}/\S+|\d{21,}|\b24/7\b"
)
_RUN_TOGETHER = re.compile(r"(?<=\d) (?=\d{3})|,(?=\d{1,2}\b)")
_CSV_LINE = re.compile(r"[^\d\s],\S|\d,[^\d\s]|\d{4},\d")
# A whole number, and not a stretch of a list or of a line of CSV.
_PLAINLY_COMMA_STYLE = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:\.\d{3})++,\d++(?!\.\d|,\S)")
_FOOTNOTE_MARK = re.compile(r"""(?:(?<=[^\W\d]{3})|(?<=[.,;%"]))(?:[⁰¹²³⁴-⁹]++|\^\d{1,3}\b)""")
_CARET_MARK = re.compile(r"(?<=\S)(?<!(?<![\d.,])10)\^\d{1,3}\b")


@dataclass(frozen=True)
class Figure:
    """A number, and what its neighbours say about it."""

    start: int
    end: int
    # Every way to read it, unsigned, the likeliest first. The exponent gives its precision.
    values: tuple[Decimal, ...]
    kind: Literal["amount", "percent", "year", "day"] = "amount"
    sign: Literal["", "-", "("] = ""
    scaled: bool = False  # it says "million" or the like itself
    whole: bool = True  # it has no decimals, so its last zeros may come from rounding
    spelled: bool = False
    unit: str = ""  # a currency's sign, or a unit's short name
    noun: str = ""
    hedge: str = ""  # about, over or under

    @property
    def value(self) -> Decimal:
        return self.values[0]

    @property
    def is_date(self) -> bool:
        return self.kind in ("year", "day")


def claimed_figures(text: str, style: NumberStyle = UNKNOWN_STYLE) -> list[Figure]:
    """Return the figures that an answer states. Digits in a name, such as B12, are not one."""
    text = blanked(_FOOTNOTE_MARK, folded(text))
    figures = _read_figures(with_decimal_points(blanked(_IDENTIFIER, text), style), style)
    return [figure for figure in figures if _is_claim(text, figure)]


def given_figures(text: str, style: NumberStyle = UNKNOWN_STYLE) -> list[Figure]:
    """Return all figures that a source can be taken to give.

    What its `style` does not settle is read each way: 1.234, 0,125 and 03/04/2026. But 1,234 is
    a decimal only in a document that is known to use the decimal comma.
    """
    text = blanked(_CARET_MARK, blanked(_FOOTNOTE_MARK, folded(text)))
    text = with_decimal_points(text, style)
    figures = _read_figures(text, style)
    apart = _taken_apart(text, figures, style)
    if apart != text:
        figures += _read_figures(apart, style)
    for word in IMPLYING.finditer(text):
        value, is_percent = IMPLIED[word[0].lower().replace("-", " ")]
        figures.append(Figure(*word.span(), (value,), "percent" if is_percent else "amount"))
    return [*figures, *spoken_shares(text)]


def dates_in(text: str, style: NumberStyle = UNKNOWN_STYLE) -> list[Figure]:
    """Return the years, days and times in a text."""
    text = folded(text)
    if not _YEAR.search(text) and not DATE.search(text):  # to be quick over a long table
        return []
    return [figure for figure in _read_figures(text, style) if figure.is_date]


def spoken_shares(text: str) -> Iterator[Figure]:
    """Yield each phrase such as "six in ten" as a percentage."""
    for share in ONE_IN.finditer(text):
        part, whole = (spelled(word.lower()) or word for word in share.groups())
        if str(whole).isdecimal():
            yield Figure(*share.span(), (100 * Decimal(part) / Decimal(whole),), "percent")


def _taken_apart(text: str, figures: Iterable[Figure], style: NumberStyle) -> str:
    """Return the text with a bar inside what may be two numbers, such as "12 345" or "1,5"."""
    is_csv = style.decimal_mark != "," and _CSV_LINE.search(text)
    apart = list(text.replace(",", "|") if is_csv else _RUN_TOGETHER.sub("|", text))
    whole = [found.span() for found in _PLAINLY_COMMA_STYLE.finditer(text)]
    for figure in figures:
        if any(sign in text[figure.start : figure.end] for sign in _PLACE_SIGNS | _GROUP_SIGNS):
            whole.append((figure.start, figure.end))
    for start, end in whole:
        apart[start:end] = text[start:end]
    return "".join(apart)


def _read_figures(text: str, style: NumberStyle) -> list[Figure]:
    """Return the dates and numbers in a text, in their order."""
    dates = [figure for found in DATE.finditer(text) for figure in _date_figures(found, style)]
    numbers = [_figure(found, style) for found in _number_matches(blanked(DATE, text))]
    for at, (first, second) in enumerate(pairwise(numbers)):
        if _RANGE.fullmatch(text, first.end, second.start):
            numbers[at] = _opening_a_range(first, second, text[second.start : second.end])
        elif first.spelled and second.sign == "(" and first.value == second.value:
            numbers[at : at + 2] = _written_twice(first, second, text)
    return sorted([*dates, *numbers], key=lambda figure: figure.start)


def _number_matches(text: str) -> Iterator[re.Match[str]]:
    """Yield the matches of _FIGURE, parting two amounts that touch, such as 100万200万."""
    at = 0
    while found := _FIGURE.search(text, at):
        if found["compound"]:
            end = found.start("compound") + _descending_length(found["compound"])
            if end < found.end("compound"):
                found = _FIGURE.match(text, found.start(), end) or found
        yield found
        at = found.end()


def _descending_length(compound: str) -> int:
    """Return how long the start of a compound number is in which each group is a smaller one."""
    length = 0
    above = max(_GROUP_SIGNS.values()) + 1
    for part in _COMPOUND_PART.finditer(compound):
        if power := _GROUP_SIGNS.get(part[2]):
            if power >= above:
                return length
            above = power
            length = part.end()
    return len(compound)


def _date_figures(found: re.Match[str], style: NumberStyle) -> Iterator[Figure]:
    for kind, span, values in read_date(found, style):
        yield Figure(*span, tuple(map(Decimal, values)), kind)


def _figure(found: re.Match[str], style: NumberStyle) -> Figure:
    """Build a figure from a match of _FIGURE and the words on either side of it."""
    text = found.string
    start, end = found.span()
    after = _NEXT_WORD.match(text, end)
    word = after[1].lower() if after else ""
    currency = found["currency"] or ""
    if named := ASIAN_CURRENCY.match(text, end):
        currency = named[1]
    values = _scaled(found, _written(found, style))
    if word in HUNDREDTHS:
        values += (values[0].scaleb(-2),)
    kind: Literal["amount", "percent", "year"] = "amount"
    if found["percent"] or found["points"]:
        kind = "percent"
    elif _YEAR.fullmatch(found[0]) and word not in UNITS and not currency:
        kind = "year"
    unit = CURRENCIES.get(currency.lower()) or CURRENCIES.get(currency[-1:] or word)
    unit = CURRENCIES.get((found["scale"] or "").lower(), unit)  # as in 412 TEUR
    if not word and not currency:
        unit = unit or _unit(found["letter"] or "")
    is_name = after is not None and after[1].istitle()
    is_noun = len(word) >= 3 and word not in SKIPPED_WORDS and not is_name
    digits = found["digits"] or found["compound"] or ""
    return Figure(
        start,
        end,
        values,
        kind,
        sign=_sign(found),
        scaled=bool(found["scale"] or found["letter"] or found["compound"]),
        whole=not re.search(r"\.\d|,\d\d?$|^0,", digits) and not found["fraction"],
        spelled=bool(found["spelled"]),
        unit=unit or _unit_after(text, end),
        noun=word if is_noun else "",
        hedge=_hedge(text, start, end),
    )


def _sign(found: re.Match[str]) -> Literal["", "-", "("]:
    """Return the figure's minus, or the opening bracket that accounts write for one."""
    if found["minus"] or found["inner"] == "-":
        return "-"
    text = found.string
    start, end = found.span()
    is_opened = found["inner"] == "(" or text[start - 1 : start] == "("
    if is_opened and ")" in text[start : end + 1]:
        return "("
    return ""


def _hedge(text: str, start: int, end: int) -> str:
    """Return "about", "over" or "under" if the figure at this span is so qualified, or else ""."""
    if hedge := HEDGE.search(text, max(0, start - 24), start):
        return hedge.lastgroup or ""
    return "over" if text[end : end + 1] == "+" else ""


def _unit_after(text: str, at: int) -> str:
    """Return the short name of the unit that follows a number, or ""."""
    after = _NEXT_WORD.match(text, at)
    if after and after[1].lower() in ("square", "sq"):
        area = f"sq{_unit_after(text, after.end())}"
        return area if area in MEASURES else ""
    return _unit(after[1].lower()) if after else ""


def _unit(word: str) -> str:
    """Return a unit's short name. A speed counts as its length, so 50 mph agrees with 80 km/h."""
    unit = UNITS.get(word, ("", ""))[1].replace("mph", "mi").partition("/")[0]
    return unit if unit in MEASURES or unit in TEMPERATURES else ""


def _written(found: re.Match[str], style: NumberStyle) -> list[Decimal]:
    """Return the possible values of the number alone. In much of Europe, 1.234 means 1,234."""
    if name := (found["spelled"] or "").lower().replace("-", " "):
        return [ARTICLES.get(name) or Decimal(spelled(name) or 0)]
    if found["compound"]:
        return [_compound_value(found["compound"])]
    digits = found["digits"].replace(" ", "").replace("'", "")
    if re.fullmatch(r"0,\d{3}", digits) and not style.decimal_mark:
        return [Decimal(digits.replace(",", ".")), Decimal(digits[2:])]
    if re.search(r",\d\d?$|\.\d{3}[.,]", digits):
        digits = digits.replace(".", "").replace(",", ".")
    number = Decimal(digits.replace(",", ""))
    if found["fraction"]:
        return [number + round(Decimal(unicodedata.numeric(found["fraction"])), 3)]
    ambiguous = re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits) and found["currency"] in (None, "€")
    if ambiguous and not found["percent"] and not style.decimal_mark:
        return [number, number.scaleb(3)]
    return [number]


def _compound_value(text: str) -> Decimal:
    """Return the value of a number such as 3億5000万, as precise as its last part."""
    terms: list[Decimal] = []
    group: list[Decimal] = []  # the terms that the next sign of a group multiplies
    for count, sign in _COMPOUND_PART.findall(text):
        if count:
            group.append(Decimal(count.replace(",", "")).scaleb(_PLACE_SIGNS.get(sign, 0)))
        if sign in _GROUP_SIGNS:
            terms += [term.scaleb(_GROUP_SIGNS[sign]) for term in group]
            group = []
    first, *rest = terms + group
    return sum(rest, first)


def _scaled(found: re.Match[str], numbers: list[Decimal]) -> tuple[Decimal, ...]:
    """Return the numbers multiplied by their exponent and their scale, such as "million"."""
    raised = unicodedata.normalize("NFKC", found["exponent"] or found["power"] or "0")
    power = int(folded(raised).strip("^{}")) - (2 if found["points"] else 0)
    scale = power_of(found["scale"] or found["letter"] or "")
    values = [number.scaleb(power + scale) for number in numbers]
    if found["letter"] not in (None, "k") and len(found["letter"]) <= 2 and not found["currency"]:
        values += numbers  # 5m may be metres, and 5K kelvins
    return tuple(values)


def _opening_a_range(first: Figure, second: Figure, written: str) -> Figure:
    """Give the start of a range the scale or % of its end, as in "5 to 7 million"."""
    if first.kind != "amount" or first.scaled:
        return first
    if second.kind == "percent" and not first.unit:
        if abs(100 * first.value - second.value) < second.value / 50:
            return first  # "0.54 or 54%" is one value
        return replace(first, kind="percent")
    if scale := re.search(rf"(?:{SCALE_WORD}|{SCALE_LETTER})$", written, re.I):
        power = power_of(scale[0])
        values = (first.value.scaleb(power), *first.values)
        return replace(first, values=values if values[0] <= 10 * second.value else values[::-1])
    return first


def _written_twice(words: Figure, digits: Figure, text: str) -> list[Figure]:
    """Give both numbers of a contract's "three (3) years" the unit that follows them."""
    if text[words.end : digits.start].strip() != "(":
        return [words, digits]
    unit = digits.unit or _unit_after(text, digits.end + 1)
    return [replace(each, unit=each.unit or unit, sign="") for each in (words, digits)]


def _is_claim(text: str, figure: Figure) -> bool:
    """Return whether a figure states something, unlike a page's number or a part of a name."""
    before = text[max(0, figure.start - 24) : figure.start]
    if figure.spelled:  # "one" is mostly a pronoun, and "two-thirds" or "zero-sum" no count
        return figure.value > 1 and not FRACTION.match(text, figure.end)
    if POINTER.search(before) or _NAME_ENDING.match(text, figure.end):
        return False
    is_prefixed_year = figure.kind == "year" and _YEAR_PREFIX.search(before)
    if _PREFIX.search(before) and not is_prefixed_year:
        return False
    joined = re.match(r"[A-Za-z_]+", text[figure.end : figure.end + 12])
    if joined and joined[0] == "p":
        return figure.value < 100  # pence, unlike the 1080p of a screen
    return not joined or joined[0].lower() in UNITS or bool(_SUFFIX.match(joined[0]))
