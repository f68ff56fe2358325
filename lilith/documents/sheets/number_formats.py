"""Numbers as Excel's format codes display them, with the exact value where digits are hidden."""

import math
import operator
import re
from collections.abc import Callable, Iterable
from datetime import date
from fractions import Fraction
from functools import lru_cache
from itertools import repeat

from xlrd.formatting import FDT, std_format_code_types, std_format_strings

from lilith.documents.sheets.sheet import Value

# MERGED dates: Dates, times and durations in ISO form, from the day counts that spreadsheets store.

DAY = 86_400_000  # milliseconds
EPOCH_1900, EPOCH_1904 = date(1899, 12, 30).toordinal(), date(1904, 1, 1).toordinal()
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FALSE_LEAP_DAY = 60  # Excel counts a 29 February 1900


def moment(days: float, from_1904: bool, with_time: bool) -> str:
    """A date, with its time where that is displayed or is not midnight."""
    whole, rest = divmod(round(days * DAY), DAY)
    epoch = EPOCH_1904 if from_1904 else EPOCH_1900 + (0 < whole < FALSE_LEAP_DAY)
    day = date.fromordinal(epoch + whole).isoformat()
    return f"{day} {_clock(rest)}" if rest or with_time else day


def weekday(iso: str) -> str:
    return WEEKDAYS[date.fromisoformat(iso[:10]).weekday()]


def duration(days: float) -> str:
    """A time of day or a length of time, whose hours may pass 24."""
    clock = _clock(round(abs(days) * DAY))
    return f"-{clock}" if days < 0 else clock


def _clock(milliseconds: int) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{rest:03}" if rest else text


# MERGED numbers: Numbers as Excel's format codes display them, with the exact value where digits are hidden.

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
Section = Callable[[list[float]], Iterable[tuple[str, bool]]]  # magnitudes' texts, and if exact


def general(number: float) -> str:
    return f"{number:.15g}"


def with_exact(shown: str, exact: str) -> Value:
    return f"{shown} [={exact}]".lstrip(), exact


@lru_cache(maxsize=1024)
def formatter(code: str, from_1904: bool = False) -> Formatter:
    """The function that displays numbers in a format."""
    if code.lower() in ("", "general", "@") or len(code) > MAX_CODE_CHARS:
        return _unformatted
    sections: list[list[str]] = [[]]
    for token in TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return _date_formatter(sections[0], from_1904) or _number_formatter(sections[:3])


def _unformatted(numbers: list[float]) -> tuple[list[str], list[str]]:
    texts = [f"{number:.15g}" for number in numbers]
    return texts, texts


def _as_general(numbers: list[float]) -> Iterable[tuple[str, bool]]:
    return zip(map(general, numbers), repeat(True))


def _date_formatter(tokens: list[str], from_1904: bool) -> Formatter | None:
    fields = {token.lower() for token in tokens} & set("ymdhs")
    elapsed = any(map(ELAPSED.fullmatch, tokens))
    if not elapsed and (not fields or "#" in tokens or ("0" in tokens and "s" not in fields)):
        return None
    with_time = bool(fields & set("hs"))
    time_only = with_time and not fields & set("yd")
    with_weekday = "ddd" in "".join(token for token in tokens if len(token) == 1).lower()

    def show(days: float) -> Value:
        try:
            if elapsed or (time_only and days < FALSE_LEAP_DAY):
                return (text := duration(days)), text
            text = moment(days, from_1904, with_time)
        except (ValueError, OverflowError):  # past the calendar's end
            return general(days), general(days)
        shown = text.removesuffix(" 00:00:00")  # kept for code, which wants one spelling a column
        return f"{shown} ({weekday(text)})" if with_weekday else shown, text

    def show_all(numbers: list[float]) -> tuple[list[str], list[str]]:
        values = list(map(show, numbers))
        return [shown for shown, _ in values], [exact for _, exact in values]

    return show_all


def _number_formatter(sections: list[list[str]]) -> Formatter:
    writers = [*map(_section, sections), _as_general]  # the last is for what is not finite
    choose = _chooser(sections)
    signed = [*map(_writes_a_sign, sections), False]
    words = [*map(_words, sections), ""]

    def show(numbers: list[float]) -> tuple[list[str], list[str]]:
        chosen, plain, shown = list(map(choose, numbers)), _unformatted(numbers)[0], []
        written = {}
        for index in set(chosen):
            own = [abs(n) for n, i in zip(numbers, chosen, strict=True) if i == index]
            written[index] = iter(writers[index](own))
        for number, index, in_full in zip(numbers, chosen, plain, strict=True):
            text, exact = next(written[index])
            if number >= 0:
                exact = exact and not (signed[index] and number and LOOKS_NEGATIVE.match(text))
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
    """Whether a section marks a number as negative itself, or shows words in its place."""
    if not (slots := _slots(tokens)):
        return True
    before, after = _literals(tokens[: slots[0]]), _literals(tokens[slots[-1] + 1 :])
    bracketed = before.count("(") > before.count(")") and ")" in after
    return bracketed or bool(MINUS.search(before) or TRAILING_MINUS.search(after))


