"""Reading the figures in a text: amounts, percentages, dates and times, in digits or in words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from lilith.audit.text import NUMBER_WORDS, SKIPPED_WORDS, UNITS, Span, blanked, folded, spelled


@dataclass(frozen=True)
class NumberStyle:
    """How a document writes its numbers and dates. A field is empty where that is not known."""

    decimal_mark: Literal["", ".", ","] = ""
    first_in_date: Literal["", "day", "month"] = ""  # in a date such as 03/04/2026


UNKNOWN_STYLE = NumberStyle()

# Dates and times of day

_MONTHS = (
    "january jan januar janvier enero",
    "february feb februar février febrero",
    "march mar märz mars marzo",
    "april apr avril abril",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet julio",
    "august aug août agosto",
    "september sept sep septembre septiembre",
    "october oct oktober octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember décembre diciembre",
)
MONTHS = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
# "5 may be" and "300 march on" are no dates.
_NAME = "|".join(sorted(MONTHS.keys() - {"may", "march"}, key=len, reverse=True))
_MONTH = rf"\b(?:{_NAME}|(?-i:May|March|MAY|MARCH))\b"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_YEAR = r"(?:1\d|20)\d\d"

DATE = re.compile(
    rf"""(?<![\d.,/:$€£])(?:
        (?P<iso_year>{_YEAR})[-/年](?P<iso>(?:1[0-2]|0?[1-9])[-/月]{_DAY})(?!\d)日?T?
      | (?P<either>{_DAY}([-/.]){_DAY})\4(?P<last_year>{_YEAR}|(?<=/)\d\d)(?!\d)
      | (?:(?P<from_day>{_DAY})(?:-|[ ](?:to|and)[ ])(?=\d))?
        (?P<named>{_DAY}(?:st|nd|rd|th|er|\.)?[ -](?:of[ ]|de[ ])?{_MONTH}
          | (?:{_MONTH}|\b(?:may|march))\.?[ ]{_DAY}(?:st|nd|rd|th)?(?!\w|[.:]\d|,\d{{3}}\b|[ ]?%))
        (?:(?<=\d)-(?P<to_day>{_DAY})(?![\w%]|[.:]\d|[ ]{_MONTH}))?(?:,(?=\d{{4}}))?
      | (?P<from_year>{_YEAR})[-/](?P<to_year>\d\d)(?![\w%]|[.,/-]\d)
      | \b[FC]Y[ ]?'?(?P<fiscal>\d\d)(?!\d)
      | (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?!\d)
    )""",
    re.X | re.I,
)

TIME_OF_DAY = 10_000  # keeps 12:31 apart from the 31st of December

DatePart = tuple[Literal["amount", "year", "day"], Span, list[int]]


def _read_date(found: re.Match[str], style: NumberStyle) -> Iterator[DatePart]:
    """Yield the parts of a date or time, each with its possible values.

    They are separate because a table may give the day and the year apart. The 31st of December is
    the day 1231.
    """
    for group in ("iso_year", "last_year", "from_year", "fiscal"):
        if year := found[group]:
            years = [int(year)] if len(year) == 4 else [2000 + int(year), 1900 + int(year)]
            span = found.span() if found["fiscal"] else found.span(group)
            yield "year", span, years
    if found["to_year"]:
        first = int(found["from_year"])
        years_on = (int(found["to_year"]) - first) % 100
        if years_on < 50 or int(found["to_year"]) > 12:  # or else it is a month
            yield "year", found.span("to_year"), [first + years_on]
    for group in ("iso", "named"):
        if found[group]:
            yield "day", found.span(group), [_day(found[group])]
    if found["either"]:
        yield "day", found.span("either"), _possible_days(found["either"], style)
    for end in ("from_day", "to_day"):  # "3-9 June" and "June 3-9" name their month once
        if found[end]:
            month = _day(found["named"]) // 100
            yield "day", found.span(end), [100 * month + int(found[end])]
    if found["hour"]:
        hour, minute = int(found["hour"]), int(found["minute"])
        hours = [hour, hour % 12 or 12]
        if minute:
            yield "day", found.span(), [TIME_OF_DAY + 100 * each + minute for each in hours]
        else:  # 9:00 is 9 am
            yield "amount", found.span(), hours
        if second := int(found["second"] or 0):  # a part of its own, since a writer may drop it
            yield "day", found.span("second"), [100 * (TIME_OF_DAY + minute) + second]


def _day(text: str) -> int:
    """Return a day such as "3 April" or "04-03" (month first) as 100 * month + day."""
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if len(numbers) == 1:
        names = re.findall(r"[^\W\d]+", text.lower())
        return 100 * next((MONTHS[name] for name in names if name in MONTHS), 0) + numbers[0]
    month, day = numbers
    return 100 * month + day


def _possible_days(text: str, style: NumberStyle) -> list[int]:
    """Return each day that "03/04" or "03.04" may mean. A date with dots has its day first."""
    first, second = map(int, re.findall(r"\d+", text))
    day_first = 100 * second + first
    month_first = 100 * first + second
    if first > 12:
        return [day_first]
    if second > 12:
        return [month_first]
    if "." in text or style.first_in_date == "day":
        return [day_first]
    if style.first_in_date == "month":
        return [month_first]
    return [month_first, day_first]


# The words that stand around figures


def _alternatives(words: Iterable[str]) -> str:
    """Return a pattern for any of these words, trying the longest first."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


