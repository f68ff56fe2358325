"""Getting media: YouTube's captions and streams, and the bytes behind any path or URL.

The YouTube libraries connect without the address guard, so they are given only a video's id.
"""

import logging
import re
import tempfile
import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from lilith.core.errors import ServiceError, ToolError
from lilith.core.network import NetworkSettingError, blocking_transport_for, custom_ca, proxy_for
from lilith.tools.http.client import fetch
from lilith.tools.loading import is_received, load
from lilith.tools.media.speech import Transcript, stoppable
from lilith.tools.services import Ctx

MAX_DOWNLOAD_MB = 200
SOCKET_SECONDS = 20
BLOCKED = (
    "YouTube is blocking requests from this network address, and trying again will not help. "
    "Search the web for a transcript or description of the video."
)
UNDATED = "[Not dated: this is the video as it is today.]"
_FITS = f"[filesize<?{MAX_DOWNLOAD_MB}M][filesize_approx<?{MAX_DOWNLOAD_MB}M]"
# One stream each: joining sound and picture would need the ffmpeg program.
_FORMATS = {"audio": f"ba{_FITS}/wa/w", "video": f"bv*[height<=?1080]{_FITS}/wv*"}
_ID = r"([A-Za-z0-9_-]{11})"
_LINK = re.compile(
    r"(?:https?://)?(?:(?:www|m|music)\.)?(?:youtu\.be/|youtube(?:-nocookie)?\.com/"
    rf"(?:(?:shorts|embed|live|v)/|watch/?\?(?:[^#]*&)?v=)){_ID}(?:[/?&#].*)?",
    re.IGNORECASE | re.ASCII,
)
_BLOCK = re.compile(r"not a bot|HTTP Error 4(?:03|29)|rate-limited|captcha", re.IGNORECASE)
_OUTAGE = re.compile(r"Unable to download (?:webpage|API page)|HTTP Error 5", re.IGNORECASE)

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())  # or yt-dlp's complaints would reach the terminal


@dataclass(frozen=True)
class Media:
    """The bytes of a picture or recording, and where they came from."""

    data: bytes = field(repr=False)
    stem: str  # for the names of files made from it
    is_received: bool  # it came from outside the model, so what it holds may be cited


def video_id(text: str) -> str | None:
    """Return the id in a YouTube link or a bare id, or None for other text."""
    found = re.fullmatch(_ID, text.strip()) or _LINK.fullmatch(text.strip())
    return found[1] if found else None


def watch_url(video: str) -> str:
    return f"https://www.youtube.com/watch?v={video}"


def captions(video: str, language: str) -> Transcript:
    """Return a video's best captions, or raise a ToolError that says why not. This blocks."""
    import youtube_transcript_api as api

    try:
        with _session(watch_url(video)) as session:
            tracks = list(api.YouTubeTranscriptApi(http_client=session).list(video))
            track = _best(tracks, language)
            lines = [(line.start, line.text) for line in track.fetch() if line.text.strip()]
    except (api.RequestBlocked, api.PoTokenRequired) as error:
        raise ServiceError("YouTube blocked the request for captions.") from error
    except api.TranscriptsDisabled as error:
        raise ToolError("The video has no captions.") from error
    except Exception as error:  # a changed page fails in the library with any exception
        raise ToolError(f"The captions could not be read ({type(error).__name__}).") from error
    if not lines:
        raise ToolError("The captions are empty.")
    maker = "made by machine" if track.is_generated else "written by a person"
    codes = " ".join(dict.fromkeys(each.language_code for each in tracks))
    return Transcript(f"Captions in {track.language_code}, {maker}. Languages: {codes}.", lines)


async def download(video: str, kind: Literal["audio", "video"]) -> tuple[bytes, str]:
    """Download a video's sound or picture, and return its bytes and a file name for them."""
    return await stoppable(partial(_download, video, _FORMATS[kind]))


def youtube_id(ctx: Ctx, source: str) -> str | None:
    """Return a source's YouTube id, or None. A workspace file wins over an id of the same name."""
    if "://" not in source and ctx.workspace.resolve(source).exists():
        return None
    return video_id(source)


def is_online(ctx: Ctx, source: str) -> bool:
    """Return whether a source is a URL or a YouTube id, rather than a workspace file."""
    return "://" in source or youtube_id(ctx, source) is not None


