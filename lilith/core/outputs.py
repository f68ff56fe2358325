"""What happens to a tool's output before the model sees it."""

from collections.abc import Callable
from dataclasses import replace

from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source
from lilith.core.workspace import SCRATCH, Workspace

MAX_RESULT_CHARS = 16_000
TAIL_CHARS = 2_000
WITHHELD = "[Withheld: {} appears to hold a copy of this question. Use other sources.]"


def redacted(output: Output, redact: Callable[[str], str]) -> Output:
    """Without Lilith's keys, before any of it is cut, saved or handed to code."""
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


def capped(output: Output, workspace: Workspace, key: str) -> str:
    """The start and the end of a long text, with the whole of it saved for paging."""
    text = output.text
    if output.whole is not None or len(text) <= MAX_RESULT_CHARS:
        return text
    head = MAX_RESULT_CHARS - TAIL_CHARS
    path = workspace.free_name(f"{SCRATCH}/{key.replace('/', '-')}.txt")
    try:
        workspace.write(path, text.encode(errors="replace"))
        rest = f"The whole result is in the file {path}; the gap starts at offset {head}."
    except ToolError as error:
        rest = f"They could not be saved. {error}"
    left_out = len(text) - MAX_RESULT_CHARS
    return f"{text[:head]}\n\n[{left_out:,} characters left out. {rest}]\n\n{text[-TAIL_CHARS:]}"
