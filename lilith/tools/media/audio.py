"""The tool that gives the speech of any recording."""

from dataclasses import replace
from functools import partial

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, tool
from lilith.core.workspace import SCRATCH
from lilith.tools.http.cache import cached
from lilith.tools.loading import save_made
from lilith.tools.media import youtube as client
from lilith.tools.media.decoder import read_time
from lilith.tools.media.speech import Transcript, transcribe
from lilith.tools.media.youtube import is_online, media_at, youtube_id
from lilith.tools.paging import page
from lilith.tools.services import Ctx

# MERGED youtube: The tool that gives a YouTube video's words.


class Transcripts(dict[tuple[str, str], Transcript]):
    """Kept for a question, so that paging fetches and transcribes nothing again."""


@tool(read_only=True, timeout=600)
async def youtube_transcript(
    ctx: Ctx, url: str, language: str = "", query: str = "", offset: int = 0
) -> Output:
    """A YouTube video's words with timestamps, from its captions or else its sound.

    Args:
        query: Keywords; returns only the best passages.
    """
    if not (video := client.video_id(url)):
        raise ToolError(
            f"{url!r} is not a YouTube video's link or id. For another recording, "
            "use transcribe_audio."
        )
    transcript, name = await transcript_of(ctx, video, language), client.watch_url(video)
    words = await ctx.filter.apply(transcript.text)
    show = partial(page, words, offset=offset, max_chars=ctx.services.page_chars)
    text = await in_thread(partial(show, query=query))
    undated = f"\n{client.UNDATED}" if ctx.services.as_of else ""
    ctx.filter.exempt(text, words)
    whole = text if query.strip() else words
    return Output(f"Source: {name}{undated}\n{text}", whole, (transcript.source(name),))


async def transcript_of(ctx: Ctx, video: str, language: str) -> Transcript:
    known = ctx.services.shared.get(Transcripts)
    if (video, language) not in known:
        get = partial(_transcript, ctx, video, language)
        known[video, language] = await cached(ctx, ("youtube", video, language), Transcript, get)
    return known[video, language]


async def _transcript(ctx: Ctx, video: str, language: str) -> Transcript:
    try:
        return await in_thread(partial(client.captions, video, language))
    except ToolError as error:
        no_captions = str(error)
    try:
        data, name = await client.download(video, "audio")
        path = await save_made(ctx.workspace, SCRATCH, name, data, received=True)
        # The language asked for is that of the captions, and need not be the one spoken.
        heard = await transcribe(ctx.services.settings, path, data, language="")
    except ToolError as error:
        raise type(error)(f"{no_captions} Its sound was tried instead. {error}") from error
    return Transcript(f"{no_captions} {heard.heading}", heard.lines)


# MERGED audio: The tool that gives the speech of any recording.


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
