"""What the model is told first: the system prompt, and the message that puts the question."""

import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from lilith.core import lending
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.messages import Image, Message, ToolCall, delimit, notice
from lilith.core.records import Header
from lilith.core.scope import Scope
from lilith.core.tool_dispatch import ToolStep
from lilith.core.workspace import Workspace
from lilith.documents.document import UnreadableError
from lilith.documents.images import is_image, prepare
from lilith.run.runtime import Runtime
from lilith.run.toolset import is_small
from lilith.settings import Options
from lilith.strategies.job import Job
from lilith.tools.loading import sizes_of
from lilith.tools.reading import WHOLE, read_file

MAX_LISTED_FILES = 50
MAX_SHOWN_IMAGES = 10
MAX_OPENED_FILES = 8
MIN_OPENING_CHARS = 1_500
OPENINGS_SHARE = 0.7  # of a page, for all the attachments together
PIPED_PAGES = 4
WHOLE_PAGES = 4  # up to which the document of a table's row is shown whole
MIN_PASSAGES_CHARS = 600  # of a longer one, for each column
TRY_WHOLE = "whole"  # the place of that step, which the model is shown only if the document fits
BROWSER_CLOSES = (
    " The browser may close meanwhile, so name controls by their labels, and fill and send a form "
    "in one call."
)
SHORT_ANSWER = (
    "End your reply, after the sources, with the line `FINAL ANSWER: ...`: a number, as few words "
    "as possible, or a comma-separated list of those. Unless the question says otherwise, write "
    "numbers in digits with no thousands separator or unit, and use no articles or abbreviations."
)
REVISION = (
    "You are revising a document: this reply is saved as a file that is read without the "
    "conversation. Write the whole document under its own title (`# ...`): what you wrote before, "
    "with this request worked in, and the source lines for all of it. Do not write only the "
    "addition, and do not comment on what changed."
)
TYPED = "Your answer, before any sources, must be only JSON that fits this schema: {}"
CHANGED = (
    "These files have changed or gone since you read them: {}. What you read or computed from them "
    "no longer counts: read them again before you rely on them."
)
AS_OF = "Answer as of {}: what happened or was published later does not count."
UNTOUCHED = "Never alter quotes, source lines, code, numbers, names or a FINAL ANSWER line."
STYLES = {
    "off": "Caveman style is off: write normally again.",
    "lite": f"Style: terse. Keep whole sentences; cut filler and pleasantries. {UNTOUCHED}",
    "full": f"Style: caveman. Drop articles and filler; fragments are fine. {UNTOUCHED}",
    "ultra": f"Style: ultra caveman. Fragments, abbreviations, arrows (X → Y). {UNTOUCHED}",
}


@cache
def _template(name: str) -> str:
    return (Path(__file__).parent / "system_prompts" / f"{name}.md").read_text(encoding="utf-8")


def system_prompt(
    date: str, options: Options, window: int | None, parent: Header | None = None
) -> str:
    """Return the system prompt for a run.

    A thread reuses its first prompt where it can, so that prompt caches and the signatures of
    reasoning stay valid.
    """
    if parent:
        before = parent.options.get("system_prompt"), parent.options.get("instructions", "")
        same_size = is_small(parent.context_window) == is_small(window)
        if before == (options.system_prompt, options.instructions) and same_size:
            return parent.system
    if options.columns:  # they come before the document, so that all rows share a cached prefix
        parts = [_template("table").format(columns="\n".join(options.columns))]
    elif options.system_prompt is not None:
        parts = [options.system_prompt.strip(), "", _template("marks")]
    else:
        parts = [_template("small" if is_small(window) else "research").format(date=date)]
    return "\n".join([*parts, options.instructions]).strip()


def requirements(
    options: Options, schema: dict[str, Any] | None, date: str, parent: Header | None = None
) -> list[str]:
    """Return the notes on date, style and answer format that are sent with each question."""
    notes = []
    if parent and parent.date != date:
        notes.append(f"Today is now {date}.")
    if options.as_of:
        notes.append(AS_OF.format(date))
    was_terse = parent and parent.options["caveman"] != "off"
    if options.caveman != "off" or was_terse:
        notes.append(STYLES[options.caveman])
    if parent and options.revises_document:
        notes.append(REVISION)
    if schema is not None:
        notes.append(TYPED.format(json.dumps(schema)))
    if options.short_answer:
        notes.append(SHORT_ANSWER)
    return notes


