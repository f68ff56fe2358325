"""The tool that transcribes a recording."""

from lilith.core.errors import ToolError
from lilith.core.tool import Output, tool
from lilith.tools.loading import is_received, load
from lilith.tools.media.speech import transcribe
from lilith.tools.media.times import read_time
from lilith.tools.services import Ctx


@tool(read_only=True, timeout=600)
async def transcribe_audio(
    ctx: Ctx, path: str, start: str = "", end: str = "", language: str = ""
) -> Output:
    """Transcribe a workspace audio or video file, with timestamps.

    Args:
        start: Such as "1:30".
        language: Such as "en"; else detected.
    """
    if "://" in path:
        raise ToolError("Give a workspace file: download it first, or use youtube_transcript.")
    first, last = read_time(start) or 0, read_time(end) or float("inf")
    if last <= first:
        raise ToolError(f"end ({end}) must come after start ({start}).")
    data = await load(ctx.workspace, path)
    transcript = await transcribe(ctx.services.settings, path, data, language, first, last)
    received = await is_received(ctx.workspace, path)
    return Output(transcript.text, sources=(transcript.source(path),) if received else ())
