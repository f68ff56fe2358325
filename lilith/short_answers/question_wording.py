"""What the wording of a question says about the form of its answer."""

import re
from dataclasses import dataclass
from typing import Literal

from lilith.audit.text import NUMBER_WORDS, SCALES, UNITS, plain_punctuation

Shape = Literal["number", "year", "list", "text"]
Order = Literal["alphabetical", "reverse alphabetical", "ascending", "descending"]

_QUOTATION = re.compile(r'"[^"]{0,400}"|(?<!\w)\'[^\']{0,200}\'(?!\w)')
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n")
_ASKING = re.compile(
    r"(?:^|[,;:] |\band )(?:(?:in|by|for|to|of|at|on|during|about|approximately|roughly|and) ){0,2}"
    r"(?=(?:how|what|which|who|whom|whose|where|why|name|give|list|count|calculate|compute)\b)"
)
_COUNT = re.compile(r"how many\b|count\b|what(?:'s| is| was) the (?:total )?number of (?!the )")
_MEASURE = re.compile(
    r"how (?:much|long|far|old|tall|high|wide|deep|heavy|fast|large|big)\b|calculate|compute"
    r"|(?:what(?:'s| is| was| are| were| will be| would be)?|give) "
    r"(?:(?!of |name |title )\S+ ){0,4}?"
    r"(?:total|sum|average|mean|median|difference|percent(?:age)?|amount|count|distance|length"
    r"|height|width|depth|area|volume|mass|weight|speed|temperature|price|cost|population|age"
    r"|value|probability|revenue|sales|profit|duration|density|rate|radius|diameter|elevation"
    r"|result|figure|size|capacity|slope|angle|salary|budget|score|gap|increase|decrease"
    r"|number(?= of (?!the )))(?: (?:of|in|for|between|from|at|on|to|that|is|was|were|did|does"
    r"|\w+ed)\b| ?[?,.(]|$)"
)
_YEAR = re.compile(r"(?:what|which|what(?:'s| is| was) the) year\b(?![',]| and| of| or)")
_LIST = re.compile(
    r"\b(?:comma|semi-?colon)[- ](?:separated|delimited)|^list\b|[.?,] list\b|\bas a list\b"
    r"|\b(?:separated?|delimited)\b[^.?]{0,30}\b(?:by|with) (?:an? )?(?:comma|semi-?colon)"
)
_NO = r"(?:without|no|not|n't|omit|omitting|exclude|excluding|drop|leave out|never)\b[^.?]{0,45}?"
_AS_NUMBER = re.compile(
    r"\b(?:just|only) (?:give |with )?(?:the|a) (?:number|figure|integer)\b(?! of)|\bnumber only"
    r"|\b(?:as|with|give) an? (?:plain |single |whole |bare )?(?:number|integer)\b(?! of)"
    r"|\b(?:in|using|as) (?:digits|numerals)"
)
_WITH_UNIT = re.compile(
    r"\b(?:includ\w+|with|and) (?:the |its |a )?(?:units?|\S+ (?:sign|symbol))"
    r"(?=[.,)]|$| in (?:the|your) answer)"
)
_SYMBOL = r"(?:\bunits?\b|\bsigns?\b|\bsymbols?\b|\bcurrency\b)"
# Wording under which a right answer need not be one plain number.
_OWN_FORM = re.compile(
    r"\b(?:format\w*|form|in words|as a word|spell\w*|written|write out|plain text|roman|binary"
    r"|hex\w*|notation|expression|fraction|ratio|verbatim|as it appears|as printed|followed by)\b"
)
# Wording that may replace the number first asked for with something else.
_OTHER_ANSWER = re.compile(
    r"\b(?:respectively|for each|otherwise|instead|unless|zodiac|school|college|letter|options?)\b"
    r"|[.?] if\b|\b[ab][.)] "
    r"|[.?,] (?:\w+ )?(?:give|answer|reply|respond|say|write|return|state|output|provide|report"
    r"|tell|name)\b(?:[^.?]{0,80}\bname|(?![^.?]{0,80}\b(?:number|integer|digits|round|year)))"
)
_ORDERS: dict[Order, str] = {
    "reverse alphabetical": r"reverse alphabetical(?:ly| order)?",
    "alphabetical": r"(?<!reverse )alphabeti(?:cal(?:ly| order)?|[sz]ed?)",
    "ascending": r"(?:ascending|increasing)(?: numerical)? order|smallest to (?:largest|biggest)",
    "descending": r"(?:descending|decreasing)(?: numerical)? order|(?:largest|biggest) to smallest",
}
_ORDER_KEY = re.compile(
    r"(?<!separated )(?<!delimited )\bby\b(?! commas?| semi)|\border of\b|\b(?:according|based"
    r"|then|first|last|except|not|their|its|under|terms|within|backwards|reversed?(?! alpha))\b"
    r"|(?<!names )(?<!list )\b(?:of|with) the\b[^,.?]{0,80}\b(?:order|alphabetically)"
)
_ROUNDING = re.compile(
    r"\b(?:to|with|use) (?:exactly )?(?P<places>\w+) "
    r"(?:decimal(?: place| point| digit)?s?\b|d\.?p\b|(?:places|digits) after)"
    r"|nearest (?P<step>[\w.,-]*\w)(?P<rest> of\b| thousand| million)?"
    r"|(?:as|give|with) an? (?:whole number|integer)"
)
_INTERMEDIATE = re.compile(r"\b(?:each|before|then|intermediate|at least|inputs?|using)\b")
_STEPS = {"thousandth": 3, "hundredth": 2, "tenth": 1, "whole": 0, "integer": 0}
_STEPS |= {"ten": -1, "10": -1, "hundred": -2, "100": -2, "thousand": -3, "1000": -3, "1,000": -3}


