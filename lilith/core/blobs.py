"""Images and whole source texts, kept beside the journal in files named by their hash."""

import hashlib
import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, SerializationInfo, ValidationInfo

from lilith.core.files import storing, write_atomically


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()
        if not (path := self.folder / name).exists():
            with storing(path):
                self.folder.mkdir(exist_ok=True)
                write_atomically(path, data)
        return name

    def get(self, name: str) -> bytes:
        """Empty where the blob is missing: a journal copied alone still opens and replays."""
        path = self.folder / name
        return path.read_bytes() if re.fullmatch("[0-9a-f]{64}", name) and path.exists() else b""


def _store(data: bytes, info: SerializationInfo) -> str:
    assert isinstance(info.context, Blobs)
    return info.context.put(data)


def _load(value: object, info: ValidationInfo) -> object:
    stored = isinstance(value, str) and isinstance(info.context, Blobs)
    return info.context.get(value) if stored and info.context else value


Blob = Annotated[bytes, PlainSerializer(_store, when_used="json"), BeforeValidator(_load)]
"""Bytes that the journal writes as the name of their file."""
