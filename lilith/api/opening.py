"""What is settled before a run's first step."""

import os
import time
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from lilith.api import attachments
from lilith.api.equipment import Equipment
from lilith.api.prompts import system_prompt
from lilith.api.setup import Question, Setup
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.files import expanded, storing
from lilith.core.journal import Journal
from lilith.core.records import Header
from lilith.core.workspace import Workspace
from lilith.strategies.team import delegate_spec

PIPED = "stdin.txt"


def settled(setup: Setup) -> Setup:
    """With the options that others imply."""
    options, implied = setup.settings.options, dict[str, object]()
    if options.review_plan:
        if options.mode == "team":
            raise UsageError("--review-plan reviews a plan, so it goes with --mode plan.")
        implied["mode"] = "plan"
    if options.builtin_tools is not None and (options.review_plan or options.mode == "plan"):
        implied["builtin_tools"] = tuple(dict.fromkeys([*options.builtin_tools, "write_todos"]))
    if options.votes > 1 and not setup.output:
        implied["short_answer"] = True
    if options.mcp_config:
        implied["mcp_config"] = expanded(options.mcp_config).absolute()
    return replace(setup, settings=setup.settings.with_options(**implied))


async def make_header(
    path: Path,
    question: Question,
    files: list[attachments.Attachment],
    earlier: list[Journal],
    setup: Setup,
    equipment: Equipment,
) -> Header:
    """Make the run's folder, with its attachments, and describe the run."""
    options, folder = setup.settings.options, path.parent
    parent = earlier[-1] if earlier else None
    workspace = parent.workspace if parent else Workspace(folder / "workspace")
    with storing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        workspace.root.mkdir(exist_ok=True)
    if question.piped:
        files = [*files, (PIPED, question.piped.encode(errors="replace"))]
    stored = await in_thread(partial(attachments.store, files, workspace)) if files else ()
    today = str(options.as_of or date.today())
    specs = [tool.spec for tool in equipment.tools.values()]
    return Header(
        run_id=folder.name,
        time=time.time(),
        date=today,
        question=question.text.encode(errors="replace").decode(),
        files=stored,
        piped=stored[-1] if question.piped else None,
        options=options.model_dump(mode="json") | {"model": equipment.models.main().name},
        system=system_prompt(today, options, parent.header if parent else None),
        tools=(*specs, delegate_spec()) if options.mode == "team" else tuple(specs),
        workspace=os.path.relpath(workspace.root, folder.resolve()),
        parent=os.path.relpath(parent.path, folder) if parent else None,
        thread=question.thread,
        given=setup.given,
    )
