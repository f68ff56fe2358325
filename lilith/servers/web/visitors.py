"""Who is who. A visitor is a browser with a cookie, and has a data folder of their own."""

import asyncio
import hmac
import secrets
import shutil
from pathlib import Path

from lilith.core.errors import UsageError
from lilith.core.files import storing
from lilith.memory import threads
from lilith.servers.web.chat import Chat
from lilith.settings import Settings

GRACE_SECONDS = 60.0  # enough to reload the page, or to change networks


class Visitor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.uploads: dict[str, Path] = {}  # by the name that the browser was given for each
        self.upload_folder = settings.home / "uploads"
        try:
            self.chat = Chat(settings, next(iter(threads.names(settings.home)), None))
        except UsageError:  # its runs have been pruned
            self.chat = Chat(settings)
        self._pages = 0
        self._leaving: asyncio.Task[None] | None = None

    def uploaded(self, name: str) -> Path:
        if name not in self.uploads:
            raise UsageError("An attachment is not among your uploads. Attach it again.")
        return self.uploads[name]

    async def new_chat(self) -> None:
        old, self.chat = self.chat, Chat(self.settings)
        await old.close()

    def page_opened(self) -> None:
        self._pages += 1
        if self._leaving:
            self._leaving.cancel()

    def page_closed(self) -> None:
        self._pages -= 1
        if not self._pages:
            self._leaving = asyncio.create_task(self._leave_soon())

    async def leave(self) -> None:
        """Stop the run, the kernel and unsent uploads. The runs stay."""
        await self.chat.close()
        self.uploads.clear()
        shutil.rmtree(self.upload_folder, ignore_errors=True)

    async def _leave_soon(self) -> None:
        await asyncio.sleep(GRACE_SECONDS)
        await self.leave()


class Visitors:
    """A cookie is good if its folder exists. The name covers the password: a new one ends all."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._seen: dict[Path, Visitor] = {}

    def admit(self) -> str:
        """A new visitor's cookie."""
        home = self._home(cookie := secrets.token_urlsafe(32))
        with storing(home):
            home.mkdir(mode=0o700, parents=True)
        return cookie

    def find(self, cookie: str) -> Visitor | None:
        if (home := self._home(cookie)) not in self._seen and home.is_dir():
            self._seen[home] = Visitor(self._settings.model_copy(update={"home": home}))
        return self._seen.get(home)

    async def close(self) -> None:
        await asyncio.gather(*(visitor.leave() for visitor in self._seen.values()))

    def _home(self, cookie: str) -> Path:
        password = self._settings.web_password or ""
        name = hmac.digest(cookie.encode(), password.encode(), "sha256").hex()[:32]
        return self._settings.home / "visitors" / name
