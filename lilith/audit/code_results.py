"""Figures that code worked out from what the run read, as opposed to those that it was told."""

import ast
import builtins
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from lilith.audit.comparison import (
    MAX_SMALL_COUNT,
    TELLING_DIGITS,
    Units,
    agreed_value,
    currency_of,
    precision,
)
from lilith.audit.contradictions import contradiction, overlap
from lilith.audit.descriptions import words_of
from lilith.audit.evidence import CodeRun, Evidence, Reading
from lilith.audit.figure_words import currencies_in
from lilith.audit.figures import Figure, given_figures
from lilith.audit.periods import meet, periods_in
from lilith.audit.quotes import SAMPLE_CHARS, Searchable
from lilith.audit.stated import StatedFigure
from lilith.audit.sums import is_constant
from lilith.audit.text import NUMERAL, blanked, digits_of
from lilith.audit.values import SourceValue, TableValues, ValueSet, prose_values
from lilith.documents.structure import NOTICE

MAX_SETTING = 100  # a small whole number in a call, as in round(x, 2), is no input
FEW_VALUES = 3  # among so few, none matches by chance
MIN_COPIED_CHARS = 40

_SHOWING = {"print", "display", "str", "repr", "format", "int", "float", "write", "Decimal"}
_FORMAT = re.compile(r"\{[^{}]*+\}|%[-+ 0#]*+\d*+(?:\.\d++)?[dfegs]")
_PATH = re.compile(r"\S*[^\W\d]\.\w{1,8}|\w+://\S+")
_NO_RESULT = re.compile(
    r"^(?!(?:19|20)\d\d )\d{1,6}(?= {2,}\S)|^\[Files (?:made|changed): .*", re.M
)


@dataclass(frozen=True)
class Printed:
    """A value in a cell's output that agrees with a figure."""

    value: SourceValue
    exact: Decimal
    run: CodeRun
    objection: str = ""  # why it is no evidence


@dataclass
class _Inputs:
    """The numbers that were typed into the code behind a variable or an output."""

    typed: set[Decimal]
    unread: set[Decimal]  # those of them that the run never read

    def __or__(self, other: "_Inputs") -> "_Inputs":
        return _Inputs(self.typed | other.typed, self.unread | other.unread)