class _AttachedImages:
    """The attachments that the model is shown as pictures, decoded on first use and only once."""

    def __init__(self, job: Job) -> None:
        self._loop = job.loop
        self._images: dict[str, Image] | None = None

    async def load(self) -> dict[str, Image]:
        """Return the pictures by path. There are none for a model that cannot see."""
        paths = _attached_paths(self._loop.scope.journal.header)
        if not (paths and self._loop.model.sees_images):
            return {}
        if self._images is None:
            workspace = self._loop.dispatcher.workspace
            self._images = await in_thread(partial(_read_images, workspace, paths))
        return self._images


async def put_question(job: Job, runtime: Runtime) -> Job:
    """Add the first message and any recalled memories to the loop, and return the updated job."""
    loop = job.loop
    header = loop.scope.journal.header
    await _warn_of_left_out(job)
    recall = await runtime.memory.recall(job)
    place = loop.scope.next("note")
    asked = [header.question, header.system, [spec.name for spec in header.tools]]
    images = _AttachedImages(job)
    openings: list[ToolStep] = []
    if job.options.columns:
        openings = await _open_for_columns(job, runtime, images)
    elif header.format > 1:  # format 1 has its first message already, and no steps that led to it
        openings = await _open_attachments(job, runtime, images)
    compose = partial(_first_message, job, runtime, openings, images)
    loop.history.instruct(await place.step("note", Message, compose, asked=asked))
    if recall and recall.background:
        await loop.tell(recall.background)
    opened: dict[str, ToolStep] = {}
    for step in openings:
        opened.setdefault(step.call.arguments["path"], step)
    return replace(job, pitfalls=recall.pitfalls if recall else "", openings=opened)


async def _warn_of_left_out(job: Job) -> None:
    """Tell the user what the lent folders leave out, whichever tools the model goes on to use."""
    scope = job.loop.scope
    workspace = job.loop.dispatcher.workspace
    if scope.recorder.live and workspace.lent:
        for line in lending.left_out_lines((await in_thread(workspace.contents)).left_out):
            scope.warn(line)


