"""A journal's steps in readable form."""

import json
from collections.abc import Iterator

from lilith.core.calls import ModelStep
from lilith.core.delimiters import undelimit
from lilith.core.dispatch import ToolStep
from lilith.core.journal import Journal
from lilith.core.messages import Message
from lilith.core.records import Event, Step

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
