"""Decoding a recording's sound and frames with PyAV, and parsing and writing times in it.

Call `read_sound` and `read_frames` in a worker process.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from lilith.core.errors import ToolError
from lilith.documents.document import UnreadableError

if TYPE_CHECKING:
    from av import AudioFrame, VideoFrame
    from av.container import InputContainer


_NUMBER = r"\d{1,6}(?:\.\d+)?"
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]?\d(?:\.\d+)?)(?![\d:])")
_UNITS = re.compile(
    rf"(?=\d)(?:({_NUMBER}) ?h(?:ours?|rs?)?(?:,? and |,? )?)?"
    rf"(?:({_NUMBER}) ?m(?:inutes?|ins?)?(?:,? and |,? )?)?"
    # Seconds need no unit in "90" or "1m30", but "1m, 30" is two times.
    rf"(?:({_NUMBER}) ?s(?:econds?|ecs?)?|(?<![h ])({_NUMBER}))?(?<![, ])(?![\w:.])"
)
_GAP = re.compile(r"^(?:[ ,;]|and\b|t=|pt)+")
_SUBTITLE_COMMA = re.compile(r"(?<=:\d\d:\d\d),(?=\d{3}\b)")

SAMPLE_RATE = 16_000
SAMPLE_BYTES = 2
# FFmpeg also reads playlists and scripts, which make it open whatever they name.
SELF_CONTAINED = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,gif,matroska,mov,mp3,"
    "mpeg,mpegts,mxf,ogg,rm,w64,wav,wv",
    "protocol_whitelist": "none",
}
SEEK_MARGINS = (0, 10, float("inf"))  # seconds: in a file with no index, a seek can land late


def read_times(text: str) -> list[float]:
    """Return the seconds of each time in a text such as "1:05, 90; 2m30s"."""
    rest = _SUBTITLE_COMMA.sub(".", " ".join(text.lower().split()))
    times = []
    while rest := _GAP.sub("", rest):
        found = _CLOCK.match(rest) or _UNITS.match(rest)
        if not found:
            raise ToolError(f"Cannot read the time {text!r}. Write it as 1:05, 65 or 1m5s.")
        parts = zip(found.groups(), (3600, 60, 1, 1), strict=False)
        times.append(sum(float(part or 0) * unit for part, unit in parts))
        rest = rest[found.end() :]
    return times


def read_time(text: str) -> float | None:
    """Return the seconds of the one time in a text, or None if the text is empty."""
    times = read_times(text)
    if len(times) > 1:
        raise ToolError(f"{text!r} is several times. Give one, such as 1:05.")
    return times[0] if times else None


def clock(seconds: float) -> str:
    """Format seconds as a clock time, such as 0:07, 1:02:03 or 0:07.25."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{head}:{milliseconds / 1000:06.3f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Sound:
    """A stretch of decoded audio, and where it starts in its recording."""

    samples: bytes  # mono, 16 bits
    start: float
    goes_on: bool  # whether the recording does, after these samples

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / SAMPLE_BYTES / SAMPLE_RATE


def read_sound(data: bytes, start: float, end: float) -> Sound:
    """Decode a recording's sound from `start` to `end`, in seconds."""
    with _opened(data) as container:
        frames = _audio_frames(container, start)
        first = next(frames, None)
        if first is None:
            raise UnreadableError(f"it has no sound from {clock(start)} on{_length(container)}")
        begins = (first.time or 0) - _origin(container)
        skip, stop = (_bytes_in(time - begins) for time in (start, end))
        samples = bytearray()
        for frame in _resampled(chain([first], frames)):
            samples += frame.to_ndarray().tobytes()
            if len(samples) > stop:
                break
    return Sound(bytes(samples[skip:stop]), max(start, begins), len(samples) > stop)


def read_frames(data: bytes, times: list[float]) -> list[bytes]:
    """Return what is on the screen at each time, as a PNG."""
    return [_frame_at(data, time) for time in times]


