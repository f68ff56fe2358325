"""Using the tools of MCP servers: their config file, connections, schemas and results."""

import asyncio
import base64
import json
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, Self

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from lilith.core.concurrency import together
from lilith.core.errors import ServiceError, ToolError, UsageError
from lilith.core.journal import redact
from lilith.core.messages import Image
from lilith.core.model import Effect, ToolSpec
from lilith.core.network import transport_for
from lilith.core.tool import Context, Output, Tool
from lilith.documents import worker
from lilith.documents.document import MAX_FILE_BYTES, UnreadableError
from lilith.documents.file_types import decode
from lilith.documents.images import prepare
from lilith.settings.schema import MIN_SECRET_CHARS
from lilith.tools.http.client import Fetched
from lilith.tools.loading import save_generated
from lilith.tools.registry import MODULES
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import PageCopy, safe_name, withheld

MAX_IMAGES = 8
FOLDER = "received"

Schema = dict[str, Any]

MAX_PARTS = 200  # references can lead in a circle
UNIONS = ("oneOf", "anyOf")
REFUSED_KEYWORDS = ("$schema", "$ref", *UNIONS, "allOf", "not", "enum")

RESERVED = {*MODULES, "delegate", "search_memory"}
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 4000

MAX_CONFIG_BYTES = 4 << 20
EXAMPLE = '{"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}'

START_SECONDS = 60.0  # npx and uvx download a server at its first start
CALL_SECONDS = 300.0
CLOSE_SECONDS = 2.0
MAX_TOOLS = 500
STDERR_TAIL_BYTES = 2000


def _expanded(text: str) -> str:
    """Expand ${NAME}, ${env:NAME} and ${NAME:-default} from the environment."""

    def value(match: re.Match[str]) -> str:
        reference = f"${{{match[1]}}}"
        found = os.path.expandvars(reference)
        if found != reference:
            return found
        if match[2] is None:
            raise ValueError(f"{match[1]} is not set in the environment")
        return match[2]

    return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^${}]*))?\}", value, text, flags=re.ASCII)


def _spelled(value: object) -> object:
    """Return a JSON number or boolean as text, and any other value unchanged."""
    return json.dumps(value) if isinstance(value, int | float) else value  # 8080, true


_ConfigText = Annotated[str, BeforeValidator(_spelled), AfterValidator(_expanded)]


