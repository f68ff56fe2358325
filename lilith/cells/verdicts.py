"""Auditing each cell of a row alone: against its own quotes, and under its column's question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from lilith.audit.answer import Audit, Claim, audit
from lilith.audit.citations import SEEN
from lilith.audit.evidence import Evidence
from lilith.audit.figure_words import SCALE_NAMES, currencies_in, declared_powers
from lilith.audit.number_style import UNKNOWN_STYLE, NumberStyle
from lilith.audit.source_lines import Quote
from lilith.audit.text import excerpt
from lilith.cells import support
from lilith.cells.columns import Column
from lilith.cells.entries import Entry, find_entries, plain_text
from lilith.cells.sentences import Sentences
from lilith.cells.values import number_in, read_value
from lilith.core.records import Citation, Finding, Grade

SHOWN_CHARS = 600  # of a sentence
NO_LINE = "The reply has no line for it."
OFF_THE_POINT = "Its quote may be about something else."
SUPPORTED = "Its quote stands in the document."
WANTED = {
    "number": "one number",
    "date": "a whole date, such as 2 May 2027",
    "yes/no": "yes or no",
}


@dataclass(frozen=True)
class _Doubt:
    """Why a cell gets no tick."""

    verdict: Grade
    why: str
    better_quote: str = ""  # a sentence with the cell's value, which may answer the question


def audit_row(
    answer: str,
    columns: Sequence[Column],
    quotes: Sequence[Quote],
    evidence: Evidence,
    working: Sequence[str] = (),
) -> Audit:
    """Audit a row's answer. Each stated cell gets a `claim` finding, labelled with its column.

    That finding's `passage` is a better quote for a doubtful value, if the document has one.
    Its `value` is the cell with decimal points, if it was written with decimal commas.
    """
    entries = find_entries(answer, columns)
    sentences = Sentences(evidence.readings)
    known = [quote.number or 0 for quote in quotes]
    citations: list[Citation] = []
    findings: list[Finding] = []
    claims: list[Claim] = []
    for column in columns:
        entry = entries.get(column.name)
        if not entry:
            findings.append(Finding("claim", column.name, "failed", NO_LINE, label=column.name))
        elif not entry.is_not_stated:
            numbers = entry.numbers(known)
            cited = [quote for quote in quotes if quote.number in numbers]
            cell = _Cell(column, entry, cited, evidence, working, sentences).audited()
            citations += cell.citations
            findings += cell.findings
            claims += cell.claims
    return Audit(tuple(dict.fromkeys(citations)), tuple(findings), tuple(claims))


def can_be_mended(cell: Finding) -> bool:
    """Return whether a cell is worth sending back to the model.

    What it saw in a picture has no quote. And a model that is shown a rival sentence tends to take
    that one's value, even where its own was right.
    """
    return cell.verdict != "ok" and not cell.why.startswith((SEEN, OFF_THE_POINT))


@dataclass(frozen=True)
class _Cell:
    """One stated cell, with the quotes that it cites and all that its row read."""

    column: Column
    entry: Entry
    quotes: Sequence[Quote]
    evidence: Evidence
    working: Sequence[str]
    sentences: Sentences

    @cached_property
    def _style(self) -> NumberStyle:
        """Return how the document writes numbers and dates."""
        texts = [reading.text for reading in self.evidence.readings]
        longest = max(texts, key=lambda text: len(text.raw), default=None)
        return longest.number_style if longest else UNKNOWN_STYLE

    @cached_property
    def _written(self) -> str:
        """Return the cell with decimal points, where it copies the document's decimal commas."""
        quoted = "\n".join(quote.quote for quote in self.quotes)
        return support.respelt(self.entry.written, quoted, self._style)

    @cached_property
    def _text(self) -> str:
        return plain_text(self._written)

    def audited(self) -> Audit:
        """Return the cell's citations, the findings in its text, and last its own finding."""
        written, start = self.entry.written, self.entry.start
        inner = self._audit(self._written)
        own = Finding("claim", written, "ok", SUPPORTED, start, label=self.column.name)
        if self._written != written:
            own = replace(own, value=self._text)
        asked = self.column.question
        claims = [replace(each, text=written, start=start, context=asked) for each in inner.claims]
        if doubt := self._doubt(inner):
            own = replace(own, verdict=doubt.verdict, why=doubt.why, passage=doubt.better_quote)
            claims = []
        if inner.citations:
            best = max(inner.citations, key=lambda each: (each.verified, self._is_in(each.quote)))
            own = replace(own, citation=best.number, page=best.page)
        return Audit(inner.citations, (*inner.findings, own), tuple(claims[-1:]))

    def _audit(self, words: str) -> Audit:
        """Audit some words as the one item of a list that the column's question leads into."""
        lead = f"{self.column.question}\n\n- {self.column.name}: "
        item = words.replace("\n", ";")
        found = audit(lead + item, self.quotes, replace(self.evidence, question=""), self.working)
        findings = [
            replace(each, start=each.start - len(lead) + self.entry.start)
            for each in found.findings
            if each.start is not None and each.start >= len(lead)
        ]
        return replace(found, findings=tuple(findings))

    def _doubt(self, inner: Audit) -> _Doubt | None:
        """Return the first reason why the cell gets no tick, or None if there is none."""
        verified = [citation for citation in inner.citations if citation.verified]
        if any(citation.fault == "seen" for citation in inner.citations) and not verified:
            return _Doubt("untraced", SEEN)
        if not inner.citations:
            return self._badly_quoted("untraced", "It has no quote.")
        if not verified:
            fault = inner.citations[0].why
            return self._badly_quoted("failed", f"Its quote is not verified. {fault}")
        if read_value(self._text, self.column) is None:
            wanted = WANTED.get(self.column.kind) or f"one of {', '.join(self.column.choices)}"
            return _Doubt("untraced", f"It is not {wanted}.")
        doubts = [finding for finding in inner.findings if finding.verdict != "ok"]
        if doubts and self.column.kind != "choice":  # whose figures are the user's own
            worst = max(doubts, key=lambda finding: finding.verdict == "failed")
            why = f"{worst.text}: {worst.why}"
            if any(self._is_in(citation.quote) for citation in verified):
                return _Doubt(worst.verdict, why)
            return self._badly_quoted(worst.verdict, why)
        if any(finding.terms for finding in inner.findings):  # it is worked out
            return self._missing_scale(inner)
        return self._unsupported(verified) or self._missing_scale(inner) or self._rival(verified)

    def _unsupported(self, verified: Sequence[Citation]) -> _Doubt | None:
        """Return a doubt if the quotes lack the value, or do not plainly give that very one."""
        quoted = "\n".join(citation.quote for citation in verified)
        passages = "\n".join(citation.passage for citation in verified)
        if not self.column.is_judgement and not self._is_in(quoted):
            return self._badly_quoted("untraced", "It does not stand in its quote.")
        if choice := support.other_choice(quoted, self._text, self.column):
            return _Doubt("untraced", f"Its quote names another choice: {choice}.")
        if why := support.ambiguity(quoted, self._text, self.column, self._style):
            return _Doubt("untraced", why)
        if support.lacks_its_minus(passages, self._text, self.column, self._style):
            return _Doubt("untraced", "It lacks its minus: the document gives a loss or a fall.")
        return None

    def _is_in(self, text: str) -> bool:
        return support.has_value(text, self._text, self.column, self._style)

    def _badly_quoted(self, verdict: Grade, why: str) -> _Doubt:
        """Return a doubt, with any sentence that both fits the question and has the value."""
        fitting = self.sentences.fitting(self.column.wording)
        if isinstance(value := read_value(self._text, self.column), date):
            fitting += self.sentences.having(str(value.year))  # a letter's date stands alone
        sentence = next(filter(self._is_in, fitting), None)
        if not sentence:
            return _Doubt(verdict, why)
        shown = excerpt(sentence, (0, 0), SHOWN_CHARS)
        return _Doubt(verdict, f'{why} The document has: "{shown}"', shown)

    def _missing_scale(self, inner: Audit) -> _Doubt | None:
        """Return a doubt if a bare number is from a table that gives it in thousands or more."""
        figure = number_in(self._text)
        if self.column.kind != "number" or not figure or figure.scaled or figure.kind != "amount":
            return None
        passages = "\n".join(finding.passage for finding in inner.findings if finding.value)
        # The audit has judged the scale of money. And "€ thousands" does not hold for a headcount.
        is_settled = figure.unit or (figure.noun and currencies_in(passages))
        if is_settled and not declared_powers(self._text):
            return None
        markers = "".join(f"[{citation.number}]" for citation in inner.citations)
        for power in dict.fromkeys(declared_powers(passages)):
            if scale := SCALE_NAMES.get(power):
                sign = "-" if figure.sign else ""
                scaled = self._audit(f"{sign}{figure.value} {scale.removesuffix('s')} {markers}")
                if scaled.findings and all(each.verdict == "ok" for each in scaled.findings):
                    why = f"It lacks its scale: the document gives it in {scale}."
                    return _Doubt("untraced", why)
        return None

    def _rival(self, verified: Sequence[Citation]) -> _Doubt | None:
        """Return a doubt if what fits the question far better than its quote has another value."""
        passages = "\n".join(citation.passage for citation in verified)
        rivals = self.sentences.rivals(passages, self.column.wording)
        alike = [each for each in rivals if support.has_alike(each, self._text, self.column)]
        if not alike or any(map(self._is_in, rivals)):
            return None
        shown = excerpt(alike[0], (0, 0), SHOWN_CHARS)
        return _Doubt("untraced", f'{OFF_THE_POINT} This fits the question better: "{shown}"')
