"""Verifying: run a recorded run's tools again, in a temporary folder, and compare the results.

The model's replies, the approvals and the web's results come from the journal, so it needs no key.
"""

import difflib
import math
import operator
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lilith.core import lending
from lilith.core.approval import WEB_GUARD, Confirmation, Decision, Proposal, waiting_keys
from lilith.core.errors import DivergenceError, ModelError, ServiceError, ToolError, UsageError
from lilith.core.journal import NAME, Journal, JournalWriter
from lilith.core.messages import ToolCall, undelimit
from lilith.core.model import Model, Reply, Request, parse_json
from lilith.core.records import Event, Progress, Record, Step
from lilith.core.scope import Recorder, Scope
from lilith.core.tool import Context, Output, Source, Tool, validation_problems
from lilith.core.tool_dispatch import ToolStep
from lilith.core.workspace import SCRATCH, Workspace
from lilith.memory import threads
from lilith.result import Result, result_of
from lilith.run import question
from lilith.run.lifecycle import Run, RunName
from lilith.run.memory import SEARCH_MEMORY, RunMemory
from lilith.run.question import Files
from lilith.run.runtime import Runtime, release, thread_kernel
from lilith.settings import Settings
from lilith.settings.options import Options
from lilith.strategies.solve import strategy_for
from lilith.tools.registry import MODULES

PYTHON = "run_python"
CLOCK_SLACK = 0.05  # timeouts go by another clock than the journal's times
GIVEN_ANEW = ("docs", "mcp_config", "confirm")  # the agent's values replace the recorded ones
OUTSIDE = ("web.", "browser.", "media.")  # built-in tools that ask a service or a model
OWN_REFUSERS = ("dedup", "same_url", "near_duplicates", "cooldown", "call_budget", "user")
MAX_DIFFERENCE_CHARS = 2_000
# What a tool remarks on how it shows a file says nothing about the file.
_REMARK = re.compile(r"\n\[Not shown: .*\]| \(\d+x\d+[^()\n]* px\)")

CONTEXT_CHARS = 200  # of a long line, before the place where it first differs


async def verify(run: Run, name: RunName) -> Result:
    """Run a stored run's tools again, and raise DivergenceError at the first difference.

    It works on a copy of the journal without the tool steps, so the stored run is not changed.
    """
    recorded = Journal.read(run.find(name))
    settings = _settings(run, recorded)
    _require_tools(run, recorded, settings)
    with (
        tempfile.TemporaryDirectory(prefix="lilith-") as folder,
        closing(_copy_journal(recorded, Path(folder), settings.secrets)) as journal,
    ):
        try:
            await _run_again(run, Recording(recorded, journal), settings)
        finally:
            release(journal.path)
    result = result_of(recorded, output_type=run.agent.output_type)
    _require_output_type(result, run.agent.output_type)
    return result


async def _run_again(run: Run, recording: "Recording", settings: Settings) -> None:
    """Restore the run's workspace and kernel, and play it with the recording as its model."""
    recorded = recording.then
    journal = recording.now
    header = recorded.header
    workspace = journal.workspace
    workspace.root.mkdir()
    workspace.lend(lending.check_folders(settings.options.docs), private=[settings.home])
    workspace.withhold(recorded.workspace.withheld)
    earlier = _earlier_runs(recorded)
    _restore_earlier_files(earlier, workspace)
    async with Runtime.open(
        run.agent, settings, RunMemory(), header=header, stand_in=recording
    ) as runtime:
        # Also those that cannot work here, as for want of a key or a browser.
        played = {s.name: Tool(s, recording.play) for s in header.tools if is_outside(s.name)}
        runtime = replace(runtime, tools=played | runtime.tools, wrap=recording.offline)
        await _restore_variables(earlier, journal, runtime)
        _restore_attachments(recorded, run.agent.files, workspace)
        run = replace(run, listeners=[recording.watch], approver=recording.decide)
        result = await run.play(journal, earlier, replace(runtime, wrap=recording.as_allowed))
    if result._cause in ("diverged", "storage"):
        raise DivergenceError(result.error)
    recording.require_every_call(result)


def _settings(run: Run, recorded: Journal) -> Settings:
    """Return the recorded run's settings, changed so that they need no key and have no deadline."""
    keyless = {name: None for name in Options.model_fields if name.endswith("_model")}
    given = run.settings.options.model_dump(mode="json", include={*GIVEN_ANEW})
    own = {name: value for name, value in given.items() if name in run.agent.options}
    own["web"] = recorded.options.get("web", "open")  # older runs had no web guard
    return run.settings_for(recorded, **keyless, **own, max_time=None, web_cache=None)


