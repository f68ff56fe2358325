"""Display numbers as Excel's format codes do, adding the exact value where digits are hidden.

Dates, times and durations, which spreadsheets store as counts of days, are written in ISO form. A
code has up to three sections for numbers, separated by semicolons.
"""

import math
import operator
import re
from collections.abc import Callable, Iterable
from datetime import date
from fractions import Fraction
from functools import lru_cache
from itertools import repeat

from xlrd.formatting import FDT, std_format_code_types, std_format_strings

from lilith.documents.sheets.sheet import CellValue

DAY = 86_400_000  # milliseconds
EPOCH_1900 = date(1899, 12, 30).toordinal()
EPOCH_1904 = date(1904, 1, 1).toordinal()
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FALSE_LEAP_DAY = 60  # Excel counts a 29 February 1900

MAX_CODE_CHARS = 255  # Excel's own limit; a longer code is read as General
HALF_UP = 1 + 2**-51  # Excel rounds a half away from zero, and Python to the even digit

TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[Ee][-+]?\d+)?)\s*\]")
ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)
FRACTION = re.compile(r"([#0,]+ +)?[#0?]+/([1-9]\d*|[#0?]+)")
MINUS = re.compile("[-−–]")
TRAILING_MINUS = re.compile(r"^\s*[-−–](?!\w)|(?<![,.])[-−–]\s*$")  # but "5,-" is a round price
LOOKS_NEGATIVE = re.compile(r"\W*[-−–]|\W*\(.*\)$|.*\d[-−–]$")
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
PLACES = ("0", "#", "?")

# A built-in date format that a locale defines is displayed as any other date.
BUILT_IN: dict[int, str] = {
    **{key: "yyyy-mm-dd" for key, kind in std_format_code_types.items() if kind == FDT},
    **dict.fromkeys((32, 33), "h:mm:ss"),
    **std_format_strings,
}

# Both take many numbers at once: calls for each one would be a third of a long sheet's cost.
Formatter = Callable[[list[float]], tuple[list[str], list[str]]]  # as displayed, and for code
# This one takes numbers without their signs, and gives each one's text and whether it is exact.
SectionWriter = Callable[[list[float]], Iterable[tuple[str, bool]]]


def duration(days: float) -> str:
    """Return a count of days as `HH:MM:SS`, whose hours may pass 24."""
    clock = _clock(round(abs(days) * DAY))
    return f"-{clock}" if days < 0 else clock


def general_format(number: float) -> str:
    """Return a number as Excel's General format does, to 15 significant digits."""
    return f"{number:.15g}"


def with_exact(shown: str, exact: str) -> CellValue:
    """Return a value whose display is followed by its exact number, as in `1.2 [=1.23]`."""
    return f"{shown} [={exact}]".lstrip(), exact


@lru_cache(maxsize=1024)
def formatter(code: str, from_1904: bool = False) -> Formatter:
    """Return a function that gives numbers' texts in a format: as displayed, and for code."""
    if code.lower() in ("", "general", "@") or len(code) > MAX_CODE_CHARS:
        return _unformatted
    sections: list[list[str]] = [[]]
    for token in TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return _date_formatter(sections[0], from_1904) or _number_formatter(sections[:3])


def _iso_date(days: float, from_1904: bool, with_time: bool) -> str:
    """Return a count of days as a date, with its time if that is asked for or is not midnight."""
    whole, rest = divmod(round(days * DAY), DAY)
    if from_1904:
        epoch = EPOCH_1904
    elif 0 < whole < FALSE_LEAP_DAY:
        epoch = EPOCH_1900 + 1
    else:
        epoch = EPOCH_1900
    day = date.fromordinal(epoch + whole).isoformat()
    return f"{day} {_clock(rest)}" if rest or with_time else day


def _weekday(iso: str) -> str:
    return WEEKDAYS[date.fromisoformat(iso[:10]).weekday()]


def _clock(milliseconds: int) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{rest:03}" if rest else text


def _unformatted(numbers: list[float]) -> tuple[list[str], list[str]]:
    texts = [f"{number:.15g}" for number in numbers]
    return texts, texts


def _as_general(numbers: list[float]) -> Iterable[tuple[str, bool]]:
    return zip(map(general_format, numbers), repeat(True))


