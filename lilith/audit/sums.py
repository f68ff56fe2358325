"""Reading and evaluating the sums that an answer writes out, such as (73 - 58) / 58 = 25.9%."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise, permutations

from lilith.audit.changes import Change, as_value, change_between
from lilith.audit.comparison import MAX_SMALL_COUNT, SCALES, covers, currency_of, precision
from lilith.audit.figure_words import MEASURES
from lilith.audit.figures import Figure
from lilith.audit.stated import StatedFigure
from lilith.audit.statements import Statement
from lilith.audit.text import blanked, folded
from lilith.audit.values import SourceValue
from lilith.core.records import Finding

MAX_TERMS = 40
CALENDAR = (24, 28, 30, 31, 52, 60, 90, 360, 365, 365.25, 366, 1440, 3600, 86400)
OTHER_FACTORS = (0.5, 1.8, 32, 273.15, 1024)  # a half, degrees, and bytes
_UNIT_FACTORS = [
    size / other_size
    for (dimension, size), (other_dimension, other_size) in permutations(MEASURES.values(), 2)
    if dimension == other_dimension
]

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
_EQUALS = re.compile(
    rf"[ ]?[^\W\d]*+[ )\]}}$]*+(?:{_EQUALS_SIGN})[ ~$(]*+(?:about |roughly |approximately )?"
)
# A term's name, as in "4,812 (revenue 2024) - 2,933".
_NAME_IN_BRACKETS = re.compile(r"(?<=[\w%] )\((?:(?:19|20)\d\d )?[^\W\d]{2}[^()+*/=×÷]*+\)")
_OPERATIONS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


def is_constant(figure: Figure) -> bool:
    """Return whether a number needs no source: a small count, a power of ten or a fixed factor."""
    if figure.is_date and figure.value not in (1000, 1024, 1440):
        return False
    if figure.value.normalize().as_tuple().digits in ((1,), (0,)):
        return not currency_of(figure) and (figure.kind != "percent" or figure.value == 100)
    if figure.kind == "percent" or figure.scaled or currency_of(figure):
        return False
    is_small_count = figure.whole and figure.value <= MAX_SMALL_COUNT
    if is_small_count or float(figure.value) in (*CALENDAR, *OTHER_FACTORS):
        return True
    is_exact = precision(figure) > 2 or not figure.whole
    return is_exact and precision(figure) > 1 and any(covers(figure, f) for f in _UNIT_FACTORS)


@dataclass(eq=False)
class Sum:
    """A written sum. It can be evaluated at any time, and goes by what its terms were traced to."""

    text: str
    tree: ast.expr  # with the names t0, t1 and so on for the terms
    terms: list[StatedFigure]
    constants: list[StatedFigure]  # the terms that need no source
    result: StatedFigure | None  # what follows an equals sign, where the sum cannot be misread

    @property
    def untraced_terms(self) -> list[StatedFigure]:
        """Return the terms that still need a source."""
        if len(self.constants) == len(self.terms):
            return self.terms[:1]
        return [term for term in self.terms if term not in self.constants and not term.is_traced]

    @property
    def basis(self) -> list[SourceValue]:
        """Return the sources' values that the sum rests on."""
        return list(dict.fromkeys(value for term in self.terms for value in term.basis))

    @property
    def term_findings(self) -> tuple[Finding, ...]:
        """Return what each of its terms was traced to, once for each. Constants have no finding."""
        findings = {term.text: term.finding for term in self.terms if term.finding}
        return tuple(replace(finding, start=None) for finding in findings.values())

    @property
    def has_years(self) -> bool:
        return any(term.figure.kind == "year" for term in self.terms)

    @property
    def is_conversion(self) -> bool:
        """Return whether the sum only puts one value at another scale."""
        factors = [term for term in self.constants if _is_scale(term.figure)]
        return len(self.terms) - len(factors) == 1

    def as_change(self) -> Change | None:
        """Return the change that the sum's values show, if they are one thing in two periods."""
        terms = {term.figure.value: term for term in self.terms if term.basis}
        return change_between([as_value(term) for term in terms.values()]) or change_between(
            self.basis
        )

    def outcomes(self) -> list[Figure]:
        """Return what the sum and its parts come to, and the result that is claimed for it."""
        values = self._values(self._as_written(), on_the_way=True)
        figures = [Figure(0, 0, (abs(value),)) for value in values]
        return [*figures, self.result.figure] if self.result else figures

    def gives(self, stated: StatedFigure, *, on_the_way: bool = False) -> Decimal | None:
        """Return the exact value that a figure stands for, if the sum or a part gives that."""
        values = self.values_for(stated, on_the_way=on_the_way)
        if stated.figure.sign == "-":
            values = [value for value in values if value <= 0]
        return next((abs(value) for value in values if covers(stated.figure, abs(value))), None)

    def values_for(self, stated: StatedFigure, *, on_the_way: bool = False) -> list[Decimal]:
        """Return what the sum comes to in a figure's own terms, in each way of reading it."""
        figure = stated.figure
        as_written = self._values(self._as_written(), on_the_way)
        at_scale = self._values(self._at_scale(), on_the_way)
        percentages = [100 * value for value in [*as_written, *at_scale]]
        if figure.kind == "percent":
            return [*as_written, *percentages] if self._is_in_percent else percentages
        if figure.scaled:
            has_scales = any(term.figure.scaled for term in self.terms)
            return [*as_written, *at_scale] if has_scales else at_scale
        values = [*as_written, *(v.scaleb(-p) for p in stated.units.powers for v in at_scale)]
        if any(term.figure.scaled for term in self.terms):  # a bare result claims no scale
            values += [value.scaleb(-power) for power in SCALES for value in as_written]
        return [*values, *percentages] if stated.units.percent else values

    def amounts(self, *, on_the_way: bool = False) -> list[Decimal]:
        """Return the sizes that the sum comes to, with the scales of its terms' sources."""
        return [abs(value) for value in self._values(self._at_scale(), on_the_way)]

    @property
    def _is_in_percent(self) -> bool:
        """Return whether the sum itself may come to a number of percent, not to a fraction."""
        figures = [term.figure for term in self.terms]
        if not any(isinstance(node, ast.Div) for node in ast.walk(self.tree)):
            return True  # only a division makes a fraction
        has_percent = any(figure.kind == "percent" or figure.value == 100 for figure in figures)
        return has_percent or any(value.is_percent for t in self.terms for value in t.basis)

    def _as_written(self) -> list[list[Decimal]]:
        """Return the terms as they are written, and as the values that they were rounded from."""
        written = [term.figure.value for term in self.terms]
        exact = [term.exact or term.figure.value for term in self.terms]
        return [written, exact]

    def _at_scale(self) -> list[list[Decimal]]:
        """Return the terms at each of their sources' scales, with and without a conversion."""
        readings = []
        for choice in range(max(len(term.amounts) for term in self.terms) or 1):
            terms = [_amount(term, choice) for term in self.terms]
            is_conversion = [t in self.constants and _is_scale(t.figure) for t in self.terms]
            unconverted = [
                Decimal(1) if c else t for t, c in zip(terms, is_conversion, strict=True)
            ]
            readings += [terms, unconverted]
        return readings

    def _values(self, readings: list[list[Decimal]], on_the_way: bool) -> list[Decimal]:
        nodes = [self.tree]
        if on_the_way:
            nodes = [node for node in ast.walk(self.tree) if isinstance(node, ast.BinOp)]
        values = []
        for reading in dict.fromkeys(map(tuple, readings)):
            for terms in dict.fromkeys(self._with_signs(reading)):
                for node in nodes:
                    with suppress(ArithmeticError, ValueError):
                        values.append(Decimal(f"{_value(node, terms):.15g}"))
        return values

    def _with_signs(self, reading: Sequence[Decimal]) -> Iterator[tuple[float, ...]]:
        """Yield the terms with a percentage as a number or a fraction, and brackets as a minus."""
        for hundredth, negative in ((1, "-"), (0.01, "-"), (1, "-(")):
            terms = []
            for term, value in zip(self.terms, reading, strict=True):
                factor = hundredth if term.figure.kind == "percent" else 1
                sign = -1 if term.figure.sign and term.figure.sign in negative else 1
                terms.append(float(value) * factor * sign)
            yield tuple(terms)


