"""The HTML report of a run or a batch: its timeline, its agents and plans, and how to go on."""

import base64
import gzip
import hashlib
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from markupsafe import Markup

from lilith.core.errors import UsageError
from lilith.core.journal import NAME, Journal, is_running
from lilith.core.model_calls import ModelStep
from lilith.core.records import Event, Step
from lilith.core.tool_dispatch import ToolStep
from lilith.core.usage import Ledger
from lilith.report.answer import AnswerView, Pictures
from lilith.report.steps import (
    StepNode,
    StepView,
    as_text,
    describe_step,
    group_name,
    result_text,
    step_tree,
)
from lilith.report.templating import failures, render

_REMEDIES = {
    "outage": "When the provider can be reached again",
    "quota": "When the provider's limit has cleared",
    "account": "When the key, the credit or the model's name is put right",
    "storage": "When there is room to write",
}
_ANOTHER_MODEL = ("overflow", "refused")

EVENTS = {
    "retry": "Retry",
    "halt": "Stopped",
    "extend": "Limits raised",
    "warning": "Warning",
    "injection": "Prompt injection reported",
}

MAX_TEXT_CHARS = 20_000  # of each text in a step
MAX_BATCH_TEXT_CHARS = 1500


@dataclass(frozen=True)
class Advice:
    """A sentence on what to do next, and the command that does it, if there is one."""

    words: str
    command: str = ""


def next_steps(journal: Journal) -> list[Advice]:
    """Return advice on how to go on with a run, or none if it has its answer."""
    outcome = journal.outcome
    if outcome and outcome.status in ("answered", "unverified"):
        return []
    if not outcome and is_running(journal.path):
        return [Advice("The run was still going. Write this report again when it has ended.")]
    if batch := _batch_folder(journal.path):
        return [_in_a_batch(journal, batch)]
    if journal.path.parts[-5:-4] == ("visitors",):
        return [Advice("This run is part of a chat in the web app. Go on from that chat.")]
    steps = _commands(journal)
    given = journal.header.given
    if given and steps[0].command:
        arguments = ", ".join(f"{name}=..." for name in given)
        words = (
            "The run was given code that no journal can hold, so do this from Python: "
            f"lilith.resume, approve and reject take the run, {arguments} and your own tools."
        )
        steps.append(Advice(words))
    return steps


@dataclass(frozen=True)
class ProposalSummary:
    """A plan or a held call, with its steps or arguments and what became of it."""

    key: str
    title: str
    lines: Sequence[str]
    states: Sequence[str]
    reason: str = ""


@dataclass(frozen=True)
class TimelineRow:
    """A line of the timeline. Its times are seconds of running since the run began."""

    node: StepNode
    depth: int
    shown: StepView
    start: float
    seconds: float


@dataclass(frozen=True)
class Notice:
    """Something that a guard did or that went wrong, listed apart from the timeline."""

    key: str
    title: str
    text: str


@dataclass(frozen=True)
class AgentSummary:
    """The question, answer, cost and status of a vote's attempt or a sub-agent."""

    key: str
    name: str
    question: str
    answer: str
    ledger: Ledger
    status: str
    reason: str


