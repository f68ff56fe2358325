"""The list of built-in tools, and which of them are offered by default.

A new tool needs a row in MODULES. To be offered by default, it must also be in SHORT_TOOLSET or
FULL_TOOLSET. A tool that uses the network is also named in web_guard.py.
"""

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
    "grep": "file_search",
    "glob_files": "files",
    "write_file": "files",
    "str_replace_editor": "files",
    "inspect_visual_content": "media.tools",
    "transcribe_audio": "media.tools",
    "youtube_transcript": "media.tools",
    "youtube_frame_at": "media.tools",
    "arxiv_search": "web.papers",
    "crossref_search": "web.papers",
    "count_journal_articles": "web.crossref",
    "filter_entities": "filter_entities",
    "write_todos": "todos",
    "mark_todo_done": "todos",
}
# A small model gets these, about 1,000 tokens of schemas.
SHORT_TOOLSET = {
    *("web_search", "fetch_url", "read_file", "search_files", "run_python", "write_file"),
    *("inspect_visual_content", "transcribe_audio", "write_todos"),
}
# One tool for each need. The others overlap with these, and are offered when asked for by name.
FULL_TOOLSET = SHORT_TOOLSET | {
    *("download", "browse", "browser_action", "wikipedia", "wayback", "grep"),
    *("arxiv_search", "crossref_search", "count_journal_articles"),
}


def builtin_tools(
    settings: Settings, *, has_vision: bool, has_files: bool = False, short: bool = False
) -> list[Tool]:
    """Return the tools to offer: those asked for by name, or the defaults that can work here."""
    wanted = settings.options.builtin_tools
    if wanted is not None:
        return [_asked_for(name, settings, has_vision) for name in dict.fromkeys(wanted)]
    toolset = SHORT_TOOLSET if short else FULL_TOOLSET
    if not has_files:
        toolset = toolset - {"search_files"}
    names = [name for name in MODULES if name in toolset]
    return tools_named(names, settings, has_vision=has_vision)


def missing_tools(settings: Settings, *, has_vision: bool) -> list[str]:
    """Return a sentence for each default tool that cannot work here, unless the user chose so."""
    if settings.options.builtin_tools is not None:
        return []
    names = ["inspect_visual_content"] + (["browse"] if settings.options.web != "off" else [])
    obstacles = {name: _obstacle(name, settings, has_vision) for name in names}
    return [f"The tool {name} is missing. {why}" for name, why in obstacles.items() if why]


def tools_named(names: Iterable[str], settings: Settings, *, has_vision: bool) -> list[Tool]:
    """Return the named tools that are built in and can work here, skipping the others."""
    tools = []
    for name in names:
        if name in MODULES and not _obstacle(name, settings, has_vision):
            tools.append(_load(name))
    return tools


def _asked_for(name: str, settings: Settings, has_vision: bool) -> Tool:
    """Return a tool that the user named, or raise UsageError if it is unknown or cannot work."""
    if name not in MODULES:
        raise UsageError(f"There is no tool {name!r}. The tools are: {', '.join(MODULES)}.")
    obstacle = _obstacle(name, settings, has_vision)
    if obstacle:
        raise UsageError(f"{name} cannot work here. {obstacle}")
    return _load(name)


def _load(name: str) -> Tool:
    tool: Tool = getattr(import_module(f"lilith.tools.{MODULES[name]}"), name)
    return tool


def _obstacle(name: str, settings: Settings, has_vision: bool) -> str | None:
    """Return why a tool cannot work with these settings, or None if it can."""
    if name in WEB_ONLY_TOOLS and settings.options.web == "off":
        return "It needs the web, which --web off or LILITH_WEB has turned off."
    if name in ("browse", "browser_action"):
        from lilith.tools.browser.chromium import available

        if not available(settings):
            return f"It needs Chromium and the browser extra. {install_hint('browser')}"
    if name == "inspect_visual_content" and not has_vision:
        return "It needs a model that can see: set LILITH_VISION_MODEL and its provider's key."
    return None
