"""What every request passes first: where it comes from, its size, its cookie and the password."""

import hmac
import ipaddress
import re
import secrets
import time
from collections import deque
from urllib.parse import parse_qsl, quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lilith.core.errors import StorageError
from lilith.servers.web.views import is_from_script, page, problem
from lilith.servers.web.visitors import MAX_UPLOAD_BYTES, Visitor, Visitors

COOKIE = "lilith_visitor"
COOKIE_SECONDS = 365 * 86_400
MAX_GUESSES_A_MINUTE = 10
MAX_LOGIN_BYTES = 4096
MAX_REQUEST_BYTES = 1 << 20
STATIC, UPLOAD = "/static", "/uploads"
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


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Gate:
    def __init__(self, app: ASGIApp, visitors: Visitors, password: str | None) -> None:
        self._app = app
        self._visitors = visitors
        self._password = password
        self._wrong_guesses: deque[float] = deque(maxlen=MAX_GUESSES_A_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request, headers = Request(scope, receive), dict(HEADERS)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            reply = self._refusal(request) or await self._identify(request, headers)
        except StorageError as error:
            reply = problem(request, 507, str(error))
        await (reply or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        # Another site can point a name of its own at the loopback address.
        if not self._password and not is_loopback(request.url.hostname or ""):
            return problem(request, 403, "Open it as localhost, or set LILITH_WEB_PASSWORD.")
        if request.method in ("GET", "HEAD"):
            return None
        if not _is_same_origin(request):
            return problem(request, 403, "Requests from other sites are refused.")
        if "transfer-encoding" in request.headers:
            return problem(request, 411, "A request must state its length.")
        limits = {"/": MAX_LOGIN_BYTES, UPLOAD: MAX_UPLOAD_BYTES}
        most = limits.get(request.scope["path"], MAX_REQUEST_BYTES)
        if int(request.headers.get("content-length", 0)) > most:
            return problem(request, 413, f"That is too large: the limit is {most:,} bytes.")
        return None

    async def _identify(self, request: Request, headers: dict[str, str]) -> Response | None:
        """Give the request its visitor, or else the reply that it gets in place of the app's."""
        path, visitor = request.scope["path"], self._known(request, headers)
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
            return problem(request, 401, "You are signed out.")
        if not self._password:
            return problem(request, 401, "This browser has no chats here yet.")
        return page("login.html", 200 if path == "/" else 401, onward=quote(path), problem="")

    def _known(self, request: Request, headers: dict[str, str]) -> Visitor | None:
        """The front page renews the cookie, which is the only way to a visitor's chats."""
        for name, value in request.cookies.items():
            if name.startswith(COOKIE) and (visitor := self._visitors.find(value)):
                if request.scope["path"] == "/":
                    headers["set-cookie"] = _cookie(request, name, value)
                return visitor
        return None

    def _admit(self, request: Request, headers: dict[str, str]) -> Visitor:
        """All the ports of a host share its cookies, so each new one gets a name of its own."""
        cookie, visitor = self._visitors.admit()
        headers["set-cookie"] = _cookie(request, f"{COOKIE}_{secrets.token_hex(3)}", cookie)
        return visitor

    async def _sign_in(
        self, request: Request, visitor: Visitor | None, headers: dict[str, str]
    ) -> Response:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        onward = form.get("onward", "")
        onward = onward if re.fullmatch(r"/(chats|runs)/[\w%./~-]+", onward) else "/"
        if refusal := self._check(form.get("password", "")):
            status, why = refusal
            return page("login.html", status, onward=onward, problem=why)
        (visitor or self._admit(request, headers)).sign_in()
        return RedirectResponse(onward, 303)

    def _check(self, given: str) -> tuple[int, str] | None:
        guesses = self._wrong_guesses
        if len(guesses) == MAX_GUESSES_A_MINUTE and time.monotonic() - guesses[0] < 60:
            return 429, "Too many tries. Wait a minute."
        if not self._password or hmac.compare_digest(given.encode(), self._password.encode()):
            return None
        guesses.append(time.monotonic())
        return 401, "That is not the password."


def _is_signed_in(request: Request, visitor: Visitor) -> bool:
    """Return whether the visitor is signed in, and has been since the asking page was opened."""
    return not visitor.is_signed_out and request.headers.get(VISIT) in (None, visitor.visit)


def _cookie(request: Request, name: str, value: str) -> str:
    secure = "; Secure" if request.headers.get("x-forwarded-proto") == "https" else ""
    return f"{name}={value}; Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax{secure}"


def _is_same_origin(request: Request) -> bool:
    """Over plain HTTP to another computer, browsers send Origin but no Sec-Fetch-Site."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"
    hosts = (headers.get("host"), headers.get("x-forwarded-host"))
    return "origin" not in headers or headers["origin"].partition("://")[2] in hosts
