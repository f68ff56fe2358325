"""Arranging a journal's steps as a tree, and describing each kind of step for a reader."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from lilith.core.history_compaction import SUMMARY_INTRO, Compacted
from lilith.core.journal import Journal
from lilith.core.messages import Image, Message, Thinking, ToolCall, undelimit
from lilith.core.model_calls import ModelStep
from lilith.core.records import Event, Record, Step
from lilith.core.tool_dispatch import ToolStep
from lilith.report.templating import line

AGENTS = ("vote", "member")
_OUTLINE_KINDS = {"consult": "model", "call": "tool"}
_STEPS_WITH_STEPS = ("tool", "check", "compaction")

_STEERING = re.compile(r"turn\.\d+/(?:after/)?note\.\d+$")
_FLAGS = {"denied": "denied", "reused": "reused", "error": "error", "failure": "failed"}


@dataclass(eq=False)
class StepNode:
    """A node of the step tree: the run, an agent or a step. An unfinished one has no `step`."""

    key: str
    started: float = inf
    ended: float = -inf
    step: Step | None = None
    events: list[Event] = field(default_factory=list)
    children: list["StepNode"] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Return the last part of the key."""
        return self.key.rpartition("/")[2]

    @property
    def kind(self) -> str:
        """Return the step's kind, or the kind that the key implies if there is no step."""
        stem = self.name.partition(".")[0]
        if self.step:
            return self.step.kind
        return _OUTLINE_KINDS.get(stem, stem)

    @property
    def unfinished(self) -> bool:
        """Return whether a step began here and has no result.

        Nodes that only group others, such as agents, never have a step and do not count.
        """
        return not self.step and (self.kind in _STEPS_WITH_STEPS or not self.children)

    @property
    def is_agent(self) -> bool:
        """Return whether this is a vote's attempt, a team member or an agent used as a tool."""
        was_asked = self.kind == "tool" and any(child.kind == "note" for child in self.children)
        return was_asked or (self.kind in AGENTS and bool(self.children))

    def descendants(self, depth: int = 0) -> Iterator[tuple[int, "StepNode"]]:
        """Yield every node under this one with its depth, each before its children."""
        for child in self.children:
            yield depth, child
            yield from child.descendants(depth + 1)


def step_tree(records: Iterable[Record]) -> StepNode:
    """Build the tree that the records' keys describe, with children in order of starting."""
    nodes = {"": StepNode("")}
    for record in records:
        key = record.key if isinstance(record, Step | Event) else ""
        started = record.started if isinstance(record, Step) else record.time
        node = nodes[""]
        for name in _lineage(key):
            if name not in nodes:
                nodes[name] = StepNode(name)
                node.children.append(nodes[name])
            node = nodes[name]
            node.started = min(node.started, started)
            node.ended = max(node.ended, record.time)
        if isinstance(record, Step):
            node.step = record
        elif isinstance(record, Event):
            node.events.append(record)
    for node in nodes.values():
        node.children.sort(key=lambda child: child.started)
    return nodes[""]


def is_from_code(key: str) -> bool:
    """Return whether sandboxed code made the call with this key. Code may make hundreds."""
    return "/call." in key


def _lineage(key: str) -> list[str]:
    """Return the keys of the nodes from the root down to `key`. A turn has no node of its own."""
    keys = [""]
    names = key.split("/") if key else []
    for end, name in enumerate(names, 1):
        if not name.startswith(("turn.", "after")):
            keys.append("/".join(names[:end]))
    return keys


@dataclass(frozen=True)
class StepView:
    """What a report shows of one step."""

    title: str
    gist: str = ""  # a few words beside the title
    texts: Sequence[tuple[str, str]] = ()  # labelled, for when the step is unfolded
    flag: str = ""  # a word for what went wrong
    images: Sequence[Image] = ()
    is_question: bool = False


def describe_step(journal: Journal, node: StepNode) -> StepView:
    """Return the title, summary and texts that a report shows for a node."""
    if node.step:
        return _KINDS.get(node.kind, _unknown)(journal, node.step)
    if not node.unfinished:
        return StepView(group_name(node))
    halts = [event.text for event in node.events if event.kind == "halt"]
    if any(event.cause == "approval" for event in node.events):
        flag = "waiting"
    elif halts:
        flag = "failed"
    else:
        flag = "unfinished"
    return StepView(node.kind.capitalize(), halts[-1] if halts else "", flag=flag)


def group_name(node: StepNode) -> str:
    """Return a reader's name for a node that groups steps, such as "Attempt 2"."""
    return node.name.replace("vote.", "Attempt ").replace("member.", "Sub-agent ").capitalize()