def _require_tools(run: Run, recorded: Journal, settings: Settings) -> None:
    """Raise DivergenceError if the recorded run had a tool that the agent lacks."""
    if settings.options.mcp_config:  # only its servers can tell their tools
        return
    specs = [
        *(tool.spec for tool in run.agent.tools),
        *strategy_for(settings.options.mode).brings(),
    ]
    known = {*MODULES, SEARCH_MEMORY, *(spec.name for spec in specs)}
    if missing := [spec.name for spec in recorded.header.tools if spec.name not in known]:
        raise DivergenceError(f"The run had tools that this agent lacks: {', '.join(missing)}.")


def _require_output_type(result: Result, output_type: Any) -> None:
    """Raise DivergenceError if the recorded answer does not fit the output type."""
    if output_type is None or result.status != "answered":
        return
    try:
        parse_json(TypeAdapter(output_type), result.answer)
    except ValidationError as error:
        raise DivergenceError(
            f"The answer does not fit output_type: {validation_problems(error)}."
        ) from error


class Recording(Model):
    """Stands in for the model, the person who approves and the web, and compares each call."""

    def __init__(self, then: Journal, now: Journal) -> None:
        self.then = then  # the recorded run
        self.now = now  # the copy in which it runs again
        self.sees_images = then.header.sees_images
        self._halts = {event.key: event for event in then.events if event.kind == "halt"}
        decided = {key for key, step in then.steps.items() if step.kind == "approval"}
        self._held = waiting_keys(then) | decided
        self._calls: dict[str, ToolCall] = {}
        self._played: set[str] = set()
        self._asking = ""  # the key of the model step that has just begun

    async def complete(self, request: Request) -> Reply:
        """Raise the recorded model error. All real replies are in the copied steps."""
        if halt := self._halts.get(self._asking):
            raise ModelError(halt.text, halt.cause or "refused")
        raise ModelError("The journal has no further reply.")

    async def decide(self, key: str, proposal: Proposal) -> Decision | None:
        """Return the user's recorded decision, or None if there was none."""
        step = self.then.steps.get(key)
        return self.then.value(step, Decision) if step else None

    async def play(self, arguments: dict[str, Any], context: Context[Any]) -> Output:
        """Return the call's recorded result, or raise its recorded error."""
        self._played.add(context.scope.key)
        step = self._recorded(context.scope.key)
        if not step:
            raise ToolError("the recording has no such call.")
        text = undelimit(step.result.text)
        if step.result.is_error:
            error = ServiceError if step.fate == "failure" else ToolError
            raise error(text.removeprefix("Error: "))
        _restore_saved_files(self.then, text, context.workspace)
        sources = tuple(map(Source, step.sources, step.source_texts(self.then.blobs)))
        whole = sources[0].text if len(sources) == 1 else None  # which code that calls it gets
        return Output(text, whole or text, sources, step.result.images)

    def offline(self, tool: Tool) -> Tool:
        """Make a built-in tool that asks a service answer from the recording.

        Any other tool is returned as it is, even a user's tool with a built-in name.
        """
        if tool._is_nested or not is_outside(tool.spec.name):
            return tool
        is_users = tool.function and not tool.function.__module__.startswith("lilith.tools.")
        return tool if is_users else replace(tool, invoke=self.play)

    def as_allowed(self, tool: Tool) -> Tool:
        """Wrap a tool so that it runs only the recorded calls, since a call may have effects."""
        inner = self.offline(tool)

        async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
            key = context.scope.key
            step = self._recorded(key)
            if step and step.guard:
                raise self._differs(key, f"would run, and was refused by {step.guard} before.")
            if f"{key}/approval" in self._held - self.now.steps.keys():
                raise self._differs(key, "would run without the approval that it needed before.")
            if step or tool._is_nested:
                return await inner.invoke(arguments, context)
            if self._has_ended(key):
                raise self._differs(key, "would run, and did not before.")
            raise ToolError("the recording ends before this call does.")

        return replace(tool, invoke=invoke)

    def watch(self, news: Record | Progress) -> None:
        """Follow the run, and raise DivergenceError when a call differs from the recording."""
        match news:
            case Progress(kind="model"):
                self._asking = news.key
            case Progress(kind="tool", call=call) if call:
                self._calls[news.key] = call
            case Event(kind="waiting", call=call) if call and news.key not in self._held:
                key = news.key.removesuffix("/approval")
                self._calls[key] = call
                raise self._differs(key, "waits for approval, and did not before.")
            case Step(kind="tool"):
                step = self.now.value(news, ToolStep)
                self._calls[news.key] = step.call
                self._compare(news.key, step)

    def require_every_call(self, result: Result) -> None:
        """Raise DivergenceError if a recorded call was not made again."""
        for key, step in self.then.steps.items():
            if step.kind == "tool" and key not in self.now.steps:
                self._calls[key] = self.then.value(step, ToolStep).call
                raise self._differs(key, f"was not called. {result.error or ''}".strip())

    def _compare(self, key: str, now: ToolStep) -> None:
        """Raise DivergenceError if a call's new result differs from the recorded one."""
        then = self._recorded(key)
        if not then:
            if self._has_ended(key):
                raise self._differs(key, f"is {now.fate}, and had no result before.")
            return
        # A later release may word its own refusals differently, and a played result has been
        # through the filters twice.
        may_differ = then.guard == now.guard in OWN_REFUSERS or key in self._played
        if then.fate == now.fate and may_differ:
            return
        old = _compared_texts(then, self.then)
        new = _compared_texts(now, self.now)
        for before, after in zip(old, new, strict=False):
            if before != after:
                raise self._differs(key, f"differs:\n{_difference(before, after)}")

    def _recorded(self, key: str) -> ToolStep | None:
        step = self.then.steps.get(key)
        return self.then.value(step, ToolStep) if step else None

    def _has_ended(self, key: str) -> bool:
        """Return False if the recording may have been cut off before this call's result."""
        is_waiting = f"{key}/approval" in self._held - self.then.steps.keys()
        places = (key.rsplit("/", up)[0] for up in range(1, key.count("/") + 1))
        return is_waiting or any(place in self.then.steps for place in places)

    def _differs(self, key: str, how: str) -> DivergenceError:
        """Return the error that names a call, and says how it differs."""
        call = self._calls[key]
        arguments = ", ".join(f"{name}={value!r:.200}" for name, value in call.arguments.items())
        return DivergenceError(f"At {key}, {call.name}({arguments}) {how}")