def _table(rows: dict[str, int]) -> dict[str, int]:
    """Return a value for each word, from rows whose keys are words separated by spaces."""
    return {word: value for words, value in rows.items() for word in words.split()}


_SCALE_WORDS = _table(
    {
        "hundred": 2,
        "thousand tausend tsd": 3,
        "lakh": 5,
        "million millionen millones millón milioni mio mln": 6,
        "crore": 7,
        "billion milliard milliarde milliarden mrd bln": 9,
        "trillion": 12,
    }
)
_SCALE_SIGNS = _table({"千": 3, "万 萬": 4, "百万": 6, "千万": 7, "亿 億": 8, "兆 万亿": 12})
_SCALE_LETTERS = _table({"k 000": 3, "m mn mm mil": 6, "b bn bil": 9, "t tn trn": 12})
SCALE_NAMES = {3: "thousands", 6: "millions", 9: "billions"}
SCALE_WORD = rf"(?:{_alternatives(_SCALE_WORDS)})s?\b|{_alternatives(_SCALE_SIGNS)}"
SCALE_LETTER = _alternatives(_SCALE_LETTERS.keys() - {"000"})
PERCENT = r"\\?%|(?:per[ ]?cent(?:age[ -]points?)?|pct|pp|ppts?|prozent|pour[ ]cent|por[ ]ciento)\b"
BASIS_POINTS = r"(?:basis[ -]points?|bps?)\b"

CURRENCIES = {
    name: names.split()[0]
    for names in (
        "$ usd dollar dollars 美元 ドル 달러",
        "€ eur euro euros 欧元 歐元 ユーロ 유로",
        "£ gbp sterling 英镑 英鎊",
        "¥ jpy cny rmb yen yuan renminbi 円 元 日元 엔 위안",
        "₹ inr rupee rupees",
        "₩ krw 원",
        "chf franc francs franken",
    )
    for name in names.split()
}
CURRENCY = (
    r"(?-i:\b(?:US|AU|CA|HK|NZ|[ACS])\$|\\?[$€£¥₹₩]|\b(?:USD|EUR|GBP|JPY|CNY|RMB|INR|KRW|CHF))"
)
# 円, 元 and 원 are also parts of ordinary words, so they count only after an amount or "Unit:".
_ASIAN_NAMES = _alternatives(name for name in CURRENCIES if name.isalpha() and not name.isascii())
_ASIAN_CURRENCY = re.compile(rf"(?<=[\d:：(（十百千万萬億亿兆십백천만억조币幣]) ?({_ASIAN_NAMES})")