class ServerConfig(BaseModel):
    """One server's entry in the config file. Keys that only other clients know are ignored."""

    command: _ConfigText = ""
    args: list[_ConfigText] = []
    env: dict[str, _ConfigText] = {}
    cwd: _ConfigText = ""
    url: _ConfigText = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, _ConfigText] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))

    @model_validator(mode="after")
    def _is_reachable(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('give either "command" or "url"')
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError('"url" must start with http:// or https://')
        return self


async def output_of(ctx: Ctx, result: types.CallToolResult) -> Output:
    """Convert an MCP result to a tool's output, or raise ToolError if it reports an error."""
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        match await _convert_block(ctx, block, has_room=len(images) < MAX_IMAGES):
            case Output() as refusal:
                return refusal
            case Image() as image:
                images.append(image)
            case text:
                texts.append(text)
    data = result.structured_content
    if data is not None and not _repeats(data, texts):
        texts.append(json.dumps(data, ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed, and did not say why.")
    text = "\n".join(texts)
    if images and not text:
        text = "See the image."
    return Output(text, images=tuple(images))


def flattened(root: Schema) -> tuple[Schema, str]:
    """Return a schema as one plain object, and a sentence on which properties go together.

    Providers accept no union or reference at the root. The server still checks the arguments
    against its own schema.
    """
    fields = _SchemaReader(root).read(root)
    schema = {keyword: value for keyword, value in root.items() if keyword not in REFUSED_KEYWORDS}
    schema["type"] = "object"
    schema["properties"] = {}
    for name, forms in fields.properties.items():
        schema["properties"][name] = forms[0] if len(forms) == 1 else {"anyOf": forms}
    if fields.required:
        schema["required"] = list(dict.fromkeys(fields.required))
    return schema, " ".join(fields.choices)


@asynccontextmanager
async def connect(config: Path, taken: set[str]) -> AsyncIterator[list[Tool]]:
    """Start the servers in a config file, yield their tools, and stop them when the block ends."""
    connections = [_ServerConnection(name, server) for name, server in read_servers(config).items()]
    try:
        await together(connection.ready for connection in connections)
        yield list(_named_tools(connections, taken | RESERVED))
    finally:
        with anyio.CancelScope(shield=True):
            await together(connection.close for connection in connections)


def read_servers(path: Path) -> dict[str, ServerConfig]:
    """Read an `mcpServers` file, and return the servers that are not disabled, by name."""
    match _load_config(path):
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)}:
            servers = {}
            for name, entry in entries.items():
                if isinstance(entry, dict) and str(entry.get("disabled")).lower() == "true":
                    continue
                servers[name] = _validate_server(f"{name!r} in {path}", entry)
            return servers
    raise UsageError(f'{path} has no "mcpServers" object. It should look like {EXAMPLE}.')


def _repeats(data: object, texts: list[str]) -> bool:
    """Return whether the texts already hold the structured data, plain or as {"result": …}."""
    values = [_parsed(text) for text in texts]
    forms: list[object] = [*texts, *values]
    if texts:
        forms += [texts, values]
    return any(data in (form, {"result": form}) for form in forms)


def _parsed(text: str) -> object:
    """Return a text's JSON value, or the text itself if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


async def _convert_block(
    ctx: Ctx, block: types.ContentBlock, has_room: bool
) -> str | Image | Output:
    """Convert a content block to text or an image, or to an Output if it must be withheld."""
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"{block.name}: {block.uri} {block.description or ''}".strip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"{resource.uri}:\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            name = str(blob.uri)
            kind = blob.mime_type or ""
            encoded = blob.blob
        case types.ImageContent() | types.AudioContent():
            name = block.type
            kind = block.mime_type
            encoded = block.data
        case _:
            return f"[Content of type {block.type} is left out.]"
    try:
        file = Fetched(name, kind, base64.b64decode(encoded))
    except ValueError:
        return f"[{name} is left out: it is not the base64 that it should be.]"
    if kind.startswith("image/") and has_room:
        with suppress(UnreadableError):
            return Image(*await worker.run(prepare, file.data))
    return await withheld(ctx, PageCopy(file, (name,))) or await _save_block(ctx, file)


async def _save_block(ctx: Ctx, file: Fetched) -> str:
    """Save a binary block in the workspace, and return a note that says where."""
    if len(file.data) > MAX_FILE_BYTES:
        return f"[{file.url} is left out: it is over the limit of {MAX_FILE_BYTES >> 20} MB.]"
    name = safe_name(file.name, file.content_type)
    name = name if "." in name else f"{name}.bin"
    path = await save_generated(ctx.workspace, FOLDER, name, file.data, received=True)
    return f"[A file of {len(file.data):,} bytes is saved as {path}]"


@dataclass
class _SchemaFields:
    """The properties that a schema and all its branches give an object."""

    properties: dict[str, list[Any]] = field(default_factory=dict)  # each one's forms
    required: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)  # the unions, in words

    def take_properties(self, other: "_SchemaFields") -> None:
        for name, forms in other.properties.items():
            known = self.properties.setdefault(name, [])
            known += [form for form in forms if form not in known]

    def usage(self) -> str:
        """Return the arguments in words, such as `kind='ship', name, optional flag`."""
        names = dict.fromkeys([*self.required, *self.properties])
        return ", ".join(map(self._mention, names)) or "no more"

    def _mention(self, name: str) -> str:
        match self.properties.get(name):
            case [{"const": value} | {"enum": [value]}]:
                return f"{name}={value!r}"
        if name in self.required:
            return name
        return f"optional {name}"


class _SchemaReader:
    """Collects a schema's properties through its references and branches."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._parts = 0

    def read(self, schema: object) -> _SchemaFields:
        self._parts += 1
        if not isinstance(schema, dict) or self._parts > MAX_PARTS:
            return _SchemaFields()
        own = schema.get("properties")
        properties = {}
        if isinstance(own, dict):
            properties = {name: [form] for name, form in own.items()}
        fields = _SchemaFields(properties, [str(name) for name in _listed(schema, "required")])
        for part in map(self.read, [*self._referred(schema), *_listed(schema, "allOf")]):
            fields.take_properties(part)
            fields.required += part.required
            fields.choices += part.choices
        for keyword in UNIONS:
            branches = [self.read(branch) for branch in _listed(schema, keyword)]
            if branches:
                _add_union(fields, branches)
        return fields

    def _referred(self, schema: Schema) -> list[object]:
        """Return what `$ref` points to as a list of one, or [] if it is not a local reference."""
        pointer = str(schema.get("$ref"))
        if not pointer.startswith("#/"):
            return []
        target: object = self._root
        for step in pointer.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return [target]


def _add_union(fields: _SchemaFields, branches: list[_SchemaFields]) -> None:
    """Add a union's properties. One is required only if every branch requires it."""
    for branch in branches:
        fields.take_properties(branch)
        fields.choices += branch.choices
    for name in branches[0].required:
        if all(name in other.required for other in branches):
            fields.required.append(name)
    if len(branches) > 1:
        fields.choices.append(f"Give {' or '.join(f'({way.usage()})' for way in branches)}.")


def _listed(schema: Schema, keyword: str) -> list[object]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


class _ServerConnection:
    """The connection to one server, held by a task of its own.

    The SDK's task groups cancel the task that entered them when a transport fails, and wrap
    exceptions in an ExceptionGroup. A separate task keeps both away from the run.
    """

    def __init__(self, name: str, server: ServerConfig) -> None:
        self.name = name
        self.tools: list[types.Tool] = []
        self._server = server
        self._client: Client | None = None
        self._failure = "it has stopped"
        self._refusal = ""
        self._stderr = TemporaryFile("a+", errors="replace")  # noqa: SIM115 (see `close`)
        self._settled = anyio.Event()
        self._closing = anyio.Event()
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold())

    async def ready(self) -> None:
        """Wait until the server has listed its tools, or raise UsageError."""
        with anyio.move_on_after(START_SECONDS):
            await self._settled.wait()
        if not self._client:
            silent = f"it did not answer within {START_SECONDS:g} s"
            why = self._explained(self._failure if self._settled.is_set() else silent)
            raise UsageError(
                f"The MCP server {self.name!r} could not be started: {why}\n"
                'Mend its entry, or set "disabled": true there.'
            )

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Call a tool. Raise ToolError if the server refuses, and ServiceError if it fails."""
        why = self._failure
        try:
            if self._client:
                return await self._client.call_tool(tool, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                raise ToolError(self._without_secrets(str(error))) from error
            why = _cause(error)
        raise ServiceError(f"The MCP server {self.name!r} failed: {self._explained(why)}")

    async def close(self) -> None:
        """Disconnect. The SDK ends a server program that does not exit, even past the deadline."""
        self._closing.set()
        self._scope.deadline = anyio.current_time() + (CLOSE_SECONDS if self._client else 0)
        with self._stderr:
            await asyncio.shield(self._task)

    async def _hold(self) -> None:
        """Connect, list the tools, and keep the connection open until `close` is called."""
        try:
            with self._scope:
                async with self._open() as client:
                    self.tools = await _list_tools(client)
                    self._client = client
                    self._settled.set()
                    await self._closing.wait()
        except Exception as error:
            self._failure = self._refusal or _cause(error)
        finally:
            self._client = None
            self._settled.set()

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        server = self._server
        async with AsyncExitStack() as stack:
            if server.command:
                transport = stdio_client(_program(server), self._stderr)
            elif server.type.lower() == "sse":
                transport = sse_client(
                    server.url,
                    server.headers,
                    sse_read_timeout=CALL_SECONDS,
                    httpx_client_factory=self._http_client,
                )
            else:
                http = await stack.enter_async_context(self._http_client(server.headers))
                transport = streamable_http_client(
                    server.url, http_client=http, keep_open_on_network_error=True
                )
            yield await stack.enter_async_context(Client(transport))

    def _http_client(
        self,
        headers: dict[str, str] | None = None,
        timeout: httpx2.Timeout | None = None,
        auth: httpx2.Auth | None = None,
    ) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            transport=transport_for(self._server.url),
            headers=headers,
            timeout=timeout,
            auth=auth,
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        """Record an HTTP error status, which the SDK's own error leaves out."""
        if response.request.method == "POST":
            self._refusal = _status(response) if response.is_error else ""

    def _explained(self, why: str) -> str:
        """Return a failure's cause with the server's last lines of stderr, without secrets."""
        file = self._stderr.fileno()
        start = max(os.fstat(file).st_size - STDERR_TAIL_BYTES, 0)
        lines = os.pread(file, STDERR_TAIL_BYTES, start).decode(errors="replace").split("\n")
        tail = "\n".join(lines[bool(start) :][-6:]).strip()
        wrote = f" It wrote:\n{tail}" if tail else ""
        return self._without_secrets(f"{why.rstrip('.')}.{wrote}")

    def _without_secrets(self, text: str) -> str:
        server = self._server
        values = [server.url, *server.env.values(), *server.headers.values()]
        return redact(text, [value for value in values if len(value) >= MIN_SECRET_CHARS])


