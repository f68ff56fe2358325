"""What every request passes first: the password, the visitor's cookie and the list of routes."""

import hmac
import ipaddress
import time
from collections import deque
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lilith.servers.web.views import render
from lilith.servers.web.visitors import Visitor, Visitors

COOKIE = "lilith_visitor"
COOKIE_SECONDS = 365 * 86_400
MAX_GUESSES_A_MINUTE = 10
MAX_LOGIN_BYTES = 4096
MAX_REQUEST_BYTES = 1 << 20
MAX_UPLOAD_BYTES = 100 << 20
UPLOAD, HEARTBEAT = "/gradio_api/upload", "/gradio_api/heartbeat/"
# Gradio has many more routes, which proxy addresses, serve its shared cache or write files.
PAGES = ("/", "/config", "/theme.css", "/manifest.json", "/favicon.ico", "/gradio_api/info", UPLOAD)
FOLDERS = ("/assets/", "/static/", "/svelte/", "/runs/", "/gradio_api/queue/", "/gradio_api/file=")
HEADERS = {
    "content-security-policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "form-action 'self'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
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
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        visitor = self._visitors.find(request.cookies.get(COOKIE, ""))
        if refusal := self._refusal(request, visitor):
            return await refusal(scope, receive, send_guarded)
        if not visitor:
            return await (await self._door(request))(scope, receive, send_guarded)
        request.state.visitor = visitor
        if not scope["path"].startswith(HEARTBEAT):
            return await self._app(scope, receive, send_guarded)
        visitor.page_opened()  # a page holds this request for as long as it is open
        try:
            await self._app(scope, receive, send_guarded)
        finally:
            visitor.page_closed()

    def _refusal(self, request: Request, visitor: Visitor | None) -> Response | None:
        path, headers = request.scope["path"], request.headers
        # Another site can point a name of its own at the loopback address.
        if not self._password and not is_loopback(request.url.hostname or ""):
            return PlainTextResponse("Open it as localhost, or set LILITH_WEB_PASSWORD.", 403)
        if path != "/" and not visitor:
            return PlainTextResponse("Open the front page first.", 401)
        if path not in PAGES and not path.startswith((*FOLDERS, HEARTBEAT)):
            return PlainTextResponse("Not found.", 404)
        if request.method in ("GET", "HEAD"):
            return None
        if headers.get("sec-fetch-site", "same-origin") != "same-origin":
            return PlainTextResponse("Requests from other sites are refused.", 403)
        most = MAX_UPLOAD_BYTES if path == UPLOAD else MAX_REQUEST_BYTES
        most = most if visitor else MAX_LOGIN_BYTES
        if "transfer-encoding" in headers:
            return PlainTextResponse("A request must state its length.", 411)
        if int(headers.get("content-length", 0)) > most:
            return PlainTextResponse(f"Too large: send at most {most:,} bytes at a time.", 413)
        return None

    async def _door(self, request: Request) -> Response:
        if self._password and (refusal := await self._login(request, self._password)):
            return refusal
        response = RedirectResponse(f"./?{request.url.query}".rstrip("?"), 303)
        secure = request.headers.get("x-forwarded-proto") == "https"
        cookie = self._visitors.admit()
        response.set_cookie(COOKIE, cookie, COOKIE_SECONDS, secure=secure, httponly=True)
        return response

    async def _login(self, request: Request, password: str) -> Response | None:
        if request.method != "POST":
            return HTMLResponse(render("login.html", problem=""))
        given = parse_qs((await request.body()).decode(errors="replace")).get("password", [""])[0]
        guesses = self._wrong_guesses
        if len(guesses) == MAX_GUESSES_A_MINUTE and time.monotonic() - guesses[0] < 60:
            return HTMLResponse(render("login.html", problem="Too many tries. Wait a minute."), 429)
        if hmac.compare_digest(given.encode(), password.encode()):
            return None
        guesses.append(time.monotonic())
        return HTMLResponse(render("login.html", problem="That is not the password."), 401)
