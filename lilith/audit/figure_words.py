"""The words and signs that stand around a figure: scales, currencies, units and hedges."""

import re
from collections.abc import Iterable
from decimal import Decimal

from lilith.audit.text import NUMBER_WORDS


def alternatives(words: Iterable[str]) -> str:
    """Return a pattern for any of these words, trying the longest first."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


def word_table(rows: dict[str, int]) -> dict[str, int]:
    """Return a value for each word, from rows whose keys are words separated by spaces."""
    return {word: value for words, value in rows.items() for word in words.split()}


_SCALE_WORDS = word_table(
    {
        "hundred": 2,
        "thousand tausend tsd teur keur": 3,
        "lakh": 5,
        "million millionen millones millón milioni mio mln": 6,
        "crore": 7,
        "billion milliard milliarde milliarden mrd bln": 9,
        "trillion": 12,
    }
)
_SCALE_SIGNS = word_table({"千 t€": 3, "万 萬": 4, "百万": 6, "千万": 7, "亿 億": 8, "兆 万亿": 12})
_SCALE_LETTERS = word_table({"k 000": 3, "m mn mm mil": 6, "b bn bil": 9, "t tn trn": 12})
SCALE_NAMES = {3: "thousands", 6: "millions", 9: "billions"}
SCALE_WORD = rf"(?:{alternatives(_SCALE_WORDS)})s?\b|{alternatives(_SCALE_SIGNS)}"
SCALE_LETTER = alternatives(_SCALE_LETTERS.keys() - {"000"})
PERCENT = r"\\?%|(?:per[ ]?cent(?:age[ -]points?)?|pct|pp|ppts?|prozent|pour[ ]cent|por[ ]ciento)\b"
BASIS_POINTS = r"(?:basis[ -]points?|bps?)\b"

CURRENCIES = {
    name: names.split()[0]
    for names in (
        "$ usd dollar dollars 美元 ドル 달러",
        "€ eur euro euros teur keur t€ 欧元 歐元 ユーロ 유로",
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
_ASIAN_NAMES = alternatives(name for name in CURRENCIES if name.isalpha() and not name.isascii())
ASIAN_CURRENCY = re.compile(rf"(?<=[\d:：(（十百千万萬億亿兆십백천만억조币幣]) ?({_ASIAN_NAMES})")

# Each unit's dimension, and its size in the dimension's smallest unit here.
MEASURES = {
    unit: (dimension, Decimal(size))
    for dimension, units in {
        "length": "mm=1 cm=10 m=1e3 km=1e6 inch=25.4 ft=304.8 yd=914.4 mi=1609344",
        "area": "sqm=1 sqkm=1e6 sqft=0.092903 sqmi=2589988 acre=4046.86 hectare=1e4",
        "mass": "µg=0.001 mg=1 g=1e3 kg=1e6 tonne=1e9 oz=28349.5 lb=453592",
        "time": "s=1 min=60 h=3600 day=86400 week=604800 month=2629800 yr=31557600",
        "volume": "ml=1 l=1e3 gal=3785.41",
        "power": "kw=1 mw=1e3 gw=1e6",
        "energy": "kwh=1 mwh=1e3 gwh=1e6 twh=1e9",
    }.items()
    for unit, _, size in (entry.partition("=") for entry in units.split())
}
TEMPERATURES = ("°c", "°f")
HUNDREDTHS = ("cent", "cents", "pence", "p")

_SMALL = alternatives(word for word, value in NUMBER_WORDS.items() if value < 20)
_TENS = alternatives(
    word for word, value in NUMBER_WORDS.items() if value >= 20 and " " not in word
)
_ONES = alternatives(word for word, value in NUMBER_WORDS.items() if 0 < value < 10)
_TO_99 = rf"(?:(?:{_TENS})(?:[ -](?:{_ONES})\b)?|{_SMALL})"
_TO_999 = rf"{_TO_99}(?:[ ]hundred\b(?:[ ](?:and[ ])?{_TO_99}\b)?)?"
ARTICLES = {"half a": Decimal("0.5"), "a": Decimal(1)}
SPELLED = (
    rf"{_TO_999}(?:[ ]thousand[ ](?:and[ ])?{_TO_999})?"
    r"|(?:half[ ])?a(?=[ ](?:hundred|thousand|[mb]illion)\b)"
)
FRACTION = re.compile(r"[ -](?:thirds|quarters of|fifths|tenths|dozen|and a half)\b|-quarters")

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_COUNTS = word_table({"no none nil": 0, "single": 1, "both twice pair double doubled": 2})
_COUNTS |= word_table({"triple tripled": 3, "decade": 10, "dozen": 12, "century": 100})
_COUNTS |= {"per thousand": 1000, "per million": 10**6}
_COUNTS |= {word: number for number, word in enumerate(_ORDINALS.split(), 1)} | {"two dozen": 24}
_SHARES = {"half": "50", "halved": "50", "doubled": "100", "a quarter": "25", "one quarter": "25"}
_SHARES |= {"a third": "33.3", "one third": "33.3", "two thirds": "66.7", "three quarters": "75"}
_SHARES |= {"a fifth": "20", "one fifth": "20", "a tenth": "10", "one tenth": "10"}
# What a source's word comes to, and whether that is a percentage.
IMPLIED = {word: (Decimal(value), True) for word, value in _SHARES.items()}
IMPLIED |= {word: (Decimal(value), False) for word, value in _COUNTS.items()}
IMPLYING = re.compile(rf"\b(?:{alternatives(IMPLIED)})\b".replace(r"\ ", "[ -]"), re.I | re.ASCII)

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
# A table's "(in millions)", "£m" or "$'000". OCR and some PDFs lose the space after "in".
DECLARED_SCALE = re.compile(
    rf"""(?:\bin(?:[ ][^\W\d]+[ ]|[ ])?|[(|\t][ ]*|^|(?:{CURRENCY})[ ]?['’]?)
        (?P<word>{SCALE_WORD})(?![ ]of[ ]p)
      | (?:{CURRENCY})[ ]?[('’]?(?P<letter>{SCALE_LETTER}|000)s?\b(?![.,]\d|\$\d)  # $B$2 is a cell
      | (?<!\d)[('’](?P<zeros>000)s?\b(?![.,]\d)""",
    re.X | re.I | re.M,
)


def power_of(scale: str) -> int:
    """Return the power of ten that a word such as "million" stands for, or 0."""
    powers = _SCALE_WORDS | _SCALE_SIGNS | _SCALE_LETTERS
    return powers.get(scale.lower()) or powers.get(scale.lower().removesuffix("s"), 0)


def currencies_in(text: str) -> set[str]:
    """Return the currencies that a text names, each by its sign."""
    names = re.findall(r"[a-z]+|[$€£¥₹₩]", text.lower()) + ASIAN_CURRENCY.findall(text)
    return {CURRENCIES[name] for name in names if name in CURRENCIES}


def declared_powers(text: str) -> list[int]:
    """Return the power of ten of each scale that the text declares, as "(in millions)" does."""
    return [power_of(found[found.lastgroup or 0]) for found in DECLARED_SCALE.finditer(text)]