def _amount(term: StatedFigure, choice: int) -> Decimal:
    if not term.amounts:
        return term.figure.value
    return term.amounts[min(choice, len(term.amounts) - 1)]


def _is_scale(figure: Figure) -> bool:
    return any(figure.value == 10**power for power in SCALES)


def read_sums(statement: Statement, stated: Sequence[StatedFigure]) -> Iterator[Sum]:
    """Yield the sums in a statement, whose figures are `stated`."""
    text = blanked(_NAME_IN_BRACKETS, folded(statement.text))
    stated = [each for each in stated if text[each.figure.start : each.figure.end].strip()]
    has_equals = re.search(_EQUALS_SIGN, text)  # without one, 5-7 is a range
    gaps = [_gap(text, before.figure, after.figure) for before, after in pairwise(stated)]
    first = 0
    for last, gap in enumerate([*gaps, ""]):
        if _OPERATOR.fullmatch(gap) and (gap != "-" or has_equals):
            continue
        if 0 < last - first < MAX_TERMS:
            result = None
            following = stated[last + 1 : last + 3]
            goes_on = len(following) > 1 and _OPERATOR.fullmatch(gaps[last + 1])
            if following and not goes_on:
                is_equal = _EQUALS.fullmatch(
                    text, stated[last].figure.end, following[0].figure.start
                )
                result = following[0] if is_equal else None
            with suppress(SyntaxError, ArithmeticError, ValueError):
                yield _sum(list(stated[first : last + 1]), gaps[first:last], result)
        first = last + 1


