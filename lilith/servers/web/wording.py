"""Tool calls in a reader's words. The report has the words that the model saw."""

from lilith.core.approval import spelt_out
from lilith.core.guards import Fate
from lilith.core.messages import ToolCall
from lilith.report.filters import line
from lilith.report.steps import brief, plain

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