@contextmanager
def _opened(data: bytes) -> Iterator["InputContainer"]:
    """Open a recording from its bytes, refusing formats that refer to other files."""
    import av

    try:
        container = av.open(
            io.BytesIO(data), "r", container_options=SELF_CONTAINED, metadata_errors="ignore"
        )
    except (av.FFmpegError, OSError) as error:
        raise UnreadableError(
            "it is damaged, or no audio or video file (a playlist is not followed)"
        ) from error
    with container:
        yield container


def _origin(container: "InputContainer") -> float:
    """Return the timestamp that a player shows as 0:00."""
    return (container.start_time or 0) / 1e6


def _length(container: "InputContainer") -> str:
    """Return the end of an error message that gives the recording's length, if it is known."""
    if container.duration:
        return f": it is {clock(round(container.duration / 1e6, 1))} long"
    return ""


def _bytes_in(seconds: float) -> int:
    return max(0, round(seconds * SAMPLE_RATE)) * SAMPLE_BYTES


def _decoded(packets: Iterator[Any]) -> Iterator[Any]:
    """Yield the packets' frames, skipping damaged packets as a player does."""
    import av

    for packet in packets:
        with suppress(av.InvalidDataError):
            yield from packet.decode()


def _audio_frames(container: "InputContainer", start: float) -> Iterator["AudioFrame"]:
    """Yield the frames of the first sound track that end after `start`."""
    if not container.streams.audio:
        raise UnreadableError("it has no sound track")
    start += _origin(container)
    packets = container.demux(container.streams.audio[0])
    # A second's lead, since a packet can depend on those before it.
    near = (p for p in packets if p.pts is None or p.pts * (p.time_base or 0) > start - 1)
    for frame in _decoded(near):
        if frame.time is None or frame.time + frame.samples / frame.rate > start:
            yield frame


def _resampled(frames: Iterator["AudioFrame"]) -> Iterator["AudioFrame"]:
    """Yield the frames as 16-bit mono at SAMPLE_RATE, even if their format changes midway."""
    import av

    for _, alike in groupby(frames, lambda f: (f.format.name, f.layout.name, f.rate)):
        resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
        for frame in chain(alike, [None]):
            yield from resampler.resample(frame)


def _frame_at(data: bytes, time: float) -> bytes:
    """Return the frame at a time as a PNG, seeking further back if a seek lands too late."""
    for margin in SEEK_MARGINS:
        with _opened(data) as container:
            stream = _video_stream(container)
            wanted = _origin(container) + time
            if container.duration and time > container.duration / 1e6:
                break
            seeks = time > margin
            if seeks:
                container.seek(int((wanted - margin) / stream.time_base), stream=stream)
            shown, following = _around(_decoded(container.demux(stream)), wanted)
            if shown and not (following or container.duration) and wanted > shown.time + 1:
                break
            if not shown and not seeks:  # the time lies before the first frame
                shown = following
            if shown:
                return _png(shown, float(stream.sample_aspect_ratio or 1))
    with _opened(data) as container:
        raise UnreadableError(f"it has no picture at {clock(time)}{_length(container)}")


def _video_stream(container: "InputContainer") -> Any:
    for stream in container.streams.video:
        if not stream.disposition & stream.disposition.attached_pic:  # an album's cover
            return stream
    raise UnreadableError("it has no video track; for its sound, use transcribe_audio")


def _around(
    frames: Iterator["VideoFrame"], time: float
) -> tuple["VideoFrame | None", "VideoFrame | None"]:
    """Return the last frame that starts by this time, and the next one."""
    shown = None
    for frame in frames:
        if (frame.time or 0) > time + 0.001:  # some containers round to milliseconds
            return shown, frame
        shown = frame
    return shown, None


def _png(frame: "VideoFrame", pixel_width: float) -> bytes:
    """Encode a frame as an upright PNG with square pixels."""
    from PIL import Image

    pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * pixel_width))
    file = io.BytesIO()
    Image.fromarray(pixels).rotate(frame.rotation, expand=True).save(file, "PNG")
    return file.getvalue()