def _gap(text: str, before: Figure, after: Figure) -> str:
    """Return what stands between two figures, in Python's signs."""
    gap = text[before.end : after.start]
    if before.is_date and after.is_date and not gap.strip(" -/") and len(gap) == 1:
        return ""  # 2022/23 is a period
    if before.sign == "(" and ")" in text[before.start : before.end]:
        gap = f"){gap}"  # the figure has taken its own closing bracket
    is_fraction = "}{" in gap or "} {" in gap
    for spelling, sign in _SPELLINGS.items():
        gap = re.sub(spelling, sign if is_fraction or len(sign) < 3 else "/", gap)
    if is_fraction:
        gap = gap.replace("((", "(")
    return "+" if after.sign == "-" and not gap.strip() else gap


def _sum(terms: list[StatedFigure], gaps: list[str], result: StatedFigure | None) -> Sum:
    joints = [joint for gap in gaps if (joint := _OPERATOR.fullmatch(gap))]
    signs = [joint[0][len(joint["words"]) :].replace("^", "**") for joint in joints]
    formula = "t0" + "".join(f"{sign}t{at}" for at, sign in enumerate(signs, 1))
    depths = [formula.count("(", 0, at) - formula.count(")", 0, at) for at in range(len(formula))]
    opened = -min(depths)
    closed = opened + formula.count("(") - formula.count(")")
    tree = ast.parse("(" * opened + formula + ")" * closed, mode="eval").body
    _value(tree, [2.0 + at / 7 for at in range(len(terms))])  # raises if it is no plain sum
    written = ast.unparse(tree).replace("**", "^").replace("*", "×")
    for at in reversed(range(len(terms))):
        written = written.replace(f"t{at}", f"{{{at}}}")
    # Words between the terms may hide a conversion, so such a sum is never called wrong.
    is_sure = not any(joint["words"] for joint in joints)
    operators = [joint["sign"] for joint in joints]
    constants = _constants(terms, operators)
    if result and len(constants) == len(terms):  # constants alone show nothing
        constants = terms[1:]
    return Sum(
        written.format(*(term.text for term in terms)),
        tree,
        terms,
        constants,
        result if is_sure else None,
    )


def _value(node: ast.expr, terms: Sequence[float]) -> float:
    match node:
        case ast.Name(id=name):
            return terms[int(name[1:])]
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATIONS:
            value = _OPERATIONS[type(sign)](_value(left, terms), _value(right, terms))
            if isinstance(value, float) and abs(value) < 1e100:
                return value
    raise ValueError("no sum of real numbers")


def _constants(terms: list[StatedFigure], operators: list[str]) -> list[StatedFigure]:
    """Return the terms that need no source. A large factor is free only where it is a factor."""
    constants = []
    for at, term in enumerate(terms):
        figure = term.figure
        is_factor = any(sign in "*/^" for sign in operators[max(0, at - 1) : at + 1])
        is_count_of_terms = is_factor and figure.value == operators.count("+") + 1
        may_be_added = figure.value <= MAX_SMALL_COUNT or float(figure.value) in (
            100,
            *OTHER_FACTORS,
        )
        is_large_dividend = operators[at : at + 1] == ["/"] and not at and figure.value > 366
        is_free = is_constant(figure) and (is_factor or may_be_added) and not is_large_dividend
        if is_count_of_terms or is_free:
            constants.append(term)
    return constants
