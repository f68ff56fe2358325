"""The web guard: what a run that holds private text may send to the web.

Private text can be encoded, so an address is never searched for it. The address must be one that
the model did not make up. The dispatcher asks the guard about every call, the model's and its
code's, before the tool starts and so before any name is resolved.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from lilith.core.approval import Objection
from lilith.core.messages import ToolCall
from lilith.core.provenance import COPIED_WORDS, Provenance, strings_in

# Each built-in tool that uses the network is in one of these four groups.
PAGE_TOOLS = ("fetch_url", "download", "browse")  # they go to their `url`
BROWSER_ACTION = "browser_action"
MEDIA_TOOLS = {  # by the argument that is a workspace path or an address
    "inspect_visual_content": "source",
    "transcribe_audio": "path",
    "youtube_frame_at": "video",
    "youtube_transcript": "url",
}
SEARCH_TOOLS = (  # they send their arguments to a service that the model cannot choose
    "web_search",
    "wikipedia",
    "wayback",
    "arxiv_search",
    "crossref_search",
    "count_journal_articles",
)
WEB_ONLY_TOOLS = (*PAGE_TOOLS, BROWSER_ACTION, *SEARCH_TOOLS, "youtube_transcript")
MAX_QUERY_CHARS = 4_000

WEB_IS_OFF = Objection(
    "The web is off for this run.",
    "Work from the files in the workspace.",
    is_final=True,
)
UNMET_ADDRESS = Objection(
    "This run holds private text, and the model wrote this address itself.",
    "Use an address exactly as it stands in the user's words, a search result or something that "
    "you read. Search for the page, or grep the file that has its address.",
)
OWN_HEADERS = Objection(
    "This run holds private text, and the model wrote these headers itself.",
    "Call it again without headers.",
)
TYPING = Objection(
    "This run holds private text, and the model would type into a page.",
    "You can still click, select one option at a time, scroll and search the web.",
)
COPIED_QUERY = Objection(
    "This query copies a stretch of the run's private text.",
    "Search with a few keywords of your own, and leave out what is confidential.",
)
LONG_QUERY = Objection(
    "This run holds private text, and this query is too long to be checked against it.",
    f"Use fewer than {COPIED_WORDS} words.",
)


@dataclass(frozen=True)
class WebGuard:
    """Checks one agent's calls before they reach the web. `builtin` names its built-in tools."""

    provenance: Provenance
    builtin: Collection[str]
    is_off: bool = False

    def watches(self, call: ToolCall) -> bool:
        """Return whether `objection` could object to the call. This check is cheap."""
        uses_network = call.name in WEB_ONLY_TOOLS or call.name in MEDIA_TOOLS
        if not uses_network or call.name not in self.builtin:
            return False
        return self.is_off or self.provenance.holds_private_text()

    def objection(self, call: ToolCall, from_code: bool) -> Objection | None:
        """Return why a watched call must not go out unasked, or None. It blocks."""
        arguments = call.arguments
        if call.name in MEDIA_TOOLS:
            return self._check_media(str(arguments.get(MEDIA_TOOLS[call.name], "")))
        if call.name in PAGE_TOOLS:
            return self._check_page(arguments)
        if call.name == BROWSER_ACTION:
            return TYPING if _types(arguments) else None
        return self._check_query(arguments, from_code)

    def _check_media(self, source: str) -> Objection | None:
        """Object to a media URL if the web is off, or if the model made the address up."""
        if "://" not in source:  # a file, or a video's id, which goes to YouTube alone
            return None
        if self.is_off:
            return WEB_IS_OFF
        if self.provenance.has_met(source):
            return None
        return UNMET_ADDRESS

    def _check_page(self, arguments: dict[str, Any]) -> Objection | None:
        """Object to an address or to headers that the model made up."""
        if not self.provenance.has_met(str(arguments.get("url", ""))):
            return UNMET_ADDRESS
        headers = arguments.get("headers")
        if headers and not self._user_gave(headers):
            return OWN_HEADERS
        return None

    def _check_query(self, arguments: dict[str, Any], from_code: bool) -> Objection | None:
        """Object to a query that copies private text, or is too long to be checked."""
        values = list(strings_in(arguments))
        if sum(map(len, values)) > MAX_QUERY_CHARS:
            return LONG_QUERY
        # An address has many words, and may well have been met in a private file.
        has_met = self.provenance.has_met
        words = [value for value in values if not ("://" in value and has_met(value))]
        query = unquote(" ".join(words))
        if from_code and self.provenance.untyped_stretches(query):
            return LONG_QUERY  # code can read files that no result has shown
        if self.provenance.copies_private_text(query):
            return COPIED_QUERY
        return None

    def _user_gave(self, headers: object) -> bool:
        """Return whether the user typed each header, with its name and its whole value."""
        if not isinstance(headers, dict):
            return False
        typed = self.provenance.user_words()
        for name, value in headers.items():
            header = rf"(?<![\w-]){re.escape(name)}\W{{1,4}}{re.escape(str(value))}(?![\w-])"
            if not re.search(header, typed):
                return False
        return True


def _types(arguments: dict[str, Any]) -> bool:
    """Return whether a browser action gives the page any text of the model's.

    With a click, `text` answers a dialog that the page opens.
    """
    if arguments.get("action") == "type" or arguments.get("fields"):
        return True
    return bool(arguments.get("text")) and arguments.get("action") not in ("select", "scroll")