class CodeResults:
    """The outputs of a run's code."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def find(self, stated: StatedFigure, *, is_disputed: bool) -> Printed | None:
        """Return the best named printed value that gives a figure, or else one that fails to.

        `is_disputed` says that the cited source has another value under the figure's name.
        """
        # "48,000" is not 47,669, unless the answer says "about".
        figure = stated.figure if stated.figure.hedge else replace(stated.figure, whole=False)
        currency = currency_of(stated.figure, stated.units)
        if currency and self._currencies and currency not in self._currencies:
            return None
        found = []
        for run, values, inputs in reversed(self._outputs):
            for value in reversed(values.like(stated.figure, stated.text, stated.description)):
                exact = agreed_value(figure, stated.units, value.figure, value.units)
                if exact is None:
                    continue
                misnamed = contradiction(stated, value, values.named(stated.description), ())
                if misnamed and precision(figure) >= TELLING_DIGITS:
                    found.append(Printed(value, exact, run, f"In the code's output, {misnamed}"))
                elif not misnamed and _fits(stated, value, values, run, is_disputed):
                    found.append(Printed(value, exact, run, self._objection(value, inputs)))
        return max(
            found, key=lambda each: (not each.objection, *_ties(stated, each.value)), default=None
        )

    def prints(self, stated: StatedFigure) -> bool:
        """Return whether any output has a figure's very value, whatever it is called there."""
        wanted = stated.figure.kind, stated.figure.value
        printed = [value for _, values, _ in self._outputs for value in values.near]
        return any((each.figure.kind, each.figure.value) == wanted for each in printed)

    def _objection(self, value: SourceValue, inputs: _Inputs) -> str:
        """Return why a printed value shows nothing, or "" if it was worked out."""
        if inputs.unread:
            numbers = ", ".join(f"{number:f}" for number in sorted(inputs.unread)[:5])
            return f"Code printed it, but from {numbers}, which the run never read."
        if any(_rounds(number, value.figure) for number in inputs.typed):
            return "Code printed it, but it was typed into the code."
        is_long = not value.table and len(value.passage) >= MIN_COPIED_CHARS
        if is_long and any(value.passage in each.text.raw for each in self._evidence.readings):
            return "Code printed it from a source's own words. Quote those."
        return ""

    @cached_property
    def _outputs(self) -> list[tuple[CodeRun, ValueSet, _Inputs]]:
        """Return each cell that printed something, with its values and its inputs."""
        outputs = []
        variables: dict[str, _Inputs] = {}  # and files, which last from cell to cell too
        computed: set[str] = set()
        for run in self._evidence.cells:
            inputs = self._follow(run, variables, computed)
            if run.output.strip():
                outputs.append((run, self._values(run), inputs))
            if not inputs.unread:
                computed.update(_digits_in(run.output))
        return outputs

    def _follow(self, run: CodeRun, variables: dict[str, _Inputs], computed: set[str]) -> _Inputs:
        """Return the inputs of what a cell shows, and note those of the variables that it sets."""

        def inputs_of(numbers: list[Decimal]) -> _Inputs:
            unread = {number for number in numbers if not self._is_known(number, computed)}
            return _Inputs(set(numbers), unread)

        try:
            statements = [] if run.path else ast.parse(_without_magics(run.code)).body
        except (SyntaxError, ValueError, RecursionError):
            statements = []
        if not statements:  # a file's content, which any later cell may print
            inputs = inputs_of(_numbers_in_text(run.code))
            variables[run.path] = inputs | variables.get(run.path, _Inputs(set(), set()))
            return inputs
        shown = _Inputs(set(), set())
        for statement in statements:
            inputs = inputs_of(list(_typed_numbers(statement, is_data=True)))
            for name in {"", *_names_used(statement)} & variables.keys():
                inputs |= variables[name]
            variables.update(dict.fromkeys(_names_set(statement), inputs))
            if _shows_something(statement, is_last=statement is statements[-1]):
                shown |= inputs
        return shown

    def _is_known(self, number: Decimal, computed: set[str]) -> bool:
        """Return whether a typed number is a constant, was read, or was worked out before."""
        figure = Figure(0, 0, (number,), whole=number == number.to_integral())
        digits = _significant(f"{number:f}")
        return is_constant(figure) or digits in computed or digits in self._read_digits

    @cached_property
    def _read_digits(self) -> set[str]:
        texts = [self._evidence.question, *(each.text.raw for each in self._evidence.readings)]
        return {digits for text in texts for digits in _digits_in(text)}

    @cached_property
    def _currencies(self) -> set[str]:
        """Return the currencies that the question, the sources and the code name."""
        texts = [self._evidence.question, *(each.text.raw for each in self._evidence.readings)]
        texts += [run.code + run.output for run in self._evidence.cells]
        return {currency for text in texts for currency in currencies_in(text[:SAMPLE_CHARS])}

    @cached_property
    def _powers(self) -> tuple[int, ...]:
        """Return the scales that a result may have: those that the run's sources declare."""
        readings = self._evidence.readings
        return (0, *sorted({power for each in readings for power in each.text.declared_powers}))

    def _values(self, run: CodeRun) -> ValueSet:
        """Read an output as a source is read. Wide gaps part the cells of a printed table."""
        text = blanked(_NO_RESULT, blanked(NOTICE, run.output))
        reading = Reading("", Searchable(re.sub(r" {2,}(?=\S)", "\t", text)))
        structure = reading.text.structure
        tables = [TableValues(reading, table, None, (0, 0)) for table in structure.tables]
        prose: list[SourceValue] = []
        start = 0
        for line in reading.text.text.split("\n"):
            if line and not structure.table_at(start):
                prose += prose_values(reading, (start, start + len(line)), None, is_quoted=False)
            start += len(line) + 1
        values = ValueSet(prose, tables)
        with_percent_column = {value.table for value in values.near if value.units.percent}
        for value in values.near:
            # Among the many counts of a line, a whole number is no percentage.
            is_count = value.figure.whole and len(value.siblings) > 2
            powers = tuple(dict.fromkeys([*value.units.powers, *self._powers]))
            has_percent_column = value.table and value.table in with_percent_column
            value.units = Units(powers, value.units.percent or not (is_count or has_percent_column))
        return values


def _ties(stated: StatedFigure, value: SourceValue) -> tuple[int, ...]:
    """Return how much of a printed value's labels and line a figure's sentence repeats."""
    said = stated.description
    sentence = stated.statement.text
    beside = {each.figure.value for each in value.siblings} - {value.figure.value}
    return (
        len(overlap(said.words, value.row)) + meet(said.periods, value.periods),
        len(overlap(words_of(sentence), value.row)) + meet(periods_in(sentence), value.periods),
        len(overlap(said.words, value.column)),
        len(beside & {each.value for each in stated.statement.figures if not each.is_date}),
    )


def _fits(
    stated: StatedFigure, value: SourceValue, values: ValueSet, run: CodeRun, is_disputed: bool
) -> bool:
    """Return whether a printed value has a figure's sign, and is no match by chance."""
    said = stated.description
    if stated.figure.sign == "-" and not value.is_negative:
        return False
    if value.is_negative and stated.direction > 0:
        return False
    is_one_digit = precision(stated.figure) < 2 and stated.figure.spelled
    if overlap(said.words, value.row) or (overlap(said.words, value.column) and not is_one_digit):
        return True
    if any(_ties(stated, value)) and not is_disputed and not is_one_digit:
        return True
    has_label = bool(value.row.words | value.column.words)
    is_few = len(values.near) <= FEW_VALUES
    if not has_label and (is_few or said.words & words_of(run.code)):
        return True
    if precision(stated.figure) >= TELLING_DIGITS:
        return is_few or not is_disputed
    return is_few and not is_disputed


