"""The web cache: a folder that keeps the final reply to each search and fetch for later runs.

`cache.json` holds the version, `entries/` one file for each request, and `blobs/` the bodies of
pages. The requests' spellings and the replies' fields are part of the format: a change to either
needs a new FORMAT. Every file appears whole and the first of a name stays, so writers need no lock.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from lilith.core.concurrency import in_thread
from lilith.core.errors import NewerFormatError, ToolError, UsageError
from lilith.core.files import Blobs, expanded
from lilith.core.journal import redact
from lilith.core.rate_limits import RateLimiter
from lilith.core.records import Event
from lilith.core.scope import digest
from lilith.tools.services import Ctx

FORMAT = 1
MARKER = "cache.json"

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_in_flight: WeakValueDictionary[Path, RateLimiter] = WeakValueDictionary()


async def cached(
    ctx: Ctx,
    request: Sequence[object],
    shape: type[T],
    get: Callable[[], Awaitable[T]],
    succeeded: Callable[[T], Awaitable[bool]] | None = None,
    *,
    is_empty: Callable[[T], bool] = lambda reply: False,
) -> T:
    """Return the cached reply to `request`, or call `get` and cache its reply if it succeeded.

    `request` is a kind's name and all that decides the reply. `get` fails by raising, or by giving
    what `succeeded` rejects. An empty reply is not kept either, as it may mean "come back later",
    and one that an earlier release kept is asked for again.
    """
    settings = ctx.services.settings
    folder = settings.options.web_cache
    if not folder:
        return await get()
    try:
        folder = await in_thread(partial(open_cache, folder))
    except UsageError as error:
        ctx.scope.warn(str(error))
        raise ToolError("The web cache cannot be used, so the web cannot be reached.") from error
    entry = CacheEntry(folder, request, shape, settings.secrets, is_empty)
    # Runs of one process that ask at the same moment wait for the first, and so pay once.
    async with _in_flight.setdefault(entry.path, RateLimiter()).turn(concurrency=1):
        kept = await in_thread(entry.read)
        if not kept:
            reply = await get()
            if is_empty(reply):
                return reply
            if succeeded and not await succeeded(reply):
                return reply
            kept = await _keep(ctx, entry, reply)
            if not kept:
                return reply
    ctx.scope.event("web", f"{entry.path.stem[:16]} {kept.digest}")
    return kept.reply


def web_used(events: Iterable[Event]) -> set[str]:
    """Return an id for each cached reply that a run used. Equal requests and replies share one."""
    return {event.text for event in events if event.kind == "web"}


def open_cache(path: Path) -> Path:
    """Return the cache's folder, creating it if needed. Raise UsageError if it is no cache."""
    folder = expanded(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if all(file.name.startswith(".") for file in folder.iterdir()):
            _create(folder / MARKER, json.dumps({"format": FORMAT}).encode())
        version = int(json.loads((folder / MARKER).read_bytes())["format"])
    except (FileNotFoundError, FileExistsError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is not a web cache. Name a new or empty folder.") from error
    except OSError as error:
        raise UsageError(f"Cannot use {path} as a web cache: {error.strerror}.") from error
    if version > FORMAT:
        raise NewerFormatError(
            f"The web cache {path} has format {version}, and this release reads {FORMAT}. "
            "Upgrade Lilith, or name another folder."
        )
    return folder


class CachedReply(NamedTuple, Generic[T]):
    """A reply from the cache, and the digest of its stored form."""

    reply: T
    digest: str


class CacheEntry(Generic[T]):
    """The file that holds the reply to one request. Its methods block."""

    def __init__(
        self,
        folder: Path,
        request: Sequence[object],
        shape: type[T],
        secrets: Sequence[str],
        is_empty: Callable[[T], bool] = lambda reply: False,
    ) -> None:
        self._request = to_jsonable_python(request)
        name = hashlib.sha256(json.dumps(self._request, sort_keys=True).encode()).hexdigest()
        self.path = folder / "entries" / f"{name}.json"
        self._bodies = _Bodies(folder / "blobs", secrets)
        self._shape = shape
        self._secrets = secrets
        self._is_empty = is_empty

    def read(self) -> CachedReply[T] | None:
        """Return the stored reply, or None. Remove a damaged or empty entry."""
        try:
            stored = json.loads(self.path.read_bytes())["reply"]
            reply = _adapter(self._shape).validate_python(stored, context=self._bodies)
            if self._is_empty(reply):
                raise ValueError("the reply is empty")
        except OSError:
            return None
        except (ValueError, LookupError, TypeError):
            with suppress(OSError):
                self.path.unlink()
            return None
        return CachedReply(reply, digest(stored))

    def write(self, reply: T) -> None:
        """Store a reply with its secrets redacted, unless another writer has stored one first."""
        record = {
            "request": self._request,
            "saved": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "reply": _adapter(self._shape).dump_python(reply, mode="json", context=self._bodies),
        }
        _create(self.path, f"{redact(json.dumps(record), self._secrets)}\n".encode())


async def _keep(ctx: Ctx, entry: CacheEntry[T], reply: T) -> CachedReply[T] | None:
    """Store a reply, and return what the cache then holds, which may be another writer's."""
    try:
        await in_thread(partial(entry.write, reply))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        ctx.scope.warn(f"The web cache could not keep a reply ({cause}): later runs will ask anew.")
    return await in_thread(entry.read)


class _Bodies(Blobs):
    """Stores page bodies with secrets redacted, and checks their hashes on reading."""

    def __init__(self, folder: Path, secrets: Sequence[str]) -> None:
        super().__init__(folder)
        self._secrets = secrets

    def put(self, data: bytes) -> str:
        data = redact(data.decode("latin-1"), self._secrets).encode("latin-1")
        name = hashlib.sha256(data).hexdigest()
        path = self.folder / name
        if path.exists() and path.read_bytes() != data:
            path.unlink(missing_ok=True)
        _create(path, data)
        return name

    def get(self, name: str) -> bytes:
        data = super().get(name)
        if hashlib.sha256(data).hexdigest() != name:
            raise ValueError("the body is missing or damaged")
        return data


def _create(path: Path, data: bytes) -> None:
    """Write a file unless it exists. Other writers may be on other machines."""
    path.parent.mkdir(exist_ok=True)
    part = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        part.write_bytes(data)
        try:
            os.link(part, path)
        except OSError:  # it exists, or this file system has no hard links
            if not path.exists():
                part.replace(path)
    finally:
        part.unlink(missing_ok=True)
