"""The list of built-in tools. A new one is added here, and nowhere else."""

from collections.abc import Iterable
from importlib import import_module

from lilith.core.errors import UsageError, install_hint
from lilith.core.tool import Tool
from lilith.settings import Settings
from lilith.tools.web_guard import WEB_ONLY_TOOLS

# Each tool's module, imported only if the tool is offered.
MODULES = {
    "web_search": "web.search",
    "fetch_url": "web.fetch_url",
    "download": "web.fetch_url",
    "browse": "browser.tools",
    "browser_action": "browser.tools",
    "wikipedia": "web.wikipedia",
    "wayback": "web.wayback",
    "read_file": "reading",
    "search_files": "file_search",
    "inspect_pdf": "reading",
    "run_python": "python",
    "ls": "files",
    "grep": "grep",
    "glob_files": "files",
    "write_file": "files",
    "str_replace_editor": "files",
    "inspect_visual_content": "media.vision",
    "transcribe_audio": "media.audio",
    "youtube_transcript": "media.audio",
    "youtube_frame_at": "media.vision",
    "arxiv_search": "web.arxiv",
    "crossref_search": "web.crossref",
    "count_journal_articles": "web.crossref",
    "filter_entities": "filter_entities",
    "write_todos": "todos",
    "mark_todo_done": "todos",
}
# A small model gets these, about 1,000 tokens of schemas.
SHORT_BELT = {
    *("web_search", "fetch_url", "read_file", "search_files", "run_python", "write_file"),
    *("inspect_visual_content", "transcribe_audio", "write_todos"),
}
# One tool for each need. The others overlap with these, and are offered when asked for by name.
FULL_BELT = SHORT_BELT | {
    *("download", "browse", "browser_action", "wikipedia", "wayback", "grep"),
    *("arxiv_search", "crossref_search", "count_journal_articles"),
}


def builtin_tools(
    settings: Settings, *, has_vision: bool, has_files: bool = False, short: bool = False
) -> list[Tool]:
    """The tools to offer: those asked for by name, or else the belt, as far as it works here."""
    if (wanted := settings.options.builtin_tools) is not None:
        return [_asked_for(name, settings, has_vision) for name in dict.fromkeys(wanted)]
    belt = SHORT_BELT if short else FULL_BELT
    if not has_files:
        belt = belt - {"search_files"}
    return tools_named((name for name in MODULES if name in belt), settings, has_vision=has_vision)


def tools_named(names: Iterable[str], settings: Settings, *, has_vision: bool) -> list[Tool]:
    """Those of these tools that are built in and can work here, as for a stored run's list."""
    known = (name for name in names if name in MODULES)
    return [_load(name) for name in known if not _obstacle(name, settings, has_vision)]


def _asked_for(name: str, settings: Settings, has_vision: bool) -> Tool:
    if name not in MODULES:
        raise UsageError(f"There is no tool {name!r}. The tools are: {', '.join(MODULES)}.")
    if obstacle := _obstacle(name, settings, has_vision):
        raise UsageError(f"{name} cannot work here. {obstacle}")
    return _load(name)


def _load(name: str) -> Tool:
    tool: Tool = getattr(import_module(f"lilith.tools.{MODULES[name]}"), name)
    return tool


def _obstacle(name: str, settings: Settings, has_vision: bool) -> str | None:
    if name in WEB_ONLY_TOOLS and settings.options.web == "off":
        return "It needs the web, which --web off or LILITH_WEB has turned off."
    if name in ("browse", "browser_action"):
        from lilith.tools.browser.chromium import available

        if not available(settings):
            return f"It needs Chromium and the browser extra. {install_hint('browser')}"
    if name == "inspect_visual_content" and not has_vision:
        return "It needs a model that can see: set LILITH_VISION_MODEL and its provider's key."
    return None
