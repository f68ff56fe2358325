"""Auditing each cell of a row alone: against its own quotes, and under its column's question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lilith.audit.answer import Audit, Claim, audit
from lilith.audit.citations import SEEN
from lilith.audit.evidence import Evidence
from lilith.audit.figure_words import SCALE_NAMES, declared_powers
from lilith.audit.source_lines import Quote
from lilith.audit.text import excerpt
from lilith.cells.columns import Column
from lilith.cells.sentences import Sentences
from lilith.cells.values import (
    Entry,
    date_in,
    find_entries,
    has_alike,
    has_value,
    is_plain_words,
    number_in,
    read_value,
)
from lilith.core.records import Citation, Finding, Grade

SHOWN_CHARS = 600  # of a sentence
NO_LINE = "The reply has no line for it."
OFF_THE_POINT = "Its quote may be about something else."
FITS_BETTER = "This fits the question better:"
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
    """
    entries = find_entries(answer, columns)
    sentences = Sentences(evidence.readings)
    citations: list[Citation] = []
    findings: list[Finding] = []
    claims: list[Claim] = []
    for column in columns:
        entry = entries.get(column.name)
        if not entry:
            findings.append(Finding("claim", column.name, "failed", NO_LINE, label=column.name))
        elif not entry.is_not_stated:
            cell = _Cell(column, entry, quotes, evidence, working, sentences).audited()
            citations += cell.citations
            findings += cell.findings
            claims += cell.claims
    return Audit(tuple(dict.fromkeys(citations)), tuple(findings), tuple(claims))


@dataclass(frozen=True)
class _Cell:
    """One stated cell, with all that its row cites and read."""

    column: Column
    entry: Entry
    quotes: Sequence[Quote]
    evidence: Evidence
    working: Sequence[str]
    sentences: Sentences

    def audited(self) -> Audit:
        """Return the cell's citations, the findings in its text, and last its own finding."""
        text, start = self.entry.written, self.entry.start
        inner = self._audit(text)
        own = Finding("claim", text, "ok", SUPPORTED, start, label=self.column.name)
        asked = self.column.question
        claims = [replace(each, text=text, start=start, context=asked) for each in inner.claims]
        if doubt := self._doubt(inner):
            own = replace(own, verdict=doubt.verdict, why=doubt.why, passage=doubt.better_quote)
            claims = []
        if inner.citations:
            best = max(inner.citations, key=lambda each: (each.verified, self._is_in(each.quote)))
            own = replace(own, citation=best.number, page=best.page)
        return Audit(inner.citations, (*inner.findings, own), tuple(claims[-1:]))

    def _audit(self, written: str) -> Audit:
        """Audit a text as the one item of a list that the column's question leads into."""
        numbers = self.entry.numbers([quote.number or 0 for quote in self.quotes])
        quotes = [quote for quote in self.quotes if quote.number in numbers]
        lead = f"{self.column.question}\n\n- {self.column.name}: "
        found = audit(lead + written, quotes, replace(self.evidence, question=""), self.working)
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
        if read_value(self.entry.text, self.column) is None:
            wanted = WANTED.get(self.column.kind) or f"one of {', '.join(self.column.choices)}"
            return _Doubt("untraced", f"It is not {wanted}.")
        doubts = [finding for finding in inner.findings if finding.verdict != "ok"]
        if doubts and self.column.kind != "choice":  # whose figures are the user's own
            worst = max(doubts, key=lambda finding: finding.verdict == "failed")
            return _Doubt(worst.verdict, f"{worst.text}: {worst.why}")
        if any(finding.terms for finding in inner.findings):  # it is worked out
            return self._missing_scale(inner)
        passages = "\n".join(citation.passage for citation in verified)
        quotes = "\n".join(citation.quote for citation in verified)
        holder = passages if is_plain_words(self.entry.text) else quotes
        if not self.column.is_judgement and not self._is_in(holder):
            return self._badly_quoted("untraced", "It does not stand in its quote.")
        return self._missing_scale(inner) or self._off_the_point(passages)

    def _is_in(self, text: str) -> bool:
        return has_value(text, self.entry.text, self.column)

    def _badly_quoted(self, verdict: Grade, why: str) -> _Doubt:
        """Return a doubt, with a sentence that fits the question, with the value if one has it."""
        fitting = self.sentences.fitting(self.column.wording)
        if self.column.kind == "date" and (day := date_in(self.entry.text)):
            fitting += self.sentences.having(str(day.year))  # a letter's date stands alone
        if sentence := next(filter(self._is_in, fitting), None):
            shown = excerpt(sentence, (0, 0), SHOWN_CHARS)
            return _Doubt(verdict, f'{why} The document has: "{shown}"', shown)
        if rival := self._rival(""):
            return _Doubt(verdict, f'{why} {FITS_BETTER} "{rival}"')
        return _Doubt(verdict, why)

    def _missing_scale(self, inner: Audit) -> _Doubt | None:
        """Return a doubt if a bare number is from a table that gives it in thousands or more."""
        figure = number_in(self.entry.text)
        if self.column.kind != "number" or not figure or figure.scaled or figure.kind != "amount":
            return None
        passages = "\n".join(finding.passage for finding in inner.findings if finding.value)
        markers = "".join(f"[{citation.number}]" for citation in inner.citations)
        for power in dict.fromkeys(declared_powers(passages)):
            if scale := SCALE_NAMES.get(power):
                scaled = self._audit(f"{figure.value} {scale.removesuffix('s')} {markers}")
                if scaled.findings and all(each.verdict == "ok" for each in scaled.findings):
                    why = f"It lacks its scale: the document gives it in {scale}."
                    return _Doubt("untraced", why)
        return None

    def _off_the_point(self, passages: str) -> _Doubt | None:
        """Return a doubt if what fits the question far better than its quote has another value."""
        if rival := self._rival(passages):
            return _Doubt("untraced", f'{OFF_THE_POINT} {FITS_BETTER} "{rival}"')
        return None

    def _rival(self, passages: str) -> str:
        """Return a sentence that outdoes the passages, unless one such has the cell's own value."""
        rivals = self.sentences.rivals(passages, self.column.wording)
        alike = [each for each in rivals if has_alike(each, self.entry.text, self.column)]
        if not alike or any(map(self._is_in, rivals)):
            return ""
        return excerpt(alike[0], (0, 0), SHOWN_CHARS)
