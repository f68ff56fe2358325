"""One server's connection, held by a task of its own.

The SDK's task groups cancel the task that entered them when a transport fails, and wrap whatever
passes through them in an ExceptionGroup. In a task apart, they can do neither to the run.
"""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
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

from lilith.core.errors import ServiceError, ToolError, UsageError
from lilith.core.journal import redact
from lilith.core.network import transport_for
from lilith.documents.file_types import decode
from lilith.settings.schema import MIN_SECRET_CHARS

# MERGED config: Reading the `mcpServers` file that MCP clients share.

MAX_CONFIG_BYTES = 4 << 20
EXAMPLE = '{"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}'


def _spelled(value: object) -> object:
    return json.dumps(value) if isinstance(value, int | float) else value  # 8080, true


def _expanded(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        reference = f"${{{match[1]}}}"
        if (found := os.path.expandvars(reference)) != reference:
            return found
        if match[2] is None:
            raise ValueError(f"{match[1]} is not set in the environment")
        return match[2]

    return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^${}]*))?\}", value, text, flags=re.ASCII)


Text = Annotated[str, BeforeValidator(_spelled), AfterValidator(_expanded)]


class Server(BaseModel):
    """One entry. Keys that only other clients know are ignored."""

    command: Text = ""
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: Text = ""
    url: Text = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, Text] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))

    @model_validator(mode="after")
    def _is_reachable(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('give either "command" or "url"')
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError('"url" must start with http:// or https://')
        return self


def read_servers(path: Path) -> dict[str, Server]:
    """The servers that are not disabled, by name."""
    match _load(path):
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)}:
            return {
                name: _server(f"{name!r} in {path}", entry)
                for name, entry in entries.items()
                if not (isinstance(entry, dict) and str(entry.get("disabled")).lower() == "true")
            }
    raise UsageError(f'{path} has no "mcpServers" object. It should look like {EXAMPLE}.')


def _load(path: Path) -> Any:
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


def _server(label: str, entry: object) -> Server:
    if not isinstance(entry, dict):
        raise UsageError(f"The MCP server {label} must be an object, as in {EXAMPLE}.")
    try:
        return Server.model_validate({k: v for k, v in entry.items() if v is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        field = f"{'.'.join(map(str, problem['loc']))}: " if problem["loc"] else ""
        why = problem["msg"].removeprefix("Value error, ")
        # Without the cause, which shows the value: that may be a key.
        raise UsageError(f"The MCP server {label} is not valid: {field}{why}.") from None


# MERGED connection: One server's connection, held by a task of its own.
#
# The SDK's task groups cancel the task that entered them when a transport fails, and wrap whatever
# passes through them in an ExceptionGroup. In a task apart, they can do neither to the run.

START_SECONDS = 60.0  # npx and uvx download a server at its first start
CALL_SECONDS = 300.0
CLOSE_SECONDS = 2.0
MAX_TOOLS = 500
LAST_WORDS_BYTES = 2000


class Connection:
    def __init__(self, name: str, server: Server) -> None:
        self.name = name
        self.tools: list[types.Tool] = []
        self._server = server
        self._client: Client | None = None
        self._failure = "it has stopped"
        self._refusal = ""
        self._stderr = TemporaryFile("a+", errors="replace")  # noqa: SIM115 (see `close`)
        self._settled, self._closing = anyio.Event(), anyio.Event()
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold())

    async def ready(self) -> None:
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
        """The SDK ends a program that does not leave by itself, whatever the deadline."""
        self._closing.set()
        self._scope.deadline = anyio.current_time() + (CLOSE_SECONDS if self._client else 0)
        with self._stderr:
            await asyncio.shield(self._task)

    async def _hold(self) -> None:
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
        """The SDK's error leaves out the status, which tells a wrong key from a wrong address."""
        if response.request.method == "POST":
            self._refusal = _status(response) if response.is_error else ""

    def _explained(self, why: str) -> str:
        file = self._stderr.fileno()
        start = max(os.fstat(file).st_size - LAST_WORDS_BYTES, 0)
        lines = os.pread(file, LAST_WORDS_BYTES, start).decode(errors="replace").split("\n")
        last_words = "\n".join(lines[bool(start) :][-6:]).strip()
        wrote = f" It wrote:\n{last_words}" if last_words else ""
        return self._without_secrets(f"{why.rstrip('.')}.{wrote}")

    def _without_secrets(self, text: str) -> str:
        server = self._server
        values = [server.url, *server.env.values(), *server.headers.values()]
        return redact(text, [value for value in values if len(value) >= MIN_SECRET_CHARS])


def _program(server: Server) -> StdioServerParameters:
    """Of Lilith's environment, the SDK passes on only PATH, HOME and the like."""
    return StdioServerParameters(
        command=os.path.expanduser(server.command),
        args=server.args,
        env=server.env,
        cwd=os.path.expanduser(server.cwd) or None,
    )


async def _list_tools(client: Client) -> list[types.Tool]:
    if not client.server_capabilities.tools:
        return []
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    if len(tools) > MAX_TOOLS:
        raise ValueError(f"it offers more than {MAX_TOOLS} tools")
    return tools


def _status(response: httpx2.Response) -> str:
    return f"it answered HTTP {response.status_code} {response.reason_phrase}"


def _cause(error: BaseException) -> str:
    match error:
        case BaseExceptionGroup():
            return _cause(error.exceptions[0])
        case httpx2.HTTPStatusError():
            return _status(error.response)
        case OSError(filename=str(path)):
            return f"{path}: {error.strerror}"
    return str(error) or type(error).__name__
