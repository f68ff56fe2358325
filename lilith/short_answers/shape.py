"""Checking a short answer against the shape that its question asks for. In doubt, it passes."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from lilith.audit.text import SCALES, UNITS, Quantity, read_quantity
from lilith.short_answers.extraction import MAX_ANSWER_CHARS, list_items
from lilith.short_answers.question_wording import AnswerForm, Shape, read_question

__all__ = ["Shape", "shape_complaint"]

_NUMBER_IN_OTHER_WORDS = re.compile(
    r"(?i:\b(?:none|no|nil|all|both|once|twice|never|half|dozens?|infinit\w+|\w*countabl\w+"
    rf"|{'s?|'.join(SCALES)}s?)\b)|^[IVXLCDM]+$|[∞π]|^[a-z]$"
)
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_DATE = re.compile(rf"{_MONTH}.{{0,8}}\d{{4}}|\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}", re.I)
_SENTENCE = re.compile(r"\b(?:is|are|was|were)\b")
# People alphabetise in several ways, and a list in any of them passes.
_SORT_KEYS: tuple[Callable[[str], str], ...] = (
    str,
    str.casefold,
    lambda item: _letters(item),
    lambda item: _letters(item).replace(" ", ""),
    lambda item: re.sub(r"^(?:the|an?) ", "", _letters(item)),
    lambda item: re.sub(r"\bst ", "saint ", _letters(item)),
    lambda item: re.sub(r"^[a-z]\w* ", "", item).casefold(),  # "fresh basil" under B
    lambda item: _letters(item).rpartition(" ")[2],
)


def shape_complaint(question: str, answer: str, expected: Shape | None = None) -> str | None:
    """Return one sentence on how the answer misses the shape asked for, or None.

    `expected`, a model's opinion, counts only where the question's wording names no shape.
    """
    answer = answer.strip()[:MAX_ANSWER_CHARS]
    asked = read_question(question)
    shape = asked.shape if asked.certain else None
    if not asked.certain and not asked.own_form and asked.shape in (None, expected):
        shape = expected
    if shape == "list":
        return _list_complaint(answer, asked)
    if quantity := read_quantity(answer):
        return _unit_complaint(quantity, asked) or _rounding_complaint(quantity, asked)
    if shape == "year" and (_DATE.search(answer) or _holds_no_number(answer)):
        return "The question asks for a year: give the year alone."
    if shape == "number" and _holds_no_number(answer):
        return "The question asks for a number, and the answer holds none."
    if shape in ("number", "year") and _SENTENCE.search(answer):
        return f"The question asks for a {shape}: give it alone, not in a sentence."
    return None


def _holds_no_number(answer: str) -> bool:
    """Return whether the answer has no number at all, in digits, words or Roman numerals."""
    if any(map(str.isnumeric, answer)) or _NUMBER_IN_OTHER_WORDS.search(answer):
        return False
    return not any(map(read_quantity, answer.split()))


def _unit_complaint(quantity: Quantity, asked: AnswerForm) -> str | None:
    if asked.unit and asked.other_unit(quantity.unit) and not asked.with_unit:
        return f"The question asks for {asked.unit}, but the answer is in {quantity.unit}."
    if asked.with_unit and not (quantity.unit or quantity.currency):
        return "The question asks for the unit or sign too."
    if asked.bare and quantity.unit in UNITS and quantity.unit != "%":
        return f"The question asks for the number alone, without {quantity.unit}."
    return None


def _rounding_complaint(quantity: Quantity, asked: AnswerForm) -> str | None:
    if asked.decimals is None or "e" in quantity.number.lower() or quantity.unit in SCALES:
        return None
    whole, _, fraction = quantity.number.replace(",", "").partition(".")
    fraction = fraction.rstrip("0")
    if asked.decimals > 0:
        too_fine = len(fraction) > asked.decimals
        step = f"{asked.decimals} decimal {'places' if asked.decimals > 1 else 'place'}"
    elif asked.decimals == 0:
        too_fine = bool(fraction)
        step = "a whole number"
    else:
        too_fine = bool(fraction or whole[asked.decimals :].strip("-0"))
        step = f"the nearest {10**-asked.decimals}"
    return f"The question asks for an answer rounded to {step}." if too_fine else None


def _list_complaint(answer: str, asked: AnswerForm) -> str | None:
    if asked.separator and "\n" in answer:
        return f"The question asks for a list on one line, separated by {asked.separator!r}."
    items = answer.split(";") if ";" in answer else list_items(answer)
    return _order_complaint([item.strip() for item in items], asked)


def _order_complaint(items: list[str], asked: AnswerForm) -> str | None:
    """Return a complaint if the items are not in the order asked for, however it is read."""
    if asked.order in ("descending", "reverse alphabetical"):
        items = items[::-1]
    if asked.order in ("ascending", "descending"):
        quantities = filter(None, map(read_quantity, items))
        numbers = [quantity.value for quantity in quantities if not quantity.unit]
        wrong = len(numbers) == len(items) and not _is_sorted(numbers)
    else:
        # Digits and other alphabets have orders of their own.
        simple = asked.order and all(re.fullmatch(r"[A-Za-z][A-Za-z .,'&-]*", i) for i in items)
        wrong = bool(simple) and not any(_is_sorted(list(map(key, items))) for key in _SORT_KEYS)
    return f"The question asks for the list in {asked.order} order." if wrong else None


def _is_sorted(keys: Sequence[str] | Sequence[Decimal]) -> bool:
    return list(keys) == sorted(keys)


def _letters(item: str) -> str:
    return re.sub(r"[^a-z ]", "", item.lower())
