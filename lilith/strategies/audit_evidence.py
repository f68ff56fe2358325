"""Gathering from the journals what a run really read and computed, for the audit."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from lilith.audit.evidence import CodeRun, Evidence, Reading, matching_names, readings_of
from lilith.audit.quotes import Searchable
from lilith.audit.source_lines import source_key
from lilith.core import seals
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.journal import Journal
from lilith.core.lending import LentFolder, entries, printable
from lilith.core.messages import undelimit
from lilith.core.records import Step
from lilith.core.tool_dispatch import ToolStep
from lilith.core.urls import is_web
from lilith.core.workspace import Workspace
from lilith.strategies.job import Job

CODE_TOOL = "run_python"
WRITING_TOOLS = ("write_file", "str_replace_editor")
MAX_DOCUMENTS = 5_000  # whose names the audit is given
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")


async def gather(job: Job, cited: Sequence[str]) -> Evidence:
    """A file that code opened, or a search found, has no text on record: it is read if cited."""
    texts: dict[tuple[str, str | None], str] = {}
    cells: list[CodeRun] = []
    visited: list[str] = []

    def read_journals() -> None:
        inner: dict[tuple[Path, str], list[str]] = defaultdict(list)  # by the call that made them
        for journal, step in _tool_steps(job):
            done = journal.value(step, ToolStep)
            day = date.fromtimestamp(step.time).isoformat()
            for outer in PurePosixPath(step.key).parents:
                inner[journal.path, str(outer)] += done.sources
            for source in zip(done.sources, done.source_texts(journal.blobs), strict=False):
                texts[source] = day
            cells.extend(_cells(journal, done, inner[journal.path, step.key]))
            if done.fate == "ok" and is_web(url := str(done.call.arguments.get("url", ""))):
                visited.append(url)

    await in_thread(read_journals)
    runs = [*job.earlier, job.loop.scope.journal]
    unread = [name for name, text in texts if text is None]
    unread += [run.header.piped for run in runs if run.header.piped]
    for name in _wanted(unread, cited, [name for name, _ in texts]):
        texts[name, await _received_text(job, name)] = ""
    readings = [
        reading
        for (name, text), day in texts.items()
        if text
        for reading in readings_of(name, text, day)
    ]
    files = await in_thread(job.loop.dispatcher.workspace.files)
    year = int(runs[-1].header.date[:4])
    documents = await in_thread(partial(_documents, job.loop.dispatcher.workspace, runs))
    return Evidence(
        _asked(job, runs), readings, cells, year, visited, [*files, *unread], documents=documents
    )


def _documents(workspace: Workspace, runs: Sequence[Journal]) -> list[str]:
    """Return the paths of the attached and lent files, up to MAX_DOCUMENTS. None is opened."""
    paths = [path for run in runs for path in run.header.files if path != run.header.piped]
    for folder in workspace.lent.values():
        paths += islice(_lent_paths(folder), MAX_DOCUMENTS)
    return sorted(paths[:MAX_DOCUMENTS])


def _lent_paths(folder: LentFolder) -> Iterator[str]:
    """Yield the paths of a lent folder's files, but for those that are withheld by their names."""

    def is_withheld(place: str) -> bool:
        return bool(folder.why_withheld(place, None))

    for path, entry in entries(folder.root, "", is_withheld):
        if entry.is_file(follow_symlinks=False) and not is_withheld(entry.path):
            yield f"{folder.name}/{printable(path)}"


def _tool_steps(job: Job) -> Iterator[tuple[Journal, Step]]:
    """Those of the agent, its code and its team, after those of its thread's earlier runs."""
    scope = job.loop.scope
    # Votes are independent, so one cannot lean on what another read.
    own = (f"{scope.key}/", "attachments/") if scope.key else ("",)
    for journal, prefixes in [*((run, ("",)) for run in job.earlier), (scope.journal, own)]:
        for step in list(journal.steps.values()):
            if step.kind == "tool" and step.key.startswith(prefixes):
                yield journal, step


def _cells(journal: Journal, done: ToolStep, through_tools: Sequence[str]) -> Iterator[CodeRun]:
    """Yield the code that a call ran, or the texts that it wrote, which code could print later."""
    arguments = done.call.arguments
    if done.call.name == CODE_TOOL:
        output = undelimit(done.result.text) if done.fate == "ok" else ""
        files = tuple(dict.fromkeys([*done.sources, *through_tools]))
        yield CodeRun(str(arguments.get("code", "")), output, files)
    elif any(t.name == done.call.name and t.effect == "write" for t in journal.header.tools):
        path = ""
        if done.call.name in WRITING_TOOLS:
            path = posixpath.normpath(str(arguments.get("path", "")))
            arguments = {name: arguments.get(name) for name in ("content", "new_str")}
        for value in arguments.values():
            if isinstance(value, str):
                yield CodeRun(value, path=path)


