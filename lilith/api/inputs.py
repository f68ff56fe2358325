"""What a run is given: its question, its attachments and the conversation before it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from lilith.api import attachments
from lilith.api.attachments import Attachment, Files
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.journal import Journal, is_running
from lilith.core.records import Listener, Progress
from lilith.memory import threads

PIPED = "stdin.txt"
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Question:
    text: str
    files: Files = None
    thread: str | None = None  # the thread to continue, or to begin
    piped: str = ""  # data that came with it, and is not the user's own words
    parent: Path | None = None  # the journal to continue, where no thread names it
    journal: Path | None = None  # where to write; by default in a new folder under LILITH_HOME
    public_files: bool = False  # the attachments are published, and so are no private text


def checked_text(text: object, what: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"The {what} is empty.")
    return text.encode(errors="replace").decode()


async def checked_files(question: Question) -> list[Attachment]:
    """All that comes with the question, or a UsageError before anything is stored."""
    checked_text(question.text, "question")
    files = []
    if question.files is not None:
        files = await in_thread(partial(attachments.gather, question.files))
    return [*files, (PIPED, question.piped.encode(errors="replace"))] if question.piped else files


@asynccontextmanager
async def conversation(
    question: Question, home: Path, listeners: Sequence[Listener]
) -> AsyncIterator[list[Journal]]:
    """The runs that the question continues. A conversation takes one question at a time."""

    async def wait() -> None:
        for listener in listeners:
            listener(Progress("", "status", "waiting for the conversation's running question"))
        await anyio.sleep(POLL_SECONDS)

    with ExitStack() as held:
        parent = question.parent
        if question.thread:
            lock = held.enter_context(threads.Lock(home, question.thread))
            while not lock.acquire():
                await wait()
            parent = threads.latest_run(home, question.thread) or parent
        while parent and is_running(parent):
            await wait()
        yield threads.lineage(parent)
