"""Keeping visitors apart: their stored chats and uploads, their cookies, and the access checks.

A visitor is a browser with a cookie, and has a data folder of their own.
"""

import asyncio
import hashlib
import hmac
import ipaddress
import re
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qsl, quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lilith.core.concurrency import in_thread
from lilith.core.errors import StorageError, UsageError
from lilith.core.files import storing
from lilith.core.journal import Journal, read_header
from lilith.core.records import FINISHED, Header
from lilith.memory import threads
from lilith.report.templating import line
from lilith.run import runtime, storage
from lilith.run.configuration import AgentConfig
from lilith.servers.web.chat import ChatTurn, WebChat
from lilith.servers.web.guesses import Guesser, WrongGuesses
from lilith.servers.web.views import error_response, is_from_script, page
from lilith.settings import Settings

TITLE_CHARS = 80

MAX_UPLOAD_BYTES = 100 << 20  # of each file
MAX_NAME_BYTES = 200
KEPT_SECONDS = 7 * 86_400

MAX_RUNNING = 8  # of one visitor's chats

COOKIE = "lilith_visitor"
COOKIE_SECONDS = 365 * 86_400
SIGN_IN_COOKIE = "lilith_sign_in"  # tells apart browsers that have not signed in yet
MAX_LOGIN_BYTES = 4096
MAX_REQUEST_BYTES = 1 << 20
STATIC = "/static"
UPLOAD = "/uploads"
VISIT = "lilith-visit"  # the header in which a page names the visit that it was opened in
HEADERS = {
    # Answers and reports bring their own style sheets. No script runs but the app's own files.
    "content-security-policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "cache-control": "no-store",  # or Back would show a report after signing out
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


@dataclass(frozen=True)
class ListedChat:
    thread: str
    title: str
    waits: bool  # for a decision


def list_chats(home: Path, search: str = "") -> list[ListedChat]:
    """List a visitor's chats, the latest first. Each search word may be in any of their turns."""
    chats = _runs_by_thread(home)
    listed = []
    for thread in threads.names(home):
        headers = chats[thread]
        if all(any(storage.search(list(headers), word)) for word in search.split()):
            first = min(headers.values(), key=lambda header: header.time, default=None)
            title = chat_title(first) if first else "A damaged chat"
            listed.append(ListedChat(thread, title, _waits(home, thread)))
    return listed


def _waits(home: Path, thread: str) -> bool:
    """Return whether a chat's last question has a plan or a call to decide."""
    with suppress(UsageError, OSError):  # a damaged chat has none
        if latest := threads.latest_run(home, thread):
            return _journal_waits(latest, latest.stat().st_size)
    return False


@lru_cache(maxsize=4096)
def _journal_waits(path: Path, size: int) -> bool:
    """Return whether a run waits for a decision. A journal only grows, so `size` keys the cache."""
    journal = Journal.read(path)
    if journal.outcome and journal.outcome.status in FINISHED:
        return False
    return bool(ChatTurn(journal).waiting)


def chat_title(first: Header) -> str:
    """Return a chat's title: the start of its first question."""
    return line(first.question, TITLE_CHARS)


def journals_since(latest: Path | None, run_id: str) -> list[Journal]:
    """Read a chat's journals from that run to the latest, or all if the run is unknown."""
    if latest and latest.parent.name == run_id:
        return [Journal.read(latest)]
    chain = threads.lineage(latest)
    ids = [journal.header.run_id for journal in chain]
    if run_id in ids:
        return chain[ids.index(run_id) :]
    return chain


def delete_chat(home: Path, thread: str) -> None:
    """Delete a chat's runs, and then its thread, so that it stays listed if deleting fails."""
    paths = set(_runs_by_thread(home)[thread])
    with suppress(UsageError):
        paths.update(filter(None, [threads.latest_run(home, thread)]))
    for path in paths:
        runtime.release(path)
        with storing(path.parent), suppress(FileNotFoundError):
            shutil.rmtree(path.parent)
    threads.forget(home, thread)


class Uploads:
    """Stores attached files until a question takes them, each in a folder named by a token."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def store(self, name: str, chunks: AsyncIterator[bytes]) -> str:
        """Write an upload, and return its token. An upload that breaks off leaves nothing."""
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
        """Return an upload's path, or raise a UsageError if there is no such upload."""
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


class Visitor:
    """One browser's chats, uploads and sign-in state."""

    def __init__(self, agent: AgentConfig, settings: Settings, home: Path) -> None:
        self.agent = agent
        self.settings = settings
        self.home = home
        self.uploads = Uploads(home / "uploads")
        self._signed_out = home / "signed-out"
        self._last_sign_out = home / "last-sign-out"  # holds a random word
        self._chats: dict[str, WebChat] = {}
        self.checks: set[asyncio.Task[str]] = set()  # those under way

    def chat(self, thread: str) -> WebChat:
        """Return the chat of a thread, new or not. All pages that show it share one object."""
        if thread not in self._chats:
            self._chats[thread] = WebChat(self.agent, self.home, thread)
        return self._chats[thread]

    @property
    def running(self) -> dict[str, WebChat]:
        """Return the chats that are running a question in this process, by thread."""
        return {thread: chat for thread, chat in self._chats.items() if chat.busy}

    def require_free_slot(self) -> None:
        """Raise a UsageError if the visitor already runs the most chats and checks allowed."""
        if len(self.running) + len(self.checks) >= MAX_RUNNING:
            raise UsageError(f"{MAX_RUNNING} of your chats are running. Wait for one, or stop it.")

    async def stop(self) -> None:
        """Stop the visitor's checks, and their runs where they can be resumed."""
        checks = list(self.checks)
        for check in checks:
            check.cancel()
        await asyncio.gather(*(chat.stop() for chat in self.running.values()))
        await asyncio.gather(*checks, return_exceptions=True)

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
        """Mark the visitor as signed out. The cookie finds the chats again after a sign-in."""
        with storing(self._signed_out):
            self._signed_out.touch()
            self._last_sign_out.write_text(secrets.token_hex(8))

    def sign_in(self) -> None:
        self._signed_out.unlink(missing_ok=True)

    async def erase(self) -> None:
        """Stop the visitor's runs and delete their data. The next sign-in starts anew."""
        self.sign_out()  # so that no other page starts a run meanwhile
        await self.stop()
        await in_thread(lambda: _delete_data_folder(self.home))


class Visitors:
    """Finds visitors by their cookies. A cookie is valid if its data folder exists.

    A folder's name is derived from the cookie and the password, so a new password ends all cookies.
    """

    def __init__(self, agent: AgentConfig, settings: Settings) -> None:
        self._agent = agent
        self._settings = settings
        self._seen: dict[Path, Visitor] = {}

    def admit(self) -> tuple[str, Visitor]:
        """Create a visitor, and return their cookie with them."""
        cookie = secrets.token_urlsafe(32)
        home = self._home(cookie)
        with storing(home):
            home.mkdir(mode=0o700, parents=True)
        return cookie, self._visitor(home)

    def find(self, cookie: str) -> Visitor | None:
        """Return the visitor that a cookie belongs to, or None."""
        home = self._home(cookie)
        return self._visitor(home) if home.is_dir() else None

    async def close(self) -> None:
        """Stop every run where it can be resumed."""
        await asyncio.gather(*(visitor.stop() for visitor in self._seen.values()))

    def _visitor(self, home: Path) -> Visitor:
        if home not in self._seen:
            self._share_indexes(home)
            self._seen[home] = Visitor(self._agent, self._settings, home)
        return self._seen[home]

    def _share_indexes(self, home: Path) -> None:
        """Link a visitor's index folder to the shared one, as all read the same docs."""
        if self._settings.options.docs:
            with suppress(OSError):  # the link is there already, or the visitor builds their own
                (self._settings.home / "indexes").mkdir(mode=0o700, exist_ok=True)
                (home / "indexes").symlink_to(Path("..", "..", "indexes"))

    def _home(self, cookie: str) -> Path:
        password = self._settings.web_password or ""
        name = hmac.digest(cookie.encode(), password.encode(), "sha256").hex()[:32]
        return self._settings.home / "visitors" / name


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AccessMiddleware:
    """Checks each request's origin, size, cookie and sign-in, and adds security headers."""

    def __init__(self, app: ASGIApp, visitors: Visitors, password: str | None) -> None:
        self._app = app
        self._visitors = visitors
        self._password = password
        self._wrong_guesses = WrongGuesses()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        headers = dict(HEADERS)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            reply = self._refusal(request) or await self._identify(request, headers)
        except StorageError as error:
            reply = error_response(request, 507, str(error))
        await (reply or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        """Return an error for a request with a wrong host, origin or size, or None."""
        # Another site can point a name of its own at the loopback address.
        if not self._password and not is_loopback(request.url.hostname or ""):
            return error_response(request, 403, "Open it as localhost, or set LILITH_WEB_PASSWORD.")
        if request.method in ("GET", "HEAD"):
            return None
        if not _is_same_origin(request):
            return error_response(request, 403, "Requests from other sites are refused.")
        if "transfer-encoding" in request.headers:
            return error_response(request, 411, "A request must state its length.")
        limits = {"/": MAX_LOGIN_BYTES, UPLOAD: MAX_UPLOAD_BYTES}
        most = limits.get(request.scope["path"], MAX_REQUEST_BYTES)
        if int(request.headers.get("content-length", 0)) > most:
            return error_response(request, 413, f"That is too large: the limit is {most:,} bytes.")
        return None

    async def _identify(self, request: Request, headers: dict[str, str]) -> Response | None:
        """Set the request's visitor and return None, or return a sign-in response."""
        path = request.scope["path"]
        visitor = self._known(request, headers)
        if path.startswith(f"{STATIC}/"):
            return None
        if (request.method, path) == ("POST", "/"):
            return await self._sign_in(request, visitor, headers)
        if not visitor and not self._password and path == "/":
            visitor = self._admit(request, headers)
        if visitor and _is_signed_in(request, visitor):
            request.state.visitor = visitor
            return None
        if is_from_script(request):
            return error_response(request, 401, "You are signed out.")
        if not self._password:
            return error_response(request, 401, "This browser has no chats here yet.")
        if not visitor and SIGN_IN_COOKIE not in request.cookies:
            headers["set-cookie"] = _cookie(request, SIGN_IN_COOKIE, secrets.token_hex(8))
        return page("login.html", 200 if path == "/" else 401, onward=quote(path), problem="")

    def _known(self, request: Request, headers: dict[str, str]) -> Visitor | None:
        """Return the visitor of the request's cookie. The front page renews the cookie."""
        for name, value in request.cookies.items():
            if not name.startswith(COOKIE):
                continue
            if visitor := self._visitors.find(value):
                if request.scope["path"] == "/":
                    headers["set-cookie"] = _cookie(request, name, value)
                return visitor
        return None

    def _admit(self, request: Request, headers: dict[str, str]) -> Visitor:
        """Create a visitor and set their cookie.

        All the ports of a host share its cookies, so each new cookie gets a name of its own.
        """
        cookie, visitor = self._visitors.admit()
        headers["set-cookie"] = _cookie(request, f"{COOKIE}_{secrets.token_hex(3)}", cookie)
        return visitor

    async def _sign_in(
        self, request: Request, visitor: Visitor | None, headers: dict[str, str]
    ) -> Response:
        """Handle the sign-in form, and redirect to the page that was asked for."""
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        onward = form.get("onward", "")
        if not re.fullmatch(r"/(chats|runs)/[\w%./~-]+", onward):
            onward = "/"
        if refusal := self._check(form.get("password", ""), _guesser(request, visitor)):
            status, why = refusal
            return page("login.html", status, onward=onward, problem=why)
        visitor = visitor or self._admit(request, headers)
        visitor.sign_in()
        return RedirectResponse(onward, 303)

    def _check(self, given: str, guesser: Guesser) -> tuple[int, str] | None:
        """Return a status and a message for a wrong password or too many tries, or None."""
        if self._wrong_guesses.must_wait(guesser):
            return 429, "Too many tries. Wait a minute."
        if not self._password or hmac.compare_digest(given.encode(), self._password.encode()):
            return None
        self._wrong_guesses.add(guesser)
        return 401, "That is not the password."


def _guesser(request: Request, visitor: Visitor | None) -> Guesser:
    """Return who is giving a password, as far as the request tells."""
    if visitor:
        return Guesser.known(visitor.home.name)
    host = request.client.host if request.client else ""
    return Guesser.stranger(host, request.cookies.get(SIGN_IN_COOKIE, ""))


def _delete_data_folder(home: Path) -> None:
    """Delete a visitor's whole data folder, with its uploads and its memory."""
    for path in storage.journals(home):
        runtime.release(path)
    with storing(home):
        shutil.rmtree(home)


def _runs_by_thread(home: Path) -> dict[str | None, dict[Path, Header]]:
    """Return the header of each readable journal, by thread and path."""
    chats: dict[str | None, dict[Path, Header]] = defaultdict(dict)
    for path in storage.journals(home):
        with suppress(UsageError, OSError):
            header = read_header(path)
            chats[header.thread][path] = header
    return chats


def _is_token(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{16}", text))


def _plain_name(given: str) -> str:
    """Return a safe file name. A long one keeps its end, which tells the file's type."""
    name = PurePosixPath(given.replace("\0", "")).name
    short = name.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore")
    return short if short.strip(".") else "upload"


def _is_signed_in(request: Request, visitor: Visitor) -> bool:
    """Return whether the visitor is signed in, and has been since the asking page was opened."""
    return not visitor.is_signed_out and request.headers.get(VISIT) in (None, visitor.visit)


def _cookie(request: Request, name: str, value: str) -> str:
    """Return the value of a Set-Cookie header."""
    secure = "; Secure" if request.headers.get("x-forwarded-proto") == "https" else ""
    return f"{name}={value}; Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax{secure}"


def _is_same_origin(request: Request) -> bool:
    """Return whether a request comes from the app's own pages.

    Over plain HTTP to another computer, browsers send Origin but no Sec-Fetch-Site.
    """
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"
    hosts = (headers.get("host"), headers.get("x-forwarded-host"))
    return "origin" not in headers or headers["origin"].partition("://")[2] in hosts
