"""Who is who. A visitor is a browser with a cookie, and has a data folder of their own."""

import asyncio
import hashlib
import hmac
import re
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lilith.agent import Agent
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.files import storing
from lilith.core.journal import Journal, read_header
from lilith.core.records import Header
from lilith.memory import threads
from lilith.report.templating import line
from lilith.run import runtime, storage
from lilith.servers.web.chat import Chat
from lilith.settings import Settings

# MERGED history: A visitor's stored chats: listing, searching, reading and deleting them.

TITLE_CHARS = 80


@dataclass(frozen=True)
class Listed:
    thread: str
    title: str


def listing(home: Path, search: str = "") -> list[Listed]:
    """The chat last asked in comes first. Each word sought may be in any question or answer."""
    chats, listed = _runs_by_thread(home), []
    for thread in threads.names(home):
        headers = chats[thread]
        if all(any(storage.search(list(headers), word)) for word in search.split()):
            first = min(headers.values(), key=lambda header: header.time, default=None)
            listed.append(Listed(thread, title(first) if first else "A damaged chat"))
    return listed


def title(first: Header) -> str:
    return line(first.question, TITLE_CHARS)


def journals_since(latest: Path | None, run_id: str) -> list[Journal]:
    """From that run to the latest, or all of them. Only the latest can still change."""
    if latest and latest.parent.name == run_id:
        return [Journal.read(latest)]
    chain = threads.lineage(latest)
    ids = [journal.header.run_id for journal in chain]
    return chain[ids.index(run_id) :] if run_id in ids else chain


def delete(home: Path, thread: str) -> None:
    """The thread goes last, so that a chat which could not be deleted stays in the list."""
    paths = set(_runs_by_thread(home)[thread])
    with suppress(UsageError):
        paths.update(filter(None, [threads.latest_run(home, thread)]))
    for path in paths:
        runtime.release(path)
        with storing(path.parent), suppress(FileNotFoundError):
            shutil.rmtree(path.parent)
    threads.forget(home, thread)


def delete_all(home: Path) -> None:
    """The whole data folder, with its uploads and its memory."""
    for path in storage.journals(home):
        runtime.release(path)
    with storing(home):
        shutil.rmtree(home)


def _runs_by_thread(home: Path) -> dict[str | None, dict[Path, Header]]:
    chats: dict[str | None, dict[Path, Header]] = defaultdict(dict)
    for path in storage.journals(home):
        with suppress(UsageError, OSError):
            header = read_header(path)
            chats[header.thread][path] = header
    return chats


# MERGED uploads: Files that a visitor has attached, and that no question has taken yet.

MAX_UPLOAD_BYTES = 100 << 20  # of each file
MAX_NAME_BYTES = 200
KEPT_SECONDS = 7 * 86_400


