"""One run, arranged for its report."""

import base64
import gzip
import hashlib
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from markupsafe import Markup

from lilith.core.dispatch import ToolStep
from lilith.core.errors import UsageError
from lilith.core.journal import NAME, Journal, is_running
from lilith.core.model_calls import ModelStep
from lilith.core.records import Event, Step
from lilith.core.usage import Ledger
from lilith.report.answer import AnswerView, Pictures, embedded
from lilith.report.steps import Place, Shown, group_name, outline, plain, result_text, show
from lilith.report.templating import render

# MERGED advice: What to do about a run that has not come to its end.

_REMEDIES = {
    "outage": "When the provider can be reached again",
    "quota": "When the provider's limit has cleared",
    "account": "When the key, the credit or the model's name is put right",
    "storage": "When there is room to write",
}
_ANOTHER_MODEL = ("overflow", "refused")


@dataclass(frozen=True)
class Advice:
    words: str
    command: str = ""


def next_steps(journal: Journal) -> list[Advice]:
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
    if (given := journal.header.given) and steps[0].command:
        arguments = ", ".join(f"{name}=..." for name in given)
        words = (
            "The run was given code that no journal can hold, so do this from Python: "
            f"lilith.resume, approve and reject take the run, {arguments} and your own tools."
        )
        steps.append(Advice(words))
    return steps


def _commands(journal: Journal) -> list[Advice]:
    outcome, run = journal.outcome, _name(journal)
    if not outcome or outcome.status == "interrupted":
        return [Advice("Its finished steps are kept. To go on:", f"lilith resume {run}")]
    if outcome.status == "awaiting_approval":
        return [
            Advice("To let it go on:", f"lilith approve {run}"),
            Advice("To send it back with a reason:", f'lilith reject {run} "REASON"'),
        ]
    if outcome.status == "limit":
        return [Advice("To go on with a larger limit:", f"lilith resume {run} {_raised(journal)}")]
    if outcome.cause in _REMEDIES:
        return [Advice(f"{_REMEDIES[outcome.cause]}, go on:", f"lilith resume {run}")]
    if outcome.cause in _ANOTHER_MODEL:
        return [Advice("To go on with another model:", f"lilith resume {run} -m PROVIDER:MODEL")]
    return [Advice("A resume would end the same way. Ask again, in other words or another mode.")]


def _name(journal: Journal) -> str:
    """A journal that was copied elsewhere goes by its path."""
    path, run_id = journal.path, journal.header.run_id
    at_home = path.parts[-3:] == ("runs", run_id, NAME)
    return run_id if at_home else shlex.quote(str(path))


def _batch_folder(journal: Path) -> Path | None:
    above = journal.absolute().parents
    return above[3] if len(above) > 3 and (above[3] / "batch.json").exists() else None


def _in_a_batch(journal: Journal, batch: Path) -> Advice:
    """Only the batch's own command records a task's result."""
    command = f"lilith gaia run --out {shlex.quote(str(batch))}"
    if journal.outcome and journal.outcome.status == "limit":
        raised = _raised(journal).replace("--max-cost", "--max-task-cost")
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


def _raised(journal: Journal) -> str:
    """The flag that doubles the limit at which the run stopped."""
    options = journal.options
    if (cost := options.get("max_cost")) is not None and journal.ledger.known_usd >= cost:
        return f"--max-cost {2 * max(cost, round(journal.ledger.known_usd, 2)):g}"
    if (seconds := options.get("max_time")) is not None and journal.seconds >= seconds:
        return f"--max-time {2 * max(seconds, round(journal.seconds)):g}"
    return f"--max-tool-calls {2 * options['max_tool_calls']}"


# MERGED endings: What became of each agent, plan and held call, as the steps around them show it.


@dataclass(frozen=True)
class Decided:
    """A plan with its steps, or a call with its arguments."""

    key: str
    title: str
    lines: Sequence[str]
    states: Sequence[str]
    reason: str = ""


def ending(journal: Journal, agent: Place) -> tuple[str, str]:
    """An agent's status, and the reason for any but `answered`."""
    halts = [
        event
        for _, place in agent.below()
        for event in place.events
        if event.kind == "halt" and not place.step
    ]
    steps = [child for child in agent.children if child.step]
    turns = [journal.value(s.step, ModelStep) for s in steps if s.step and s.kind == "model"]
    checks = [s for s in steps if s.kind == "check"]
    verdict = checks[-1].step.value if checks and checks[-1].step else None
    if verdict and not verdict["retry"]:
        if turns and turns[-1].limit:
            return "limit", f"Stopped at {turns[-1].limit}."
        complaints = " ".join(verdict["complaints"].values())
        return "unverified" if complaints else "answered", complaints
    if halts:
        waits = halts[-1].cause == "approval"
        return ("awaiting_approval", "") if waits else ("failed", halts[-1].text)
    stopped = not journal.outcome or journal.outcome.status in ("interrupted", "awaiting_approval")
    return ("unfinished", "") if stopped else ("failed", _last_words(journal, agent.children))


def plans_of(journal: Journal, agent: Place) -> Iterator[Decided]:
    """The nth request for approval is about the nth plan."""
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
        yield Decided(plan.key, title.capitalize(), plan.step.value["steps"], states, reason)


def held_call(place: Place) -> Decided | None:
    call = next((event.call for event in place.events if event.call), None)
    if not call:
        return None
    lines = [f"{name}: {plain(value)}" for name, value in call.arguments.items()]
    return Decided(place.key, call.name, lines, *_decision(place))


def _decision(approval: Place) -> tuple[list[str], str]:
    if not approval.step:
        return ["awaiting_approval"], ""
    decision = approval.step.value
    return ["approved" if decision["approved"] else "rejected"], decision["reason"]


