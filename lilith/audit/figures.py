"""Reading the figures in a text: amounts, percentages, dates and times, in digits or in words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from lilith.audit.text import NUMBER_WORDS, SKIPPED_WORDS, UNITS, Span, blanked, folded, spelled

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
          | {_MONTH}\.?[ ]{_DAY}(?:st|nd|rd|th)?(?!\w|[.:]\d|,\d{{3}}\b|[ ]?%))
        (?:(?<=\d)-(?P<to_day>{_DAY})(?![\w%]|[.:]\d|[ ]{_MONTH}))?(?:,(?=\d{{4}}))?
      | (?P<from_year>{_YEAR})[-/](?P<to_year>\d\d)(?![\w%]|[.,/-]\d)
      | \b[FC]Y[ ]?'?(?P<fiscal>\d\d)(?!\d)
      | (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?!\d)
    )""",
    re.X | re.I,
)

TIME_OF_DAY = 10_000  # keeps 12:31 apart from the 31st of December

DatePart = tuple[Literal["amount", "year", "day"], Span, list[int]]


def _read_date(found: re.Match[str]) -> Iterator[DatePart]:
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
    for group in ("iso", "either", "named"):
        if found[group]:
            yield "day", found.span(group), _days(found[group], either_order=group == "either")
    for end in ("from_day", "to_day"):  # "3-9 June" and "June 3-9" name their month once
        if found[end]:
            month = _days(found["named"], either_order=False)[0] // 100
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


def _days(text: str, either_order: bool) -> list[int]:
    """Return a day as 100 * month + day, and in the other order too if that is possible."""
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if len(numbers) == 1:
        names = re.findall(r"[^\W\d]+", text.lower())
        return [100 * next((MONTHS[name] for name in names if name in MONTHS), 0) + numbers[0]]
    first, second = numbers
    if either_order:
        return [100 * first + second, 100 * second + first]
    return [100 * first + second]


# The words that stand around figures


