"""Who is who. A visitor is a browser with a cookie, and has a data folder of their own."""

import asyncio
import hashlib
import hmac
import secrets
from contextlib import suppress
from pathlib import Path

from lilith.api.agent import Agent
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.files import storing
from lilith.servers.web import history
from lilith.servers.web.chat import Chat
from lilith.servers.web.uploads import Uploads
from lilith.settings import Settings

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
        await in_thread(lambda: history.delete_all(self.home))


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
