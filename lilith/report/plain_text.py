"""A run as plain text: its sources and audit, and a trace of its steps."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lilith.core.journal import Journal
from lilith.core.lending import first_paths
from lilith.core.messages import Message, undelimit
from lilith.core.model_calls import ModelStep
from lilith.core.records import Citation, Event, Finding, Step, audit_summary
from lilith.core.tool_dispatch import ToolStep
from lilith.report.templating import line

MAX_LISTED = 30
SIGNS = {"ok": "✓", "untraced": "?", "failed": "✗"}

RECOGNISED = {"OCR": "text recognised by OCR", "speech": "speech recognised by machine"}
MAX_CODE_LINES = 8
MAX_NAMED_FILES = 5

TOOL_CHARS = 400
MODEL_CHARS = 800


def evidence_lines(citations: Sequence[Citation], findings: Sequence[Finding]) -> list[str]:
    """Return the lines that list an answer's sources and audit."""
    return [text for _, text in judged_lines(citations, findings)]


def judged_lines(
    citations: Sequence[Citation], findings: Sequence[Finding]
) -> Iterator[tuple[str, str]]:
    """Yield (verdict, line) for the sources and the audit. A line of detail has no verdict."""
    figures: dict[int | None, list[Finding]] = defaultdict(list)  # traced ones, by citation
    for found in findings:
        if found.kind == "figure" and found.verdict == "ok":
            figures[found.citation].append(found)
    last_of = {citation.number: citation for citation in citations}
    for citation in citations:
        yield from _citation_lines(citation)
        if last_of[citation.number] is citation:
            for text in _by_passage(figures[citation.number]):
                yield "", f"    {text}"
    for text in _by_passage(figures[None]):
        yield "", text
    yield from _doubt_lines(findings)


def origin_of(finding: Finding) -> str:
    """Return where a figure was found, such as "Net income · 2023, arlen.md page 3", or ""."""
    if finding.code and finding.files:
        return f"code that read {first_paths(finding.files, MAX_NAMED_FILES)}"
    if finding.code:
        return "code"
    page = f" page {finding.page}" if finding.page else ""
    return ", ".join(filter(None, [finding.label.rstrip("."), finding.source + page]))


def recognition_of(citation: Citation) -> str:
    """Return a note on a source's text that a machine made out and may have wrong, or ""."""
    return RECOGNISED.get(citation.recognised_by, "")


def trace(journal: Journal) -> str:
    """Return a run's question, steps, events and answer as text, with long texts cut."""
    lines = [f"Question: {journal.header.question}"]
    for record in journal.records:
        if isinstance(record, Step) and record.key != "note.1":  # which puts the question
            lines += [f"[{record.key}] {text}" for text in _step(journal, record)]
        elif isinstance(record, Event) and record.text:
            lines.append(f"[{record.key}] {record.kind}: {_cut(record.text, TOOL_CHARS)}")
    if outcome := journal.outcome:
        lines.append(f"Answer ({outcome.status}): {outcome.answer}".rstrip())
    return "\n".join(lines)


def _citation_lines(citation: Citation) -> Iterator[tuple[str, str]]:
    where = ", ".join(filter(None, [citation.source, citation.place]))
    quoted = f'{where} "{line(citation.quote, 200)}"'
    if recognition := recognition_of(citation):
        quoted += f" ({recognition})"
    if citation.verified:
        yield "ok", f"[{citation.number}] ✓ {quoted}"
    elif citation.fault == "seen":
        yield "untraced", f"[{citation.number}] ? seen in a picture, not checked: {quoted}"
    else:
        yield "failed", f"[{citation.number}] ✗ not verified: {quoted} {citation.why}".rstrip()
    if citation.link:
        yield "", f"    {citation.link} (read {citation.read_on})"


def _doubt_lines(findings: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Yield the failed findings, the untraced ones, and the audit's summary."""
    distinct = {(found.text, found.why): found for found in findings if found.verdict != "ok"}
    doubts = sorted(distinct.values(), key=lambda found: found.verdict != "failed")
    for found in doubts[:MAX_LISTED]:
        yield found.verdict, f"{SIGNS[found.verdict]} {line(found.text, 200)}: {found.why}"
        if origin := origin_of(found):
            yield "", f"    See {line(origin, 300)}"
    if len(doubts) > MAX_LISTED:
        yield "", f"And {len(doubts) - MAX_LISTED} more, which the report lists."
    if words := audit_summary(findings):
        worst = doubts[0].verdict if doubts else "ok"
        yield worst, words


def _by_passage(figures: Sequence[Finding]) -> Iterator[str]:
    """Yield a line for each place to which figures were traced, and each cell's code once."""
    by_code: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for found in figures:
        by_code[found.code][_traced_to(found)].append(found.text)
    for code, grouped in by_code.items():
        for said, texts in grouped.items():
            yield f"{'; '.join(dict.fromkeys(texts))} ← {said}"
        yield from _code_lines(code)


def _traced_to(found: Finding) -> str:
    """Return what a figure was traced to: a labelled value, a line of output or a passage."""
    passage = " ".join(found.passage.split())
    origin = line(origin_of(found), 300)
    if found.code:
        return ", printed by ".join(filter(None, [passage, origin]))
    if found.label:
        return origin
    said = passage if found.citation and passage else f"{found.why} {passage}".strip()
    if found.page:
        return f"{said} ({origin})"
    return said


def _code_lines(code: str) -> Iterator[str]:
    """Yield the first lines of a cell's code, indented."""
    lines = [text for text in code.splitlines() if text.strip()]
    for text in lines[:MAX_CODE_LINES]:
        yield f"    │ {text[:200]}"
    if len(lines) > MAX_CODE_LINES:
        yield f"    │ … ({len(lines)} lines in all, which the report shows)"


def _step(journal: Journal, step: Step) -> Iterator[str]:
    """Yield the lines that describe one step."""
    if step.kind == "model":
        for message in journal.value(step, ModelStep).messages:
            if text := _cut(message.text, MODEL_CHARS):
                yield f"Model: {text}" if message.role == "assistant" else text
    elif step.kind == "tool":
        done = journal.value(step, ToolStep)
        yield f"Call: {done.call.name} {_cut(_json(done.call.arguments), MODEL_CHARS)}"
        yield f"Result ({done.fate}): {_cut(undelimit(done.result.text), TOOL_CHARS)}"
    elif step.kind == "note":
        yield _cut(journal.value(step, Message).text, MODEL_CHARS)
    elif step.kind == "check":
        complaints = " ".join(step.value["complaints"].values())
        yield f"Checks: {_cut(complaints, MODEL_CHARS) or 'passed'}"
    elif step.kind == "compaction":
        yield "The context was compacted."
    elif step.value:
        yield f"{step.kind.capitalize()}: {_cut(_json(step.value), TOOL_CHARS)}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _cut(text: str, most: int) -> str:
    text = text.strip()
    if len(text) <= most:
        return text
    return f"{text[:most]}…"
