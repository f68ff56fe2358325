"""What happens to a tool's output before the model sees it."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from lilith.core.errors import ToolError
from lilith.core.messages import ToolCall
from lilith.core.tool import Output, Source
from lilith.core.workspace import SCRATCH, Workspace

MAX_RESULT_CHARS = 16_000
TAIL_SHARE = 8  # an eighth of a capped result is its end
REMEMBERED_TEXTS = 8  # a result repeats its few texts, and a search must not hold a whole folder
WITHHELD = "[Withheld: {} appears to hold a copy of this question. Use other sources.]"

Filter = Callable[[ToolCall, str], str | Awaitable[str]]


async def filter_text(call: ToolCall, text: str, filters: Sequence[Filter]) -> str:
    for apply in filters:
        given = apply(call, text)
        text = await given if inspect.isawaitable(given) else given
        if not isinstance(text, str):
            raise TypeError(f"a filter returns text, not a {type(text).__name__}")
    return text


class FilterError(Exception):
    """A filter raised. The message is that error's type, as its words might hold a secret."""


class ResultFilter:
    """The user's filters for one call. They see a text once, and before it is cut.

    A tool that shows a part of a text takes it from what `apply` returns, and names the part to
    `exempt`. Whatever else it returns goes through the filters in `finish`.
    """

    def __init__(
        self, call: ToolCall, filters: Sequence[Filter], redact: Callable[[str], str]
    ) -> None:
        self._call, self._filters, self._redact = call, filters, redact
        self._results: dict[str, str] = {}  # what the filters made of the last texts
        self._exempt: set[str] = set()
        self._failure: FilterError | None = None

    @property
    def is_active(self) -> bool:
        return bool(self._filters)

    async def apply(self, text: str) -> str:
        """Return a whole text as the filters leave it, or raise a FilterError."""
        if not self._filters:
            return text
        if text not in self._results:
            if len(self._results) == REMEMBERED_TEXTS:
                del self._results[next(iter(self._results))]
            try:
                result = await filter_text(self._call, self._redact(text), self._filters)
            except Exception as error:
                self._failure = FilterError(type(error).__name__)
                raise self._failure from None
            self._results[text] = result
        return self._results[text]

    def exempt(self, *parts: str | None) -> None:
        """Note texts that were cut from filtered ones, so that they are not filtered again."""
        self._exempt.update(filter(None, parts))

    async def exempt_hits(self, output: Output, labels: Iterable[str]) -> Output:
        """Exempt an output made of filtered texts and of `labels`, such as the names of files.

        If the filters would change a label, the output is left for them to see.
        """
        if not self._filters:
            return output
        shown = output.whole or output.text
        labels = [label for label in dict.fromkeys(labels) if label in shown]
        allowed = await self.apply("\n".join(labels)) if labels else ""
        if all(label in allowed for label in labels):
            self.exempt(output.text, output.whole, *(source.text for source in output.sources))
        return output

    async def finish(self, output: Output) -> Output:
        """Return the output without keys, and with all of it filtered, or raise a FilterError."""
        if self._failure:  # which the tool has caught, or has been ended by
            raise self._failure
        if self._filters:
            text = await self._around_exempt(output.text)
            whole = output.whole and await self._around_exempt(output.whole)
            sources = [await self._source(source, output.text, text) for source in output.sources]
            output = Output(text, whole, tuple(sources), output.images)
        return _redacted(output, self._redact)

    async def _around_exempt(self, text: str) -> str:
        """Return the text with what a tool has put above and below an exempt part filtered."""
        if text in self._exempt:
            return text
        for part in sorted(self._exempt, key=len, reverse=True):
            start = f"\n{text}\n".find(f"\n{part}\n")
            if start >= 0:
                above, below = text[:start], text[start + len(part) :]
                return await self._lines(above) + part + await self._lines(below)
        return await self.apply(text)

    async def _lines(self, text: str) -> str:
        """Return the text filtered, but for the line ends around it."""
        lines = text.strip("\n")
        return text.replace(lines, await self.apply(lines), 1) if lines else text

    async def _source(self, source: Source, before: str, after: str) -> Source:
        """Return the source filtered, given the output's text before and after the filters.

        A name goes through the filters only if they took it out of that text, since a filter that
        adds to every text would make every source impossible to cite.
        """
        is_hidden = source.name in before and source.name not in after
        name = await self.apply(source.name) if is_hidden else source.name
        if not source.text or source.text in self._exempt:
            return replace(source, name=name)
        return Source(name, await self.apply(source.text))


def _redacted(output: Output, redact: Callable[[str], str]) -> Output:
    """Return the output with `redact` applied to all of it."""
    sources = tuple(replace(s, text=s.text and redact(s.text)) for s in output.sources)
    whole = output.whole and redact(output.whole)
    return Output(redact(output.text), whole, sources, output.images)


def screened(output: Output, withheld: Callable[[Source], bool]) -> tuple[Output, tuple[str, ...]]:
    """The output without the sources that must not be seen, and their names."""
    banned = [source for source in output.sources if withheld(source)]
    names = tuple(source.name for source in banned)
    if not banned:
        return output, names
    kept = tuple(source for source in output.sources if source not in banned)
    if not kept or not all(source.text and source.text in output.text for source in banned):
        return Output(WITHHELD.format(", ".join(names))), names
    text = output.text
    for source in banned:
        text = text.replace(source.text or "", WITHHELD.format("one result"))
    return replace(output, text=text, whole=None, sources=kept), names


def capped(output: Output, workspace: Workspace, key: str, most: int) -> str:
    """The start and the end of a long text, with the whole of it saved for paging."""
    text = output.text
    if output.whole is not None or len(text) <= most:
        return text
    tail = most // TAIL_SHARE
    head = most - tail
    path = workspace.free_name(f"{SCRATCH}/{key.replace('/', '-')}.txt")
    try:
        workspace.write(path, text.encode(errors="replace"))
        rest = f"The whole result is in the file {path}; the gap starts at offset {head}."
    except ToolError as error:
        rest = f"They could not be saved. {error}"
    left_out = len(text) - most
    return f"{text[:head]}\n\n[{left_out:,} characters left out. {rest}]\n\n{text[-tail:]}"
