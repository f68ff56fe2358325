"""Making a new run's folder: its workspace, its attachments and its journal's header."""

import os
import shutil
import time
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lilith.api import attachments, runs
from lilith.api.attachments import Attachment
from lilith.api.configuration import code_of
from lilith.api.inputs import Question, checked_text
from lilith.api.prompts import system_prompt
from lilith.core.concurrency import in_thread
from lilith.core.files import storing
from lilith.core.journal import Journal, JournalWriter
from lilith.core.records import Header
from lilith.core.workspace import Workspace
from lilith.memory import threads
from lilith.settings import Settings

if TYPE_CHECKING:
    from lilith.api.runtime import Runtime


def own_workspace(journal: Path) -> Workspace:
    """Return the workspace of a run that continues no other."""
    return Workspace(journal.with_name("workspace"))


def lend_docs(workspace: Workspace, settings: Settings) -> None:
    if workspace.root.is_dir():  # a journal that was copied alone has none
        workspace.lend(settings.options.docs, private=[settings.home])


async def create_journal(
    question: Question, files: list[Attachment], earlier: list[Journal], runtime: "Runtime"
) -> JournalWriter:
    """Make the run's folder, attachments and journal. If that fails, nothing is left of them."""
    settings = runtime.settings
    path = question.journal or runs.new_journal(settings.home / "runs")
    workspace = earlier[-1].workspace if earlier else own_workspace(path)
    with ExitStack() as undo:
        with storing(path.parent):
            if not path.parent.exists():
                undo.callback(shutil.rmtree, path.parent, ignore_errors=True)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            workspace.root.mkdir(exist_ok=True)
            lend_docs(workspace, settings)
        stored = await in_thread(partial(attachments.store, files, workspace)) if files else ()
        undo.callback(attachments.remove, stored, workspace)
        header = _header(question, path.parent, workspace, stored, earlier, runtime)
        journal = JournalWriter.create(path, header, settings.secrets)
        undo.callback(journal.close)
        if question.thread:
            threads.advance(settings.home, question.thread, header.run_id)
        undo.pop_all()
    return journal


def _header(
    question: Question,
    folder: Path,
    workspace: Workspace,
    stored: tuple[str, ...],
    earlier: list[Journal],
    runtime: "Runtime",
) -> Header:
    options, parent = runtime.settings.options, earlier[-1] if earlier else None
    today, window = str(options.as_of or date.today()), runtime.context_window
    return Header(
        run_id=folder.name,
        time=time.time(),
        date=today,
        question=checked_text(question.text, "question"),
        files=stored,
        piped=stored[-1] if question.piped else None,
        public_files=question.public_files,
        options=options.model_dump(mode="json") | {"model": runtime.model.name},
        system=system_prompt(today, options, window, parent.header if parent else None),
        tools=runtime.specs,
        workspace=os.path.relpath(workspace.root, folder.resolve()),
        parent=os.path.relpath(parent.path, folder) if parent else None,
        thread=question.thread,
        given=code_of(runtime.agent),
        context_window=window,
        sees_images=runtime.model.sees_images,
    )
