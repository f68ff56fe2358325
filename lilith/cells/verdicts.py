"""Auditing each cell of a row alone: against its own quotes, and under its column's question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from lilith.audit.answer import Audit, Claim, audit
from lilith.audit.citations import SEEN
from lilith.audit.comparison import ANY_SCALE, PLAIN, agreed_value
from lilith.audit.evidence import Evidence
from lilith.audit.figure_words import SCALE_NAMES, declared_powers
from lilith.audit.figures import Figure, claimed_figures, given_figures
from lilith.audit.source_lines import Quote
from lilith.audit.text import SKIPPED_WORDS, excerpt, keywords, tokens
from lilith.cells.columns import Column
from lilith.cells.values import Entry, find_entries, has_date, number_in, read_value
from lilith.core.records import Citation, Finding, Grade

HINT_CHARS = 120  # on each side of a value
NO_LINE = "The reply has no line for it."
ELSEWHERE = "The document has:"
SUPPORTED = "Its quote stands in the document."
WANTED = {
    "number": "one number",
    "date": "a whole date, such as 2 May 2027",
    "yes/no": "yes or no",
}

Doubt = tuple[Grade, str]


def audit_row(
    answer: str,
    columns: Sequence[Column],
    quotes: Sequence[Quote],
    evidence: Evidence,
    working: Sequence[str] = (),
) -> Audit:
    """Audit a row's answer. Each stated cell gets a `claim` finding, labelled with its column."""
    entries = find_entries(answer, columns)
    citations: list[Citation] = []
    findings: list[Finding] = []
    claims: list[Claim] = []
    for column in columns:
        entry = entries.get(column.name)
        if not entry:
            findings.append(Finding("claim", column.name, "failed", NO_LINE, label=column.name))
        elif not entry.is_not_stated:
            cell = _Cell(column, entry, quotes, evidence, working).audited()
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

    def audited(self) -> Audit:
        """Return the cell's citations, the findings in its text, and last its own finding."""
        inner = self._audit(self.entry.written)
        verdict, why = self._doubt(inner) or ("ok", SUPPORTED)
        name, text, start = self.column.name, self.entry.written, self.entry.start
        own = Finding("claim", text, verdict, why, start, label=name)
        if inner.citations:
            best = max(inner.citations, key=lambda each: (each.verified, self._shows_it(each)))
            own = replace(own, citation=best.number, page=best.page)
        claims = []
        if verdict == "ok":
            asked = self.column.question
            claims = [replace(each, text=text, start=start, context=asked) for each in inner.claims]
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

    def _doubt(self, inner: Audit) -> Doubt | None:
        """Return the first reason why the cell gets no tick, or None if there is none."""
        verified = [citation for citation in inner.citations if citation.verified]
        if any(citation.fault == "seen" for citation in inner.citations) and not verified:
            return "untraced", SEEN
        if not inner.citations:
            return "untraced", f"It has no quote.{self._better_quote()}"
        if not verified:
            fault = inner.citations[0].why
            return "failed", f"Its quote is not verified. {fault}{self._better_quote()}"
        if read_value(self.entry.text, self.column) is None:
            wanted = WANTED.get(self.column.kind) or f"one of {', '.join(self.column.choices)}"
            return "untraced", f"It is not {wanted}."
        doubts = [finding for finding in inner.findings if finding.verdict != "ok"]
        if doubts and self.column.kind != "choice":  # whose figures are the user's own
            worst = max(doubts, key=lambda finding: finding.verdict == "failed")
            return worst.verdict, f"{worst.text}: {worst.why}"
        is_worked_out = any(finding.terms for finding in inner.findings)
        if not is_worked_out and not self._shows_it(*verified):
            return "untraced", f"It does not stand in its quote.{self._better_quote()}"
        return self._missing_scale(inner)

    def _better_quote(self) -> str:
        """Return a sentence that gives a passage with both the value and words of the question."""
        asked = keywords(self.column.question)
        passages = [
            excerpt(match.text, (match.start, match.end), HINT_CHARS)
            for reading in self.evidence.readings
            for match in reading.text.find(self.entry.text)
        ]
        best = max(passages, key=lambda passage: len(keywords(passage) & asked), default="")
        return f' {ELSEWHERE} "{best}"' if len(keywords(best) & asked) > 1 else ""

    def _shows_it(self, *citations: Citation) -> bool:
        """Return whether some quotes hold the cell's numbers, its date or its names."""
        quoted = "\n".join(citation.quote for citation in citations)
        value = read_value(self.entry.text, self.column)
        if isinstance(value, date):
            return has_date(quoted, value)
        if self.column.kind == "number" and (figure := number_in(self.entry.text)):
            return _has_number(quoted, figure)
        if self.column.kind == "text":
            figures = [each for each in claimed_figures(self.entry.text) if each.kind != "day"]
            has_figures = all(_has_number(quoted, figure) for figure in figures)
            return has_figures and _names_in(self.entry.text) <= set(tokens(quoted))
        return True

    def _missing_scale(self, inner: Audit) -> Doubt | None:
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
                    return "untraced", f"It lacks its scale: the document gives it in {scale}."
        return None


def _has_number(text: str, figure: Figure) -> bool:
    return any(
        agreed_value(figure, PLAIN, given, ANY_SCALE) is not None for given in given_figures(text)
    )


def _names_in(text: str) -> set[str]:
    """Return the words of a text's names. A capital at the start of a phrase makes none."""
    words = [word for word in text.split() if word[0].isalpha()]
    names = [word for word in words if word[0].isupper() or not word[0].islower()]
    opens_a_phrase = len(words) > 1 and names[:1] == words[:1] and words[1].islower()
    spellings = tokens(" ".join(names[1:] if opens_a_phrase else names))
    return {word for word in spellings if word.isalpha() and word not in SKIPPED_WORDS}