def _named_tools(connections: list[_ServerConnection], taken: set[str]) -> Iterator[Tool]:
    """Yield each tool under a unique name, prefixed with its server's name where names clash."""
    offered = []
    for connection in connections:
        offered += [(connection, tool) for tool in connection.tools]
    uses = Counter(_valid_name(tool.name) for _, tool in offered)
    for connection, tool in offered:
        name = _valid_name(tool.name)
        if name in taken or uses[name] > 1:
            name = _valid_name(f"{connection.name}_{tool.name}")
        stem = name[: MAX_NAME_CHARS - 5]
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name)
        yield _wrap_tool(name, connection, tool)


def _valid_name(name: str) -> str:
    """Return a name that every provider accepts and that Python can call as `tools.NAME`."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return (name if name[:1].isalpha() else f"mcp_{name}")[:MAX_NAME_CHARS]


def _wrap_tool(name: str, connection: _ServerConnection, listed: types.Tool) -> Tool:
    """Wrap a server's tool as a Lilith tool. It counts as writing unless marked read-only."""

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        return await output_of(context, await connection.call(listed.name, arguments))

    description = (listed.description or listed.title or listed.name)[:MAX_DESCRIPTION_CHARS]
    schema, choices = flattened(listed.input_schema)
    description = f"{description}\n{choices[:MAX_DESCRIPTION_CHARS]}".strip()
    effect: Effect = "read" if listed.annotations and listed.annotations.read_only_hint else "write"
    spec = ToolSpec(name, description, schema, effect)
    return Tool(spec, invoke, CALL_SECONDS)


