"""Checking worked-out figures: sums that an answer writes out, and results of code."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import pairwise

from lilith.audit import figures as words
from lilith.audit.comparison import COMPUTED, UNSIGNED, FigureContext, FigureIndex, agreed_value
from lilith.audit.evidence import Evidence
from lilith.audit.figures import Figure, given_figures
from lilith.audit.statements import Statement
from lilith.audit.text import NOTICE, blanked, excerpt, folded

MAX_TERMS = 40
ALWAYS_KNOWN = (1, 100, 1000, 10**6, 10**9)
CALENDAR = (4, 7, 12, 24, 52, 60, 365, 3600)

_SPELLINGS = {
    r"\\(?:left|right|text|mathrm)\b|\\[,;! ()]|\$": "",
    r"\\times|\\cdot|[×·]|\b(?:x|times|multiplied by)\b": "*",
    r"\\div|÷|\bdivided by\b|\} ?\{": ")/(",
    r"\bplus\b": "+",
    r"\bminus\b": "-",
    r"\\[dt]?frac|[{\[]": "(",
    r"[}\]]": ")",
}
_OPERATOR = re.compile(
    r"(?P<words>(?: *+[^\W\d]++){0,2}) *+(?P<closed>[) ]*+)(?P<sign>[-+*/^])[( ]*+"
)
_EQUALS_SIGN = r"[=≈]|\\approx|equals"
_EQUALS = re.compile(rf"[^\W\d]*+[ )}}$]*+(?:{_EQUALS_SIGN})[ ~$]*+(?:about |roughly )?")
_OPERATIONS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


@dataclass(frozen=True)
class Sum:
    text: str
    terms: list[Figure]
    constants: list[Figure]  # the terms that need no source, such as the 100 of a percentage
    values: list[float]  # what it comes to, in each way of reading percentages and brackets
    steps: list[float]  # what its parts come to
    result: Figure | None  # what follows an equals sign, where the sum cannot have been misread

    def gives(self, figure: Figure, *, on_the_way: bool = False) -> bool:
        powers = () if any(term.scaled for term in self.terms) else COMPUTED.powers
        setting = replace(COMPUTED, powers=powers)
        stated_in = replace(COMPUTED, powers=() if powers else COMPUTED.powers)
        for value in [*self.values, *(self.steps if on_the_way else [])]:
            computed = Figure(0, 0, (abs(Decimal(f"{value:.15g}")),), whole=False)
            if agreed_value(figure, computed, stated_in, setting) is not None:
                return True
        return False

    def true_result(self) -> str:
        value = self.values[0]
        if not self.result or self.result.kind != "percent":
            return f"{value:,.6g}"
        in_percent = any(term.kind == "percent" or term.value == 100 for term in self.terms)
        return f"{value if in_percent else 100 * value:,.4g}%"


def read_sums(statement: Statement) -> Iterator[Sum]:
    figures, text = statement.figures, folded(statement.text)
    has_equals = re.search(_EQUALS_SIGN, text)  # without one, 5-7 is a range
    gaps = [_plain(text[a.end : b.start], b) for a, b in pairwise(figures)]
    first = 0
    for last, gap in enumerate([*gaps, ""]):
        if _OPERATOR.fullmatch(gap) and (gap != "-" or has_equals):
            continue
        if 0 < last - first < MAX_TERMS:
            following = figures[last + 1 : last + 3]
            equals = following and _EQUALS.fullmatch(text, figures[last].end, following[0].start)
            goes_on = len(following) > 1 and _OPERATOR.fullmatch(gaps[last + 1])
            result = following[0] if equals and not goes_on else None
            with suppress(SyntaxError, ArithmeticError, ValueError):
                yield _sum(statement, figures[first : last + 1], gaps[first:last], result)
        first = last + 1


def _plain(gap: str, following: Figure) -> str:
    """What stands between two figures, in Python's signs."""
    is_fraction = re.search(r"\} ?\{", gap)
    for spelling, sign in _SPELLINGS.items():
        gap = re.sub(spelling, sign if is_fraction or len(sign) < 3 else "/", gap)
    gap = gap.replace("((", "(") if is_fraction else gap
    return "+" if following.sign == "-" and not gap.strip() else gap


def _sum(statement: Statement, terms: list[Figure], gaps: list[str], result: Figure | None) -> Sum:
    joints = [joint for gap in gaps if (joint := _OPERATOR.fullmatch(gap))]
    signs = [joint[0][len(joint["words"]) :].replace("^", "**") for joint in joints]
    formula = "t0" + "".join(f"{sign}t{at}" for at, sign in enumerate(signs, 1))
    depths = [formula.count("(", 0, at) - formula.count(")", 0, at) for at in range(len(formula))]
    opened = -min(depths)
    closed = opened + formula.count("(") - formula.count(")")
    tree = ast.parse("(" * opened + formula + ")" * closed, mode="eval").body
    readings = list(_readings(terms))
    parts = [node for node in ast.walk(tree) if isinstance(node, ast.BinOp)]
    unsure = any(joint["words"] for joint in joints) or any(term.is_date for term in terms)
    written = ast.unparse(tree).replace("**", "^").replace("*", "×")
    return Sum(
        text=re.sub(r"t(\d+)", lambda name: statement.spelling(terms[int(name[1])]), written),
        terms=terms,
        constants=_constants(statement, terms, [joint["sign"] for joint in joints]),
        values=[_value(tree, reading) for reading in readings],
        steps=[_value(part, reading) for part in parts for reading in readings],
        result=None if unsure else result,
    )


