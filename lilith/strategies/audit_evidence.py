"""Gathering from the journals what a run really read and computed, for the audit."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from lilith.audit.evidence import CodeRun, Evidence, Reading, Sighting, matching_names, readings_of
from lilith.audit.quotes import Searchable
from lilith.audit.source_lines import source_key
from lilith.core import seals
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.journal import Journal
from lilith.core.lending import LentFolder, entries, printable
from lilith.core.messages import undelimit
from lilith.core.provenance import CODE_TOOL, VISION_TOOL
from lilith.core.records import Step
from lilith.core.tool_dispatch import ToolStep
from lilith.core.urls import is_web
from lilith.core.workspace import SCRATCH, Workspace
from lilith.strategies.audit_pictures import cited_sightings, sightings_in
from lilith.strategies.job import Job

WRITING_TOOLS = ("write_file", "str_replace_editor")
MAX_DOCUMENTS = 5_000  # whose names the audit is given
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")

_SCRATCH_FILE = re.compile(rf"{re.escape(SCRATCH)}/[\w.-]+\w")


async def gather(job: Job, cited: Sequence[str]) -> Evidence:
    """Return what the run and its thread read, saw and computed, as far as it still holds.

    A file that code opened has no text on record, and a changed one has only its old text. Each is
    read now, if it is cited.
    """
    workspace = job.loop.dispatcher.workspace
    runs = [*job.earlier, job.loop.scope.journal]
    results = ToolResults(workspace)
    await in_thread(partial(results.add_all, _tool_steps(job)))
    sightings = await cited_sightings(workspace, runs, results.sightings, cited)
    texts = results.texts
    unread = [name for name, text in texts if text is None]
    unread += [run.header.piped for run in runs if run.header.piped]
    unread += [seen.name for seen in results.sightings if seen.name.lower().endswith(".pdf")]
    unread += results.changed
    for name in _cited_but_unread(unread, cited, [name for name, _ in texts]):
        texts[name, await _received_text(job, name)] = ""
    readings: list[Reading] = []
    for (name, text), day in texts.items():
        if text:
            readings += readings_of(name, text, day, is_speech=(name, text) in results.speech)
    return Evidence(
        question=_users_words(job, runs),
        readings=readings,
        cells=results.cells,
        visited=results.visited,
        files=[*await in_thread(workspace.files), *unread],
        documents=await in_thread(partial(document_names, workspace, runs)),
        sightings=sightings,
        changed=list(dict.fromkeys(results.changed)),
    )


class ToolResults:
    """What the tool calls gave, less anything from a lent file that has since changed."""

    def __init__(self, workspace: Workspace, edited: Collection[str] = ()) -> None:
        """`edited` are further sources that count as changed: attachments and web pages."""
        self.texts: dict[tuple[str, str | None], str] = {}  # the day, by source and text
        self.speech: set[tuple[str, str | None]] = set()
        self.cells: list[CodeRun] = []
        self.visited: list[str] = []
        self.sightings: list[Sighting] = []
        self.changed: list[str] = []
        self._workspace = workspace
        self._edited = edited
        # By journal and key: what a call read, itself or through the calls inside it.
        self._read: dict[tuple[Path, str], list[str]] = defaultdict(list)
        self._outdated_calls: set[tuple[Path, str]] = set()
        self._outdated_copies: set[str] = set()  # tables and results that were saved for code
        self._outdated_variables: set[str] = set()

    def add_all(self, steps: Iterable[tuple[Journal, Step]]) -> None:
        """Add each step's results. A call's inner calls must come before it. This blocks."""
        for journal, step in steps:
            done = journal.value(step, ToolStep)
            changed = done.changed_files(self._workspace, step.time)
            changed += filter(self._is_edited, done.sources)
            self.changed += changed
            for key in [step.key, *map(str, PurePosixPath(step.key).parents)]:
                if done.call.name != VISION_TOOL:
                    self._read[journal.path, key] += done.sources
                if changed:
                    self._outdated_calls.add((journal.path, key))
            copies = _SCRATCH_FILE.findall(done.result.text)
            if changed:
                self._outdated_copies.update(copies)
            self._add_sources(journal, done, changed, date.fromtimestamp(step.time).isoformat())
            if done.call.name == CODE_TOOL:
                self.cells.append(self._cell(done, (journal.path, step.key)))
            else:
                self.cells += _written_texts(journal, done)

    def _is_edited(self, name: str) -> bool:
        """Return whether a source is among the edited ones, or is a member of one."""
        if is_web(name):
            return name in self._edited
        return any(f"{name}/".startswith(f"{file}/") for file in self._edited)

    def _add_sources(
        self, journal: Journal, done: ToolStep, changed: Sequence[str], day: str
    ) -> None:
        """Add the texts, pictures and address of one call."""
        self.sightings += [seen for seen in sightings_in(journal, done) if seen.name not in changed]
        url = str(done.call.arguments.get("url", ""))
        if done.fate == "ok" and is_web(url):
            self.visited.append(url)
        if done.call.name == VISION_TOOL:
            self.visited += filter(is_web, done.sources)
            return
        for name, text in zip(done.sources, done.source_texts(journal.blobs), strict=False):
            if name in changed:
                continue
            self.texts[name, text] = day
            if done.speech:
                self.speech.add((name, text))

    def _cell(self, done: ToolStep, place: tuple[Path, str]) -> CodeRun:
        """Return a cell of code, without its output if that may rest on a file's old content."""
        code = str(done.call.arguments.get("code", ""))
        inherited, assigned = _variables(code)
        is_outdated = (
            place in self._outdated_calls
            or not self._outdated_variables.isdisjoint(inherited)
            or not self._outdated_copies.isdisjoint(_SCRATCH_FILE.findall(code))
        )
        if is_outdated:
            self._outdated_variables |= assigned
            return CodeRun(code)
        self._outdated_variables -= assigned
        output = undelimit(done.result.text) if done.fate == "ok" else ""
        return CodeRun(code, output, tuple(dict.fromkeys(self._read[place])))