def _rounds(typed: Decimal, printed: Figure) -> bool:
    """Return whether a printed number is a typed one, at the precision with which it is shown."""
    given = Figure(0, 0, (typed,), printed.kind)
    if (
        typed <= MAX_SMALL_COUNT and typed == typed.to_integral()
    ):  # often an index, or the 1 of a rate
        return printed.whole and printed.kind == "amount" and printed.value == typed
    return agreed_value(replace(printed, whole=False), Units(), given, Units()) is not None


def _significant(number: str) -> str:
    """Return a number's digits without its separators and scale."""
    return digits_of(number).strip("0")


def _digits_in(text: str) -> Iterator[str]:
    """Yield the digits of each number. Those joined by commas may also be several."""
    for number in set(NUMERAL.findall(text)):
        yield _significant(number)
        if re.search(r",(?!\d{3}(?!\d))|\d{4},", number):
            yield from map(_significant, number.split(","))


def _without_magics(code: str) -> str:
    return "\n".join(line for line in code.split("\n") if not line.startswith(("%", "!")))


def _numbers_in_text(text: str) -> list[Decimal]:
    """Return the numbers in a string that could be data, unlike a year or the 10 of "Top 10"."""
    if _PATH.fullmatch(text):
        return []
    figures = given_figures(_FORMAT.sub(" ", text))
    in_digits = [f for f in figures if not f.is_date and text[f.start : f.end][-1:].isdigit()]
    is_lone = text.strip().replace(".", "", 1).isdigit()
    return [f.value for f in in_digits if is_lone or not f.whole or f.value > MAX_SETTING]


def _typed_numbers(node: ast.AST, *, is_data: bool) -> Iterator[Decimal]:
    """Yield the numbers that could reach a result. A filter, an index or a setting cannot."""
    match node:
        case ast.Constant(value=str(text)):
            yield from _numbers_in_text(text)
        case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
            is_finite = abs(number) < 1e100
            if is_finite and (is_data or isinstance(number, float) or number > MAX_SETTING):
                yield Decimal(repr(number))
        case ast.Compare():
            return
        case ast.Subscript(value=inner) | ast.FormattedValue(value=inner):
            yield from _typed_numbers(inner, is_data=is_data)
        case ast.Dict(values=values):
            for inner in values:
                yield from _typed_numbers(inner, is_data=True)
        case ast.Call(func=function, args=arguments, keywords=keywords):
            name = getattr(function, "id", None) or getattr(function, "attr", None)
            yield from _typed_numbers(function, is_data=False)
            for at, argument in enumerate([] if name == "range" else arguments):
                is_own = isinstance(function, ast.Name) and not hasattr(builtins, function.id)
                is_shown = (
                    is_own
                    or name in _SHOWING
                    or (name == "round" and not at and isinstance(function, ast.Name))
                )
                yield from _typed_numbers(argument, is_data=is_shown)
            for keyword in keywords:
                if isinstance(keyword.value, ast.List | ast.Dict | ast.BinOp) or name == "dict":
                    yield from _typed_numbers(keyword.value, is_data=True)
        case _:
            holds_data = is_data or isinstance(node, ast.List | ast.Tuple | ast.BinOp)
            for child in ast.iter_child_nodes(node):
                yield from _typed_numbers(child, is_data=holds_data)


def _names_used(node: ast.AST) -> Iterator[str]:
    """Yield the variables and the strings, such as a file's name, that a statement uses."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value.removeprefix("./")
    elif isinstance(node, ast.AugAssign):
        yield from _names_set(node)
    if not isinstance(node, ast.Compare):
        for child in ast.iter_child_nodes(node):
            yield from _names_used(child)


def _names_set(statement: ast.AST) -> Iterator[str]:
    """Yield the variables that a statement sets or may change, and the files that it may write."""
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name):
                yield name
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                yield name
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method))):
                if method in ("append", "extend", "update", "add", "insert"):
                    yield name
            case ast.Constant(value=str(text)) if _PATH.fullmatch(text):
                yield text.removeprefix("./")


def _shows_something(statement: ast.stmt, *, is_last: bool) -> bool:
    """Return whether a statement may print, as a cell's last expression does."""
    if is_last and isinstance(statement, ast.Expr):
        return True
    called = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    names = {getattr(function, "id", None) or getattr(function, "attr", "") for function in called}
    is_own_call = isinstance(statement, ast.Expr) and any(isinstance(f, ast.Name) for f in called)
    return is_own_call or bool(names & {"print", "display", "pprint", "write"})