# Each unit's dimension, and its size in the dimension's smallest unit here.
MEASURES = {
    unit: (dimension, Decimal(size))
    for dimension, units in {
        "length": "mm=1 cm=10 m=1e3 km=1e6 inch=25.4 ft=304.8 yd=914.4 mi=1609344",
        "area": "sqm=1 sqkm=1e6 sqft=0.092903 sqmi=2589988 acre=4046.86 hectare=1e4",
        "mass": "mg=1 g=1e3 kg=1e6 tonne=1e9 oz=28349.5 lb=453592",
        "time": "s=1 min=60 h=3600 day=86400 week=604800 month=2629800 yr=31557600",
        "volume": "ml=1 l=1e3 gal=3785.41",
        "power": "kw=1 mw=1e3 gw=1e6",
        "energy": "kwh=1 mwh=1e3 gwh=1e6 twh=1e9",
    }.items()
    for unit, _, size in (entry.partition("=") for entry in units.split())
}
TEMPERATURES = ("°c", "°f")
HUNDREDTHS = ("cent", "cents", "pence", "p")

_SMALL = _alternatives(word for word, value in NUMBER_WORDS.items() if value < 20)
_TENS = _alternatives(
    word for word, value in NUMBER_WORDS.items() if value >= 20 and " " not in word
)
_ONES = _alternatives(word for word, value in NUMBER_WORDS.items() if 0 < value < 10)
_TO_99 = rf"(?:(?:{_TENS})(?:[ -](?:{_ONES})\b)?|{_SMALL})"
_TO_999 = rf"{_TO_99}(?:[ ]hundred\b(?:[ ](?:and[ ])?{_TO_99}\b)?)?"
ARTICLES = {"half a": Decimal("0.5"), "a": Decimal(1)}
SPELLED = (
    rf"{_TO_999}(?:[ ]thousand[ ](?:and[ ])?{_TO_999})?"
    r"|(?:half[ ])?a(?=[ ](?:hundred|thousand|[mb]illion)\b)"
)
FRACTION = re.compile(r"[ -](?:thirds|quarters of|fifths|tenths|dozen|and a half)\b|-quarters")

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_COUNTS = _table({"no none nil": 0, "single": 1, "both twice pair double doubled": 2})
_COUNTS |= _table({"triple tripled": 3, "decade": 10, "dozen": 12, "century": 100})
_COUNTS |= {"per thousand": 1000, "per million": 10**6}
_COUNTS |= {word: number for number, word in enumerate(_ORDINALS.split(), 1)} | {"two dozen": 24}
_SHARES = {"half": "50", "halved": "50", "doubled": "100", "a quarter": "25", "one quarter": "25"}
_SHARES |= {"a third": "33.3", "one third": "33.3", "two thirds": "66.7", "three quarters": "75"}
_SHARES |= {"a fifth": "20", "one fifth": "20", "a tenth": "10", "one tenth": "10"}
# What a source's word comes to, and whether that is a percentage.
IMPLIED = {word: (Decimal(value), True) for word, value in _SHARES.items()}
IMPLIED |= {word: (Decimal(value), False) for word, value in _COUNTS.items()}
IMPLYING = re.compile(rf"\b(?:{_alternatives(IMPLIED)})\b".replace(r"\ ", "[ -]"), re.I | re.ASCII)

ONE_IN = re.compile(rf"\b(\d|{_ONES}) (?:in|out of) (?:every )?([1-9]\d?|{_TO_99})\b", re.I | re.A)

