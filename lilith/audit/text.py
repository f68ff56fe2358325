"""Reading a text as tokens, sentences and quantities, whatever its markup and typography.

`TOKEN` does another job than `lilith.core.words`: matching a quote needs each token's offsets,
whole numbers with their signs, and symbols such as % and <.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from lilith.core.words import STOP_WORDS, UNSPACED, word_set
from lilith.documents.structure import INLINE_MARK

Span = tuple[int, int]

_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff\ufffe\x02]")
_PUNCTUATION_FORMS = str.maketrans(
    dict.fromkeys("‘’ʼʻ´", "'") | dict.fromkeys("‐‑‒–−", "-") | dict.fromkeys("“”„", '"')
)
_FULL_WIDTH = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_SPACES = str.maketrans(dict.fromkeys("\xa0\u2007\u2009\u202f\u3000", " ") | {"⁄": "/"})
_ONE_FORM = _PUNCTUATION_FORMS | _FULL_WIDTH | _SPACES
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_ENTITY = re.compile(r"&#?\w{1,30};")
_EMPHASIS = re.compile(r"[*_`]+")

STRUCK_OUT = re.compile(r"~~(?=[^\s~])[^~\n]{1,2000}+~~")
_JSON_ESCAPE = re.compile(r"\\{1,4}(?:u([0-9a-fA-F]{4})|[nrt])")
_BACKSLASH = re.compile(r"\\(?=[^\w\s]|_)")
_SUPERSCRIPT = re.compile(r"<sup>(-?\d{1,3})</sup>", re.I)
_INLINE_TAG = re.compile(
    r"</?(?:a|b|i|u|em|strong|span|mark|code|sub)(?:\s[^<>=]*+=[^<>]*+)?>", re.I
)
_TARGET = r"""\((?:[^()\s]|\([^()\s]*+\))*+(?:[ ]"[^"()]*+")?\)"""
_LINK = re.compile(rf"(?<!!)\[((?:[^\[\]\n]|\[[^\[\]\n]*+\])*+)\]{_TARGET}")
_CLOSING_TAG = re.compile(r"</([a-zA-Z][\w:-]*+)")
# The elements of HTML that need no closing tag, or whose end an excerpt often lacks.
_UNCLOSED_ELEMENTS = word_set(
    """br hr wbr p li dt dd ul ol dl tr td th thead tbody tfoot table html head body div pre
    blockquote h1 h2 h3 h4 h5 h6 sup"""
)
_OTHER_MARKUP = re.compile(
    rf"""<(?P<bare>[a-zA-Z][\w:-]*+)>                          # a tag, or a word in brackets
      | </?[a-zA-Z][\w:-]*+(?:\s[^<>=]*+=[^<>]*+|\s*+/?)>     # any other tag
      | <!--[^<>]*+>
      | !\[[^\[\]]*+\]\([^()\s]*+\)                           # an image
      | \]{_TARGET}                                           # the end of a link that was cut
      | ^[ ]*+(?:>[ >]*+(?!\d)|\+[ ])                         # a block quote or a bullet
      | ==+""",
    re.X | re.M,
)
# Footnote marks, page marks, a transcript's times and a sheet's row numbers.
NOTE = re.compile(
    r"""\[\^?(?:(?:note|nb)\ )?(?:\d{1,3}(?:[,-]\ ?\d{1,3}){0,9}|[a-z])\]
      | \[(?:[a-z]{1,15}\ needed|edit)\]
      | (?:\[|^[-=\#\ ]{2,9})(?:page|slide)\ \d{1,5}(?:\ ?(?:of|/)\ ?\d{1,5})?(?:\]|[-=\ ]*+$)
      | \#\#\ (?:page|slide)\ \d{1,5}
      # After a short word or number, raised digits are a power: m², 10³.
      | (?:(?<=\w{3})|(?<=[.,;)"]))(?:[⁰¹²³⁴-⁹]++|\^\d{1,3}\b)
      | """
    + INLINE_MARK.pattern,
    re.X | re.M | re.I,
)

_VOWEL_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u09e3\u0b82-\u0bcd"
_PUNCTUATION = r"!\"#'()*,\-./:;?\[\\\]^_`{|}~¡«·»¿،।\u2010-\u2027‹›\u2500-\u25ff\u3001-\u301f"
_LETTER = rf"[^\W\d_⁰¹²³⁴-⁹¼-¾⅐-⅞{UNSPACED}]"
TOKEN = re.compile(
    rf"""{_LETTER}(?:{_LETTER}++|[{_VOWEL_MARKS}]|-\r?\n\ *(?={_LETTER})|(?<=n)'(?=t\b))*+
      | (?:(?:(?<![^\W{UNSPACED}])(?<![)%-])|(?<=\d[eE]))-[$€£]?)?      # a sign, not a hyphen
        (?:(?<![\w.)\]"'])\.)?\d++(?:[.,:/]\d++)*+
      | [⁰¹²³⁴-⁹⁻]++ | != | [^\s{_PUNCTUATION}]""",
    re.X,
)
_BROKEN_WORD = re.compile(r"-(?<=[^\W\d]-)\r?\n *(?=[^\W\d])|'(?<=n')(?=t\b)")
# An answer reports in the third person, at times in another language.
_PROSE_WORDS = word_set(
    """nor being his her she onto also may some all
    der die das und ein eine les des une los las del que est"""
)
# A search query can do without these, but in a quote they are part of what is said.
_MEANINGFUL_IN_QUOTES = word_set("about did does how many much please should whom whose why your")
SKIPPED_WORDS = (STOP_WORDS | _PROSE_WORDS) - _MEANINGFUL_IN_QUOTES

WRAPPED_LINE_CHARS = 50  # a shorter line was ended on purpose

_ABBREVIATIONS = word_set(
    "mr mrs ms dr prof st no nos vs approx ca cf fig figs p pp vol inc corp co ltd bros est al rs "
    "jan feb mar apr jun jul aug sep sept oct nov dec mio mrd bzw art para ch"
)
# Markers after the full stop belong to the sentence before them.
_MARKERS = r"(?:[ ]?[\[【［]\^?\d[^\[\]【】［］\n]{0,40}[\]】］])*+"
_STOP = re.compile(rf"""[.!?]["”’')*_]*+{_MARKERS}(?=\s)|[。！？][」』”]*+{_MARKERS}|\n""")
_LAST_WORD = re.compile(r"(?<![\w'’])[^\W\d]{1,6}$")
_DAY_WITH_STOP = re.compile(r"(?<=\d)(?<![\d.,]\d\d)\. ([^\W\d]+)\.? \d{4}\b")  # 31. März 2029
_NEXT = re.compile(r"[ \t]*+(.?)")
_BLOCK = re.compile(r"[ \t]*+(?:$|[#>|\[]|[-*+•][ \t]|\d{1,3}[.)][ \t])")
# In a PDF's justified prose, the wide space after a full stop may be read as a tab.
_CELLS = re.compile(r"^\s*+\||\S ?\| |[^\s.]\t++\S")
# So may the gap after a bullet, or after a clause's label such as (g) or 4.2.
_HANGING_ITEM = re.compile(r" *+(?:\(?\w{1,4}\)|\d[\d.]*+|[^\w\s|])\t[^\t|]{40,}+")
_WORD_EDGE = re.compile(rf"(?<![\d,.])\s|\s(?!\d)|[{UNSPACED}]")

NUMERAL = re.compile(r"\d(?:[,.]?\d)*")  # digits, with any separators between them
NUMBER = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d++)?|\.\d++)(?:[eE][-+]?\d{1,3})?"
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_TENS_WORDS = {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
NUMBER_WORDS |= _TENS_WORDS
NUMBER_WORDS |= {
    f"{word} {unit}": tens + NUMBER_WORDS[unit]
    for word, tens in _TENS_WORDS.items()
    for unit in _SMALL.split()[1:10]
}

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

# For each dimension, its units, each with its spellings.
_UNITS = {
    "length": "mm/millimetre/millimeter cm/centimetre/centimeter m/metre/meter "
    "km/kilometre/kilometer inch/inche ft/foot/feet yd/yard mi/mile nm/nanometre/nanometer",
    "mass": "µg/μg/mcg/microgram mg/milligram g/gram kg/kilogram/kilo tonne/ton oz/ounce lb/pound",
    "time": "ms/millisecond s/sec/second min/minute h/hr/hour day week month yr/year",
    "volume": "ml/millilitre/milliliter l/litre/liter gal/gallon",
    "speed": "mph km/h",
    "other": "%/percent usd/dollar eur/euro gbp °/degree °c/celsius °f/fahrenheit å/angstrom "
    "hz khz mhz ghz kb mb gb tb kw mw gw kwh mwh gwh twh kj kcal acre hectare/ha",
}

_HEDGE = r"(?:about|approximately|approx\.?|around|roughly|exactly|[~≈]) ?"
_UNIT = r"(?:[^\W\d]|[%°€£$])(?:[^\W\d]|[ /°.'-]|\^[23]|(?<=m)[23])*+"
_QUANTITY = re.compile(
    rf"(?:{_HEDGE})?(?P<sign>-?)(?P<currency>(?:US)?[$€£¥₹] ?|(?:USD|EUR|GBP) )?"
    rf"(?P<number>{NUMBER}) ?(?P<unit>{_UNIT})?",
    re.I,
)


def plain_punctuation(text: str) -> str:
    """Return the text with typewriter quotes and hyphens, and no invisible characters."""
    return _INVISIBLE.sub("", text).translate(_PUNCTUATION_FORMS)


def readable(text: str) -> str:
    """Return the text as a person sees it: no entities, emphasis marks or invisible characters."""
    text = _INVISIBLE.sub("", _ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
    return _EMPHASIS.sub(_drop_emphasis, unicodedata.normalize("NFC", text))


def folded(text: str) -> str:
    """Replace typographic variants by their plain forms. Every character keeps its offset."""
    return text if text.isascii() else text.translate(_ONE_FORM)


def plain(text: str) -> str:
    """Return the text in one spelling for all its variants, with broken words joined."""
    return _BROKEN_WORD.sub("", folded(unicodedata.normalize("NFKC", readable(text))))


def blanked(pattern: re.Pattern[str], text: str) -> str:
    """Replace every match by spaces, so that the other characters keep their offsets."""
    return pattern.sub(lambda found: " " * len(found[0]), text)


def digits_of(text: str) -> str:
    """Return a text's digits, which are the same however a number's groups are separated."""
    return "".join(filter(str.isdecimal, text))


def spelling(token: str) -> str:
    """Return the one spelling that the variants of a `TOKEN` share."""
    if not token.isascii():
        token = folded(unicodedata.normalize("NFKC", token))
    if not token.isalnum():
        token = _BROKEN_WORD.sub("", token)
    return token.casefold()


def tokens(text: str) -> list[str]:
    """Return a text's words, numbers and symbols, each in its one `spelling`."""
    return [spelling(token) for token in TOKEN.findall(folded(readable(text)))]


@lru_cache(maxsize=1024)
def keywords(text: str) -> frozenset[str]:
    """Return rough stems of the words that tell what a text is about."""
    words = (word for word in tokens(text) if word.isalpha() and word not in SKIPPED_WORDS)
    return frozenset(w.removesuffix("s")[:6] for w in words if len(w) > 2 or not w.isascii())


def without_markup(text: str) -> str:
    """Return the text without tags, link targets and the escapes of JSON and Markdown.

    A word in angle brackets, such as <approved>, stays unless a closing tag shows it to be markup.
    """
    text = _JSON_ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins \u pairs
    text = _SUPERSCRIPT.sub(lambda found: found[1].translate(_RAISED), _BACKSLASH.sub("", text))
    elements = _UNCLOSED_ELEMENTS | {name.lower() for name in _CLOSING_TAG.findall(text)}

    def replacement(markup: re.Match[str]) -> str:
        is_a_word = markup["bare"] and markup["bare"].lower() not in elements
        return markup[0] if is_a_word else " "

    return _OTHER_MARKUP.sub(replacement, _LINK.sub(r"\1", _INLINE_TAG.sub("", text)))


def _drop_emphasis(marks: re.Match[str]) -> str:
    """Drop emphasis marks, except between letters, digits or spaces: 2*3 is not 23."""
    before = marks.string[marks.start() - 1]
    after = marks.string[marks.end() : marks.end() + 1]
    kept = (before.isalnum() and after.isalnum()) or before == after == " "
    return marks[0] if marks.start() and kept else ""


# Sentences and table rows


def is_row(line: str) -> bool:
    """Return whether a line is a table's row, with bars or tabs between its cells."""
    return bool(_CELLS.search(line)) and not _HANGING_ITEM.fullmatch(line)


def sentences(text: str) -> list[Span]:
    """Return the span of each sentence, heading, list item and table row, without edge spaces."""
    spans = []
    start = 0
    for end in (*_sentence_ends(text), len(text)):
        piece = text[start:end]
        if piece.strip():
            spans.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
        start = end
    return spans


def excerpt(text: str, span: Span, most: int) -> str:
    """Return `span` with up to `most` characters on each side, cutting no word or number."""
    start = max(0, span[0] - most)
    if start:
        edge = _WORD_EDGE.search(text, start, span[0])
        start = edge.start() if edge else span[0]
    end = span[1] + most
    if end < len(text):
        edges = _WORD_EDGE.finditer(text, span[1], end)
        end = max((edge.start() for edge in edges), default=span[1])
    words = text[start:end].split()
    if start:
        words.insert(0, "…")
    if end < len(text):
        words.append("…")
    return " ".join(words)


def _sentence_ends(text: str) -> Iterator[int]:
    lines = text.split("\n")
    offset = 0
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        row = is_row(line)
        for stop in _STOP.finditer(f"{line}\n"):
            if stop[0] == "\n":
                if row or not _is_wrapped(line, below):
                    yield offset + len(line)
            elif not row and _ends_a_sentence(line, stop):
                yield offset + stop.end()
        offset += len(line) + 1


def _ends_a_sentence(line: str, stop: re.Match[str]) -> bool:
    """Return whether a stop ends a sentence, and not an abbreviation or a list's number."""
    if stop[0][0] != ".":
        return True
    following = _NEXT.match(line, stop.end())
    if following and following[1].islower():
        return False
    if stop.start() < 5 and line[: stop.start()].strip().isdecimal():  # a list's number
        return False
    day = _DAY_WITH_STOP.match(line, stop.start())
    if day and day[1].lower() in MONTHS:
        return False
    word = _LAST_WORD.search(line, max(0, stop.start() - 7), stop.start())
    if not word or len(stop[0]) > 1:
        return True
    is_initial = len(word[0]) == 1
    return not is_initial and word[0].lower() not in _ABBREVIATIONS


def _is_wrapped(line: str, below: str) -> bool:
    """Return whether a line's sentence continues on the line below."""
    if line.startswith("#") or _BLOCK.match(below) or _CELLS.search(below):
        return False
    return len(line) >= WRAPPED_LINE_CHARS or below.lstrip()[:1].islower()


# Quantities


UNITS = {
    spelling + plural: (dimension, unit)
    for dimension, units in _UNITS.items()
    for unit in units.split()
    for spelling in ([unit] if dimension == "speed" else unit.split("/"))
    for plural in (("", "s") if len(spelling) > 1 else ("",))
}


@dataclass(frozen=True)
class Quantity:
    """One number as it was written, and what stood around it."""

    number: str
    currency: str
    unit: str

    @property
    def value(self) -> Decimal:
        return Decimal(self.number.replace(",", ""))


def read_quantity(text: str) -> Quantity | None:
    """Read a text that is one number, in digits or words. Return None for any other text.

    The number may have a hedge such as "about", a currency and a unit.
    """
    found = _QUANTITY.fullmatch(text) or _QUANTITY.fullmatch(_with_digits(text))
    if not found:
        return None
    if found["sign"] and found["number"][0] in "+-":  # two signs
        return None
    currency = found["currency"] or ""
    unit = found["unit"] or ""
    number = unicodedata.normalize("NFKC", found["sign"] + found["number"])
    return Quantity(number, currency.strip(), unit.strip())


def _with_digits(text: str) -> str:
    """Write the text's opening number words as digits. "Three thousand" keeps its scale word."""
    words = re.sub(rf"^{_HEDGE}", "", text, flags=re.I).replace("-", " ").split()
    sign = "-" if words and words[0].lower() in ("minus", "negative") else ""
    words = words[len(sign) :]
    for count in range(min(len(words), 12), 0, -1):
        value = spelled(" ".join(words[:count]).lower())
        if value is not None:
            return " ".join([f"{sign}{value}", *words[count:]])
    return text


def spelled(words: str) -> int | None:
    """Return the value of a number in lower-case English words, or None if it is not one."""
    for scale in ("thousand", "hundred"):
        high, found, low = words.partition(f" {scale} ")
        if found:
            times = spelled(high)
            rest = spelled(low.removeprefix("and "))
            return times * SCALES[scale] + rest if times and rest else None
    high = words.removesuffix(" hundred")
    value = NUMBER_WORDS.get(high)
    if value is not None and high != words:
        return value * 100
    return value
