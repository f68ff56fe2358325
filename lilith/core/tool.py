"""Turning a function into a tool."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_origin, overload

from pydantic_core import to_json

from lilith.core.concurrency import in_thread
from lilith.core.guards import CallLog
from lilith.core.messages import Image
from lilith.core.model import Effect, ToolSpec
from lilith.core.schema import Signature
from lilith.core.scope import Scope
from lilith.core.workspace import Workspace

if TYPE_CHECKING:
    from lilith.core.outputs import ResultFilter

S = TypeVar("S")
TIMEOUT = 120.0


@dataclass(frozen=True)
class Source:
    """Text from outside the model, which an answer may quote."""

    name: str  # a URL or a workspace path
    text: str | None  # None for a workspace file that code opened: it is read when it is quoted


@dataclass(frozen=True)
class Output:
    """A tool's result, before it is filtered and capped."""

    text: str
    whole: str | None = None  # all of it, where the tool has cut `text` to a page itself
    sources: tuple[Source, ...] = ()
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class ToolOutput:
    """What your tool may return in place of plain text.

    Args:
        images: The bytes of pictures, for a model that can see.
        sources: Texts by name. The model reads them, and an answer may cite them by that name.
    """

    text: str
    images: Sequence[bytes] = ()
    sources: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Context(Generic[S]):
    """What a tool gets in a parameter of this type, which the model never sees."""

    scope: Scope
    workspace: Workspace
    services: S
    log: CallLog
    readers: Callable[[], Sequence[ToolSpec]]  # the tools that `call` may run
    call: Callable[[str, dict[str, Any]], Awaitable[str]]  # the whole text, or a ToolError
    withheld: Callable[[Source], bool]
    filter: "ResultFilter"  # for a tool that shows only a part of a text


@dataclass(frozen=True)
class Tool:
    """A function that the model may call. It can still be called as that function."""

    spec: ToolSpec
    invoke: Callable[[dict[str, Any], Context[Any]], Awaitable[Output]]
    timeout: float = TIMEOUT
    function: Callable[..., Any] | None = None
    confirm: bool = False  # each call waits for a person's approval
    # Its work is steps of this journal: it needs no time limit, and a resume goes on with it.
    _is_nested: bool = field(default=False, repr=False)
    # It is the user's or an MCP server's, so whatever it returns is private text.
    _is_private: bool = field(default=False, repr=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.function is None:
            raise TypeError(f"{self.spec.name} is not a Python function")
        return self.function(*args, **kwargs)


def make_tool(
    function: Callable[..., Any], effect: Effect, timeout: float = TIMEOUT, confirm: bool = False
) -> Tool:
    signature = Signature(function, hide=lambda hint: (get_origin(hint) or hint) is Context)
    spec = ToolSpec(signature.name, signature.description, signature.schema, effect)

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        call = partial(
            function, **signature.check(arguments), **dict.fromkeys(signature.hidden, context)
        )
        value = call() if inspect.iscoroutinefunction(function) else await in_thread(call)
        value = await value if inspect.isawaitable(value) else value
        return _as_output(value)

    return Tool(spec, invoke, timeout, function, confirm)


def _as_output(value: object) -> Output:
    if not isinstance(value, ToolOutput):
        return value if isinstance(value, Output) else Output(_as_text(value))
    text = _as_text(value.text)
    sources = {str(name): _as_text(words) for name, words in value.sources.items()}
    shown = (
        f"[Source {name}: shown above]" if words in text else f"[Source {name}]\n{words}"
        for name, words in sources.items()
    )
    return Output(
        "\n\n".join([text, *shown]),
        sources=tuple(Source(name, words) for name, words in sources.items()),
        images=tuple(Image(bytes(data), media_type="") for data in value.images),
    )


def _as_text(value: object) -> str:
    if hasattr(value, "to_csv"):
        value = _plain(value)
    if isinstance(value, str):
        return value
    return "Done." if value is None else to_json(value, fallback=_plain).decode()


def _plain(value: Any) -> object:
    """str() of a DataFrame or an array leaves rows out."""
    if hasattr(value, "to_csv"):
        return value.to_csv()
    return value.tolist() if hasattr(value, "tolist") else str(value)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, read_only: bool = False, timeout: float = TIMEOUT, confirm: bool = False
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    read_only: bool = False,
    timeout: float = TIMEOUT,
    confirm: bool = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a plain or async function. Its schema comes from the signature and docstring.

    Args:
        read_only: It has no effects, so calls may run together, are deduplicated, run again at a
            resume and can be made from sandboxed code.
        timeout: Seconds after which the model is told that the call timed out.
        confirm: Hold each call until a person approves or rejects it.
    """
    effect: Effect = "read" if read_only else "write"
    make = partial(make_tool, effect=effect, timeout=timeout, confirm=confirm)
    return make(function) if function else make