def _load_config(path: Path) -> Any:
    """Return a config file's JSON, or raise UsageError."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise UsageError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB: it is no MCP config.")
        return json.loads(decode(data))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not valid JSON, which has no comments or trailing commas: {error}."
        ) from error


def _validate_server(label: str, entry: object) -> ServerConfig:
    """Validate one entry, or raise a UsageError that names the field but not its value."""
    if not isinstance(entry, dict):
        raise UsageError(f"The MCP server {label} must be an object, as in {EXAMPLE}.")
    try:
        return ServerConfig.model_validate({k: v for k, v in entry.items() if v is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        field = f"{'.'.join(map(str, problem['loc']))}: " if problem["loc"] else ""
        why = problem["msg"].removeprefix("Value error, ")
        # Without the cause, which shows the value: that may be a key.
        raise UsageError(f"The MCP server {label} is not valid: {field}{why}.") from None


def _program(server: ServerConfig) -> StdioServerParameters:
    """Return how to start a server's program. It inherits only PATH, HOME and the like."""
    return StdioServerParameters(
        command=os.path.expanduser(server.command),
        args=server.args,
        env=server.env,
        cwd=os.path.expanduser(server.cwd) or None,
    )


async def _list_tools(client: Client) -> list[types.Tool]:
    """Return each of a server's tools once, or raise ValueError if there are too many."""
    if not client.server_capabilities.tools:
        return []
    tools: dict[str, types.Tool] = {}
    cursors: set[str | None] = set()  # a faulty server leads back to a page that it has given
    cursor = None
    while cursor not in cursors and max(len(tools), len(cursors)) <= MAX_TOOLS:
        cursors.add(cursor)
        page = await client.list_tools(cursor=cursor)
        for listed in page.tools:
            tools.setdefault(listed.name, listed)
        cursor = page.next_cursor or None
    if len(tools) > MAX_TOOLS:
        raise ValueError(f"it offers more than {MAX_TOOLS} tools")
    return list(tools.values())


def _status(response: httpx2.Response) -> str:
    return f"it answered HTTP {response.status_code} {response.reason_phrase}"


def _cause(error: BaseException) -> str:
    """Return a short description of an error, or of the first one in a group."""
    match error:
        case BaseExceptionGroup():
            return _cause(error.exceptions[0])
        case httpx2.HTTPStatusError():
            return _status(error.response)
        case OSError(filename=str(path)):
            return f"{path}: {error.strerror}"
    return str(error) or type(error).__name__
