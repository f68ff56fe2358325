"""What the kernel sends: lines of JSON, none of which is trusted."""

import json
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    TypeAdapter,
    ValidationError,
)

from lilith.sandbox.guest.hooks import MAX_OPENED
from lilith.sandbox.guest.limits import MAX_MESSAGE_BYTES


def _finite(value: JsonValue) -> JsonValue:
    json.dumps(value, allow_nan=False)  # the journal has no spelling for NaN or infinity
    return value


Name = Annotated[str, Field(max_length=200)]
Argument = Annotated[JsonValue, AfterValidator(_finite)]


class ProtocolError(Exception):
    """The kernel sent something that is no message."""


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")


class Ready(_Message):
    type: Literal["ready"]


class Call(_Message):
    type: Literal["call"]
    id: int
    name: Name
    args: list[Argument]
    kwargs: dict[str, Argument]


class Done(_Message):
    type: Literal["done"]
    marker: Name  # of the cell that is done
    failure: Annotated[str, Field(max_length=10_000)]
    opened: Annotated[list[str], Field(max_length=2 * MAX_OPENED)]
    missing: Annotated[list[Name], Field(max_length=100)]


Message = Ready | Call | Done
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


class Parser:
    def __init__(self) -> None:
        self._line = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        """The messages that `data` completes."""
        messages = []
        *ended, rest = data.split(b"\n")
        for part in ended:
            self._extend(part)
            try:
                messages.append(_MESSAGE.validate_json(self._line))
            except ValidationError:
                raise ProtocolError("a malformed message") from None
            self._line.clear()
        self._extend(rest)
        return messages

    def _extend(self, part: bytes) -> None:
        if len(self._line) + len(part) > MAX_MESSAGE_BYTES:
            raise ProtocolError(f"a message of over {MAX_MESSAGE_BYTES >> 20} MB")
        self._line += part