def as_text(value: object) -> str:
    """Return a string as it is, and any other value as indented JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, indent=2)


def _model(journal: Journal, step: Step) -> StepView:
    done = journal.value(step, ModelStep)
    told = ("Told first", done.notice)
    if not done.reply:
        return StepView(
            "Model", "The context was full." if done.overflow else "Time ran out.", [told]
        )
    message = done.reply.message
    thinking = "\n\n".join(part.text for part in message.parts if isinstance(part, Thinking))
    calls = ", ".join(call.name for call in message.calls)
    texts = [told, ("Thinking", thinking), ("Reply", message.text), ("Calls", calls)]
    for number, call in enumerate(message.calls, 1):
        # A call that has a result shows its arguments in its own step.
        if f"{step.key.removesuffix('model')}tool.{number}" not in journal.steps:
            texts.append((f"{call.name}, which has no result", as_text(call.arguments)))
    flag = ""
    if done.reply.truncated:
        flag = "cut off"
    elif done.limit:
        flag = "last call"
    gist = message.text.strip()
    if calls and not gist:
        gist = f"Calls {calls}"
    return StepView("Model", gist, texts, flag)


def _tool(journal: Journal, step: Step) -> StepView:
    done = journal.value(step, ToolStep)
    texts = [
        *_arguments(done.call),
        (f"Result, from the guard {done.guard}" if done.guard else "Result", result_text(done)),
        ("Withheld", "\n".join(done.withheld)),
    ]
    flag = _FLAGS.get(done.fate, "")
    return StepView(
        done.call.name, brief_arguments(done.call.arguments), texts, flag, done.result.images
    )


def result_text(done: ToolStep) -> str:
    """Return a tool's result without the delimiters that mark it as outside text."""
    return undelimit(done.result.text)


def brief_arguments(arguments: dict[str, object]) -> str:
    """Return the values of a call's arguments on one line."""
    texts = []
    for value in arguments.values():
        items = value if isinstance(value, list) else [value]
        texts.append("; ".join(map(as_text, items)))
    return line(", ".join(texts))


def _arguments(call: ToolCall) -> list[tuple[str, str]]:
    if call.malformed is not None:
        return [("Malformed arguments", call.malformed)]
    return [(name, as_text(value)) for name, value in call.arguments.items()]


def _note(journal: Journal, step: Step) -> StepView:
    """Describe a message to the model: the question, the user's steering, or an instruction."""
    message = journal.value(step, Message)
    images = [part for part in message.parts if isinstance(part, Image)]
    shown = StepView("Instruction", texts=[("Text", message.text)], images=images)
    _, opened, rest = message.text.partition("<user_question>\n")
    if opened:
        words = rest.partition("\n</user_question>")[0]
        if _STEERING.search(step.key):
            return replace(shown, title="Steering", gist=words)
        return replace(shown, title="Question", gist=words, is_question=True)
    return replace(shown, gist=message.text.removeprefix("[Lilith] "))


def _check(journal: Journal, step: Step) -> StepView:
    complaints = step.value["complaints"]
    texts = [(f"The {name} check", why) for name, why in complaints.items()]
    flag = ""
    if step.value["retry"]:
        flag = "sent back"
    elif complaints:
        flag = "failed"
    gist = " ".join(complaints.values()) or "Passed"
    return StepView("Checks", gist, [("Answer", step.value["answer"]), *texts], flag)


def _compaction(journal: Journal, step: Step) -> StepView:
    done = journal.value(step, Compacted)
    notes = [m.text for m in done.messages if m.text.startswith(SUMMARY_INTRO)]
    gist = "Earlier turns were summarised." if done.summarised else "Earlier results were cut."
    return StepView("Compaction", gist, [("Summary", text) for text in notes])


def _plan(journal: Journal, step: Step) -> StepView:
    steps = step.value["steps"]
    numbered = "\n".join(f"{number}. {text}" for number, text in enumerate(steps, 1))
    return StepView("Plan", "; ".join(steps), [("Steps", numbered)])


def _approval(journal: Journal, step: Step) -> StepView:
    reason = step.value["reason"]
    texts = [("Reason", reason)]
    if step.value["approved"]:
        return StepView("Approval", "Approved", texts)
    return StepView("Approval", reason, texts, "rejected")


def _tally(journal: Journal, step: Step) -> StepView:
    counts = [f"{len(b['attempts'])} × {b['answer']}" for b in step.value["ballots"]]
    texts = [("Votes", "\n".join(counts)), ("Reason", step.value.get("reason", ""))]
    return StepView("Tally", ", ".join(counts), texts)


def _attachments(journal: Journal, step: Step) -> StepView:
    return StepView("Attachments", "Read for the first message.")


def _unknown(journal: Journal, step: Step) -> StepView:
    """Describe a step of any other kind by listing its fields."""
    fields = step.value if isinstance(step.value, dict) else {"value": step.value}
    texts = [(name.capitalize(), as_text(value)) for name, value in fields.items() if value]
    return StepView(
        step.kind.capitalize(), max((text for _, text in texts), key=len, default=""), texts
    )


_KINDS: dict[str, Callable[[Journal, Step], StepView]] = {
    "model": _model,
    "tool": _tool,
    "note": _note,
    "attachments": _attachments,
    "check": _check,
    "compaction": _compaction,
    "plan": _plan,
    "approval": _approval,
    "tally": _tally,
}