async def _open_attachments(job: Job, runtime: Runtime, images: _AttachedImages) -> list[ToolStep]:
    """Read the start of each attachment that is not shown as a picture, and return the steps."""
    scope = job.loop.scope
    tools = job.loop.dispatcher
    header = scope.journal.header
    room = int(OPENINGS_SHARE * runtime.page_chars)
    most = min(MAX_OPENED_FILES, max(1, room // MIN_OPENING_CHARS))
    paths = _attached_paths(header)

    async def choose() -> tuple[ToolCall, ...]:
        if "read_file" in tools.confirmation.names:
            return ()
        shown = await images.load()
        chosen = [path for path in paths if path not in shown][:most]
        share = max(MIN_OPENING_CHARS, room // max(1, len(chosen)))
        return tuple(ToolCall("read_file", {"path": p, "max_chars": share}) for p in chosen)

    if not paths:
        return []
    return await _read_first(job, scope.child("attachments"), choose)


async def _open_for_columns(job: Job, runtime: Runtime, images: _AttachedImages) -> list[ToolStep]:
    """Read a row's document: a short one whole, and of a long one what fits each column best."""
    scope = job.loop.scope
    (path,) = scope.journal.header.files
    room = WHOLE_PAGES * runtime.page_chars

    async def try_whole() -> tuple[ToolCall, ...]:
        if await images.load():
            return ()
        return (ToolCall("read_file", {"path": path, "max_chars": room}),)

    async def choose_passages() -> tuple[ToolCall, ...]:
        columns = job.columns
        share = max(MIN_PASSAGES_CHARS, min(runtime.page_chars // 2, room // (len(columns) + 1)))
        queries = dict.fromkeys(["", *(column.wording for column in columns)])
        return tuple(
            ToolCall("read_file", {"path": path, "max_chars": share, "query": query})
            for query in queries
        )

    steps = await _read_first(job, scope.child(TRY_WHOLE), try_whole)
    if all(step.fate != "ok" or WHOLE in step.result.text for step in steps):
        return steps
    return await _read_first(job, scope.child("attachments"), choose_passages)


async def _read_first(
    job: Job, place: Scope, choose: Callable[[], Awaitable[tuple[ToolCall, ...]]]
) -> list[ToolStep]:
    """Make the chosen calls before the model's first turn, and return those that were allowed.

    They are real `read_file` calls, so that guards and filters apply and the text can be cited.
    """
    tools = job.loop.dispatcher
    calls = await place.step("attachments", tuple[ToolCall, ...], choose)
    guards = tools.code_guards if "read_file" in tools.tools else ()
    reader = replace(tools, specs=[read_file.spec], tools={"read_file": read_file}, guards=guards)
    steps = await reader.run(place, calls)
    return [step for step in steps if step.fate != "denied"]


async def _first_message(
    job: Job, runtime: Runtime, openings: list[ToolStep], pictures: _AttachedImages
) -> Message:
    """Build the message that holds the piped input, the attachments and the question."""
    loop = job.loop
    header = loop.scope.journal.header
    lines = []
    if header.piped:
        data = loop.dispatcher.workspace.read(header.piped)
        lines += _piped_lines(header.piped, data, PIPED_PAGES * runtime.page_chars)
    attached = _attached_paths(header)
    images = await pictures.load()
    if attached:
        lines.append(notice(f"Attached, in the workspace: {_listed(attached)}."))
    for step in openings:
        read = _quoted(step.call.arguments["path"])
        if query := step.call.arguments.get("query"):
            read += f" and the query {_quoted(query)}"
        lines += [notice(f"read_file gives this for {read}:"), step.result.text]
    notes = []
    if images:
        sizes = sizes_of(images.values())
        notes.append(f"The images that follow are {_listed(list(images))} ({sizes}).")
    notes.append(lending.describe_folders(job.options.docs))
    if job.earlier:
        notes.append(await in_thread(partial(_changes_note, job)))
    if loop.dispatcher.specs:
        notes += [str(loop.budget), _approval_note(loop.dispatcher.confirmation.names)]
    schema = job.output.json_schema() if job.output else None
    parent = job.earlier[-1].header if job.earlier else None
    notes += requirements(job.options, schema, header.date, parent)
    # The question follows the data: a small model continues whatever it has read last.
    lines += [delimit("user_question", header.question), *map(notice, filter(None, notes))]
    return Message.user("\n".join(lines), *images.values())


def _changes_note(job: Job) -> str:
    """Return the note on lent files that have changed since they were last read, or ""."""
    workspace = job.loop.dispatcher.workspace
    changed: set[str] = set()
    for run in job.earlier:
        for step in run.steps.values():
            if step.kind == "tool":
                done = run.value(step, ToolStep)
                changed.difference_update(done.sources, done.versions or ())
                changed.update(done.changed_files(workspace, step.time))
    return CHANGED.format(_listed(sorted(changed))) if changed else ""


def _approval_note(names: Collection[str]) -> str:
    """Return the note that tells the model which tools wait for approval, or ""."""
    if not names:
        return ""
    note = f"Calls of {', '.join(sorted(names))} wait for the user's approval."
    if "browser_action" in names:
        note += BROWSER_CLOSES
    return note


def _piped_lines(path: str, data: bytes, most: int) -> list[str]:
    """Return the lines that show piped input, cut to `most` characters."""
    text = data[: 4 * most + 4].decode(errors="replace")
    cut = f"; only its first {most:,} characters are shown" if len(text) > most else ""
    return [delimit("piped_input", text[:most]), notice(f"That input is the file {path}{cut}.")]


def _quoted(names: object) -> str:
    return json.dumps(names, ensure_ascii=False)  # as a name may hold a line break


def _listed(names: list[str]) -> str:
    """Return file names as a JSON list, cut to MAX_LISTED_FILES."""
    more = len(names) - MAX_LISTED_FILES
    if more > 0:
        return f"{_quoted(names[:MAX_LISTED_FILES])}, and {more} more"
    return _quoted(names)


def _attached_paths(header: Header) -> list[str]:
    return [path for path in header.files if path != header.piped]


def _read_images(workspace: Workspace, paths: list[str]) -> dict[str, Image]:
    """Decode up to MAX_SHOWN_IMAGES of the files that are pictures. This blocks."""
    images: dict[str, Image] = {}
    for path in paths:
        # Where this fails, read_file tells the model what is wrong with the file.
        with suppress(UnreadableError, ToolError), workspace.open(path) as file:
            head = file.read(64)
            if len(images) < MAX_SHOWN_IMAGES and is_image(head):
                images[path] = Image(*prepare(head + file.read()))
    return images