def _date_formatter(tokens: list[str], from_1904: bool) -> Formatter | None:
    """Return a formatter for a date or time format, or None if the tokens are not one."""
    fields = {token.lower() for token in tokens} & set("ymdhs")
    elapsed = any(map(ELAPSED.fullmatch, tokens))
    has_digits = "#" in tokens or ("0" in tokens and "s" not in fields)  # but "ss.00" is a time
    is_date = bool(fields) and not has_digits
    if not elapsed and not is_date:
        return None
    with_time = bool(fields & set("hs"))
    time_only = with_time and not fields & set("yd")
    with_weekday = "ddd" in "".join(token for token in tokens if len(token) == 1).lower()

    def show(days: float) -> CellValue:
        try:
            if elapsed or (time_only and days < FALSE_LEAP_DAY):
                text = duration(days)
                return text, text
            text = _iso_date(days, from_1904, with_time)
        except (ValueError, OverflowError):  # past the calendar's end
            return general_format(days), general_format(days)
        shown = text.removesuffix(" 00:00:00")  # kept for code, which wants one spelling a column
        if with_weekday:
            shown += f" ({_weekday(text)})"
        return shown, text

    def show_all(numbers: list[float]) -> tuple[list[str], list[str]]:
        shown_texts = []
        exact_texts = []
        for shown, exact in map(show, numbers):
            shown_texts.append(shown)
            exact_texts.append(exact)
        return shown_texts, exact_texts

    return show_all


def _number_formatter(sections: list[list[str]]) -> Formatter:
    """Return a formatter that writes each number with the section that applies to it.

    It adds the exact value wherever the display hides digits or misleads about the sign.
    """
    writers = [*map(_section_writer, sections), _as_general]  # the last is for what is not finite
    choose = _section_chooser(sections)
    signed = [*map(_writes_a_sign, sections), False]
    words = [*map(_words, sections), ""]

    def show(numbers: list[float]) -> tuple[list[str], list[str]]:
        chosen = list(map(choose, numbers))
        plain, _ = _unformatted(numbers)
        shown = []
        written = {}
        for index in set(chosen):
            own = [abs(n) for n, i in zip(numbers, chosen, strict=True) if i == index]
            written[index] = iter(writers[index](own))
        for number, index, in_full in zip(numbers, chosen, plain, strict=True):
            text, exact = next(written[index])
            if number >= 0:
                if signed[index] and number and LOOKS_NEGATIVE.match(text):
                    exact = False
            elif signed[index]:  # the mark tells nothing if a positive number gets it too
                exact = exact and choose(-number) != index
            elif words[index] not in ("", words[choose(-number)]):  # such as "minus" or "CR"
                exact = False
            else:
                text = "-" + text
            shown.append(text if exact else with_exact(text, in_full)[0])
        return shown, plain

    return show


def _writes_a_sign(tokens: list[str]) -> bool:
    """Return whether a section marks a number as negative itself, or shows only words."""
    slots = _digit_positions(tokens)
    if not slots:
        return True
    before = _literals(tokens[: slots[0]])
    after = _literals(tokens[slots[-1] + 1 :])
    bracketed = before.count("(") > before.count(")") and ")" in after
    return bracketed or bool(MINUS.search(before) or TRAILING_MINUS.search(after))


def _words(tokens: list[str]) -> str:
    """Return the letters that a section writes before and after the digits."""
    slots = _digit_positions(tokens)
    around = tokens
    if slots:
        around = tokens[: slots[0]] + tokens[slots[-1] + 1 :]
    return "".join(filter(str.isalpha, _literals(around)))


def _section_chooser(sections: list[list[str]]) -> Callable[[float], int]:
    """Return a function that gives the index of the section for a number.

    Stated conditions decide. Without any, the sections are for positive, negative and zero.
    """
    last = len(sections) - 1
    tests = []
    for index, tokens in enumerate(sections):
        for match in filter(None, map(CONDITION.fullmatch, tokens)):
            tests.append((index, COMPARISONS[match[1]], float(match[2])))
    if last == 2 and [index for index, _, _ in tests] == [0]:
        tests.append((1, operator.lt, 0))
    negative = min(last, 1)
    zero = 2 if last == 2 else 0

    def choose(number: float) -> int:
        if not math.isfinite(number):
            return last + 1
        if tests:
            for index, holds, bound in tests:
                if holds(number, bound):
                    return index
            return last
        if number > 0:
            return 0
        return negative if number else zero

    return choose


def _literal(token: str) -> str:
    """Return the text that a token displays as it stands."""
    if token.startswith("[$"):  # a currency and its locale: [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # a colour, a condition or padding
        return ""
    if token[0] == '"':
        return token[1:-1]
    return token.removeprefix("\\")


def _literals(tokens: list[str]) -> str:
    return "".join(map(_literal, tokens))


