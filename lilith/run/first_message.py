"""The message that puts the question, with its attachments as far as they fit."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lilith.core import lending
from lilith.core.concurrency import in_thread
from lilith.core.dispatch import ToolStep
from lilith.core.errors import ToolError
from lilith.core.messages import Image, Message, ToolCall, delimit, notice
from lilith.core.workspace import Workspace
from lilith.documents.document import UnreadableError
from lilith.documents.images import is_image, prepare
from lilith.run.prompts import requirements
from lilith.run.runtime import Runtime
from lilith.strategies.job import Job
from lilith.tools.reading import read_file

MAX_LISTED_FILES = 50
MAX_SHOWN_IMAGES = 10
MAX_OPENED_FILES = 8
MIN_OPENING_CHARS = 1_500
OPENINGS_SHARE = 0.7  # of a page, for all the attachments together
PIPED_PAGES = 4
BROWSER_CLOSES = (
    " The browser may close meanwhile, so name controls by their labels, and fill and send a form "
    "in one call."
)


async def put_question(job: Job, runtime: Runtime) -> Job:
    """Give the loop the question, the attachments and what they bring to mind."""
    loop, header = job.loop, job.loop.scope.journal.header
    await _warn_of_left_out(job)
    recall = await runtime.memory.recall(job)
    place = loop.scope.next("note")
    asked = [header.question, header.system, [spec.name for spec in header.tools]]
    # A journal of format 1 has its first message already, and no steps that led to it.
    openings = await _open_attachments(job, runtime) if header.format > 1 else {}
    word = partial(_message, job, runtime, openings)
    loop.history.instruct(await place.step("note", Message, word, asked=asked))
    if recall and recall.background:
        await loop.tell(recall.background)
    return replace(job, pitfalls=recall.pitfalls if recall else "", openings=openings)


async def _warn_of_left_out(job: Job) -> None:
    """Tell the user what the lent folders leave out, whichever tools the model goes on to use."""
    scope, workspace = job.loop.scope, job.loop.dispatcher.workspace
    if scope.recorder.live and workspace.lent:
        for line in lending.summary((await in_thread(workspace.contents)).left_out):
            scope.warn(line)


async def _open_attachments(job: Job, runtime: Runtime) -> dict[str, ToolStep]:
    """Read as the model would have, so that guards and filters apply and the text can be cited."""
    scope, tools = job.loop.scope, job.loop.dispatcher
    header, room = scope.journal.header, int(OPENINGS_SHARE * runtime.page_chars)
    most = min(MAX_OPENED_FILES, max(1, room // MIN_OPENING_CHARS))
    paths = [path for path in header.files if path != header.piped]

    async def choose() -> tuple[ToolCall, ...]:
        if "read_file" in tools.confirmation.names:
            return ()
        shown = await _images(job, paths)
        chosen = [path for path in paths if path not in shown][:most]
        share = max(MIN_OPENING_CHARS, room // max(1, len(chosen)))
        return tuple(ToolCall("read_file", {"path": p, "max_chars": share}) for p in chosen)

    if not paths:
        return {}
    place = scope.child("attachments")
    calls = await place.step("attachments", tuple[ToolCall, ...], choose)
    guards = tools.code_guards if "read_file" in tools.tools else ()
    reader = replace(tools, specs=[read_file.spec], tools={"read_file": read_file}, guards=guards)
    steps = await reader.run(place, calls)
    return {step.call.arguments["path"]: step for step in steps if step.fate != "denied"}


async def _message(job: Job, runtime: Runtime, openings: dict[str, ToolStep]) -> Message:
    loop, header = job.loop, job.loop.scope.journal.header
    lines = []
    if header.piped:
        data = loop.dispatcher.workspace.read(header.piped)
        lines += _piped(header.piped, data, PIPED_PAGES * runtime.page_chars)
    attached = [path for path in header.files if path != header.piped]
    images = await _images(job, attached)
    if attached:
        lines.append(notice(f"Attached, in the workspace: {_listed(attached)}."))
    for path, step in openings.items():
        lines += [notice(f"read_file gives this for {_quoted(path)}:"), step.result.text]
    notes = [f"The images that follow are {_listed(list(images))}."] if images else []
    notes.append(lending.described(job.options.docs))
    if loop.dispatcher.specs:
        notes += [str(loop.budget), _held(loop.dispatcher.confirmation.names)]
    schema = job.output.json_schema() if job.output else None
    parent = job.earlier[-1].header if job.earlier else None
    notes += requirements(job.options, schema, header.date, parent)
    # The question follows the data: a small model continues whatever it has read last.
    lines += [delimit("user_question", header.question), *map(notice, filter(None, notes))]
    return Message.user("\n".join(lines), *images.values())


def _held(names: Collection[str]) -> str:
    if not names:
        return ""
    note = f"Calls of {', '.join(sorted(names))} wait for the user's approval."
    if "browser_action" in names:
        note += BROWSER_CLOSES
    return note


def _piped(path: str, data: bytes, most: int) -> list[str]:
    text = data[: 4 * most + 4].decode(errors="replace")
    cut = f"; only its first {most:,} characters are shown" if len(text) > most else ""
    return [delimit("piped_input", text[:most]), notice(f"That input is the file {path}{cut}.")]


def _quoted(names: object) -> str:
    return json.dumps(names, ensure_ascii=False)  # as a name may hold a line break


def _listed(names: list[str]) -> str:
    more = len(names) - MAX_LISTED_FILES
    return _quoted(names[:MAX_LISTED_FILES]) + (f", and {more} more" if more > 0 else "")


async def _images(job: Job, paths: list[str]) -> dict[str, Image]:
    if not (paths and job.loop.model.sees_images):
        return {}
    return await in_thread(partial(_read_images, job.loop.dispatcher.workspace, paths))


def _read_images(workspace: Workspace, paths: list[str]) -> dict[str, Image]:
    images: dict[str, Image] = {}
    for path in paths:
        # Where this fails, read_file tells the model what is wrong with the file.
        with suppress(UnreadableError, ToolError), workspace.open(path) as file:
            if len(images) < MAX_SHOWN_IMAGES and is_image(head := file.read(64)):
                images[path] = Image(*prepare(head + file.read()))
    return images
