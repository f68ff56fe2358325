"""The web app's responses: its HTML pages, its JSON, and tool calls in a reader's words."""

import json

from jinja2 import PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from lilith.core.approval import Plan, spelt_out
from lilith.core.guards import CallOutcome
from lilith.core.messages import ToolCall
from lilith.report import templating
from lilith.report.steps import as_text, brief_arguments
from lilith.report.templating import line

# What each built-in tool does, and the argument that says to what.
TOOL_LABELS = {
    "web_search": ("Search the web", "query"),
    "wikipedia": ("Look in Wikipedia", None),
    "arxiv_search": ("Search arXiv", "query"),
    "crossref_search": ("Search for papers", "query"),
    "fetch_url": ("Read the page", "url"),
    "wayback": ("Look in the web archive", "url"),
    "download": ("Download", "url"),
    "browse": ("Open in a browser", "url"),
    "browser_action": ("Use the page", None),
    "search_files": ("Search the files", "query"),
    "grep": ("Search the files", "pattern"),
    "ls": ("List the files", "path"),
    "glob_files": ("List the files", "pattern"),
    "read_file": ("Read", "path"),
    "inspect_pdf": ("Look at", "path"),
    "inspect_visual_content": ("Look at", None),
    "transcribe_audio": ("Listen to", "path"),
    "youtube_transcript": ("Read a video's transcript", "video"),
    "youtube_frame_at": ("Look at a video", "video"),
    "write_file": ("Write", "path"),
    "str_replace_editor": ("Edit", "path"),
    "run_python": ("Run Python", "code"),
    "write_todos": ("Plan", "todos"),
}
FAILURE_LABELS: dict[CallOutcome, str] = {
    "error": "did not work",
    "failure": "did not work",
    "denied": "not allowed",
    "reused": "done before",
}

NOT_HERE = (
    "There is nothing here. It may have been deleted, or belong to another browser: "
    "a chat opens only where it was begun."
)

_templates = templating.template_environment().overlay(loader=PackageLoader("lilith.servers.web"))
_templates.tests["plan"] = lambda proposal: isinstance(proposal, Plan)


def act(call: ToolCall) -> str:
    """Return what a call does, such as "Search the web"."""
    if call.name in TOOL_LABELS:
        return TOOL_LABELS[call.name][0]
    return f"Use {call.name}"


def subject(call: ToolCall) -> str:
    """Return what a call acts on: its main argument, or else all of them."""
    _, name = TOOL_LABELS.get(call.name, ("", None))
    if name in call.arguments:
        return brief_arguments({name: call.arguments[name]})
    return brief_arguments(call.arguments)


def in_full(argument: object) -> str:
    """Return a call's argument for approval: uncut, and with nothing in it hidden."""
    return spelt_out(as_text(argument))


def call_status(call: ToolCall) -> str:
    """Return the status line for a call that is under way."""
    return line(f"{act(call)} {subject(call)}", 100)


_templates.filters.update(act=act, subject=subject, mishap=FAILURE_LABELS.get, in_full=in_full)


def render(template: str, **values: object) -> str:
    """Fill one of the web app's templates."""
    return templating.fill(_templates.get_template(template), values)


def page(template: str, status: int = 200, **values: object) -> Response:
    """Return a filled template as a response."""
    return HTMLResponse(render(template, **values), status)


def json_response(reply: object, status: int = 200) -> Response:
    """Return JSON in ASCII, since a model may send half a surrogate pair, unfit for UTF-8."""
    return Response(json.dumps(reply), status, media_type="application/json")


def is_from_script(request: Request) -> bool:
    """Return whether the app's script sent the request, and so expects JSON."""
    return request.headers.get("accept") == "application/json"


def error_response(request: Request, status: int, message: str) -> Response:
    """Return an error: as JSON to the app's script, and as a page to a person."""
    if is_from_script(request):
        return json_response({"problem": message}, status)
    return page("problem.html", status, message=message)