def _alternatives(words: Iterable[str]) -> str:
    """Return a pattern for any of these words, trying the longest first."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


def _table(rows: dict[str, int]) -> dict[str, int]:
    """Return a value for each word, from rows whose keys are words separated by spaces."""
    return {word: value for words, value in rows.items() for word in words.split()}


def _any_stem(stems: str) -> re.Pattern[str]:
    """Return a pattern for a word that begins with any of these stems."""
    return re.compile(rf"\b(?:{'|'.join(stems.split())})", re.I)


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
    name: names[0]
    for names in (
        "$ usd dollar dollars",
        "€ eur euro euros",
        "£ gbp",
        "¥ jpy cny rmb",
        "₹ inr",
        "chf",
    )
    for name in names.split()
}
CURRENCY = r"(?-i:\b(?:US|AU|CA|HK|NZ|[ACS])\$|\\?[$€£¥₹]|\b(?:USD|EUR|GBP|JPY|CNY|RMB|INR|CHF))"

# Each unit's dimension, and its size in the dimension's smallest unit here.
MEASURES = {
    unit: (dimension, Decimal(size))
    for dimension, units in {
        "length": "mm=1 cm=10 m=1e3 km=1e6 inch=25.4 ft=304.8 yd=914.4 mi=1609344",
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

_PLAN = r"\s(?:\S+\s){0,2}(?:budget|target|plan|forecast|estimate)"
RISING = _any_stem(
    r"rose ris[ei] gr[eo]w increas up\b higher gain climb jump more\b above expand widen surge "
    rf"soar overr[au]n outperform over{_PLAN}"
)
FALLING = _any_stem(
    r"f[ae]ll drop declin decreas down\b lower reduc shr[aiu]nk fewer less\b below narrow[ei] "
    rf"slipp slump plung shortfall under{_PLAN}"
)
_NEGATIVE = _any_stem(
    r"los[st] negativ minus deficit outflow used\b cost expen spen paid pay cut\b charge owe "
    r"contract differ chang gap short under capex purchas repurchas buyback allowance"
)
WORKING = _any_stem(
    r"total sum\b combined together altogether in[ ]all differ chang gap share margin ratio rate "
    r"averag mean\b per\b each\b times later earlier after before longer span remain leav for\b"
)
SHARE = re.compile(r"\b(?:margins?|shares?|ratio|rate|proportion)\b|(?:%|cent) of\b", re.I)
RATIO = re.compile(r"\b(?:ratio|times|(?-i:HR|RR|OR))\b|\d(?:×|x\b|-fold)", re.I)
AGE = _any_stem(r"age[ds]?\b old\b when\b")
AGO = _any_stem(r"ago\b old\b since\b")
MONTHLY = _any_stem(r"month mo\b")
YEARLY = _any_stem(r"year annu yr\b")
TIME = _any_stem(r"year annual quarter month week da[iy] hour minute second")
# A count that the writer made, of things that it names or has named.
OWN_COUNT = _any_stem(
    "reason thing point factor way source document file report caveat note finding option example "
    "figure number quote step answer question passage aspect theme takeaway driver cause risk "
    "issue part sentence reading version estimate table row column"
)
DEFINITE = re.compile(r"\b(?:the|these|those|all|its|their|first|last|top|past|next|other) $", re.I)


def _power_of(scale: str) -> int:
    """Return the power of ten that a word such as "million" stands for, or 0."""
    powers = _SCALE_WORDS | _SCALE_SIGNS | _SCALE_LETTERS
    return powers.get(scale.lower()) or powers.get(scale.lower().removesuffix("s"), 0)


def speaks_of_a_fall(text: str) -> bool:
    """Return whether the text speaks of a loss or a fall, where a minus may be left out."""
    return bool(FALLING.search(text) or _NEGATIVE.search(text))


def currencies_in(text: str) -> set[str]:
    """Return the currencies that a text names, each by its sign."""
    names = re.findall(r"[a-z]+|[$€£¥₹]", text.lower())
    return {CURRENCIES[name] for name in names if name in CURRENCIES}


def declares_a_currency(text: str) -> bool:
    """Return whether a currency is named with a scale, as in "millions of euros" or "£m"."""
    return any(
        currencies_in(text[found.start() : found.end() + 20].partition("\n")[0])
        for found in DECLARED_SCALE.finditer(text)
    )


def declared_powers(text: str) -> list[int]:
    """Return the power of ten of each scale that the text declares, as "(in millions)" does."""
    return [_power_of(found[found.lastgroup or 0]) for found in DECLARED_SCALE.finditer(text)]


# Figures

_DIGITS = r"""\d{1,3}(?:,\d{2,3}){0,6},\d{3}(?:\.\d{1,12})?(?!\d)
    | \d{1,3}(?:\.\d{3}){1,6},\d{1,6}(?!\d) | \d{1,3}(?:\.\d{3}){2,6}(?!\d)
    | [1-9]\d{0,2}(?:[ ']\d{3}){1,6}(?:[.,]\d{1,2})?(?![.,]?\d)
    | (?<!\d,)\d{1,9},\d{1,2}(?![.,]?\d)
    | \d{1,20}(?:\.\d{1,20})?(?!\d) | (?<![\w.)])\.\d{1,20}(?!\d)"""
_FIGURE = re.compile(
    rf"""(?P<minus>(?<![\w)%\]-])-)?
    (?:(?P<currency>{CURRENCY})[ ]?(?P<inner>[-(])?)?
    (?: (?<!\d)(?P<digits>{_DIGITS})(?:[ ]?(?P<fraction>[¼-¾⅐-⅞]))?
        (?:e(?P<exponent>[-+]?\d{{1,2}})\b
          | [ ]?(?:[x×*]|\\times)[ ]?10(?P<power>\^\{{?-?\d{{1,2}}\}}?|⁻?[⁰¹²³⁴-⁹]{{1,2}}))?
      | \b(?P<spelled>{SPELLED})\b )
    (?:(?<=\d)(?:st|nd|rd|th)\b)?
    (?:\)(?=[ ]?(?:%|{SCALE_WORD})))?
    (?:[ -]{{0,3}}(?P<scale>{SCALE_WORD})|[ ]?(?P<letter>{SCALE_LETTER})(?![\w/²³]))?
    (?:[ -]?(?P<points>{BASIS_POINTS})|[ -]?(?P<percent>{PERCENT}))?""",
    re.X | re.I,
)
_NEXT_WORD = re.compile(r"[ -]?(°?[^\W\d_]+(?:/h)?|[$€£¥₹](?!\s?\d))")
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

    def at_scale(self, power: int) -> "Figure":
        """Return the figure as it reads under a table's head such as "in millions"."""
        bare = self.kind == "amount" and not self.scaled
        return replace(self, values=(self.value.scaleb(power if bare else 0),))


