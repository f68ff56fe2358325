"""The web app's routes, and building and serving it."""

import asyncio
import re
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from itertools import pairwise
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar
from zipfile import ZipFile

import uvicorn
from pydantic import BaseModel, StringConstraints, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from lilith.core.approval import Decision
from lilith.core.concurrency import in_thread
from lilith.core.errors import LilithError, UsageError
from lilith.core.files import expanded
from lilith.core.journal import NAME, Journal, read_header
from lilith.core.records import Citation, Finding, evidence_key
from lilith.report.answer import Pictures
from lilith.report.briefing import SUFFIXES, write_briefing
from lilith.report.crops import whole_page
from lilith.report.run_report import run_report
from lilith.run.configuration import AgentConfig, settings_of
from lilith.run.question import Question
from lilith.servers.web.chat import PICTURES, ChatTurn, WebChat
from lilith.servers.web.check import check_html
from lilith.servers.web.views import NOT_HERE, error_response, json_response, page, render
from lilith.servers.web.visitors import (
    MAX_UPLOAD_BYTES,
    STATIC,
    UPLOAD,
    AccessMiddleware,
    Visitor,
    Visitors,
    chat_title,
    delete_chat,
    is_loopback,
    journals_since,
    list_chats,
)
from lilith.settings import Settings

Text = Annotated[str, StringConstraints(strip_whitespace=True)]
RunId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{12}$")]
Body = TypeVar("Body", bound=BaseModel)

CHUNK_BYTES = 1 << 18
BYTES = "application/octet-stream"
# A file is never opened as a page, since a model or a site may have written it.
DOWNLOAD = {"content-disposition": "attachment", "content-security-policy": "sandbox"}
NO_PAGE = (
    "The whole page cannot be shown. Its file may have changed or gone since the answer was "
    "written. The crop in the answer shows it as it was."
)


class Upload(BaseModel):
    """An uploaded file, as a question refers to it."""

    token: str
    name: str


class AskRequest(BaseModel):
    run: RunId  # chosen by the page, so that a question which is sent twice runs once
    text: str
    files: list[Upload] = []
    plan: bool = False
    is_first: bool = False


class CheckRequest(BaseModel):
    text: str  # if it is blank, the first file is checked
    files: list[Upload] = []


class SteerRequest(BaseModel):
    text: Annotated[Text, StringConstraints(min_length=1)]
    run: RunId | None = None
    shown: int = 0  # how often the page showed these same words in that run
    waiting: str | None = None  # the id of the plan or call that its buttons decided


class ResumeRequest(BaseModel):
    run: RunId


class DecideRequest(BaseModel):
    run: RunId
    id: str  # of the plan or call that the page showed
    approved: bool
    note: Text = ""


async def new_chat(request: Request) -> Response:
    """Show the page of a new, empty chat."""
    return _chat_page(request, secrets.token_hex(6), is_new=True)


async def old_chat(request: Request) -> Response:
    """Show the page of a stored chat."""
    return _chat_page(request, _chat(request).thread, is_new=False)


async def chats(request: Request) -> Response:
    """Return the HTML list of the visitor's chats that match the search."""
    visitor = _visitor(request)
    search = request.query_params.get("search", "")
    listed = await in_thread(lambda: list_chats(visitor.home, search))
    html = render("chats.html", chats=listed, running=visitor.running, search=search)
    return json_response({"html": html})


async def state(request: Request) -> Response:
    """Return a chat's state, for the page that polls it."""
    since = request.query_params.get("since", "")
    known = request.query_params.get("version", "")
    return json_response(await _chat_state(_chat(request, may_be_new=not since), since, known))


async def upload(request: Request) -> Response:
    """Store an attached file, and return the token that a question names it by."""
    name = request.query_params.get("name", "")
    return json_response({"token": await _visitor(request).uploads.store(name, request.stream())})


async def ask(request: Request) -> Response:
    """Start a question's run. If that run exists already, only return its thread."""
    visitor = _visitor(request)
    asked = await _body(request, AskRequest)
    chat = _chat(request, may_be_new=asked.is_first)
    journal = visitor.home / "runs" / asked.run / NAME
    if journal.exists():
        return json_response({"thread": read_header(journal).thread})
    visitor.require_free_slot()
    files = [visitor.uploads.path(file.token, file.name) for file in asked.files]
    await chat.ask(Question(asked.text, files, chat.thread, journal=journal), asked.plan)
    visitor.uploads.discard(file.token for file in asked.files)
    return json_response({"thread": chat.thread})