HEDGE = re.compile(
    r"""(?: (?P<over>\b(?:over|more[ ]than|above|at[ ]least|exceed\w*|upwards[ ]of)|[>≥])
      | (?P<under>\b(?:nearly|almost|under|(?:less|fewer)[ ]than|below|up[ ]to|at[ ]most)|[<≤])
      | (?P<about>\b(?:about|around|roughly|approx\w*\.?|some|circa|ca?\.|close[ ]to|near
            |estimated|etwa|rund|environ|unos)|[~≈约約]) )[ ]*$""",
    re.X | re.I,
)
# A number after one of these points to a place, and states nothing.
POINTER = re.compile(
    r"""(?:\b(?:pages?|pp?\.|tables?|figures?|figs?\.|sections?|chapters?|slides?|sheet|notes?|rows?
        |lines?|items?|steps?|part|appendix|exhibit|paragraph|footnote|source|column|option|seite
        |articles?|art\.|para\.|ch\.|clause)
      |§)[ ]?(?:\d+(?:-|,[ ]|[ ]and[ ]|[ ]to[ ]|(?:\(\w+\))*\())?$""",
    re.X | re.I,
)
# A table's "(in millions)", "£m" or "$'000".
DECLARED_SCALE = re.compile(
    rf"""(?:\bin[ ](?:[^\W\d]+[ ])?|[(|\t][ ]*|^|(?:{CURRENCY})[ ]?['’]?)
        (?P<word>{SCALE_WORD})(?![ ]of[ ]p)
      | (?:{CURRENCY})[ ]?[('’]?(?P<letter>{SCALE_LETTER}|000)s?\b(?![.,]\d|\$\d)  # $B$2 is a cell
      | (?<!\d)[('’](?P<zeros>000)s?\b(?![.,]\d)""",
    re.X | re.I | re.M,
)


def _power_of(scale: str) -> int:
    """Return the power of ten that a word such as "million" stands for, or 0."""
    powers = _SCALE_WORDS | _SCALE_SIGNS | _SCALE_LETTERS
    return powers.get(scale.lower()) or powers.get(scale.lower().removesuffix("s"), 0)


def currencies_in(text: str) -> set[str]:
    """Return the currencies that a text names, each by its sign."""
    names = re.findall(r"[a-z]+|[$€£¥₹₩]", text.lower()) + _ASIAN_CURRENCY.findall(text)
    return {CURRENCIES[name] for name in names if name in CURRENCIES}


def declared_powers(text: str) -> list[int]:
    """Return the power of ten of each scale that the text declares, as "(in millions)" does."""
    return [_power_of(found[found.lastgroup or 0]) for found in DECLARED_SCALE.finditer(text)]


# Figures

_DIGITS = r"""\d{1,3}(?:,\d{2,3}){0,6},\d{3}(?:\.\d{1,12})?(?!\d)
    | \d{1,3}(?:\.\d{3}){1,6},\d{1,6}(?!\d) | \d{1,3}(?:\.\d{3}){2,6}(?!\d)
    | [1-9]\d{0,2}(?:[ ']\d{3}){1,6}(?:[.,]\d{1,2})?(?![.,]?\d)
    | (?<!\d,)\d{1,9},\d{1,2}(?![.,]?\d)
    | \d{1,20}(?:\.\d{1,20})?(?!\d) | (?<![\w.)])\.\d{1,20}(?!\d)"""
# Chinese, Japanese and Korean count in groups of four digits: 3億5000万 is 3 × 10⁸ + 5000 × 10⁴.
_PLACE_SIGNS = _table({"十 십": 1, "百 백": 2, "千 천": 3})
_GROUP_SIGNS = _table({"万 萬 만": 4, "億 亿 억": 8, "兆 万亿 조": 12})
_SIGN = _alternatives(_PLACE_SIGNS | _GROUP_SIGNS)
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
_NEXT_WORD = re.compile(r"[ -]?(°?[^\W\d_]+(?:/h)?|[$€£¥₹₩](?!\s?\d))")
_RANGE = re.compile(r" ?(?:-|to|and|or) ?")
_NAME_ENDING = re.compile(r"[ -][Cc]entur|'?s\b|-[A-Z]\b", re.ASCII)
_SUFFIX = re.compile(r"(?:x|am|pm|fold)$", re.I)
_PREFIX = re.compile(r"(?:[A-Za-z_]|[A-Z][A-Za-z]*-|\d\.)$")
_YEAR_PREFIX = re.compile(r"(?:\b[FC]Y|[a-z]-|Q\d-?)$", re.I)
_IDENTIFIER = re.compile(
    r"(?<![\d.])\d++(?:\.\d++){2,}+(?<!\.\d{3})|\b10\.\d{4,}/\S+|\d{21,}|\b24/7\b"
)
_RUN_TOGETHER = re.compile(r"(?<=\d) (?=\d{3})|,(?=\d{1,2}\b)")
_CSV_LINE = re.compile(r"[^\d\s],\S|\d,[^\d\s]|\d{4},\d")
# Each of these matches a whole number, and not a stretch of a list or of a line of CSV.
_COMMA_STYLE_NUMBER = re.compile(
    r"(?<![\d.,])(?:[1-9]\d{0,2}(?:\.\d{3})++(?:,\d++)?|\d++,\d++)(?![.,]?\d)"
)
_PLAINLY_COMMA_STYLE = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:\.\d{3})++,\d++(?!\.\d|,\S)")
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_FOOTNOTE_MARK = re.compile(r"""(?:(?<=[^\W\d]{3})|(?<=[.,;%"]))(?:[⁰¹²³⁴-⁹]++|\^\d{1,3}\b)""")
_CARET_MARK = re.compile(r"(?<=\S)(?<!(?<![\d.,])10)\^\d{1,3}\b")

