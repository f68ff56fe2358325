"""The app's HTML, in which outside text stays text."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from lilith.core.approval import Plan, spelt_out
from lilith.core.guards import Fate
from lilith.core.messages import ToolCall
from lilith.report import templating
from lilith.report.steps import brief, plain
from lilith.report.templating import line

# MERGED wording: Tool calls in a reader's words. The report has the words that the model saw.

# What each built-in tool does, and the argument that says to what.
ACTS = {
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
MISHAPS: dict[Fate, str] = {
    "error": "did not work",
    "failure": "did not work",
    "denied": "not allowed",
    "reused": "done before",
}


def act(call: ToolCall) -> str:
    return ACTS[call.name][0] if call.name in ACTS else f"Use {call.name}"


def subject(call: ToolCall) -> str:
    _, name = ACTS.get(call.name, ("", None))
    return brief({name: call.arguments[name]} if name in call.arguments else call.arguments)


def in_full(argument: object) -> str:
    """Return a call's argument for approval: uncut, and with nothing in it hidden."""
    return spelt_out(plain(argument))


def doing(call: ToolCall) -> str:
    return line(f"{act(call)} {subject(call)}", 100)


# MERGED views: The app's HTML, in which outside text stays text.

NOT_HERE = (
    "There is nothing here. It may have been deleted, or belong to another browser: "
    "a chat opens only where it was begun."
)

_templates = Environment(
    loader=PackageLoader("lilith.servers.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.tests["plan"] = lambda proposal: isinstance(proposal, Plan)
_templates.filters.update(
    act=act,
    subject=subject,
    mishap=MISHAPS.get,
    in_full=in_full,
    duration=templating.duration,
)


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values).encode(errors="replace").decode()


def page(template: str, status: int = 200, **values: object) -> Response:
    return HTMLResponse(render(template, **values), status)


def to_script(reply: object, status: int = 200) -> Response:
    """In ASCII, since half a surrogate pair, as a model may send, cannot be written as UTF-8."""
    return Response(json.dumps(reply), status, media_type="application/json")


def is_from_script(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


def problem(request: Request, status: int, message: str) -> Response:
    """A page for a person who followed a link, and the bare words for the app's script."""
    if is_from_script(request):
        return to_script({"problem": message}, status)
    return page("problem.html", status, message=message)
