"""Files in and out. These routes stand in for Gradio's, whose cache all visitors would share."""

import mimetypes
import re
import secrets
import shutil
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path, PurePosixPath

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from lilith.core.concurrency import in_thread
from lilith.core.errors import LilithError
from lilith.core.journal import NAME, Journal
from lilith.report.html import run_report
from lilith.servers.web.gate import UPLOAD
from lilith.servers.web.views import PICTURES
from lilith.servers.web.visitors import Visitor

MAX_NAME_BYTES = 200
CHUNK_BYTES = 1 << 18
PRIVATE = {"cache-control": "private, no-cache"}


async def upload(request: Request) -> Response:
    visitor: Visitor = request.state.visitor
    async with request.form() as form:
        files = [file for file in form.getlist("files") if isinstance(file, UploadFile)]
        return JSONResponse(await in_thread(lambda: [_store(file, visitor) for file in files]))


def _store(file: UploadFile, visitor: Visitor) -> str:
    given = PurePosixPath((file.filename or "").replace("\0", "")).name
    short = given.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
    name = f"{secrets.token_hex(8)}/{short if short.strip('.') else 'upload'}"
    path = visitor.upload_folder / name
    path.parent.mkdir(parents=True)
    with path.open("xb") as copy:
        shutil.copyfileobj(file.file, copy)
    visitor.uploads[name] = path
    return name


def uploaded(request: Request) -> Response:
    """For the thumbnail of an attachment."""
    if not (path := request.state.visitor.uploads.get(request.path_params["name"])):
        raise HTTPException(404)
    return _download(path.open("rb"), path.name)


def report(request: Request) -> Response:
    return HTMLResponse(run_report(_journal(request)), headers=PRIVATE)


def made(request: Request) -> Response:
    path = request.path_params["path"]
    try:
        return _download(_journal(request).workspace.open(path), path)
    except LilithError:
        raise HTTPException(404) from None


def _journal(request: Request) -> Journal:
    run = request.path_params["run"]
    path: Path = request.state.visitor.settings.home / "runs" / run / NAME
    if not re.fullmatch(r"[0-9a-f]{1,64}", run) or not path.is_file():
        raise HTTPException(404)
    return Journal.read(path)


def _download(file: BufferedReader, name: str) -> Response:
    """Never as a page: the model may have written it."""

    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    kind = mimetypes.guess_type(name)[0] if name.lower().endswith(PICTURES) else None
    headers = PRIVATE | {"content-disposition": "attachment", "content-security-policy": "sandbox"}
    return StreamingResponse(chunks(), 200, headers, kind or "application/octet-stream")


ROUTES = [
    Route(UPLOAD, upload, methods=["POST"]),
    Route("/gradio_api/file={name:path}", uploaded),
    Route("/runs/{run}/report", report),
    Route("/runs/{run}/files/{path:path}", made),
]
