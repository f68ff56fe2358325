"""Reading a reply's body within a size limit, which also holds after decompression."""

import gzip
import zlib
from io import BytesIO

import brotli
import httpx

from lilith.core.concurrency import in_thread


class BodyError(Exception):
    """A body that is too large or cannot be unpacked. The message completes "the reply …"."""


async def read_body(response: httpx.Response, limit: int) -> bytes:
    """httpx would inflate each chunk whole, however large it grows."""
    if response.request.method == "HEAD":
        return b""
    _require_size(int(response.headers.get("content-length", 0)), limit)
    received = BytesIO()
    async for chunk in response.aiter_raw():
        received.write(chunk)
        _require_size(received.tell(), limit)
    data = received.getvalue()
    encodings = response.headers.get_list("content-encoding", split_commas=True)
    return await in_thread(lambda: _unpack(data, encodings, limit)) if data and encodings else data


def _require_size(size: int, limit: int) -> None:
    if size > limit:
        raise BodyError(f"is over the limit of {limit / 2**20:.3g} MB")


def _unpack(data: bytes, encodings: list[str], limit: int) -> bytes:
    if len(encodings) > 2:
        raise BodyError("is compressed more than twice")
    for encoding in reversed(encodings):
        try:
            data = _inflate(data, encoding.lower(), limit + 1)
        except (OSError, EOFError, zlib.error, brotli.error) as error:
            raise BodyError(f"is not the whole {encoding} data that it claims to be") from error
        _require_size(len(data), limit)
    return data


def _inflate(data: bytes, encoding: str, room: int) -> bytes:
    if encoding in ("gzip", "x-gzip"):
        return gzip.GzipFile(fileobj=BytesIO(data)).read(room)
    if encoding == "deflate":
        has_header = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
        stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        plain, finished = stream.decompress(data, room), stream.eof
    elif encoding == "br":  # never asked for, but an archive replays what it once was sent
        decoder = brotli.Decompressor()
        plain, finished = decoder.process(data, output_buffer_limit=room), decoder.is_finished()
    elif encoding in ("zstd", "compress"):
        raise BodyError(f"is compressed with {encoding}, which was not asked for")
    else:
        return data  # such as "identity" or "UTF-8", which browsers ignore
    if not finished and len(plain) < room:
        raise EOFError
    return plain