def _carried_out(
    journal: Journal, agent: Place, work: Sequence[Place], is_last: bool
) -> tuple[str, str]:
    if not is_last:
        return "replaced", _last_words(journal, work)
    status, reason = ending(journal, agent)
    return ("carried_out", "") if status in ("answered", "unverified") else (status, reason)


def _last_words(journal: Journal, places: Sequence[Place]) -> str:
    """The last reply that called no tool, in which an agent says why it gave up."""
    turns = (journal.value(p.step, ModelStep) for p in places if p.step and p.kind == "model")
    said = [turn.said.text for turn in turns if turn.said and not turn.said.calls]
    return said[-1].strip() if said else ""


# MERGED run: One run, arranged for its report.

EVENTS = {
    "retry": "Retry",
    "halt": "Stopped",
    "extend": "Limits raised",
    "warning": "Warning",
    "injection": "Prompt injection reported",
}


@dataclass(frozen=True)
class Row:
    """A line of the timeline. Its times are seconds of running since the run began."""

    place: Place
    depth: int
    shown: Shown
    start: float
    seconds: float


@dataclass(frozen=True)
class Notice:
    key: str
    title: str
    text: str


@dataclass(frozen=True)
class Agent:
    """An attempt or a sub-agent."""

    key: str
    name: str
    question: str
    answer: str
    ledger: Ledger
    status: str
    reason: str


class RunView:
    def __init__(self, journal: Journal) -> None:
        self.journal, self.header, self.outcome = journal, journal.header, journal.outcome
        self._pauses = [
            (before.time, record.time)
            for before, record in pairwise(journal.records)
            if isinstance(record, Event) and record.kind == "resume"
        ]
        self._root = outline(journal.records)
        self.is_running = not self.outcome and is_running(journal.path)
        self.rows = [self._row(*each) for each in self._root.below() if each[1].kind != "nudge"]
        self.seconds = max([journal.seconds, *(row.start + row.seconds for row in self.rows)])

    def _row(self, depth: int, place: Place) -> Row:
        start, end = self._running(place.started), self._running(place.ended)
        return Row(place, depth, show(self.journal, place), start, max(0.0, end - start))

    def _running(self, time: float) -> float:
        paused = sum(min(time, end) - start for start, end in self._pauses if start < time)
        return max(0.0, time - self.header.time - paused)

    def steps(self, kind: str) -> list[Step]:
        """In the order of the timeline."""
        return [step for row in self.rows if (step := row.place.step) and step.kind == kind]

    @property
    def model_calls(self) -> int:
        return sum(step.charge is not None for step in self.journal.steps.values())

    @property
    def by_model(self) -> dict[str, Ledger]:
        ledgers: dict[str, Ledger] = defaultdict(Ledger)
        for record in self.journal.records:
            if isinstance(record, Step | Event) and record.charge:
                ledgers[record.charge.model].add(record.charge)
        return dict(ledgers)

    @property
    def advice(self) -> list[Advice]:
        return next_steps(self.journal)

    @property
    def plans(self) -> list[Decided]:
        places = [self._root, *(row.place for row in self.rows)]
        return [plan for place in places for plan in plans_of(self.journal, place)]

    @property
    def held_calls(self) -> list[Decided]:
        return [call for row in self.rows if (call := held_call(row.place))]

    @property
    def steering(self) -> list[Event]:
        return [event for event in self.journal.events if event.kind == "steer"]

    @property
    def agents(self) -> list[Agent]:
        return [self._agent(row.place) for row in self.rows if row.place.is_agent]

    def _agent(self, place: Place) -> Agent:
        ledger = Ledger()
        for _, inner in place.below():
            for record in filter(None, (inner.step, *inner.events)):
                if record.charge:
                    ledger.add(record.charge)
        openings = (show(self.journal, child) for child in place.children[:2])
        question = next((shown.gist for shown in openings if shown.is_question), "")
        checks = [child.step for child in place.children if child.step and child.kind == "check"]
        outermost = place.key.partition("/")[0]
        name = show(self.journal, place).title
        if outermost != place.key and outermost.startswith("vote."):
            name = f"{group_name(Place(outermost))}, {name.lower()}"
        answer = checks[-1].value["answer"] if checks else ""
        return Agent(place.key, name, question, answer, ledger, *ending(self.journal, place))

    @property
    def notices(self) -> Iterator[Notice]:
        """What the guards did, and what went wrong on the way."""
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


# MERGED html: Reports as single HTML files.

MAX_TEXT_CHARS = 20_000  # of each text in a step
MAX_BATCH_TEXT_CHARS = 1500


def run_report(journal: Journal) -> str:
    """The page for one run, finished or not."""
    return _run("run.html", journal, Pictures(), MAX_TEXT_CHARS)


def batch_report(score: Mapping[str, Any]) -> str:
    """The page for a batch, with every run in it. `score` is what `gaia score --json` prints."""
    script = render("batch.js")
    return render(
        "batch.html",
        score=score,
        name=Path(score["folder"]).name,
        packed=partial(_packed_run, Pictures()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _run(template: str, journal: Journal, pictures: Pictures, most: int) -> str:
    answer = AnswerView(journal, embedded(journal, pictures))
    return render(template, run=RunView(journal), answer=answer, pictures=pictures, most=most)


def _packed_run(pictures: Pictures, path: str) -> str:
    """Compressed, so that the file is small and a browser parses only the run that is opened."""
    try:
        page = _run("article.html", Journal.read(Path(path)), pictures, MAX_BATCH_TEXT_CHARS)
    except UsageError as error:
        page = Markup("<p>{}</p>").format(error)
    return base64.b64encode(gzip.compress(page.encode(errors="replace"), 6, mtime=0)).decode()
