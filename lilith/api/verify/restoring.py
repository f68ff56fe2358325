"""Setting a recorded run up again in another folder, with what it had when it began."""

import math
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lilith.api import attachments, kernels
from lilith.api.attachments import Files
from lilith.api.runtime import Runtime
from lilith.core.admission import WEB_GUARD, Confirmation
from lilith.core.dispatch import ToolStep
from lilith.core.errors import ToolError, UsageError
from lilith.core.journal import NAME, Journal, JournalWriter
from lilith.core.scope import Recorder, Scope
from lilith.core.workspace import SCRATCH, Workspace
from lilith.memory import threads

PYTHON = "run_python"
CLOCK_SLACK = 0.05  # timeouts go by another clock than the journal's times


def copy_journal(recorded: Journal, folder: Path, secrets: list[str]) -> JournalWriter:
    """With the user's messages and every step that is not to be made again."""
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
    """The calls whose results came of a crash, a cap, a budget since raised or an absent user."""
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


def earlier_runs(recorded: Journal) -> list[Journal]:
    try:
        return threads.lineage(threads.parent_of(recorded.path, recorded.header))
    except UsageError:  # the run's folder was copied without them
        return []


def restore_earlier_files(earlier: list[Journal], target: Workspace) -> None:
    """The workspace as a conversation's earlier runs left it."""
    for run in earlier:
        if run.workspace.receipts.exists():
            shutil.copyfile(run.workspace.receipts, target.receipts)
        _bring(run.workspace, run.header.files, target)
        _bring(run.made, run.outcome.files if run.outcome else (), target)
        said = "\n".join(step.result.text for step in run.values("tool", ToolStep))
        _bring(run.workspace, (path for path in _scratch(run.workspace) if path in said), target)


async def restore_variables(earlier: list[Journal], journal: Journal, runtime: Runtime) -> None:
    """Run the cells of a thread's earlier runs, in the kernel that this run will get."""
    steps = [(run, s) for run in earlier for s in run.steps.values() if s.kind == "tool"]
    own = [run.value(step, ToolStep) for run, step in steps if step.key.count("/") == 1]
    cells = [step.call for step in own if step.call.name == PYTHON and not step.guard]
    if not (cells and journal.header.thread):
        return
    scope, workspace = Scope(Recorder(journal), "earlier"), journal.workspace
    before = set(workspace.files())
    with kernels.of_thread(journal, runtime.settings) as kernel:
        async with runtime.job(scope, workspace, "", kernel) as job:
            await replace(job.loop.dispatcher, guards=(), confirmation=Confirmation()).run(
                scope, cells
            )
    attachments.remove(set(workspace.files()) - before, workspace)
    restore_earlier_files(earlier, workspace)  # the cells may have changed them a second time


def restore_attachments(recorded: Journal, originals: Files, target: Workspace) -> None:
    """A run keeps one copy of an attachment, so one that was changed must be given again."""
    source, given = recorded.workspace, dict(attachments.gather(originals))
    there = set(source.files())
    for path in recorded.header.files:
        if path in there and (source.is_received(path) or not source.receipts.exists()):
            content: Path | bytes = source.resolve(path)
        elif path in given:
            content = given[path]
        else:
            raise UsageError(
                f"The run's attachment {path} has been changed or removed. "
                "Give the original to the agent that verifies, in files=."
            )
        attachments.store([(path, content)], target)


def bring_saved_files(recorded: Journal, said: str, target: Workspace) -> None:
    """The files that a recorded call saved from outside, which its result names."""
    clone = Workspace(recorded.path.with_name(target.root.name))  # an attempt of a vote has one
    source = recorded.workspace if target.root.name == "workspace" else clone
    for path in [*source.files(), *_scratch(source)]:
        with suppress(ToolError):
            if path in said and not target.resolve(path).exists():
                if origin := source.origin(path):
                    _bring(source, [path], target)
                    target.receive(path, origin)
                elif path.startswith(f"{SCRATCH}/"):
                    _bring(source, [path], target)


def _scratch(workspace: Workspace) -> list[str]:
    return [f"{SCRATCH}/{path.name}" for path in (workspace.root / SCRATCH).glob("*")]


def _bring(source: Workspace, paths: Iterable[str], target: Workspace) -> None:
    for path in paths:
        # If this fails, a call that needs the file shows the difference.
        with suppress(ToolError), source.open(path) as file, target.writing(path) as copy:
            shutil.copyfileobj(file, copy)
