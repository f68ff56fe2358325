"""What a run gives out: its files, its briefing and its report."""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from lilith.core.errors import LilithError
from lilith.core.journal import NAME, Journal
from lilith.report.briefing import SUFFIXES, write_briefing
from lilith.report.html import run_report
from lilith.servers.web.turn import PICTURES

CHUNK_BYTES = 1 << 18
BYTES = "application/octet-stream"
# A file is never opened as a page, since a model or a site may have written it.
DOWNLOAD = {"content-disposition": "attachment", "content-security-policy": "sandbox"}


def report(request: Request) -> Response:
    """Return a run's report, as a page that empties itself when the visitor signs out."""
    script = f'<script src="/static/visit.js" data-visit="{request.state.visitor.visit}"></script>'
    # It goes first, since the report's own policy forbids any script that follows it.
    return HTMLResponse(run_report(_journal(request)).replace("<head>", f"<head>{script}", 1))


def briefing(request: Request) -> Response:
    journal, suffix = _journal(request), f".{request.path_params['form']}"
    if suffix not in SUFFIXES:
        raise HTTPException(404)
    with TemporaryDirectory() as folder:
        path = Path(folder, f"briefing{suffix}")
        write_briefing(journal, path)
        if len(list(Path(folder).iterdir())) > 1:  # Markdown, with its charts beside it
            return _attachment(_zipped(path.parent), f"briefing-{journal.header.run_id}.zip")
        return _attachment(path.read_bytes(), f"briefing-{journal.header.run_id}{suffix}")


def file(request: Request) -> Response:
    """One that the run made, as the run left it. Any other, such as an attachment, as it is."""
    journal, path = _journal(request), request.path_params["path"]
    is_made = journal.outcome and path in journal.outcome.files
    try:
        opened = (journal.made if is_made else journal.workspace).open(path)
    except (LilithError, OSError):
        raise HTTPException(404) from None

    def chunks() -> Iterator[bytes]:
        with opened:
            while chunk := opened.read(CHUNK_BYTES):
                yield chunk

    kind = PICTURES.get(PurePosixPath(path).suffix.lower(), BYTES)
    return StreamingResponse(chunks(), headers=DOWNLOAD, media_type=kind)


def _journal(request: Request) -> Journal:
    run = request.path_params["run"]
    path: Path = request.state.visitor.home / "runs" / run / NAME
    if not re.fullmatch(r"[0-9a-f]{1,64}", run) or not path.is_file():
        raise HTTPException(404)
    return Journal.read(path)


def _zipped(folder: Path) -> bytes:
    packed = BytesIO()
    with ZipFile(packed, "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()


def _attachment(data: bytes, name: str) -> Response:
    named = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(data, headers=DOWNLOAD | named, media_type=BYTES)


ROUTES = [
    Route("/runs/{run}/report", report),
    Route("/runs/{run}/briefing.{form}", briefing),
    Route("/runs/{run}/files/{path:path}", file),
]
