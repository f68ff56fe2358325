"""The tool that gives the speech of any recording."""

from dataclasses import replace
from functools import partial

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, tool
from lilith.tools.media import youtube_client as client
from lilith.tools.media.sources import is_online, media_at, youtube_id
from lilith.tools.media.speech import transcribe
from lilith.tools.media.times import read_time
from lilith.tools.media.youtube import transcript_of
from lilith.tools.paging import page
from lilith.tools.services import Ctx


@tool(read_only=True, timeout=600)
async def transcribe_audio(
    ctx: Ctx, path: str, start: str = "", end: str = "", language: str = "", query: str = ""
) -> Output:
    """The speech of audio or video, with timestamps.

    Args:
        path: Workspace path, URL or YouTube link.
        start: Such as "1:30".
        language: Such as "en"; else detected.
        query: Keywords; returns only the best passages.
    """
    first, last = read_time(start) or 0, read_time(end) or float("inf")
    if last <= first:
        raise ToolError(f"end ({end}) must come after start ({start}).")
    if video := youtube_id(ctx, path):
        transcript = (await transcript_of(ctx, video, language)).between(first, last)
        sources = [transcript.source(name) for name in sorted({path, client.watch_url(video)})]
    else:
        media = await media_at(ctx, path)
        settings = ctx.services.settings
        transcript = await transcribe(settings, path, media.data, language, first, last)
        sources = [transcript.source(path)] if media.is_received else []
    if ctx.services.as_of and is_online(ctx, path):
        transcript = replace(transcript, heading=f"{transcript.heading} {client.UNDATED}")
    room = ctx.services.page_chars
    if query.strip():
        words = await ctx.filter.apply(transcript.text)
        found = await in_thread(partial(page, words, max_chars=room, query=query))
        ctx.filter.exempt(found)
        return Output(found, sources=tuple(sources))
    if ctx.filter.is_active:  # the dispatcher filters all of it, and then cuts it
        return Output(transcript.text, sources=tuple(sources))
    return Output(transcript.opening(room), transcript.text, tuple(sources))
