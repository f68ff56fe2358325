"""An answer's sources and audit as plain lines, for the terminal and for other programs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lilith.core.dispatch import ToolStep
from lilith.core.journal import Journal
from lilith.core.messages import Message, undelimit
from lilith.core.model_calls import ModelStep
from lilith.core.records import Citation, Event, Finding, Step, summary
from lilith.report.templating import line

# MERGED lines: An answer's sources and audit as plain lines, for the terminal and for other programs.

MAX_LISTED = 30
SIGNS = {"ok": "✓", "untraced": "?", "failed": "✗"}


def evidence_lines(citations: Sequence[Citation], findings: Sequence[Finding]) -> list[str]:
    return [text for _, text in judged_lines(citations, findings)]


def judged_lines(
    citations: Sequence[Citation], findings: Sequence[Finding]
) -> Iterator[tuple[str, str]]:
    """Each line after the verdict that it gives, which is empty for a line of detail."""
    figures = [found for found in findings if (found.kind, found.verdict) == ("figure", "ok")]
    last_of = {citation.number: citation for citation in citations}
    for citation in citations:
        where = ", ".join(filter(None, [citation.source, citation.place]))
        quoted = f'{where} "{line(citation.quote, 200)}"'
        if citation.verified:
            yield "ok", f"[{citation.number}] ✓ {quoted}"
        else:
            yield "failed", f"[{citation.number}] ✗ not verified: {quoted} {citation.why}".rstrip()
        if citation.link:
            yield "", f"    {citation.link} (read {citation.read_on})"
        if last_of[citation.number] is citation:
            own = [found for found in figures if found.citation == citation.number]
            yield from (("", f"    {text}") for text in _by_passage(own))
    yield from (("", text) for text in _by_passage([f for f in figures if f.citation is None]))
    doubts = list({(f.text, f.why): f for f in findings if f.verdict != "ok"}.values())
    doubts.sort(key=lambda found: found.verdict != "failed")
    for found in doubts[:MAX_LISTED]:
        yield found.verdict, f"{SIGNS[found.verdict]} {line(found.text, 200)}: {found.why}"
    if len(doubts) > MAX_LISTED:
        yield "", f"And {len(doubts) - MAX_LISTED} more, which the report lists."
    if words := summary(findings):
        yield doubts[0].verdict if doubts else "ok", words


def _by_passage(figures: Sequence[Finding]) -> Iterator[str]:
    grouped: dict[str, list[str]] = defaultdict(list)
    for found in figures:
        passage = " ".join(found.passage.split())
        said = passage if found.citation and passage else f"{found.why} {passage}".strip()
        grouped[said].append(found.text)
    return (f"{'; '.join(dict.fromkeys(texts))} ← {said}" for said, texts in grouped.items())


# MERGED trace: A journal's steps in readable form.

TOOL_CHARS = 400
MODEL_CHARS = 800


def trace(journal: Journal) -> str:
    lines = [f"Question: {journal.header.question}"]
    for record in journal.records:
        if isinstance(record, Step) and record.key != "note.1":  # which puts the question
            lines += [f"[{record.key}] {line}" for line in _step(journal, record)]
        elif isinstance(record, Event) and record.text:
            lines.append(f"[{record.key}] {record.kind}: {_cut(record.text, TOOL_CHARS)}")
    if outcome := journal.outcome:
        lines.append(f"Answer ({outcome.status}): {outcome.answer}".rstrip())
    return "\n".join(lines)


def _step(journal: Journal, step: Step) -> Iterator[str]:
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
    return text if len(text) <= most else f"{text[:most]}…"
