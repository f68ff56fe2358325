"""Using tools outside a run: one call, as for `lilith tool`, and the indexes for `lilith index`."""

import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path

from lilith.core import lending
from lilith.core.errors import ToolError, UsageError
from lilith.core.files import expanded
from lilith.core.journal import NAME, Journal, JournalWriter
from lilith.core.messages import ToolCall, ToolResult, undelimit
from lilith.core.model import Model
from lilith.core.records import Header, Listener
from lilith.core.scope import Recorder, Scope
from lilith.core.tool import Resources, Tool
from lilith.core.tool_dispatch import Dispatcher, ToolStep
from lilith.core.workspace import Workspace, copy_out
from lilith.index import database
from lilith.index.database import Database
from lilith.index.indexing import IndexedFolder, IndexReport, update_and_use
from lilith.providers.registry import Models
from lilith.run import question, storage
from lilith.settings import Settings
from lilith.tools import registry
from lilith.tools.services import Services

FETCH_TOOL = "fetch_url"


def _vision_models(settings: Settings) -> Sequence[Model]:
    try:
        return Models(settings).vision()
    except UsageError:  # no key, which only vision needs here
        return []


def offered_tools(settings: Settings) -> list[Tool]:
    """Return every built-in tool that works here, also those that a model gets only by name."""
    return registry.tools_named(
        registry.MODULES, settings, has_vision=bool(_vision_models(settings))
    )


async def run_tool(
    settings: Settings,
    call: ToolCall,
    files: question.Files,
    save: Path | None,
    listener: Listener,
) -> ToolResult:
    """Run one call in a temporary workspace, and copy the files that it makes to `save`."""
    async with _called(settings, call, files, [listener]) as (step, journal):
        workspace = journal.workspace
        if save:
            made = [path for path in workspace.files() if workspace.origin(path) != "attached"]
            copy_out(workspace, made, save)
    return step.result


async def page_text(settings: Settings, url: str) -> str:
    """Return today's whole text of a web page, or raise ToolError if it cannot be had."""
    live = settings.with_options(docs=(), as_of=None, web_cache=None)
    async with _called(live, ToolCall(FETCH_TOOL, {"url": url}), None, []) as (step, journal):
        text = next(filter(None, step.source_texts(journal.blobs)), "")
    if step.result.is_error or not text:
        raise ToolError(undelimit(step.result.text).removeprefix("Error: "))
    return text


@asynccontextmanager
async def _called(
    settings: Settings, call: ToolCall, files: question.Files, listeners: list[Listener]
) -> AsyncIterator[tuple[ToolStep, Journal]]:
    """Run one call, and yield its step and its journal, which is deleted after the block."""
    tools = {tool.spec.name: tool for tool in offered_tools(settings)}
    if call.name not in tools:
        alone = settings.with_options(builtin_tools=(call.name,))
        # This raises the error that says why the tool is not available.
        registry.builtin_tools(alone, has_vision=bool(_vision_models(settings)))
    specs = tuple(tool.spec for tool in tools.values())
    found = question.gather(files)
    folders = lending.check_folders(settings.options.docs)
    header = Header(
        run_id="tool", time=time.time(), date="", question="", options={}, system="", tools=specs
    )
    with (
        tempfile.TemporaryDirectory(prefix="lilith-") as folder,
        closing(JournalWriter.create(Path(folder, NAME), header, settings.secrets)) as journal,
    ):
        workspace = journal.workspace
        workspace.root.mkdir()
        workspace.lend(folders, private=[settings.home])
        question.store_attachments(found, workspace)
        async with Resources() as own:
            services = Services(
                settings,
                own=own,
                shared=own,
                sees_images=False,
                vision_models=lambda: _vision_models(settings),
                main_model=lambda: Models(settings).main(),
            )
            dispatcher = Dispatcher(specs, tools, workspace, services)
            (step,) = await dispatcher.run(Scope(Recorder(journal, listeners), "turn.1"), [call])
        yield step, journal


async def index_folder(home: Path, folder: str, show: Callable[[str], None]) -> IndexReport:
    """Bring a folder's search index up to date, passing progress lines to `show`."""

    async def reported(indexes: dict[str, Database], report: IndexReport) -> IndexReport:
        return report

    with tempfile.TemporaryDirectory(prefix="lilith-") as scratch:
        workspace = Workspace(Path(scratch, "workspace"))
        workspace.lend(lending.check_folders([folder]), private=[home])
        folders = [IndexedFolder(workspace, home, lent) for lent in workspace.lent.values()]
        return await update_and_use(folders, reported, show)


def clear_index(home: Path, folder: str | None) -> int:
    """Delete a folder's index, or every index, and return the bytes freed."""
    if folder is None:
        return sum(map(database.clear_indexes, _homes(home)))
    return database.discard(database.folder_for(home, Path(os.path.realpath(expanded(folder)))))


def prune_indexes(home: Path, *, dry_run: bool) -> int:
    """Delete the indexes of folders that are gone, and return how many those are."""
    orphaned: list[Path] = []
    for place in _homes(home):
        orphaned += database.orphaned_indexes(place)
    if dry_run:
        return len(orphaned)
    return sum(database.discard(index) > 0 for index in orphaned)


def _homes(home: Path) -> list[Path]:
    """Return the data folders that keep indexes. Most visitors only link to the shared ones."""
    return [
        home,
        *(place for place in storage.visitors(home) if not (place / "indexes").is_symlink()),
    ]