@dataclass(frozen=True)
class AnswerForm:
    """What a question asks of its answer's form. Each field is empty unless the wording says."""

    shape: Shape | None
    certain: bool  # no right answer can have another shape
    own_form: bool  # the question prescribes how the answer is spelled
    bare: bool  # no unit or sign
    with_unit: bool
    unit: str | None  # as in "how many metres" or "in metres"
    ungrouped: bool  # no thousands separator
    separator: str | None
    unspaced: bool  # no space after the separator
    order: Order | None
    decimals: int | None  # negative for tens, hundreds, ...
    words: frozenset[str]

    def names_scale(self, scale: str) -> bool:
        """Return whether the question has a word such as "thousand", or its plural."""
        return bool({scale, f"{scale}s"} & self.words)

    def other_unit(self, unit: str) -> bool:
        """Return whether `unit` measures the same thing as the unit asked for, on another scale."""
        given, wanted = UNITS.get(unit.lower()), UNITS.get(self.unit or "")
        return bool(given and wanted and given != wanted and given[0] == wanted[0] != "other")


def read_question(question: str) -> AnswerForm:
    """Return the form that a question asks for. Words that it only quotes do not count."""
    text = _QUOTATION.sub("…", plain_punctuation(question).lower())
    sentences = [" ".join(part.split()) for part in _SENTENCE_END.split(text) if part.strip()]
    text = " ".join(sentences)
    questions = [sentence for sentence in sentences if sentence.endswith("?")]
    requests = questions or list(filter(_ASKING.search, sentences))
    asking = ""  # the last sentence that asks
    instructions = text  # from that sentence on
    if requests:
        asking = requests[-1]
        instructions = text[text.rfind(asking) :]
    shape, certain = _shape(asking, text)
    bare = bool(re.search(_NO + _SYMBOL, text) or _AS_NUMBER.search(instructions))
    own_form = bool(_OWN_FORM.search(instructions))
    plain = len(questions) <= 1 and not own_form and not _OTHER_ANSWER.search(instructions)
    return AnswerForm(
        shape=shape,
        certain=certain and (shape == "list" or plain),
        own_form=own_form,
        bare=bare,
        with_unit=not bare and bool(_WITH_UNIT.search(instructions.removeprefix(asking))),
        unit=_unit(instructions),
        ungrouped=bool(re.search(rf"{_NO}\b(?:commas?|separators?)\b", text)),
        separator=_separator(text),
        unspaced=bool(re.search(r"\b(?:no|without) (?:any )?(?:white ?)?spaces?\b", text)),
        order=_order(instructions) if len(questions) <= 1 and not own_form else None,
        decimals=_decimals(instructions),
        words=frozenset(re.findall(r"[^\W\d]+", text)),
    )