async def check(request: Request) -> Response:
    """Check a text with no model, and return the result's HTML. Stop if the page leaves."""
    visitor = _visitor(request)
    given = await _body(request, CheckRequest)
    latest = _chat(request, may_be_new=True).latest
    visitor.require_free_slot()
    files = [visitor.uploads.path(file.token, file.name) for file in given.files]
    settings = visitor.settings.model_copy(update={"home": visitor.home})
    checking = asyncio.create_task(check_html(given.text, files, latest, settings))
    visitor.checks.add(checking)
    checking.add_done_callback(visitor.checks.discard)
    leaving = asyncio.ensure_future(request.receive())  # after the body, only a disconnect comes
    try:
        await asyncio.wait([checking, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        checking.cancel()
    if not checking.done() or checking.cancelled():
        raise UsageError("The check was stopped.")
    return json_response({"html": checking.result()})


async def steer(request: Request) -> Response:
    """Pass the user's added words to the running question."""
    steering = await _body(request, SteerRequest)
    await _chat(request).tell(steering.text, steering.run, steering.shown, steering.waiting)
    return json_response({})


async def decide(request: Request) -> Response:
    """Approve or reject a plan or a call that waits."""
    given = await _body(request, DecideRequest)
    if not given.approved and not given.note:
        raise UsageError("Say what Lilith should do instead.")
    await _chat(request).decide(given.run, given.id, Decision(given.approved, given.note))
    return json_response({})


async def resume(request: Request) -> Response:
    """Resume the chat's last run."""
    resuming = await _body(request, ResumeRequest)
    _visitor(request).require_free_slot()
    await _chat(request).resume(resuming.run)
    return json_response({})


async def stop(request: Request) -> Response:
    """Stop the chat's run, so that it can be resumed."""
    chat = _chat(request)
    if chat.running and not chat.busy:
        raise UsageError("Another Lilith runs this question. Stop it there.")
    await chat.stop()
    return json_response({})


async def delete(request: Request) -> Response:
    """Stop a chat's run, and delete the chat."""
    chat = _visitor(request).chat(request.path_params["thread"])  # it may be damaged
    await chat.stop()
    await in_thread(lambda: delete_chat(chat.home, chat.thread))
    return json_response({})


async def sign_out(request: Request) -> Response:
    """Sign the visitor out and keep their chats. Without a password, do nothing."""
    visitor = _visitor(request)
    if visitor.settings.web_password:
        visitor.sign_out()
    return RedirectResponse("/", 303)


async def erase(request: Request) -> Response:
    """Delete all of the visitor's data. Without a password, do nothing."""
    visitor = _visitor(request)
    if visitor.settings.web_password:
        await visitor.erase()
    return RedirectResponse("/", 303)


ROUTES = [
    Route("/", new_chat),
    Route("/chats", chats),
    Route("/chats/{thread}", old_chat),
    Route("/chats/{thread}/state", state),
    *(
        Route(f"/chats/{{thread}}/{action.__name__}", action, methods=["POST"])
        for action in (ask, check, steer, decide, resume, stop, delete)
    ),
    Route(UPLOAD, upload, methods=["POST"]),
    Route("/sign-out", sign_out, methods=["POST"]),
    Route("/erase", erase, methods=["POST"]),
]


def report(request: Request) -> Response:
    """Return a run's report, as a page that empties itself when the visitor signs out."""
    script = f'<script src="/static/visit.js" data-visit="{request.state.visitor.visit}"></script>'
    # It goes first, since the report's own policy forbids any script that follows it.
    return HTMLResponse(run_report(_journal(request)).replace("<head>", f"<head>{script}", 1))


def briefing(request: Request) -> Response:
    """Return a run's briefing as a download, zipped if it has chart files."""
    journal = _journal(request)
    suffix = f".{request.path_params['form']}"
    if suffix not in SUFFIXES:
        raise HTTPException(404)
    with TemporaryDirectory() as folder:
        path = Path(folder, f"briefing{suffix}")
        write_briefing(journal, path)
        if len(list(Path(folder).iterdir())) > 1:  # Markdown, with its charts beside it
            return _attachment(_zipped(path.parent), f"briefing-{journal.header.run_id}.zip")
        return _attachment(path.read_bytes(), f"briefing-{journal.header.run_id}{suffix}")


def source_page(request: Request) -> Response:
    """Show the whole page that a crop was cut from, with the same marks."""
    journal = _journal(request)
    evidence = _evidence(journal, request.path_params["key"])
    image = whole_page(journal, evidence)
    address = image and Pictures().address(image)
    if not address:
        raise HTTPException(410, NO_PAGE)
    return page("source.html", evidence=evidence, address=address, visit=_visitor(request).visit)


def file(request: Request) -> Response:
    """Return a file as a download: a made one as the run left it, any other as it is now."""
    journal = _journal(request)
    path = request.path_params["path"]
    is_made = journal.outcome and path in journal.outcome.files
    folder = journal.made if is_made else journal.workspace
    try:
        opened = folder.open(path)
    except (LilithError, OSError):
        raise HTTPException(404) from None

    def chunks() -> Iterator[bytes]:
        with opened:
            while chunk := opened.read(CHUNK_BYTES):
                yield chunk

    kind = PICTURES.get(PurePosixPath(path).suffix.lower(), BYTES)
    return StreamingResponse(chunks(), headers=DOWNLOAD, media_type=kind)


FILE_ROUTES = [
    Route("/runs/{run}/report", report),
    Route("/runs/{run}/briefing.{form}", briefing),
    Route("/runs/{run}/pages/{key}", source_page),
    Route("/runs/{run}/files/{path:path}", file),
]


def make_app(agent: AgentConfig, settings: Settings | None = None) -> ASGIApp:
    """Return the ASGI app for an agent. Give `settings` if the agent's are loaded already."""
    settings = settings or settings_of(agent)
    _require_home_not_lent(settings)
    visitors = Visitors(agent, settings)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await visitors.close()

    static = Mount(STATIC, StaticFiles(directory=Path(__file__).with_name("static")))
    app = Starlette(
        routes=[*ROUTES, *FILE_ROUTES, static],
        exception_handlers=dict.fromkeys((HTTPException, LilithError, ClientDisconnect), _explain),
        lifespan=lifespan,
    )
    return AccessMiddleware(app, visitors, settings.web_password)


def listen(settings: Settings, host: str, port: int) -> socket.socket:
    """Open the listening socket. Beyond loopback, require a password and a confining sandbox."""
    if not is_loopback(host):
        if not settings.web_password:
            raise UsageError(
                f"On {host}, others could spend your keys. Set LILITH_WEB_PASSWORD, or leave "
                "out --host to listen on this computer alone."
            )
        if settings.sandbox == "process":
            raise UsageError(
                "With LILITH_SANDBOX=process, a visitor's code could read your keys and other "
                "visitors' files. Set it to native or docker."
            )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(
            f"Cannot listen: {error.strerror}. Choose another --port or --host."
        ) from error


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve the app on a socket until the process is interrupted."""
    # A slow upload or download must not hold up Ctrl-C.
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, ws="none")
    uvicorn.Server(config).run([listener])


async def _chat_state(chat: WebChat, since: str = "", known: str = "") -> dict[str, Any]:
    """Return what a polling page needs to show a chat.

    `since` is the last run that the page shows, and `known` the version that it last got. Turns are
    rendered only for a new version, so polling a quiet chat reads no journal.
    """
    latest = chat.latest
    running = chat.running
    error = chat.error
    state: dict[str, Any] = {
        "version": _version(latest, running),
        "running": running,
        "status": chat.live.status if chat.busy else "Running in another Lilith",
        "streamed": chat.live.streamed if chat.busy else "",
    }
    if state["version"] != known:
        state["shown"] = await in_thread(lambda: _rendered_turns(latest, since, running, error))
    return state


def _version(latest: Path | None, running: bool) -> str:
    """Return a string that changes when the chat does. A journal only grows, so its size serves."""
    if latest:
        with suppress(OSError):
            return f"{latest.parent.name}-{latest.stat().st_size}-{running}"
    return "none"


def _rendered_turns(latest: Path | None, since: str, running: bool, error: str) -> dict[str, Any]:
    """Return the HTML of the turns from run `since` on, and the state of the controls."""
    journals = journals_since(latest, since)
    if not journals:
        return {"turns": []}
    last = ChatTurn(journals[-1], running)
    first = journals[0].header
    turns = [ChatTurn(run, until=later.header.time) for run, later in pairwise(journals)]
    turns.append(last)
    return {
        "turns": [
            {"run": turn.journal.header.run_id, "html": render("turn.html", turn=turn, error=error)}
            for turn in turns
        ],
        "waiting": [proposed.id for proposed in last.waiting],
        "cost": last.cost,
        "resume": _resume_label(last),
        "title": None if first.parent else chat_title(first),
    }


def _resume_label(turn: ChatTurn) -> str | None:
    if not turn.can_resume:
        return None
    if turn.status == "limit":
        return "Go on with more steps"
    return "Resume"


def _chat_page(request: Request, thread: str, *, is_new: bool) -> Response:
    settings = _visitor(request).settings
    return page(
        "chat.html",
        thread=thread,
        visit=_visitor(request).visit,
        is_new=is_new,
        options=settings.options,
        has_password=bool(settings.web_password),
        max_upload_bytes=MAX_UPLOAD_BYTES,
    )


def _visitor(request: Request) -> Visitor:
    visitor: Visitor = request.state.visitor
    return visitor


def _chat(request: Request, *, may_be_new: bool = False) -> WebChat:
    """Return the chat in the path. Raise a 404 if it has no question, unless it may be new."""
    chat = _visitor(request).chat(request.path_params["thread"])
    if not chat.latest and not may_be_new:
        raise HTTPException(404)
    return chat


async def _body(request: Request, shape: type[Body]) -> Body:
    """Parse the request's JSON body, or raise a UsageError."""
    try:
        return shape.model_validate_json(await request.body())
    except ValidationError as error:
        raise UsageError("Lilith cannot read this request. Reload the page.") from error


def _journal(request: Request) -> Journal:
    """Read the journal of the visitor's run that the path names, or raise a 404."""
    run = request.path_params["run"]
    path: Path = request.state.visitor.home / "runs" / run / NAME
    if not re.fullmatch(r"[0-9a-f]{1,64}", run) or not path.is_file():
        raise HTTPException(404)
    return Journal.read(path)


def _evidence(journal: Journal, key: str) -> Citation | Finding:
    """Return the answer's citation, finding or term with this key, or raise a 404."""
    outcome = journal.outcome
    left: list[Citation | Finding] = [*outcome.citations, *outcome.audit] if outcome else []
    while left:
        evidence = left.pop()
        if evidence_key(evidence) == key:
            return evidence
        if isinstance(evidence, Finding):
            left += evidence.terms
    raise HTTPException(404)


def _zipped(folder: Path) -> bytes:
    packed = BytesIO()
    with ZipFile(packed, "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()


def _attachment(data: bytes, name: str) -> Response:
    named = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(data, headers=DOWNLOAD | named, media_type=BYTES)


async def _explain(request: Request, error: Exception) -> Response:
    """Turn an exception into an error response."""
    if not isinstance(error, HTTPException):
        return error_response(request, 400, str(error))
    status = error.status_code
    if status in (404, 405):
        return error_response(request, status, NOT_HERE)
    return error_response(request, status, error.detail)


def _require_home_not_lent(settings: Settings) -> None:
    """Raise a UsageError if a lent folder would expose Lilith's data folder.

    A lent folder hides dotted names and the visitor's own data, but not other visitors'.
    """
    home = settings.home.resolve()
    for folder in (expanded(path).resolve() for path in settings.options.docs):
        if not home.is_relative_to(folder):
            continue
        if not any(name.startswith(".") for name in home.relative_to(folder).parts):
            raise UsageError(
                f"{folder} holds Lilith's data folder, so visitors could read each other's chats. "
                "Lend another folder, or set LILITH_HOME to one outside it."
            )