def _words(tokens: list[str]) -> str:
    """The letters that a section writes before and after the digits."""
    slots = _slots(tokens)
    around = tokens[: slots[0]] + tokens[slots[-1] + 1 :] if slots else tokens
    return "".join(filter(str.isalpha, _literals(around)))


def _chooser(sections: list[list[str]]) -> Callable[[float], int]:
    """Which section a number takes: by stated conditions, or else positive; negative; zero."""
    last = len(sections) - 1
    tests = [
        (index, COMPARISONS[match[1]], float(match[2]))
        for index, tokens in enumerate(sections)
        for match in filter(None, map(CONDITION.fullmatch, tokens))
    ]
    if last == 2 and [index for index, _, _ in tests] == [0]:
        tests.append((1, operator.lt, 0))
    negative, zero = min(last, 1), 2 if last == 2 else 0

    def choose(number: float) -> int:
        if not math.isfinite(number):
            return last + 1
        if tests:
            return next((index for index, holds, bound in tests if holds(number, bound)), last)
        return 0 if number > 0 else negative if number else zero

    return choose


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale: [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # a colour, a condition or padding
        return ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _literals(tokens: list[str]) -> str:
    return "".join(map(_literal, tokens))


def _slots(tokens: list[str]) -> list[int]:
    """Where the number's digits go."""
    if "?" in tokens and not {"0", "#", "/"} & set(tokens):  # `"-"??` is padding
        return []
    return [i for i, token in enumerate(tokens) if token.lower() in (*PLACES, "general", "@")]


def _section(tokens: list[str]) -> Section:
    if not (slots := _slots(tokens)):
        text = _literals([token for token in tokens if token != "?"]).strip()
        return lambda numbers: repeat((text, False))
    start, end = slots[0], slots[-1] + 1
    start -= tokens[start - 1 : start] == ["."]
    while end < len(tokens) and tokens[end] in ",/0123456789":
        end += 1
    before = _literals(tokens[:start]).lstrip()
    after = _literals(tokens[end:]).rstrip()
    scale = 100.0 ** min(tokens.count("%"), 2)
    while tokens[end - 1] == ",":  # each comma at the end divides by a thousand
        end, scale = end - 1, scale / 1000
    digits = _digits(tokens[start:end])

    def write(numbers: list[float]) -> Iterable[tuple[str, bool]]:
        written = digits(numbers if scale == 1 else [number * scale for number in numbers])
        return ((f"{before}{text}{after}", exact and scale >= 1) for text, exact in written)

    return write


def _digits(tokens: list[str]) -> Section:
    code = _literals(tokens).lower()
    if "general" in code or "@" in code:
        return _as_general
    if match := FRACTION.fullmatch(code):
        return lambda numbers: (_fraction(n, bool(match[1]), match[2]) for n in numbers)
    if "e+" in code or "e-" in code:
        places = len(code.partition("e")[0].partition(".")[2])
        return lambda numbers: ((text := f"{n:.{places}E}", float(text) == n) for n in numbers)
    point = tokens.index(".") if "." in tokens else len(tokens)
    return _decimal(tokens[:point], [token for token in tokens[point:] if token in PLACES])


def _decimal(whole: list[str], decimals: list[str]) -> Section:
    places, optional = len(decimals), len(decimals) - decimals.count("0")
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
    digits, point, fraction = number.partition(".")
    remaining, written = list(digits), []
    for token in reversed(mask):
        if token not in PLACES:
            written.append(_literal(token))
        elif remaining:
            written.append(remaining.pop())
        elif token == "0":
            written.append("0")
    return "".join([*remaining, *reversed(written), point, fraction])


def _fraction(number: float, mixed: bool, denominator: str) -> tuple[str, bool]:
    if denominator[0] in PLACES:
        nearest = Fraction(number).limit_denominator(10 ** len(denominator) - 1)
        above, below = nearest.as_integer_ratio()
    else:
        above, below = round(Fraction(number) * int(denominator)), int(denominator)
    exact = math.isclose(above / below, number, rel_tol=1e-14)
    whole, rest = divmod(above, below) if mixed else (0, above)
    if not rest:
        return str(whole), exact
    return f"{whole} {rest}/{below}" if whole else f"{rest}/{below}", exact