class Uploads:
    """Each lies under its own name, in a folder named by the token that the page holds for it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def store(self, name: str, chunks: AsyncIterator[bytes]) -> str:
        """The token. An upload that breaks off leaves nothing."""
        self._discard_old()
        token = secrets.token_hex(8)
        path = self._folder / token / _plain_name(name)
        try:
            with storing(path):
                path.parent.mkdir(parents=True)
                with path.open("xb") as file:
                    async for chunk in chunks:
                        file.write(chunk)
        except BaseException:
            self.discard([token])
            raise
        return token

    def path(self, token: str, name: str) -> Path:
        path = self._folder / token / _plain_name(name)
        if not _is_token(token) or not path.is_file():
            raise UsageError(f"{name} is not among your uploads. Remove it, and attach it again.")
        return path

    def discard(self, tokens: Iterable[str]) -> None:
        for token in filter(_is_token, tokens):
            shutil.rmtree(self._folder / token, ignore_errors=True)

    def _discard_old(self) -> None:
        with suppress(FileNotFoundError):
            oldest = time.time() - KEPT_SECONDS
            self.discard([f.name for f in self._folder.iterdir() if f.stat().st_mtime < oldest])


def _is_token(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{16}", text))


def _plain_name(given: str) -> str:
    """A name that is too long keeps its end, which says what kind of file it is."""
    name = PurePosixPath(given.replace("\0", "")).name
    short = name.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore")
    return short if short.strip(".") else "upload"


# MERGED visitors: Who is who. A visitor is a browser with a cookie, and has a data folder of their own.

MAX_RUNNING = 8  # of one visitor's chats


class Visitor:
    def __init__(self, agent: Agent, settings: Settings, home: Path) -> None:
        self.agent, self.settings, self.home = agent, settings, home
        self.uploads = Uploads(home / "uploads")
        self._signed_out = home / "signed-out"
        self._last_sign_out = home / "last-sign-out"  # holds a random word
        self._chats: dict[str, Chat] = {}

    def chat(self, thread: str) -> Chat:
        """The same object for every page that shows it, whether or not it has a question yet."""
        if thread not in self._chats:
            self._chats[thread] = Chat(self.agent, self.home, thread)
        return self._chats[thread]

    @property
    def running(self) -> dict[str, Chat]:
        return {thread: chat for thread, chat in self._chats.items() if chat.busy}

    def require_room(self) -> None:
        if len(self.running) >= MAX_RUNNING:
            raise UsageError(f"{MAX_RUNNING} of your chats are running. Wait for one, or stop it.")

    @property
    def is_signed_out(self) -> bool:
        return self._signed_out.exists()

    @property
    def visit(self) -> str:
        """Return a name for the time until the next sign-out, which a restart does not change.

        A page sends it with each request, so one that missed a sign-out is still turned away.
        """
        word = b""
        with suppress(FileNotFoundError):
            word = self._last_sign_out.read_bytes()
        return hashlib.sha256(self.home.name.encode() + word).hexdigest()[:16]

    def sign_out(self) -> None:
        """The cookie stays, as the only way back to the chats, but it opens nothing by itself."""
        with storing(self._signed_out):
            self._signed_out.touch()
            self._last_sign_out.write_text(secrets.token_hex(8))

    def sign_in(self) -> None:
        self._signed_out.unlink(missing_ok=True)

    async def erase(self) -> None:
        """With the folder gone, the cookie opens nothing, and the next sign-in starts anew."""
        self.sign_out()  # so that no other page starts a run meanwhile
        await asyncio.gather(*(chat.stop() for chat in self.running.values()))
        await in_thread(lambda: delete_all(self.home))


class Visitors:
    """A cookie is good if its folder exists. The name covers the password: a new one ends all."""

    def __init__(self, agent: Agent, settings: Settings) -> None:
        self._agent, self._settings = agent, settings
        self._seen: dict[Path, Visitor] = {}

    def admit(self) -> tuple[str, Visitor]:
        """A new visitor, and their cookie."""
        home = self._home(cookie := secrets.token_urlsafe(32))
        with storing(home):
            home.mkdir(mode=0o700, parents=True)
        return cookie, self._visitor(home)

    def find(self, cookie: str) -> Visitor | None:
        home = self._home(cookie)
        return self._visitor(home) if home.is_dir() else None

    async def close(self) -> None:
        """Stop every run where it can be resumed."""
        chats = [chat for visitor in self._seen.values() for chat in visitor.running.values()]
        await asyncio.gather(*(chat.stop() for chat in chats))

    def _visitor(self, home: Path) -> Visitor:
        if home not in self._seen:
            self._share_indexes(home)
            self._seen[home] = Visitor(self._agent, self._settings, home)
        return self._seen[home]

    def _share_indexes(self, home: Path) -> None:
        """Every visitor reads the lent folders, so one index of each serves them all."""
        if self._settings.options.docs:
            with suppress(OSError):  # the link is there already, or the visitor builds their own
                (self._settings.home / "indexes").mkdir(mode=0o700, exist_ok=True)
                (home / "indexes").symlink_to(Path("..", "..", "indexes"))

    def _home(self, cookie: str) -> Path:
        password = self._settings.web_password or ""
        name = hmac.digest(cookie.encode(), password.encode(), "sha256").hex()[:32]
        return self._settings.home / "visitors" / name