def _wanted(unread: Sequence[str], cited: Sequence[str], read: Sequence[str]) -> list[str]:
    wanted = []
    for source in cited:
        names = matching_names(source, [*read, *unread])
        archives = [name for name in unread if name.lower().endswith(ARCHIVES)]
        holding = [name for name in archives if source_key(source).startswith(f"{name}/")]
        wanted += [name for name in names if name in unread] if names else holding or archives
    return list(dict.fromkeys(wanted))


async def _received_text(job: Job, path: str) -> str:
    workspace = job.loop.dispatcher.workspace
    try:
        received = await in_thread(partial(workspace.is_received, path))
        return await job.file_text(workspace, path) if received else ""
    except ToolError:
        return ""


def _asked(job: Job, runs: Sequence[Journal]) -> str:
    """The user's words in the whole thread. A team member's question is only the lead's words."""
    steering = [event.text for run in runs for event in run.events if event.kind == "steer"]
    told = [job.options.instructions, job.options.system_prompt or "", runs[-1].header.date]
    return "\n".join([*(run.header.question for run in runs), *steering, *told])


# Keeping what Lilith wrote out of the evidence.
#
# A run may read an earlier briefing. If that counted as a source, a figure that was never traced
# would get its tick from having been written down once.

SUFFIXES = (*seals.TEXT_SUFFIXES, *seals.OFFICE_SUFFIXES)
_STRING = re.compile(r"""["']([^"'\n]{1,300}\.\w{1,8})["']""")


async def without_own_writing(job: Job, evidence: Evidence) -> Evidence:
    """Return the evidence with Lilith's briefings and reports set apart, as `own`."""
    opened = await in_thread(partial(_opened_by_code, job))
    names = {reading.name for reading in evidence.readings}.union(*opened.values())
    own_names = await _own_names(job, names, evidence)
    if not own_names:
        return evidence
    own = [reading for reading in evidence.readings if reading.name in own_names]
    cells: list[CodeRun] = []
    texts: dict[str, str] = {}
    for cell in evidence.cells:
        briefings = sorted(opened.get(cell.code, set()) & own_names)
        for name in (name for name in briefings if name not in texts):
            texts[name] = await _text(job, name)
            own.append(Reading(name, Searchable(texts[name])))
            # Variables last, so in later cells its figures count as typed in, not as computed.
            cells.append(CodeRun(texts[name]))
        if briefings:
            printed = f"the output of code that opened {briefings[0]}"
            own.append(Reading(printed, Searchable(cell.output)))
        cells.append(replace(cell, output="") if briefings else cell)
    readings = [reading for reading in evidence.readings if reading.name not in own_names]
    return replace(evidence, readings=readings, cells=cells, own=own)


def _opened_by_code(job: Job) -> dict[str, set[str]]:
    """Return the sources that each cell opened, itself or through a tool, by the cell's code."""
    opened: dict[str, set[str]] = defaultdict(set)
    for journal in [*job.earlier, job.loop.scope.journal]:
        tools = [step for step in list(journal.steps.values()) if step.kind == "tool"]
        steps = {step.key: journal.value(step, ToolStep) for step in tools}
        for key, done in steps.items():
            if done.call.name != CODE_TOOL:
                continue
            code = str(done.call.arguments.get("code", ""))
            inner = (step for place, step in steps.items() if place.startswith(f"{key}/"))
            opened[code].update(done.sources, *(step.sources for step in inner))
            if done.fate != "ok":  # what a failed cell opened is not on record
                opened[code].update(_STRING.findall(code))
    return opened


async def _own_names(job: Job, names: set[str], evidence: Evidence) -> set[str]:
    """Return the names of what Lilith wrote. A passage may not show it, so files are opened."""
    workspace = job.loop.dispatcher.workspace
    own = await in_thread(partial(_own_readings, evidence.readings))
    for name in sorted(name for name in names - own if not is_web(name)):
        try:
            is_own = await in_thread(partial(_is_own_file, workspace, name))
        except ToolError:  # it may be a member of an archive, or a mail's attachment
            is_own = name.lower().endswith(SUFFIXES) and seals.is_own_text(await _text(job, name))
        if is_own:
            own.add(name)
    return own


def _own_readings(readings: Iterable[Reading]) -> set[str]:
    return {reading.name for reading in readings if seals.is_own_text(reading.text.raw)}


def _is_own_file(workspace: Workspace, path: str) -> bool:
    with workspace.open(path) as file:
        return seals.is_own_file(file)


async def _text(job: Job, path: str) -> str:
    try:
        return await job.file_text(job.loop.dispatcher.workspace, path)
    except ToolError:
        return ""