# Learning a document's style
_SAMPLES = 20
_SAMPLE_CHARS = 5000
_MAJORITY = 3  # how many times the evidence for a style must outweigh that against it
_SURE = 3  # the weight of a number that cannot be a section's number or a list, such as 3.1 or 1,2
_MARKED_NUMBER = re.compile(
    rf"""(?:(?P<currency>{CURRENCY})[ ]?|(?<![^\s|;(-]))
    (?P<number>\d++(?:[.,]\d++)++)(?!,\S)
    (?P<unit>[ ]?(?:%|[$€£]|(?i:eur|{SCALE_WORD})))?""",
    re.X,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*+(?:(?!\1)[.,]\d++)?")
_SLASHED_DATE = re.compile(rf"(?<![\d/])({_DAY})/({_DAY})/(?:{_YEAR}|\d\d)(?![\d/])")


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


def number_style(text: str) -> NumberStyle:
    """Learn how a document writes numbers and dates, from those that have only one reading.

    A long document is sampled evenly. Where the evidence is slight or mixed, nothing is concluded.
    """
    sample = folded(_sample(text))
    votes: Counter[str] = Counter()
    for found in _MARKED_NUMBER.finditer(sample):
        mark, weight = _decimal_mark_shown(found)
        votes[mark] += weight
    for first, second in _SLASHED_DATE.findall(sample):
        if int(second) <= 12 < int(first):
            votes["day"] += _SURE
        elif int(first) <= 12 < int(second):
            votes["month"] += _SURE

    def prevails(choice: str, other: str) -> bool:
        return votes[choice] >= max(_SURE, _MAJORITY * votes[other])

    style = UNKNOWN_STYLE
    if prevails(".", ","):
        style = replace(style, decimal_mark=".")
    elif prevails(",", "."):
        style = replace(style, decimal_mark=",")
    if prevails("day", "month"):
        style = replace(style, first_in_date="day")
    elif prevails("month", "day"):
        style = replace(style, first_in_date="month")
    return style


def _sample(text: str) -> str:
    """Return a short text whole, and evenly spaced stretches of a long one, cutting no number."""
    if len(text) <= _SAMPLES * _SAMPLE_CHARS:
        return text
    stretches = []
    for start in range(0, len(text), len(text) // _SAMPLES):
        stretches.append(text[start : start + _SAMPLE_CHARS].strip("0123456789.,/"))
    return "\n".join(stretches)


def _decimal_mark_shown(found: re.Match[str]) -> tuple[str, int]:
    """Return the decimal mark that a match of _MARKED_NUMBER shows, and its weight as evidence."""
    number = found["number"]
    marks = re.findall("[.,]", number)
    if grouped := _GROUPED.fullmatch(number):
        weight = _SURE if len(marks) > 1 else 0
        return grouped[1].translate(_SWAPPED_MARKS), weight
    if len(marks) > 1:  # a date, a version or a list
        return "", 0
    if found["currency"] or found["unit"]:
        return marks[0], _SURE
    text = found.string
    start, end = found.span()
    if not text[start - 1 : start].strip("\n") and not text[end : end + 1].strip("\r\n"):
        return "", 0  # alone on its line, it may be two fields of CSV
    return marks[0], 1


def claimed_figures(text: str, style: NumberStyle = UNKNOWN_STYLE) -> list[Figure]:
    """Return the figures that an answer states. Digits in a name, such as B12, are not one."""
    text = blanked(_FOOTNOTE_MARK, folded(text))
    figures = _read_figures(_with_decimal_points(blanked(_IDENTIFIER, text), style), style)
    return [figure for figure in figures if _is_claim(text, figure)]


def given_figures(text: str, style: NumberStyle = UNKNOWN_STYLE) -> list[Figure]:
    """Return all figures that a source can be taken to give.

    What its `style` does not settle is read each way: 1.234, 0,125 and 03/04/2026. But 1,234 is
    a decimal only in a document that is known to use the decimal comma.
    """
    text = blanked(_CARET_MARK, blanked(_FOOTNOTE_MARK, folded(text)))
    text = _with_decimal_points(text, style)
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
    if not re.search(_YEAR, text) and not DATE.search(text):  # to be quick over a long table
        return []
    return [figure for figure in _read_figures(text, style) if figure.is_date]


def spoken_shares(text: str) -> Iterator[Figure]:
    """Yield each phrase such as "six in ten" as a percentage."""
    for share in ONE_IN.finditer(text):
        part, whole = (spelled(word.lower()) or word for word in share.groups())
        if str(whole).isdecimal():
            yield Figure(*share.span(), (100 * Decimal(part) / Decimal(whole),), "percent")


def _with_decimal_points(text: str, style: NumberStyle) -> str:
    """Rewrite 7.480,50 as 7,480.50 if the style has a decimal comma. Offsets do not change."""
    if style.decimal_mark != ",":
        return text
    return _COMMA_STYLE_NUMBER.sub(lambda found: found[0].translate(_SWAPPED_MARKS), text)


def _taken_apart(text: str, figures: Iterable[Figure], style: NumberStyle) -> str:
    """Return the text with a bar inside what may be two numbers, such as "12 345" or "1,5"."""
    is_csv = style.decimal_mark != "," and _CSV_LINE.search(text)
    apart = list(text.replace(",", "|") if is_csv else _RUN_TOGETHER.sub("|", text))
    whole = [found.span() for found in _PLAINLY_COMMA_STYLE.finditer(text)]
    for figure in figures:
        if re.search(_SIGN, text[figure.start : figure.end]):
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
    for kind, span, values in _read_date(found, style):
        yield Figure(*span, tuple(map(Decimal, values)), kind)


def _figure(found: re.Match[str], style: NumberStyle) -> Figure:
    """Build a figure from a match of _FIGURE and the words on either side of it."""
    text = found.string
    start, end = found.span()
    after = _NEXT_WORD.match(text, end)
    word = after[1].lower() if after else ""
    currency = found["currency"] or ""
    if named := _ASIAN_CURRENCY.match(text, end):
        currency = named[1]
    values = _scaled(found, _written(found, style))
    if word in HUNDREDTHS:
        values += (values[0].scaleb(-2),)
    kind: Literal["amount", "percent", "year"] = "amount"
    if found["percent"] or found["points"]:
        kind = "percent"
    elif re.fullmatch(r"1\d{3}|20\d\d", found[0]) and word not in UNITS and not currency:
        kind = "year"
    unit = CURRENCIES.get(currency.lower()) or CURRENCIES.get(currency[-1:] or word)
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
    digits = re.sub("[ ']", "", found["digits"])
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
    scale = _power_of(found["scale"] or found["letter"] or "")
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
        power = _power_of(scale[0])
        values = (first.value.scaleb(power), *first.values)
        return replace(first, values=values if values[0] <= 10 * second.value else values[::-1])
    return first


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
