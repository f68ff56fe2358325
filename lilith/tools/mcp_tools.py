"""Offering the servers' tools under names of their own."""

import base64
import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from mcp import types

from lilith.core.concurrency import together
from lilith.core.errors import ToolError
from lilith.core.messages import Image
from lilith.core.model import Effect, ToolSpec
from lilith.core.tool import Context, Output, Tool
from lilith.documents import worker
from lilith.documents.document import MAX_FILE_BYTES, UnreadableError
from lilith.documents.images import prepare
from lilith.tools.http.fetch import Fetched
from lilith.tools.loading import save_made
from lilith.tools.mcp_connection import CALL_SECONDS, Connection, read_servers
from lilith.tools.registry import MODULES
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import Copy, safe_name, withheld

# MERGED content: From what an MCP tool returns to what a model is shown.

MAX_IMAGES = 8
FOLDER = "received"


async def output_of(ctx: Ctx, result: types.CallToolResult) -> Output:
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        match await _shown(ctx, block, has_room=len(images) < MAX_IMAGES):
            case Output() as refusal:
                return refusal
            case Image() as image:
                images.append(image)
            case text:
                texts.append(text)
    if (data := result.structured_content) is not None and not _repeats(data, texts):
        texts.append(json.dumps(data, ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed, and did not say why.")
    return Output("\n".join(texts) or ("See the image." if images else ""), images=tuple(images))


def _repeats(data: object, texts: list[str]) -> bool:
    """Whether the text holds the data. Servers wrap a plain value or a list as {"result": …}."""
    values = [_parsed(text) for text in texts]
    forms: list[object] = [*texts, *values, *([texts, values] if texts else [])]
    return any(data in (form, {"result": form}) for form in forms)


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


async def _shown(ctx: Ctx, block: types.ContentBlock, has_room: bool) -> str | Image | Output:
    """An Output takes the place of the whole result."""
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"{block.name}: {block.uri} {block.description or ''}".strip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"{resource.uri}:\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            name, kind, encoded = str(blob.uri), blob.mime_type or "", blob.blob
        case types.ImageContent() | types.AudioContent():
            name, kind, encoded = block.type, block.mime_type, block.data
        case _:
            return f"[Content of type {block.type} is left out.]"
    try:
        file = Fetched(name, kind, base64.b64decode(encoded))
    except ValueError:
        return f"[{name} is left out: it is not the base64 that it should be.]"
    if kind.startswith("image/") and has_room:
        with suppress(UnreadableError):
            return Image(*await worker.run(prepare, file.data))
    return await withheld(ctx, Copy(file, (name,))) or await _saved(ctx, file)


async def _saved(ctx: Ctx, file: Fetched) -> str:
    if len(file.data) > MAX_FILE_BYTES:
        return f"[{file.url} is left out: it is over the limit of {MAX_FILE_BYTES >> 20} MB.]"
    name = safe_name(file.name, file.content_type)
    name = name if "." in name else f"{name}.bin"
    path = await save_made(ctx.workspace, FOLDER, name, file.data, received=True)
    return f"[A file of {len(file.data):,} bytes is saved as {path}]"


# MERGED schema: A tool's input schema as one plain object, which is all that providers take at the root.
#
# The server still checks the arguments by its own schema.

Schema = dict[str, Any]

MAX_PARTS = 200  # references can lead in a circle
UNIONS = ("oneOf", "anyOf")
REFUSED_KEYWORDS = ("$schema", "$ref", *UNIONS, "allOf", "not", "enum")


@dataclass
class _Fields:
    """What one schema and all its branches say of an object."""

    properties: dict[str, list[Any]] = field(default_factory=dict)  # each one's forms
    required: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)  # the unions, in words

    def take_properties(self, other: "_Fields") -> None:
        for name, forms in other.properties.items():
            known = self.properties.setdefault(name, [])
            known += [form for form in forms if form not in known]

    def usage(self) -> str:
        """Such as `kind='ship', name, optional flag`."""
        names = dict.fromkeys([*self.required, *self.properties])
        return ", ".join(map(self._mention, names)) or "no more"

    def _mention(self, name: str) -> str:
        match self.properties.get(name):
            case [{"const": value} | {"enum": [value]}]:
                return f"{name}={value!r}"
        return name if name in self.required else f"optional {name}"


def flattened(root: Schema) -> tuple[Schema, str]:
    """The schema with the properties of all its branches, and in words which go together."""
    fields = _Reader(root).read(root)
    schema = {keyword: value for keyword, value in root.items() if keyword not in REFUSED_KEYWORDS}
    schema["type"] = "object"
    schema["properties"] = {
        name: forms[0] if len(forms) == 1 else {"anyOf": forms}
        for name, forms in fields.properties.items()
    }
    if fields.required:
        schema["required"] = list(dict.fromkeys(fields.required))
    return schema, " ".join(fields.choices)


class _Reader:
    def __init__(self, root: Schema) -> None:
        self._root, self._parts = root, 0

    def read(self, schema: object) -> _Fields:
        self._parts += 1
        if not isinstance(schema, dict) or self._parts > MAX_PARTS:
            return _Fields()
        own = schema.get("properties")
        properties = {name: [form] for name, form in own.items()} if isinstance(own, dict) else {}
        fields = _Fields(properties, [str(name) for name in _listed(schema, "required")])
        for part in map(self.read, [*self._referred(schema), *_listed(schema, "allOf")]):
            fields.take_properties(part)
            fields.required += part.required
            fields.choices += part.choices
        for keyword in UNIONS:
            if branches := [self.read(branch) for branch in _listed(schema, keyword)]:
                _add_union(fields, branches)
        return fields

    def _referred(self, schema: Schema) -> list[object]:
        """What `$ref` points to, if that is within the root."""
        if not str(pointer := schema.get("$ref")).startswith("#/"):
            return []
        target: object = self._root
        for step in str(pointer).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return [target]


def _add_union(fields: _Fields, branches: list[_Fields]) -> None:
    for branch in branches:
        fields.take_properties(branch)
        fields.choices += branch.choices
    fields.required += [
        name for name in branches[0].required if all(name in other.required for other in branches)
    ]
    if len(branches) > 1:
        fields.choices.append(f"Give {' or '.join(f'({way.usage()})' for way in branches)}.")


def _listed(schema: Schema, keyword: str) -> list[object]:
    return value if isinstance(value := schema.get(keyword), list) else []


# MERGED tools: Offering the servers' tools under names of their own.

RESERVED = {*MODULES, "delegate", "search_memory"}
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 4000


@asynccontextmanager
async def connect(config: Path, taken: set[str]) -> AsyncIterator[list[Tool]]:
    """The tools of every server in the file. The servers end with the block."""
    connections = [Connection(name, server) for name, server in read_servers(config).items()]
    try:
        await together(connection.ready for connection in connections)
        yield list(_named(connections, taken | RESERVED))
    finally:
        with anyio.CancelScope(shield=True):
            await together(connection.close for connection in connections)


def _named(connections: list[Connection], taken: set[str]) -> Iterator[Tool]:
    """A tool keeps its name unless another has it; then its server's name goes in front."""
    offered = [(connection, tool) for connection in connections for tool in connection.tools]
    uses = Counter(_valid(tool.name) for _, tool in offered)
    for connection, tool in offered:
        if (name := _valid(tool.name)) in taken or uses[name] > 1:
            name = _valid(f"{connection.name}_{tool.name}")
        stem, number = name[: MAX_NAME_CHARS - 5], 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name)
        yield _tool(name, connection, tool)


def _valid(name: str) -> str:
    """What every provider takes, and Python too, for `tools.NAME(...)`."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return (name if name[:1].isalpha() else f"mcp_{name}")[:MAX_NAME_CHARS]


def _tool(name: str, connection: Connection, listed: types.Tool) -> Tool:
    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        return await output_of(context, await connection.call(listed.name, arguments))

    description = (listed.description or listed.title or listed.name)[:MAX_DESCRIPTION_CHARS]
    schema, choices = flattened(listed.input_schema)
    description = f"{description}\n{choices[:MAX_DESCRIPTION_CHARS]}".strip()
    effect: Effect = "read" if listed.annotations and listed.annotations.read_only_hint else "write"
    spec = ToolSpec(name, description, schema, effect)
    return Tool(spec, invoke, CALL_SECONDS)


# MERGED mcp: The tools of MCP servers.

__all__ = ["connect"]
