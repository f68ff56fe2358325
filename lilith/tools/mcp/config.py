"""Reading the `mcpServers` file that MCP clients share."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from lilith.core.errors import UsageError
from lilith.documents.text import decode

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
