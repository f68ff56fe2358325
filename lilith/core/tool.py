"""Tools: making one from a function, what it is given, and filtering and cutting its output."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Generic, Self, TypeVar, cast, get_origin, overload

import anyio
import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_json

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError, UsageError
from lilith.core.guards import CallLog
from lilith.core.messages import Image, ToolCall
from lilith.core.model import Effect, ToolSpec
from lilith.core.scope import Scope
from lilith.core.workspace import SCRATCH, Workspace

_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

S = TypeVar("S")
TIMEOUT = 120.0

T = TypeVar("T")

MAX_RESULT_CHARS = 16_000
TAIL_SHARE = 8  # an eighth of a capped result is its end
REMEMBERED_TEXTS = 8  # a result repeats its few texts, and a search must not hold a whole folder
WITHHELD = "[Withheld: {} appears to hold a copy of this question. Use other sources.]"


class _CompactSchema(GenerateJsonSchema):
    """Writes short schemas, which are paid for on every turn: no titles, and no "or null"."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") not in (None, "", 0):
            return super().default_schema(schema)
        inner = schema["schema"]
        return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)


class Signature:
    """A function's parameters as a JSON Schema, against which a call's arguments are checked.

    Parameters whose annotation passes `hide` are left out of the schema.
    """

    def __init__(self, function: Callable[..., Any], hide: Callable[[Any], bool]) -> None:
        self.name: str = getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", self.name):
            raise UsageError(
                f"A tool must be a function with a plain ASCII name, not {function!r}."
            )
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = (doc.description or self.name).strip()
        notes = {note.arg_name: " ".join((note.description or "").split()) for note in doc.params}
        try:
            given = inspect.signature(function, eval_str=True).parameters.values()
            self.hidden = [p.name for p in given if hide(p.annotation)]
            self._shown = [p for p in given if p.name not in self.hidden]
            # Numbered fields, since a parameter may be called `json` or `copy` and a field not.
            fields: dict[str, Any] = {
                f"p{n}": self._field(p, notes.get(p.name)) for n, p in enumerate(self._shown)
            }
            self._model = create_model(self.name, __config__=_CONFIG, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_CompactSchema)
        except (PydanticUserError, NameError) as error:
            raise UsageError(f"The parameters of {self.name} have no JSON form: {error}") from error
        del self.schema["title"], self.schema["additionalProperties"]

    def _field(self, parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
        """Return the pydantic type and default for a parameter, described by `note`."""
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"The tool {self.name} must take named parameters, not {parameter}.")
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        described: dict[str, Any] = {"description": note} if note else {}
        default = ... if parameter.default is parameter.empty else parameter.default
        return Annotated[hint, Field(alias=parameter.name, **described)], default

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the function's keyword arguments, or a ToolError that says what to change."""
        optional = {p.name for p in self._shown if p.default is not p.empty}
        given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
        try:
            checked = self._model.model_validate(given)
        except ValidationError as error:
            names = ", ".join(p.name for p in self._shown) or "no arguments"
            raise ToolError(
                f"Bad arguments: {validation_problems(error)}. {self.name} takes {names}."
            ) from None
        return {p.name: getattr(checked, f"p{n}") for n, p in enumerate(self._shown)}


def validation_problems(error: ValidationError) -> str:
    """Describe the first five faults of a validation error in one line."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in error.errors()[:5]
    )


@dataclass(frozen=True)
class Source:
    """Text from outside the model, which an answer may quote."""

    name: str  # a URL or a workspace path
    text: str | None  # None for a workspace file that code opened: it is read when it is quoted
    is_speech: bool = False  # a machine wrote it down from a recording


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
    """Wrap a function as a tool. A synchronous one is run in a thread."""
    signature = Signature(function, hide=lambda hint: (get_origin(hint) or hint) is Context)
    spec = ToolSpec(signature.name, signature.description, signature.schema, effect)

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        call = partial(
            function, **signature.check(arguments), **dict.fromkeys(signature.hidden, context)
        )
        value = call() if inspect.iscoroutinefunction(function) else await in_thread(call)
        if inspect.isawaitable(value):
            value = await value
        return _as_output(value)

    return Tool(spec, invoke, timeout, function, confirm)


def _as_output(value: object) -> Output:
    """Convert whatever a tool's function returned to an Output."""
    if isinstance(value, Output):
        return value
    if not isinstance(value, ToolOutput):
        return Output(_as_text(value))
    text = _as_text(value.text)
    sources = {str(name): _as_text(words) for name, words in value.sources.items()}
    shown = []
    for name, words in sources.items():
        if words in text:
            shown.append(f"[Source {name}: shown above]")
        else:
            shown.append(f"[Source {name}]\n{words}")
    return Output(
        "\n\n".join([text, *shown]),
        sources=tuple(Source(name, words) for name, words in sources.items()),
        images=tuple(Image(bytes(data), media_type="") for data in value.images),
    )


def _as_text(value: object) -> str:
    """Return a value as text for the model: a table as CSV, and other data as JSON."""
    if hasattr(value, "to_csv"):
        value = _plain(value)
    if isinstance(value, str):
        return value
    return "Done." if value is None else to_json(value, fallback=_plain).decode()


def _plain(value: Any) -> object:
    """Convert a value that JSON cannot hold, keeping the rows that str() would leave out."""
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


class Resources:
    """State that tools keep between calls: one object of each class, made on first use.

    At the end, `close` or `aclose` is called on those that have it.
    """

    def __init__(self) -> None:
        self._items: dict[type, Any] = {}
        self._stack = ExitStack()
        self._async_stack = AsyncExitStack()

    def __contains__(self, kind: type) -> bool:
        return kind in self._items

    @property
    def is_empty(self) -> bool:
        return not self._items

    def get(self, kind: type[T], make: Callable[[], T] | None = None) -> T:
        """Return the one object of this class, made by `make` or the class itself if it is new."""
        if kind not in self._items:
            item = self._items[kind] = (make or kind)()
            if aclose := getattr(item, "aclose", None):
                self._async_stack.push_async_callback(aclose)
            elif close := getattr(item, "close", None):
                self._stack.callback(close)
        return cast(T, self._items[kind])

    def close(self) -> None:
        """Close the objects synchronously.

        This is for an owner that outlives event loops, and so holds nothing with an `aclose`.
        """
        self._items.clear()
        self._stack.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            with anyio.CancelScope(shield=True):
                await self._async_stack.aclose()
        finally:
            self.close()


# What happens to a tool's output before the model sees it.


Filter = Callable[[ToolCall, str], str | Awaitable[str]]


async def filter_text(call: ToolCall, text: str, filters: Sequence[Filter]) -> str:
    """Pass a text through each plain or async filter in turn."""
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
        self._call = call
        self._filters = filters
        self._redact = redact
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
        return replace(source, name=name, text=await self.apply(source.text))


def _redacted(output: Output, redact: Callable[[str], str]) -> Output:
    """Return the output with `redact` applied to all of it."""
    sources = tuple(replace(s, text=s.text and redact(s.text)) for s in output.sources)
    whole = output.whole and redact(output.whole)
    return Output(redact(output.text), whole, sources, output.images)


def screened(output: Output, withheld: Callable[[Source], bool]) -> tuple[Output, tuple[str, ...]]:
    """Return the output without the sources that must not be seen, and their names."""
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
    """Return an output's text, cut to its start and end if it is over `most` characters.

    The whole text is then saved in the workspace, where the model can read on.
    """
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
