"""Where a run's text came from: what is private, and which addresses the run met.

All of it is read from the journals, so it holds for a thread, a team and a resumed run alike.
"""

import os
import re
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from lilith.core import seals
from lilith.core.errors import ToolError
from lilith.core.journal import Journal
from lilith.core.messages import undelimit
from lilith.core.records import Step
from lilith.core.tool_dispatch import ToolStep
from lilith.core.urls import is_web
from lilith.core.words import UNSPACED, split_words
from lilith.core.workspace import Workspace

COPIED_WORDS = 8
CODE_TOOL = "run_python"
VISION_TOOL = "inspect_visual_content"

_URL_PARTS = re.compile(r"(?:https?://)?(?P<host>[^/?#]+)(?P<rest>.*)", re.IGNORECASE)
_PROSE = re.compile(r"""[\s<>"]""")
_URL_START = r"(?a:(?<![\w.@%-]))"
# Punctuation ends an address only where no word follows it.
_URL_END = r"(?a:(?![^\W_]|[/%=&~+@-]|[.:?_]\w))"
# In a script without spaces, each character counts as half a word.
_HALF_WORD = re.compile(f"[{UNSPACED}]")


def address_pattern(url: str) -> re.Pattern[str] | None:
    """Return a pattern that finds this very address in a text, or None if it has no host.

    Only the scheme, the case of the host, a site's last slash and the usual ways of escaping may
    differ. Anything else, such as a tracking parameter or a needless escape, could carry a message.
    """
    parts = _URL_PARTS.fullmatch(url.strip())
    if not parts:
        return None
    is_plain_word = parts["host"].isalnum()  # which is an address only after a scheme
    start = "//" if is_plain_word else _URL_START
    is_front_page = parts["rest"] in ("", "/")
    rest = "/?" if is_front_page else "|".join(map(re.escape, _spellings(parts["rest"])))
    return re.compile(f"{start}(?i:{re.escape(parts['host'])})(?:{rest}){_URL_END}")


def stretches(text: str) -> list[str]:
    """Return each run of COPIED_WORDS words in a text, without case or punctuation."""
    words = _words(text)
    found = []
    for start in range(len(words)):
        length = 0.0
        for end in range(start, len(words)):
            length += 0.5 if _HALF_WORD.match(words[end]) else 1
            if length >= COPIED_WORDS:
                found.append(f" {' '.join(words[start : end + 1])} ")
                break
    return found


def strings_in(value: object) -> Iterator[str]:
    """Yield the text in a call's arguments, however it is nested."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item)
    elif value is not None:
        yield str(value)


def original_paths(workspace: Workspace) -> list[Path]:
    """Return where the files that were attached in this workspace came from."""
    record = originals_file(workspace)
    if not record.exists():
        return []
    names = record.read_bytes().split(b"\0")
    return [Path(os.fsdecode(name)) for name in names if name]


def originals_file(workspace: Workspace) -> Path:
    """Return the file that lists those paths. It lies where the model cannot read it."""
    return workspace.root.with_name(f"{workspace.root.name}.originals")


@dataclass
class _NamedText:
    name: str  # a web address, a workspace path or a tool's name
    content: str

    @cached_property
    def words(self) -> str:
        """Return the content in the form that `stretches` gives."""
        return f" {' '.join(_words(self.content))} "


@dataclass(frozen=True)
class _CallTexts:
    """What one tool call adds to the run's text."""

    written: str  # the letters of its arguments, but for the addresses that it reached
    is_outside: bool  # its tool is the user's or an MCP server's
    reached: list[str]  # the addresses that a built-in tool read or found
    read: list[_NamedText]  # in which an address can be met
    private: list[_NamedText]
    public: list[_NamedText]


