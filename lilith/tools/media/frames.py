"""The tool that takes stills from a video."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import BeforeValidator

from lilith.core.errors import ToolError
from lilith.core.tool import Output, tool
from lilith.tools.loading import as_image, in_worker, is_received, load, save_made
from lilith.tools.media import youtube_client as client
from lilith.tools.media.decoder import read_frames
from lilith.tools.media.times import clock, read_times
from lilith.tools.services import Ctx

MAX_FRAMES = 8

# The schema asks for text, but a list is taken too.
Times = Annotated[
    str, BeforeValidator(lambda v: "; ".join(map(str, v)) if isinstance(v, list) else v)
]


class LastVideo(dict[str, bytes]):
    """The video last downloaded for a question: one look at it tends to lead to another."""


@tool(read_only=True, timeout=300)
async def youtube_frame_at(ctx: Ctx, video: str, times: Times) -> Output:
    """Save and show stills of a YouTube link or a workspace video.

    Args:
        times: Such as "1:05" or "0:10, 0:20".
    """
    seconds = list(dict.fromkeys(read_times(times)))
    if not 1 <= len(seconds) <= MAX_FRAMES:
        raise ToolError(f"Give from 1 to {MAX_FRAMES} times, such as 1:05.")
    if youtube := _youtube_id(ctx, video):
        data, stem, received = await _downloaded(ctx, youtube), youtube, True
    else:
        data, stem = await load(ctx.workspace, video), PurePosixPath(video).stem
        received = await is_received(ctx.workspace, video)
    pictures = await in_worker(video, read_frames, data, seconds)
    lines = [client.UNDATED] if youtube and ctx.services.as_of else []
    for time, png in zip(map(clock, seconds), pictures, strict=True):
        path = await save_made(
            ctx.workspace, "frames", f"{stem}-{time}.png", png, received=received
        )
        lines.append(f"The frame at {time} is saved as {path}")
    if not ctx.services.sees_images:
        return Output("\n".join([*lines, "To look at one, use inspect_visual_content."]))
    images = [await as_image(video, png) for png in pictures]
    return Output("\n".join([*lines, "Shown here in that order."]), images=tuple(images))


def _youtube_id(ctx: Ctx, video: str) -> str | None:
    """None for a workspace file, whose name may well look like an id."""
    if "://" not in video and ctx.workspace.resolve(video).exists():
        return None
    if not (found := client.video_id(video)) and "://" in video:
        raise ToolError(f"{video!r} is no YouTube video. Download it, and give the file's path.")
    return found


async def _downloaded(ctx: Ctx, video: str) -> bytes:
    last = ctx.services.question.get(LastVideo)
    if video not in last:
        data, _ = await client.download(video, "video")
        last.clear()
        last[video] = data
    return last[video]