def is_outside(name: str) -> bool:
    """Return whether the built-in tool with this name asks a service, a model or memory."""
    return name == SEARCH_MEMORY or MODULES.get(name, "").startswith(OUTSIDE)


def _compared_texts(step: ToolStep, journal: Journal) -> list[str]:
    """Return a call's result, and then its sources, which hold what was cut from the result."""
    fate = f"{step.fate} by a guard" if step.guard else step.fate
    pictures = f", pictures: {len(step.result.images)}" if step.result.images else ""
    sources = [text or "" for text in step.source_texts(journal.blobs)]
    result = _REMARK.sub("", undelimit(step.result.text))
    return [f"({fate}{pictures})\n{result}", *sources]


def _difference(old: str, new: str) -> str:
    """Return a short unified diff around the first place where two texts differ."""
    same = sum(takewhile(bool, map(operator.eq, old, new)))
    start = max(0, same - CONTEXT_CHARS)
    before, after = (text[start : same + MAX_DIFFERENCE_CHARS].splitlines() for text in (old, new))
    lines = difflib.unified_diff(before, after, "recorded", "now", n=1, lineterm="")
    return "\n".join(line[: 2 * CONTEXT_CHARS] for line in lines)[:MAX_DIFFERENCE_CHARS]


# Restoring what the recorded run had when it began.


def _copy_journal(recorded: Journal, folder: Path, secrets: list[str]) -> JournalWriter:
    """Copy a journal, keeping the user's messages and every step that is not run again."""
    header = replace(recorded.header, workspace="workspace", parent=None)
    journal = JournalWriter.create(folder / NAME, header, secrets)
    if recorded.blobs.folder.is_dir():
        shutil.copytree(recorded.blobs.folder, journal.blobs.folder)
    kept = tuple(f"{key}/" for key in _unrepeatable(recorded))
    for step in recorded.steps.values():
        if step.kind not in ("tool", "approval") or f"{step.key}/".startswith(kept):
            journal.append(step)
    for event in recorded.events:
        if event.kind == "steer":
            journal.append(event)
    return journal