class Provenance:
    """Answers questions about a run and the earlier runs of its thread, which come first.

    `instructions` are more of the user's own words, such as a sub-agent's prompt.
    """

    def __init__(self, runs: Sequence[Journal], instructions: str = "") -> None:
        self._runs = runs
        self._instructions = instructions
        self._calls: dict[tuple[str, str], _CallTexts] = {}

    def holds_private_text(self) -> bool:
        """Return whether there is a lent folder, an attachment, or a result of an outside tool."""
        for run in self._runs:
            header = run.header
            has_private_files = bool(header.files) and not header.public_files
            if has_private_files or header.piped or header.options.get("docs"):
                return True
        return any(step.value.get("private") for _, step in self._tool_steps())

    def user_words(self) -> str:
        """Return all that the user typed: questions, instructions and steering messages."""
        words = [self._instructions]
        for run in self._runs:
            options = run.header.options
            words.append(run.header.question)
            words += [options.get(name) or "" for name in ("instructions", "system_prompt")]
            words += [event.text for event in run.events if event.kind == "steer"]
        return "\n".join(words)

    def has_met(self, url: str) -> bool:
        """Return whether an address stands word for word in what the user typed or a tool read."""
        pattern = address_pattern(url)
        if not pattern:
            return False
        if pattern.search(self.user_words()):
            return True
        calls = self._all_calls()
        if any(_begins_with(address, pattern) for call in calls for address in call.reached):
            return True
        for text in [*self._piped, *_without_echoes(calls, url)]:
            # An address with a space in it has run on into the words that follow it.
            is_there = any(not _PROSE.search(found) for found in pattern.findall(text.content))
            if is_there and not self._is_briefing(text):
                return True
        return False

    def copies_private_text(self, query: str) -> bool:
        """Return whether a query copies private text that is not also public or typed."""
        calls = self._all_calls()
        private = [*self._piped, *(text for call in calls for text in call.private)]
        public = [text for call in calls for text in call.public]
        for stretch in self.untyped_stretches(query):
            holders = [text for text in private if stretch in text.words]
            is_published = any(stretch in text.words for text in public)
            if holders and not is_published and not any(map(self._is_download, holders)):
                return True
        return False

    def untyped_stretches(self, query: str) -> list[str]:
        """Return the query's stretches that the user did not type."""
        typed = _NamedText("", self.user_words())
        return [stretch for stretch in stretches(query) if stretch not in typed.words]

    def _is_briefing(self, text: _NamedText) -> bool:
        """Return whether Lilith wrote a text, whose addresses are then an earlier model's."""
        if seals.is_own_text(text.content):
            return True
        with suppress(ToolError), self._runs[-1].workspace.open(text.name) as file:
            return seals.is_own_file(file)
        return False

    def _is_download(self, text: _NamedText) -> bool:
        with suppress(ToolError):  # it is no file, or is one no longer
            return self._runs[-1].workspace.origin(text.name) == "downloaded"
        return False

    @cached_property
    def _piped(self) -> list[_NamedText]:
        """Return standard input, which the model gets with the question and not from a tool."""
        texts = []
        for run in self._runs:
            path = run.header.piped
            with suppress(ToolError):  # code has removed it
                if path and run.workspace.is_received(path):
                    texts.append(
                        _NamedText(path, run.workspace.read(path).decode(errors="replace"))
                    )
        return texts

    def _tool_steps(self) -> Iterator[tuple[Journal, Step]]:
        """Yield the finished calls in the order in which they began."""
        for run in self._runs:
            steps = [step for step in list(run.steps.values()) if step.kind == "tool"]
            for step in sorted(steps, key=lambda step: step.started):
                yield run, step

    def _all_calls(self) -> list[_CallTexts]:
        calls = []
        for run, step in self._tool_steps():
            key = (run.header.run_id, step.key)
            if key not in self._calls:
                self._calls[key] = _read_call(run, run.value(step, ToolStep))
            calls.append(self._calls[key])
        return calls


def _without_echoes(calls: Sequence[_CallTexts], url: str) -> Iterator[_NamedText]:
    """Yield what was read, but for the texts that may only repeat the address to the model.

    A built-in tool can repeat only its own arguments. An outside tool may remember earlier calls
    and join their parts, so it is not believed on a host that the model has named.
    """
    address = url.strip().partition("://")[2] or url
    whole = _letters(address)
    host = _letters(re.split("[/?#]", address)[0])
    has_named_host = False
    for call in calls:
        has_named_host = has_named_host or host in call.written
        may_echo = has_named_host if call.is_outside else whole in call.written
        if not may_echo:
            yield from call.read


def _begins_with(address: str, pattern: re.Pattern[str]) -> bool:
    """Return whether the pattern matches at the start of an address.

    A match further in, as in an archive's address, may have been put there by the model.
    """
    found = pattern.search(address)
    return found is not None and found.start() <= address.index("//") + 2


def _read_call(run: Journal, step: ToolStep) -> _CallTexts:
    """Sort the text of one call by where it came from."""
    if step.guard:  # it did not run
        return _CallTexts("", False, [], [], [], [])
    sources = zip(step.sources, step.source_texts(run.blobs), strict=False)
    texts = [_NamedText(name, content) for name, content in sources if content]
    public = [text for text in texts if is_web(text.name) and not step.private]
    private = [text for text in texts if step.private or not is_web(text.name)]
    if step.private or step.call.name == CODE_TOOL:  # code can print any file
        private.append(_NamedText(step.call.name, undelimit(step.result.text)))
    reached = [text.name for text in public]
    if step.call.name == VISION_TOOL:  # a vision model says whatever it is asked to say
        texts = []
    elif step.private:
        texts += [_NamedText(name, name) for name in step.sources if is_web(name)]
    arguments = [value for value in strings_in(step.call.arguments) if value not in reached]
    written = _letters(" ".join(arguments))
    return _CallTexts(written, bool(step.private), reached, texts, private, public)


def _spellings(path: str) -> list[str]:
    """Return the path as a person types it, as a browser sends it, and as Markdown holds it."""
    typed = unquote(path)
    sent = quote(typed, safe=string.punctuation, errors="replace")
    in_markdown = re.sub(r"[ ()<>|]", lambda found: quote(found[0]), typed)
    usual = [
        typed,
        sent,
        in_markdown,
        quote(in_markdown, safe=string.punctuation, errors="replace"),
    ]
    return usual if path in usual else [path]


def _words(text: str) -> list[str]:
    return split_words(_HALF_WORD.sub(r" \g<0> ", text.casefold()))


def _letters(text: str) -> str:
    """Return a text's letters and digits, which an echo keeps whatever else it changes."""
    return "".join(filter(str.isalnum, unquote(text).casefold()))