def _variables(code: str) -> tuple[set[str], set[str]]:
    """Return the variables that a cell takes from earlier cells, and those that it assigns."""
    inherited: set[str] = set()
    assigned: set[str] = set()
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return inherited, assigned
    for statement in statements:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        loaded = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        local = stored  # such as a loop's variable, which is assigned before it is used
        if isinstance(statement, ast.Assign):
            local = stored - {ast.unparse(target) for target in statement.targets}
        elif isinstance(statement, ast.AugAssign):
            loaded |= stored
            local = set()
        inherited |= loaded - local - assigned
        assigned |= stored
    return inherited, assigned


def document_names(workspace: Workspace, runs: Sequence[Journal]) -> list[str]:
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
    """Yield the tool steps of the thread's earlier runs, then of this agent, its code and team."""
    scope = job.loop.scope
    # Votes are independent, so one cannot lean on what another read.
    every_key: tuple[str, ...] = ("",)
    own_keys = (f"{scope.key}/", "attachments/") if scope.key else every_key
    journals = [(run, every_key) for run in job.earlier]
    for journal, prefixes in [*journals, (scope.journal, own_keys)]:
        for step in list(journal.steps.values()):
            if step.kind == "tool" and step.key.startswith(prefixes):
                yield journal, step


def _written_texts(journal: Journal, done: ToolStep) -> Iterator[CodeRun]:
    """Yield the texts that the model gave a tool with effects, which code could print later."""
    with_effects = {tool.name for tool in journal.header.tools if tool.effect == "write"}
    if done.call.name not in with_effects:
        return
    arguments = done.call.arguments
    path = ""
    if done.call.name in WRITING_TOOLS:
        path = posixpath.normpath(str(arguments.get("path", "")))
        arguments = {name: arguments.get(name) for name in ("content", "new_str")}
    for value in arguments.values():
        if isinstance(value, str):
            yield CodeRun(value, path=path)


def _cited_but_unread(
    unread: Sequence[str], cited: Sequence[str], read: Sequence[str]
) -> list[str]:
    """Return the unread files that the cited names stand for.

    A name that matches no file may be inside an archive: the one that it begins with, or else any.
    """
    archives = [name for name in unread if name.lower().endswith(ARCHIVES)]
    wanted = []
    for source in cited:
        if names := matching_names(source, [*read, *unread]):
            wanted += [name for name in names if name in unread]
        else:
            holding = [name for name in archives if source_key(source).startswith(f"{name}/")]
            wanted += holding or archives
    return list(dict.fromkeys(wanted))


async def _received_text(job: Job, path: str) -> str:
    """Return a file's present text, or "" if it cannot be read or the model wrote it."""
    workspace = job.loop.dispatcher.workspace
    try:
        received = bool(workspace.lender(path))
        if not received:
            received = await in_thread(partial(workspace.is_received, path))
        return await job.file_text(workspace, path) if received else ""
    except ToolError:
        return ""


def _users_words(job: Job, runs: Sequence[Journal]) -> str:
    """Return the user's words in the whole thread, with the instructions and the date.

    A team member's question is left out, because the lead wrote it.
    """
    steering = [event.text for run in runs for event in run.events if event.kind == "steer"]
    told = [job.options.instructions, job.options.system_prompt or "", runs[-1].header.date]
    return "\n".join([*(run.header.question for run in runs), *steering, *told])


# Keeping what Lilith wrote out of the evidence.
#
# A run may read an earlier briefing. If that counted as a source, a figure that was never traced
# would get its tick from having been written down once.

SEALED_SUFFIXES = (*seals.TEXT_SUFFIXES, *seals.OFFICE_SUFFIXES)
_QUOTED_FILE_NAME = re.compile(r"""["']([^"'\n]{1,300}\.\w{1,8})["']""")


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
        for name in briefings:
            if name in texts:
                continue
            texts[name] = await _text_or_empty(job, name)
            own.append(Reading(name, Searchable(texts[name])))
            # Variables outlive a cell, so later cells get no credit for computing its figures.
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
                opened[code].update(_QUOTED_FILE_NAME.findall(code))
    return opened


async def _own_names(job: Job, names: set[str], evidence: Evidence) -> set[str]:
    """Return the names of what Lilith wrote. A passage may not show it, so files are opened."""
    workspace = job.loop.dispatcher.workspace
    own = await in_thread(partial(_own_readings, evidence.readings))
    for name in sorted(name for name in names - own if not is_web(name)):
        try:
            is_own = await in_thread(partial(_is_own_file, workspace, name))
        except ToolError:  # it may be a member of an archive, or a mail's attachment
            may_be_sealed = name.lower().endswith(SEALED_SUFFIXES)
            is_own = may_be_sealed and seals.is_own_text(await _text_or_empty(job, name))
        if is_own:
            own.add(name)
    return own


def _own_readings(readings: Iterable[Reading]) -> set[str]:
    """Return the names of the readings whose text shows that Lilith wrote them."""
    return {reading.name for reading in readings if seals.is_own_text(reading.text.raw)}


def _is_own_file(workspace: Workspace, path: str) -> bool:
    """Return whether Lilith wrote a file, or raise ToolError if it cannot be opened."""
    with workspace.open(path) as file:
        return seals.is_own_file(file)


async def _text_or_empty(job: Job, path: str) -> str:
    """Return a file's present text, or "" if it cannot be read."""
    try:
        return await job.file_text(job.loop.dispatcher.workspace, path)
    except ToolError:
        return ""
