"""The system prompt, and the message that puts the question."""

import json
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from lilith.core.agent import notice
from lilith.core.concurrency import in_thread
from lilith.core.delimiters import delimit
from lilith.core.messages import Image, Message
from lilith.core.records import Header
from lilith.core.workspace import Workspace
from lilith.documents.document import UnreadableError
from lilith.documents.images import is_image, prepare
from lilith.settings import Options

MAX_LISTED_FILES = 50
MAX_SHOWN_IMAGES = 10
MAX_PIPED_CHARS = 50_000

SHORT_ANSWER = (
    "End your reply, after the sources, with the line `FINAL ANSWER: ...`: a number, as few words "
    "as possible, or a comma-separated list of those. Unless the question says otherwise, write "
    "numbers in digits with no thousands separator or unit, and use no articles or abbreviations."
)
TYPED = "Your answer, before any sources, must be only JSON that fits this schema: {}"
AS_OF = "Answer as of {}: what happened or was published later does not count."
UNTOUCHED = "Never alter quotes, source lines, code, numbers, names or a FINAL ANSWER line."
STYLES = {
    "off": "Caveman style is off: write normally again.",
    "lite": f"Style: terse. Keep whole sentences; cut filler and pleasantries. {UNTOUCHED}",
    "full": f"Style: caveman. Drop articles and filler; fragments are fine. {UNTOUCHED}",
    "ultra": f"Style: ultra caveman. Fragments, abbreviations, arrows (X → Y). {UNTOUCHED}",
}


@cache
def _template() -> str:
    return Path(__file__).with_name("system.md").read_text(encoding="utf-8")


def system_prompt(date: str, options: Options, parent: Header | None) -> str:
    """A thread keeps its first prompt, so that caches and signatures hold."""
    if parent and parent.options.get("instructions", "") == options.instructions:
        return parent.system
    return "\n".join([_template().format(date=date), options.instructions]).strip()


async def question_message(
    header: Header,
    parent: Header | None,
    workspace: Workspace,
    *,
    schema: dict[str, Any] | None,
    sees_images: bool,
) -> Message:
    lines = [delimit("user_question", header.question)]
    if header.piped:
        lines += _piped(header.piped, workspace.read(header.piped))
    attached = [path for path in header.files if path != header.piped]
    images = (
        await in_thread(partial(_images, workspace, attached)) if attached and sees_images else {}
    )
    notes = [*_files(attached, list(images)), *_asks(header, parent, schema)]
    return Message.user("\n".join([*lines, *map(notice, notes)]), *images.values())


def _piped(path: str, data: bytes) -> list[str]:
    text = data[: 4 * MAX_PIPED_CHARS].decode(errors="replace")
    cut = f"; only its first {MAX_PIPED_CHARS:,} characters are shown" * (
        len(text) > MAX_PIPED_CHARS
    )
    return [
        delimit("piped_input", text[:MAX_PIPED_CHARS]),
        notice(f"That input is the file {path}{cut}."),
    ]


def _files(paths: list[str], shown: list[str]) -> list[str]:
    def listed(names: list[str]) -> str:  # quoted, as a name may hold a line break
        return json.dumps(names[:MAX_LISTED_FILES], ensure_ascii=False)

    more = f", and {len(paths) - MAX_LISTED_FILES} more" * (len(paths) > MAX_LISTED_FILES)
    notes = [f"Attached, in the workspace: {listed(paths)}{more}."] if paths else []
    return [*notes, f"The images that follow are {listed(shown)}."] if shown else notes


def _asks(header: Header, parent: Header | None, schema: dict[str, Any] | None) -> list[str]:
    options, notes = header.options, []
    if parent and parent.date != header.date:
        notes.append(f"Today is now {header.date}.")
    if options.get("as_of"):
        notes.append(AS_OF.format(header.date))
    if options["caveman"] != "off" or (parent and parent.options["caveman"] != "off"):
        notes.append(STYLES[options["caveman"]])
    if schema is not None:
        notes.append(TYPED.format(json.dumps(schema)))
    return [*notes, SHORT_ANSWER] if options["short_answer"] else notes


def _images(workspace: Workspace, paths: list[str]) -> dict[str, Image]:
    images: dict[str, Image] = {}
    for path in paths:
        with workspace.open(path) as file:
            if len(images) < MAX_SHOWN_IMAGES and is_image(head := file.read(64)):
                with suppress(UnreadableError):  # a tool will tell the model what is wrong with it
                    images[path] = Image(*prepare(head + file.read()))
    return images