class RunView:
    """What the templates show of one run, apart from its answer."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.header = journal.header
        self.outcome = journal.outcome
        self._pauses = [
            (before.time, record.time)
            for before, record in pairwise(journal.records)
            if isinstance(record, Event) and record.kind == "resume"
        ]
        self._root = step_tree(journal.records)
        self.is_running = not self.outcome and is_running(journal.path)
        self.rows = [
            self._row(depth, node)
            for depth, node in self._root.descendants()
            if node.kind != "nudge"
        ]
        self.seconds = max([journal.seconds, *(row.start + row.seconds for row in self.rows)])

    def _row(self, depth: int, node: StepNode) -> TimelineRow:
        start = self._running_seconds(node.started)
        end = self._running_seconds(node.ended)
        return TimelineRow(
            node, depth, describe_step(self.journal, node), start, max(0.0, end - start)
        )

    def _running_seconds(self, time: float) -> float:
        """Convert a clock time to seconds since the start, less the pauses."""
        paused = sum(min(time, end) - start for start, end in self._pauses if start < time)
        return max(0.0, time - self.header.time - paused)

    def steps(self, kind: str) -> list[Step]:
        """Return the steps of one kind, in the order of the timeline."""
        return _steps_of_kind((row.node for row in self.rows), kind)

    @property
    def model_calls(self) -> int:
        return sum(step.charge is not None for step in self.journal.steps.values())

    @property
    def by_model(self) -> dict[str, Ledger]:
        """Return the tokens and cost of each model."""
        ledgers: dict[str, Ledger] = defaultdict(Ledger)
        for record in self.journal.records:
            if isinstance(record, Step | Event) and record.charge:
                ledgers[record.charge.model].add(record.charge)
        return dict(ledgers)

    @property
    def advice(self) -> list[Advice]:
        return next_steps(self.journal)

    @property
    def plans(self) -> list[ProposalSummary]:
        plans = list(_plans_of(self.journal, self._root))
        for row in self.rows:
            plans += _plans_of(self.journal, row.node)
        return plans

    @property
    def held_calls(self) -> list[ProposalSummary]:
        calls = (_held_call(row.node) for row in self.rows)
        return list(filter(None, calls))

    @property
    def steering(self) -> list[Event]:
        return [event for event in self.journal.events if event.kind == "steer"]

    @property
    def agents(self) -> list[AgentSummary]:
        return [self._agent(row.node) for row in self.rows if row.node.is_agent]

    def _agent(self, node: StepNode) -> AgentSummary:
        ledger = Ledger()
        for _, inner in node.descendants():
            for record in filter(None, (inner.step, *inner.events)):
                if record.charge:
                    ledger.add(record.charge)
        openings = (describe_step(self.journal, child) for child in node.children[:2])
        question = next((shown.gist for shown in openings if shown.is_question), "")
        checks = _steps_of_kind(node.children, "check")
        outermost = node.key.partition("/")[0]
        name = describe_step(self.journal, node).title
        if outermost != node.key and outermost.startswith("vote."):
            name = f"{group_name(StepNode(outermost))}, {name.lower()}"
        answer = checks[-1].value["answer"] if checks else ""
        return AgentSummary(
            node.key, name, question, answer, ledger, *_agent_ending(self.journal, node)
        )

    @property
    def notices(self) -> Iterator[Notice]:
        """Yield what the guards did, and what went wrong on the way."""
        for record in self.journal.records:
            if isinstance(record, Event) and record.kind in EVENTS and record.cause != "approval":
                yield Notice(record.key, EVENTS[record.kind], record.text)
            elif isinstance(record, Step) and record.kind == "tool":
                done = self.journal.value(record, ToolStep)
                if done.guard:
                    title = f"{done.call.name} {done.fate} by {done.guard}"
                    yield Notice(record.key, title, result_text(done))
                if done.withheld:
                    yield Notice(record.key, "Source withheld", ", ".join(done.withheld))


def run_report(journal: Journal) -> str:
    """Return the HTML page for one run, finished or not."""
    return _render_run("run.html", journal, Pictures(), MAX_TEXT_CHARS)


def batch_report(score: Mapping[str, Any]) -> str:
    """Return the HTML page for a batch and its runs, from what `gaia score --json` prints."""
    script = render("batch.js")
    causes: dict[tuple[str, int], str] = {}
    for cause, tasks in failures(score):
        causes |= {(task["task_id"], task["epoch"]): cause for task in tasks}
    return render(
        "batch.html",
        score=score,
        causes=causes,
        name=Path(score["folder"]).name,
        packed=partial(_packed_run, Pictures()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _commands(journal: Journal) -> list[Advice]:
    """Return the commands that continue a run, by how it ended."""
    outcome = journal.outcome
    run = _run_argument(journal)
    if not outcome or outcome.status == "interrupted":
        return [Advice("Its finished steps are kept. To go on:", f"lilith resume {run}")]
    if outcome.status == "awaiting_approval":
        return [
            Advice("To let it go on:", f"lilith approve {run}"),
            Advice("To send it back with a reason:", f'lilith reject {run} "REASON"'),
        ]
    if outcome.status == "limit":
        return [
            Advice(
                "To go on with a larger limit:",
                f"lilith resume {run} {_doubled_limit_flag(journal)}",
            )
        ]
    if outcome.cause in _REMEDIES:
        return [Advice(f"{_REMEDIES[outcome.cause]}, go on:", f"lilith resume {run}")]
    if outcome.cause in _ANOTHER_MODEL:
        return [Advice("To go on with another model:", f"lilith resume {run} -m PROVIDER:MODEL")]
    return [Advice("A resume would end the same way. Ask again, in other words or another mode.")]


def _run_argument(journal: Journal) -> str:
    """Return how to name a run in a command: its id, or the path of a copied journal."""
    path = journal.path
    run_id = journal.header.run_id
    at_home = path.parts[-3:] == ("runs", run_id, NAME)
    return run_id if at_home else shlex.quote(str(path))


def _batch_folder(journal: Path) -> Path | None:
    """Return the folder of the batch that a journal belongs to, or None."""
    above = journal.absolute().parents
    if len(above) > 3 and (above[3] / "batch.json").exists():
        return above[3]
    return None


def _in_a_batch(journal: Journal, batch: Path) -> Advice:
    """Return advice for a batch's task, whose result only the batch's command records."""
    command = f"lilith gaia run --out {shlex.quote(str(batch))}"
    if journal.outcome and journal.outcome.status == "limit":
        raised = _doubled_limit_flag(journal).replace("--max-cost", "--max-task-cost")
        return Advice(
            "This is a task of a batch. To redo it with a larger limit, add the task's id, and "
            "the batch's --data and other options, to:",
            f"{command} {raised} --force --task-id ID",
        )
    return Advice(
        "This is a task of a batch, which goes on with its unfinished and failed tasks when it is "
        "run again. Add the batch's --data and other options to:",
        command,
    )


def _doubled_limit_flag(journal: Journal) -> str:
    """Return the flag that doubles the limit at which the run stopped."""
    options = journal.options
    cost = options.get("max_cost")
    if cost is not None and journal.ledger.known_usd >= cost:
        return f"--max-cost {2 * max(cost, round(journal.ledger.known_usd, 2)):g}"
    seconds = options.get("max_time")
    if seconds is not None and journal.seconds >= seconds:
        return f"--max-time {2 * max(seconds, round(journal.seconds)):g}"
    return f"--max-tool-calls {2 * options['max_tool_calls']}"


def _agent_ending(journal: Journal, agent: StepNode) -> tuple[str, str]:
    """Work out an agent's status from its steps, with the reason for any but `answered`."""
    checks = _steps_of_kind(agent.children, "check")
    if checks and not checks[-1].value["retry"]:
        turns = _steps_of_kind(agent.children, "model")
        limit = journal.value(turns[-1], ModelStep).limit if turns else None
        if limit:
            return "limit", f"Stopped at {limit}."
        if complaints := " ".join(checks[-1].value["complaints"].values()):
            return "unverified", complaints
        return "answered", ""
    halts = []
    for _, node in agent.descendants():
        if not node.step:
            halts += [event for event in node.events if event.kind == "halt"]
    if halts and halts[-1].cause == "approval":
        return "awaiting_approval", ""
    if halts:
        return "failed", halts[-1].text
    if not journal.outcome or journal.outcome.status in ("interrupted", "awaiting_approval"):
        return "unfinished", ""
    return "failed", _last_reply(journal, agent.children)