def _readings(terms: list[Figure]) -> Iterator[list[float]]:
    for hundredth, negative in ((1, "-"), (0.01, "-"), (1, "-(")):
        yield [
            float(term.value)
            * (hundredth if term.kind == "percent" else 1)
            * (-1 if term.sign and term.sign in negative else 1)
            for term in terms
        ]


def _value(node: ast.expr, terms: list[float]) -> float:
    match node:
        case ast.Name(id=name):
            return terms[int(name[1:])]
        case ast.BinOp(left=left, op=sign, right=right):
            value = _OPERATIONS[type(sign)](_value(left, terms), _value(right, terms))
            if isinstance(value, float) and abs(value) < 1e100:
                return value
    raise ValueError("no sum of real numbers")


def _constants(statement: Statement, terms: list[Figure], signs: list[str]) -> list[Figure]:
    """Factors such as 100, the months of a year, the count under a mean, and exponents."""
    factors = {*ALWAYS_KNOWN, signs.count("+") + 1}
    if words.TIME.search(statement.text):
        factors.update(CALENDAR)
    exponent = signs.index("^") + 1 if "^" in signs else len(terms)
    return [
        term
        for at, (term, sign) in enumerate(zip(terms, [signs[0], *signs], strict=True))
        if term.value == 1 or at >= exponent or (sign in "*/" and term.value in factors)
    ]


# Figures that code worked out, as opposed to those that it was only told to print

MAX_SETTING = 100  # a small whole number in a call, as in round(x, 2), is no typed result
MIN_COPIED_CHARS = 40

_SHOWING = {"print", "display", "str", "repr", "format", "int", "float", "write", "Decimal"}
_NUMBER = re.compile(r"\d[\d.,]*+")
_FORMAT = re.compile(r"\{[^{}]*+\}|%[-+ 0#]*+\d*+(?:\.\d++)?[dfegs]")
_ROW_INDEX = re.compile(r"^\d{1,6}(?= {2,}\S)|^\[Files (?:made|changed): .*", re.M)


class ComputedFigures:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def line_with(self, figure: Figure, setting: FigureContext) -> str | None:
        """The latest line of output that gives the figure."""
        for (cell, line), printed in reversed(self._printed.like(figure)):
            # Among the many counts of a table, a whole number is no percentage.
            in_table = printed.whole and "%" not in line and len(_NUMBER.findall(line)) > 2
            around = replace(COMPUTED, percent=not in_table)
            if agreed_value(figure, printed, setting, around) is None:
                continue
            if not self._was_typed(printed, cell) and not self._is_copied(line):
                return excerpt(line, (printed.start, printed.end), 100)
        return None

    @cached_property
    def _printed(self) -> FigureIndex[tuple[int, str]]:
        return FigureIndex(
            ((number, line), figure)
            for number, cell in enumerate(self._evidence.cells)
            for line in blanked(_ROW_INDEX, blanked(NOTICE, cell.output)).splitlines()
            for figure in given_figures(line)
        )

    @cached_property
    def _typed(self) -> FigureIndex[int]:
        return FigureIndex(
            (number, figure)
            for number, cell in enumerate(self._evidence.cells)
            for figure in given_figures("\n".join(_literals(cell.code)))
        )

    def _was_typed(self, printed: Figure, cell: int) -> bool:
        """In that cell or an earlier one, since variables and files last."""
        typed = (figure for number, figure in self._typed.like(printed) if number <= cell)
        return any(agreed_value(printed, each, UNSIGNED, UNSIGNED) is not None for each in typed)

    def _is_copied(self, line: str) -> bool:
        """Code that prints a source's own sentence has read it, and worked nothing out."""
        line = line.strip()
        readings = self._evidence.readings
        return len(line) >= MIN_COPIED_CHARS and any(line in each.text.raw for each in readings)


def _literals(code: str) -> Sequence[str]:
    try:
        return list(_shown_literals(ast.parse(code), shown=True))
    except (SyntaxError, ValueError, RecursionError):  # a file's content, or a notebook's magic
        return [code]


def _shown_literals(node: ast.AST, shown: bool) -> Iterator[str]:
    """The constants that could reach the output as they are. A filter or an index does not."""
    match node:
        case ast.Constant(value=str(text)):
            yield _FORMAT.sub(" ", text)
        case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
            if shown or isinstance(number, float) or number > MAX_SETTING:
                yield repr(number)
        case ast.Compare():
            return
        case ast.Subscript(value=inner) | ast.FormattedValue(value=inner):
            yield from _shown_literals(inner, shown)
        case ast.Call(func=function, args=arguments, keywords=keywords):
            name = getattr(function, "id", None) or getattr(function, "attr", None)
            for at, argument in enumerate(arguments):
                yield from _shown_literals(argument, name in _SHOWING or (name, at) == ("round", 0))
            for inner in (function, *(keyword.value for keyword in keywords)):
                yield from _shown_literals(inner, shown=False)
        case _:
            worked = isinstance(node, ast.BinOp | ast.AugAssign | ast.comprehension)
            for child in ast.iter_child_nodes(node):
                yield from _shown_literals(child, shown and not worked)