def _digit_positions(tokens: list[str]) -> list[int]:
    """Return the indexes of the tokens that stand for the number's digits."""
    if "?" in tokens and not {"0", "#", "/"} & set(tokens):  # `"-"??` is padding
        return []
    return [i for i, token in enumerate(tokens) if token.lower() in (*PLACES, "general", "@")]


def _section_writer(tokens: list[str]) -> SectionWriter:
    """Return a function that writes numbers in one section, with its scale and literal text."""
    slots = _digit_positions(tokens)
    if not slots:
        text = _literals([token for token in tokens if token != "?"]).strip()
        return lambda numbers: repeat((text, False))
    start, end = slots[0], slots[-1] + 1
    if tokens[start - 1 : start] == ["."]:
        start -= 1
    while end < len(tokens) and tokens[end] in ",/0123456789":
        end += 1
    before = _literals(tokens[:start]).lstrip()
    after = _literals(tokens[end:]).rstrip()
    scale = 100.0 ** min(tokens.count("%"), 2)
    while tokens[end - 1] == ",":  # each comma at the end divides by a thousand
        end -= 1
        scale /= 1000
    digits = _digits_writer(tokens[start:end])

    def write(numbers: list[float]) -> Iterable[tuple[str, bool]]:
        written = digits(numbers if scale == 1 else [number * scale for number in numbers])
        return ((f"{before}{text}{after}", exact and scale >= 1) for text, exact in written)

    return write


def _digits_writer(tokens: list[str]) -> SectionWriter:
    """Return a function that writes only the digits: general, fraction, scientific or decimal."""
    code = _literals(tokens).lower()
    if "general" in code or "@" in code:
        return _as_general
    if match := FRACTION.fullmatch(code):
        return lambda numbers: (_fraction(n, bool(match[1]), match[2]) for n in numbers)
    if "e+" in code or "e-" in code:
        places = len(code.partition("e")[0].partition(".")[2])
        return lambda numbers: (_scientific(number, places) for number in numbers)
    point = tokens.index(".") if "." in tokens else len(tokens)
    return _decimal_writer(tokens[:point], [token for token in tokens[point:] if token in PLACES])


def _scientific(number: float, places: int) -> tuple[str, bool]:
    """Return a number with an exponent, and whether that is exact."""
    text = f"{number:.{places}E}"
    return text, float(text) == number


def _decimal_writer(whole: list[str], decimals: list[str]) -> SectionWriter:
    """Return a function that writes decimals, given the tokens on each side of the point."""
    places = len(decimals)
    optional = places - decimals.count("0")
    spec = f",.{places}f" if "," in whole else f".{places}f"
    # A mask has leading zeros, or marks among its digits as a telephone number does.
    masked = "," not in whole and (whole.count("0") > 1 or not set(whole) <= set(PLACES))
    shift = 10.0**places

    def write(numbers: list[float]) -> Iterable[tuple[str, bool]]:
        texts = [format(number * HALF_UP if number % 1 else number, spec) for number in numbers]
        if optional:
            texts = [(t[:-optional] + t[-optional:].rstrip("0")).removesuffix(".") for t in texts]
        if masked:
            texts = [_fill_mask(whole, text) for text in texts]
        exact = [abs((n * shift + 0.5) % 1 - 0.5) <= n * shift * 1e-15 for n in numbers]
        return zip(texts, exact, strict=True)

    return write


def _fill_mask(mask: list[str], number: str) -> str:
    """Put a number's digits into a mask such as `000-0000`, from the right."""
    digits, point, fraction = number.partition(".")
    remaining = list(digits)
    written = []
    for token in reversed(mask):
        if token not in PLACES:
            written.append(_literal(token))
        elif remaining:
            written.append(remaining.pop())
        elif token == "0":
            written.append("0")
    return "".join([*remaining, *reversed(written), point, fraction])


def _fraction(number: float, mixed: bool, denominator: str) -> tuple[str, bool]:
    """Return a number as a fraction, and whether that is exact."""
    if denominator[0] in PLACES:
        nearest = Fraction(number).limit_denominator(10 ** len(denominator) - 1)
        above, below = nearest.as_integer_ratio()
    else:
        above, below = round(Fraction(number) * int(denominator)), int(denominator)
    exact = math.isclose(above / below, number, rel_tol=1e-14)
    whole, rest = divmod(above, below) if mixed else (0, above)
    if not rest:
        return str(whole), exact
    if whole:
        return f"{whole} {rest}/{below}", exact
    return f"{rest}/{below}", exact