async def media_at(ctx: Ctx, source: str) -> Media:
    """Return the media at a YouTube link or id, another URL, or a workspace path."""
    if video := youtube_id(ctx, source):
        return Media(await _downloaded(ctx, video), video, is_received=True)
    if "://" in source:
        page = await fetch(ctx, source)
        return Media(page.data, PurePosixPath(page.name).stem, is_received=True)
    data = await load(ctx.workspace, source)
    return Media(data, PurePosixPath(source).stem, await is_received(ctx.workspace, source))


def _session(url: str) -> Any:
    """Return an httpx2 client, which has all that the library uses of a requests session."""
    import httpx2

    transport = blocking_transport_for(url)
    return httpx2.Client(transport=transport, timeout=SOCKET_SECONDS, follow_redirects=True)


def _best(tracks: list[Any], language: str) -> Any:
    """Choose a track: in the language asked for, else the one spoken, else English.

    The language of the automatic captions is the one spoken. Captions written by a person are
    preferred.
    """
    spoken = [track.language_code for track in tracks if track.is_generated]
    if len(spoken) != 1:
        spoken = []
    wanted = [_base(code) for code in (language, *spoken, "en")]

    def rank(track: Any) -> tuple[int, bool, bool]:
        code = track.language_code
        place = wanted.index(_base(code)) if _base(code) in wanted else len(wanted)
        return place, track.is_generated, code.lower() != language.lower()

    return min(tracks, key=rank)


def _base(code: str) -> str:
    return code.strip().lower().partition("-")[0]


def _download(video: str, formats: str, abandoned: threading.Event) -> tuple[bytes, str]:
    import yt_dlp

    def watch(progress: dict[str, Any]) -> None:
        size = progress.get("total_bytes") or progress.get("downloaded_bytes") or 0
        if abandoned.is_set() or size > MAX_DOWNLOAD_MB << 20:
            raise yt_dlp.utils.DownloadCancelled

    with tempfile.TemporaryDirectory() as folder:
        try:
            options = _options(folder, formats) | _route(watch_url(video))
            with yt_dlp.YoutubeDL(options | {"progress_hooks": [watch]}) as client:
                client.extract_info(watch_url(video), ie_key="Youtube")
        except NetworkSettingError as error:
            raise ServiceError(str(error)) from error
        except yt_dlp.utils.DownloadCancelled:
            raise ToolError(f"The video is over the limit of {MAX_DOWNLOAD_MB} MB.") from None
        except yt_dlp.utils.YoutubeDLError as error:
            raise _failure(str(error)) from error
        file = next(Path(folder).iterdir(), None)
        if not file:
            raise ToolError("The video is a live stream, which cannot be read until it has ended.")
        return file.read_bytes(), video + file.suffix


def _options(folder: str, formats: str) -> dict[str, Any]:
    from yt_dlp.utils import match_filter_func

    return {
        "format": formats,
        "paths": {"home": folder},
        "outtmpl": "stream.%(ext)s",
        "match_filter": match_filter_func("!is_live"),
        "js_runtimes": {"deno": {}, "node": {}},
        "socket_timeout": SOCKET_SECONDS,
        "retries": 2,
        "skip_unavailable_fragments": False,  # a gap would shift every later time
        "fixup": "never",
        "logger": logger,
        "noprogress": True,
        "color": "never",
    }


def _route(url: str) -> dict[str, Any]:
    """Return yt-dlp's options for the user's proxy and certificates.

    An empty proxy means none. yt-dlp reads SSL_CERT_FILE only when certifi's bundle is off.
    """
    return {"proxy": proxy_for(url) or "", "compat_opts": ["no-certifi"] if custom_ca() else []}


def _failure(message: str) -> ToolError:
    """Convert yt-dlp's message to an error that tells the model what to do."""
    if _BLOCK.search(message):
        return ServiceError(BLOCKED)
    if _OUTAGE.search(message):
        return ServiceError("YouTube could not be reached. Try again later, or search the web.")
    if "format is not available" in message:
        return ServiceError(
            "YouTube offered no stream. The user may need to install Deno or Node, "
            "or to upgrade yt-dlp."
        )
    reason = re.sub(r"^ERROR: (?:\[\w+\] [\w-]+: )?", "", message).partition(" Use --")[0]
    return ToolError(f"YouTube did not give the video: {reason[:300]}")


class _LastVideo(dict[str, bytes]):
    """The video last downloaded for a question: one look at it tends to lead to another."""


async def _downloaded(ctx: Ctx, video: str) -> bytes:
    last = ctx.services.shared.get(_LastVideo)
    if video not in last:
        data, _ = await download(video, "video")
        last.clear()
        last[video] = data
    return last[video]
