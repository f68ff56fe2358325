"""Keeping what Lilith wrote out of the evidence.

A run may read an earlier briefing. If that counted as a source, a figure that was never traced
would get its tick from having been written down once.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from lilith.answers.audit.evidence import Cell, Evidence, Reading, is_web
from lilith.answers.quotes import Searchable
from lilith.core import seals
from lilith.core.concurrency import in_thread
from lilith.core.dispatch import ToolStep
from lilith.core.errors import ToolError
from lilith.core.workspace import Workspace
from lilith.strategies.gathering import CODE_TOOL
from lilith.strategies.job import Job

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
    cells: list[Cell] = []
    texts: dict[str, str] = {}
    for cell in evidence.cells:
        briefings = sorted(opened.get(cell.code, set()) & own_names)
        for name in (name for name in briefings if name not in texts):
            texts[name] = await _text(job, name)
            own.append(Reading(name, Searchable(texts[name])))
            # Variables last, so in later cells its figures count as typed in, not as computed.
            cells.append(Cell(texts[name]))
        if briefings:
            printed = f"the output of code that opened {briefings[0]}"
            own.append(Reading(printed, Searchable(cell.output)))
        cells.append(Cell(cell.code) if briefings else cell)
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