def claimed_figures(text: str) -> list[Figure]:
    """Return the figures that an answer states. Digits in a name, such as B12, are not one."""
    text = folded(text)
    return [
        figure for figure in _read_figures(blanked(_IDENTIFIER, text)) if _is_claim(text, figure)
    ]


def given_figures(text: str) -> list[Figure]:
    """Return all figures that a source can be taken to give, reading ambiguous ones each way."""
    text = folded(text)
    figures = _read_figures(text)
    # "12 345" and "1,5" may each be two numbers.
    apart = text.replace(",", "|") if _CSV_LINE.search(text) else _RUN_TOGETHER.sub("|", text)
    if apart != text:
        figures += _read_figures(apart)
    for word in IMPLYING.finditer(text):
        value, is_percent = IMPLIED[word[0].lower().replace("-", " ")]
        figures.append(Figure(*word.span(), (value,), "percent" if is_percent else "amount"))
    return [*figures, *spoken_shares(text)]


def spoken_shares(text: str) -> Iterator[Figure]:
    """Yield each phrase such as "six in ten" as a percentage."""
    for share in ONE_IN.finditer(text):
        part, whole = (spelled(word.lower()) or word for word in share.groups())
        if str(whole).isdecimal():
            yield Figure(*share.span(), (100 * Decimal(part) / Decimal(whole),), "percent")


def _read_figures(text: str) -> list[Figure]:
    dates = [figure for found in DATE.finditer(text) for figure in _date_figures(found)]
    numbers = [_figure(found) for found in _FIGURE.finditer(blanked(DATE, text))]
    for at, (first, second) in enumerate(pairwise(numbers)):
        if _RANGE.fullmatch(text, first.end, second.start):
            numbers[at] = _opening_a_range(first, second, text[second.start : second.end])
    return sorted([*dates, *numbers], key=lambda figure: figure.start)


def _date_figures(found: re.Match[str]) -> Iterator[Figure]:
    for kind, span, values in _read_date(found):
        yield Figure(*span, tuple(map(Decimal, values)), kind)


def _figure(found: re.Match[str]) -> Figure:
    """Build a figure from a match of _FIGURE and the words on either side of it."""
    text = found.string
    start, end = found.span()
    after = _NEXT_WORD.match(text, end)
    word = after[1].lower() if after else ""
    currency = found["currency"] or ""
    values = _scaled(found, _written(found))
    if word in HUNDREDTHS:
        values += (values[0].scaleb(-2),)
    kind: Literal["amount", "percent", "year"] = "amount"
    if found["percent"] or found["points"]:
        kind = "percent"
    elif re.fullmatch(r"1\d{3}|20\d\d", found[0]) and word not in UNITS:
        kind = "year"
    unit = CURRENCIES.get(currency.lower()) or CURRENCIES.get(currency[-1:] or word)
    if not word and not currency:
        unit = unit or _unit(found["letter"] or "")
    is_name = after is not None and after[1].istitle()
    is_noun = len(word) >= 3 and word not in SKIPPED_WORDS and not is_name
    return Figure(
        start,
        end,
        values,
        kind,
        sign=_sign(found),
        scaled=bool(found["scale"] or found["letter"]),
        whole=not re.search(r"\.\d|,\d\d?$", found["digits"] or "") and not found["fraction"],
        spelled=bool(found["spelled"]),
        unit=unit or _unit(word),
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


def _unit(word: str) -> str:
    """Return a unit's short name. A speed counts as its length, so 50 mph agrees with 80 km/h."""
    unit = UNITS.get(word, ("", ""))[1].replace("mph", "mi").partition("/")[0]
    return unit if unit in MEASURES or unit in TEMPERATURES else ""


def _written(found: re.Match[str]) -> list[Decimal]:
    """Return the possible values of the number alone. In much of Europe, 1.234 means 1,234."""
    if name := (found["spelled"] or "").lower().replace("-", " "):
        return [ARTICLES.get(name) or Decimal(spelled(name) or 0)]
    digits = re.sub("[ ']", "", found["digits"])
    if re.search(r",\d\d?$|\.\d{3}[.,]", digits):
        digits = digits.replace(".", "").replace(",", ".")
    number = Decimal(digits.replace(",", ""))
    if found["fraction"]:
        return [number + round(Decimal(unicodedata.numeric(found["fraction"])), 3)]
    ambiguous = re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits) and found["currency"] in (None, "€")
    if ambiguous and not found["percent"]:
        return [number, number.scaleb(3)]
    return [number]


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
    return not joined or joined[0].lower() in UNITS or bool(_SUFFIX.match(joined[0]))