def _shape(asking: str, text: str) -> tuple[Shape | None, bool]:
    """Return the shape that is asked for, and whether the wording leaves no doubt."""
    if _LIST.search(text):
        return "list", True
    starts = [found.end() for found in _ASKING.finditer(asking)]
    if len(starts) > 1:  # "Lyon, which has ..." does not ask
        starts = [at for at in starts if not _is_relative(asking, at)] or starts
    if len(starts) == 1:
        if _YEAR.match(asking, starts[0]):
            return "year", True
        if _COUNT.match(asking, starts[0]):
            return "number", True
    in_unit = re.findall(r"(?:, |\(|answer |it )in (\w\w+)[?.,)]", text)
    if _AS_NUMBER.search(text) or UNITS.keys() & in_unit:
        return "number", False
    if len(starts) == 1 and _MEASURE.match(asking, starts[0]):
        return "number", False
    if not starts and re.search(r"\bhow many\b", asking):
        return "number", False
    return None, False


def _is_relative(asking: str, at: int) -> bool:
    """Return whether the word at this offset opens a relative clause, and not a question."""
    return asking.endswith(", ", 0, at) and bool(re.match(r"wh(?!at)[^,]*,", asking[at : at + 300]))


def _separator(text: str) -> str | None:
    if re.search(r"semi-?colon", text):
        return ";"
    return "," if "comma" in text else None


def _unit(instructions: str) -> str | None:
    """Return the unit that is asked for, if exactly one is named."""
    named = re.findall(r"\b(?:many|in)(?= (\w\w+))", instructions)
    units = {UNITS[word]: word for word in named if word in UNITS}
    return units.popitem()[1] if len(units) == 1 else None


def _order(instructions: str) -> Order | None:
    """Return the order asked of a list's items, or None if they are sorted by something else."""
    orders = [order for order, wording in _ORDERS.items() if re.search(wording, instructions)]
    if len(orders) != 1:
        return None
    sentences = _SENTENCE_END.split(instructions)
    first = next(n for n, s in enumerate(sentences) if re.search(_ORDERS[orders[0]], s))
    return None if _ORDER_KEY.search(" ".join(sentences[first:])) else orders[0]


def _decimals(instructions: str) -> int | None:
    """Return the decimal places asked for, or None if the rounding may be of an earlier step."""
    roundings = list(_ROUNDING.finditer(instructions))
    if not roundings:
        return None
    sentence_start = instructions.rfind(". ", 0, roundings[0].start()) + 1
    if _INTERMEDIATE.search(instructions, sentence_start):
        return None
    decimals, *conflicting = set(map(_decimals_of, roundings))
    if conflicting or decimals is None:
        return None
    is_scaled = re.search(rf"\b(?:many|in) (?:{'|'.join(SCALES)})", instructions)
    if is_scaled and decimals < 0:  # "in thousands, to the nearest thousand" can mean two things
        return None
    return decimals


def _decimals_of(rounding: re.Match[str]) -> int | None:
    """Return the decimal places that one match of _ROUNDING asks for, or None if it is unclear."""
    if places := rounding["places"]:
        if len(places) <= 2 and places.isdecimal():
            return int(places)
        return NUMBER_WORDS.get(places)
    if rounding["rest"]:
        return None
    if rounding["step"]:
        return _STEPS.get(rounding["step"])
    return 0