def _steps_of_kind(nodes: Iterable[StepNode], kind: str) -> list[Step]:
    """Return the nodes' finished steps of one kind."""
    return [node.step for node in nodes if node.step and node.step.kind == kind]


def _plans_of(journal: Journal, agent: StepNode) -> Iterator[ProposalSummary]:
    """Yield an agent's plans, each with its approval and whether it was carried out."""
    starts = [at for at, child in enumerate(agent.children) if child.step and child.kind == "plan"]
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        plan = agent.children[start]
        assert plan.step
        asked = plan.key.replace("plan.", "approval.")
        approval = next((child for child in agent.children if child.key == asked), None)
        states, reason = _decision(approval) if approval else ([], "")
        if states in ([], ["approved"]):
            state, reason = _carried_out(journal, agent, agent.children[start:end], end is None)
            states = [*states, state]
        title = plan.key.replace("vote.", "Attempt ").replace("/", ", ").replace("plan.", "plan ")
        yield ProposalSummary(
            plan.key, title.capitalize(), plan.step.value["steps"], states, reason
        )


def _held_call(node: StepNode) -> ProposalSummary | None:
    """Return the call that was held for approval at this node, or None."""
    call = next((event.call for event in node.events if event.call), None)
    if not call:
        return None
    lines = [f"{name}: {as_text(value)}" for name, value in call.arguments.items()]
    return ProposalSummary(node.key, call.name, lines, *_decision(node))


def _decision(approval: StepNode) -> tuple[list[str], str]:
    """Return an approval's state, as a list of one, and the user's reason."""
    if not approval.step:
        return ["awaiting_approval"], ""
    decision = approval.step.value
    return ["approved" if decision["approved"] else "rejected"], decision["reason"]


def _carried_out(
    journal: Journal, agent: StepNode, work: Sequence[StepNode], is_last: bool
) -> tuple[str, str]:
    """Return how a plan ended, and why. Any plan but the last was replaced."""
    if not is_last:
        return "replaced", _last_reply(journal, work)
    status, reason = _agent_ending(journal, agent)
    if status in ("answered", "unverified"):
        return "carried_out", ""
    return status, reason


def _last_reply(journal: Journal, nodes: Sequence[StepNode]) -> str:
    """Return the last reply that called no tool, in which an agent says why it gave up."""
    for step in reversed(_steps_of_kind(nodes, "model")):
        reply = journal.value(step, ModelStep).said
        if reply and not reply.calls:
            return reply.text.strip()
    return ""


def _render_run(template: str, journal: Journal, pictures: Pictures, most: int) -> str:
    answer = AnswerView(journal, pictures=pictures)
    return render(template, run=RunView(journal), answer=answer, pictures=pictures, most=most)


def _packed_run(pictures: Pictures, path: str) -> str:
    """Render a batch's run as gzipped base64, so that a browser parses it only when opened."""
    try:
        page = _render_run("article.html", Journal.read(Path(path)), pictures, MAX_BATCH_TEXT_CHARS)
    except UsageError as error:
        page = Markup("<p>{}</p>").format(error)
    return base64.b64encode(gzip.compress(page.encode(errors="replace"), 6, mtime=0)).decode()