def _unrepeatable(recorded: Journal) -> Iterable[str]:
    """Yield the keys of calls whose results cannot be reproduced.

    They came from a crash, a time cap, a budget that was raised since, or an absent user.
    """
    header, events = recorded.header, recorded.events
    begun = {event.key: event.time for event in events if event.kind == "begin"}
    extended = max((event.time for event in events if event.kind == "extend"), default=0)
    deadline = header.time + (header.options.get("max_time") or math.inf) - CLOCK_SLACK
    for key, step in recorded.steps.items():
        if step.kind == "tool":
            done = recorded.value(step, ToolStep)
            was_cut_off = begun.get(key, step.started) < step.started
            ran_out_of_time = done.fate == "failure" and step.time >= deadline
            met_old_budget = done.guard == "call_budget" and step.time < extended
            could_not_ask = done.guard == WEB_GUARD
            if was_cut_off or ran_out_of_time or met_old_budget or could_not_ask:
                yield key


def _earlier_runs(recorded: Journal) -> list[Journal]:
    """Return the runs that this one continues, or none if they are missing."""
    try:
        return threads.lineage(threads.parent_of(recorded.path, recorded.header))
    except UsageError:  # the run's folder was copied without them
        return []


def _restore_earlier_files(earlier: list[Journal], target: Workspace) -> None:
    """Fill the workspace with the files that the conversation's earlier runs left."""
    for run in earlier:
        if run.workspace.receipts.exists():
            shutil.copyfile(run.workspace.receipts, target.receipts)
        _copy_files(run.workspace, run.header.files, target)
        _copy_files(run.made, run.outcome.files if run.outcome else (), target)
        said = "\n".join(step.result.text for step in run.values("tool", ToolStep))
        _copy_files(
            run.workspace, (path for path in _scratch_files(run.workspace) if path in said), target
        )


async def _restore_variables(earlier: list[Journal], journal: Journal, runtime: Runtime) -> None:
    """Run the cells of a thread's earlier runs, in the kernel that this run will get."""
    cells = []
    for run in earlier:
        for step in run.steps.values():
            if step.kind != "tool" or step.key.count("/") != 1:  # only the run's own loop
                continue
            done = run.value(step, ToolStep)
            if done.call.name == PYTHON and not done.guard:
                cells.append(done.call)
    if not (cells and journal.header.thread):
        return
    scope = Scope(Recorder(journal), "earlier")
    workspace = journal.workspace
    before = set(workspace.files())
    with thread_kernel(journal, runtime.settings) as kernel:
        async with runtime.job(scope, workspace, "", kernel) as job:
            unguarded = replace(job.loop.dispatcher, guards=(), confirmation=Confirmation())
            await unguarded.run(scope, cells)
    question.remove_files(set(workspace.files()) - before, workspace)
    _restore_earlier_files(earlier, workspace)  # the cells may have changed them a second time


def _restore_attachments(recorded: Journal, originals: Files, target: Workspace) -> None:
    """Copy the run's attachments into the workspace, taking changed ones from `originals`."""
    source = recorded.workspace
    given = dict(question.gather(originals))
    there = set(source.files())
    for path in recorded.header.files:
        if path in there and _is_unchanged(source, path):
            content: Path | bytes = source.resolve(path)
        elif path in given:
            content = given[path]
        else:
            raise UsageError(
                f"The run's attachment {path} has been changed or removed. "
                "Give the original to the agent that verifies, in files=."
            )
        question.store_attachments([(path, content)], target)


def _restore_saved_files(recorded: Journal, said: str, target: Workspace) -> None:
    """Copy in the files that a recorded call downloaded, which its result `said` names."""
    clone = Workspace(recorded.path.with_name(target.root.name))  # an attempt of a vote has one
    source = recorded.workspace if target.root.name == "workspace" else clone
    for path in [*source.files(), *_scratch_files(source)]:
        with suppress(ToolError):
            if path not in said or target.resolve(path).exists():
                continue
            origin = source.origin(path)
            if origin or path.startswith(f"{SCRATCH}/"):
                _copy_files(source, [path], target)
            if origin:
                target.receive(path, origin)


def _is_unchanged(workspace: Workspace, path: str) -> bool:
    """Return whether an attachment is as it arrived. With no receipts, assume that it is."""
    return workspace.is_received(path) or not workspace.receipts.exists()


def _scratch_files(workspace: Workspace) -> list[str]:
    return [f"{SCRATCH}/{path.name}" for path in (workspace.root / SCRATCH).glob("*")]


def _copy_files(source: Workspace, paths: Iterable[str], target: Workspace) -> None:
    for path in paths:
        # If this fails, a call that needs the file shows the difference.
        with suppress(ToolError), source.open(path) as file, target.writing(path) as copy:
            shutil.copyfileobj(file, copy)
