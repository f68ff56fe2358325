"""The pages, and what their controls ask for. Every request names its chat in its address."""

import secrets
from typing import Annotated, TypeVar

from pydantic import BaseModel, StringConstraints, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from lilith.api.inputs import Question
from lilith.core.approval import Decision
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.journal import NAME, read_header
from lilith.servers.web import history
from lilith.servers.web.chat import Chat
from lilith.servers.web.gate import UPLOAD
from lilith.servers.web.state import state_of
from lilith.servers.web.uploads import MAX_UPLOAD_BYTES
from lilith.servers.web.views import page, render, to_script
from lilith.servers.web.visitors import Visitor

Text = Annotated[str, StringConstraints(strip_whitespace=True)]
RunId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{12}$")]
B = TypeVar("B", bound=BaseModel)


class Upload(BaseModel):
    token: str
    name: str


class Asking(BaseModel):
    run: RunId  # chosen by the page, so that a question which is sent twice runs once
    text: str
    files: list[Upload] = []
    plan: bool = False
    is_first: bool = False


class Steering(BaseModel):
    text: Text


class Resuming(BaseModel):
    run: RunId


class Deciding(BaseModel):
    run: RunId
    id: str  # of the plan or call that the page showed
    approved: bool
    note: Text = ""


async def new_chat(request: Request) -> Response:
    return _chat_page(request, secrets.token_hex(6), is_new=True)


async def old_chat(request: Request) -> Response:
    return _chat_page(request, _chat(request).thread, is_new=False)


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


async def chats(request: Request) -> Response:
    visitor, search = _visitor(request), request.query_params.get("search", "")
    listed = await in_thread(lambda: history.listing(visitor.home, search))
    html = render("chats.html", chats=listed, running=visitor.running, search=search)
    return to_script({"html": html})


async def state(request: Request) -> Response:
    since, known = (request.query_params.get(name, "") for name in ("since", "version"))
    return to_script(await state_of(_chat(request, may_be_new=not since), since, known))


async def upload(request: Request) -> Response:
    name = request.query_params.get("name", "")
    return to_script({"token": await _visitor(request).uploads.store(name, request.stream())})


async def ask(request: Request) -> Response:
    visitor, asked = _visitor(request), await _body(request, Asking)
    chat = _chat(request, may_be_new=asked.is_first)
    journal = visitor.home / "runs" / asked.run / NAME
    if journal.exists():
        return to_script({"thread": read_header(journal).thread})
    visitor.require_room()
    files = [visitor.uploads.path(file.token, file.name) for file in asked.files]
    await chat.ask(Question(asked.text, files, chat.thread, journal=journal), asked.plan)
    visitor.uploads.discard(file.token for file in asked.files)
    return to_script({"thread": chat.thread})


async def steer(request: Request) -> Response:
    steering = await _body(request, Steering)
    _chat(request).steer(steering.text)
    return to_script({})


async def decide(request: Request) -> Response:
    given = await _body(request, Deciding)
    if not given.approved and not given.note:
        raise UsageError("Say what Lilith should do instead.")
    await _chat(request).decide(given.run, given.id, Decision(given.approved, given.note))
    return to_script({})


async def resume(request: Request) -> Response:
    resuming = await _body(request, Resuming)
    _visitor(request).require_room()
    await _chat(request).resume(resuming.run)
    return to_script({})


async def stop(request: Request) -> Response:
    if not (chat := _chat(request)).busy and chat.running:
        raise UsageError("Another Lilith runs this question. Stop it there.")
    await chat.stop()
    return to_script({})


async def delete(request: Request) -> Response:
    chat = _visitor(request).chat(request.path_params["thread"])  # it may be damaged
    await chat.stop()
    await in_thread(lambda: history.delete(chat.home, chat.thread))
    return to_script({})


async def sign_out(request: Request) -> Response:
    if (visitor := _visitor(request)).settings.web_password:
        visitor.sign_out()
    return RedirectResponse("/", 303)


async def erase(request: Request) -> Response:
    if (visitor := _visitor(request)).settings.web_password:
        await visitor.erase()
    return RedirectResponse("/", 303)


def _visitor(request: Request) -> Visitor:
    visitor: Visitor = request.state.visitor
    return visitor


def _chat(request: Request, *, may_be_new: bool = False) -> Chat:
    chat = _visitor(request).chat(request.path_params["thread"])
    if not chat.latest and not may_be_new:
        raise HTTPException(404)
    return chat


async def _body(request: Request, shape: type[B]) -> B:
    try:
        return shape.model_validate_json(await request.body())
    except ValidationError as error:
        raise UsageError("Lilith cannot read this request. Reload the page.") from error


ROUTES = [
    Route("/", new_chat),
    Route("/chats", chats),
    Route("/chats/{thread}", old_chat),
    Route("/chats/{thread}/state", state),
    *(
        Route(f"/chats/{{thread}}/{action.__name__}", action, methods=["POST"])
        for action in (ask, steer, decide, resume, stop, delete)
    ),
    Route(UPLOAD, upload, methods=["POST"]),
    Route("/sign-out", sign_out, methods=["POST"]),
    Route("/erase", erase, methods=["POST"]),
]
