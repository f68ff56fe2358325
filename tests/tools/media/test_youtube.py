"""YouTube's pages are faked. yt-dlp itself chooses a stream, and downloads it from loopback."""

import threading
from types import SimpleNamespace

import pytest
import youtube_transcript_api as api
from yt_dlp.extractor.youtube import YoutubeIE
from yt_dlp.utils import ExtractorError

from lilith.core.errors import ToolError
from lilith.tools.media import youtube as youtube_client
from lilith.tools.media.tools import transcribe_audio, youtube_frame_at, youtube_transcript
from tests.support.recordings import frame_number, recording
from tests.support.site import Page, Site
from tests.support.tools import Bench

ID = "aB3-dE6_gH9"
URL = f"https://www.youtube.com/watch?v={ID}"
TOOLS = (youtube_transcript, youtube_frame_at, transcribe_audio)


def track(code, *lines, generated=False):
    snippets = [SimpleNamespace(start=61.5 * n, text=line) for n, line in enumerate(lines)]
    return SimpleNamespace(language_code=code, is_generated=generated, fetch=lambda: snippets)


@pytest.fixture
def youtube(monkeypatch):
    def tracks(_, video):
        fake.asked.append(video)
        if isinstance(fake.tracks, Exception):
            raise fake.tracks
        return fake.tracks

    def extract(_, url):
        fake.asked.append(url)
        if fake.refusal:
            raise ExtractorError(fake.refusal, expected=True)
        formats = [
            {"url": f"{fake.url}/sound", "ext": "m4a", "vcodec": "none", "acodec": "aac"},
            {"url": f"{fake.url}/video", "ext": "mp4", "acodec": "none", "height": 720},
            {"url": f"{fake.url}/long", "acodec": "none", "height": 1080, "filesize": 10**9},
            {"url": f"{fake.url}/wide", "acodec": "none", "height": 2160},
        ]
        return {"id": ID, "title": "A title", "formats": formats, "is_live": fake.is_live}

    monkeypatch.setattr(api.YouTubeTranscriptApi, "list", tracks)
    monkeypatch.setattr(YoutubeIE, "extract", extract)
    with Site() as fake:
        fake.pages["/sound"] = Page(recording(video=None))
        fake.pages["/video"] = Page(recording(audio=None))
        fake.tracks, fake.refusal = api.TranscriptsDisabled(ID), None
        fake.asked, fake.is_live = [], False
        yield fake


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, *TOOLS, sees_images=True) as bench:
        yield bench


@pytest.mark.parametrize(
    "link",
    [
        f" {ID} ",
        f"{URL}&list=PL1&t=30s",
        f"youtu.be/{ID}?si=x",
        f"HTTPS://M.YouTube.com/watch?feature=share&v={ID}",
        f"https://youtube.com/shorts/{ID}",
        f"https://www.youtube-nocookie.com/embed/{ID}",
    ],
)
def test_the_id_in_a_link(link):
    assert youtube_client.video_id(link) == ID


@pytest.mark.parametrize(
    "link", ["{site}/watch?v={id}", "{site}/youtu.be/{id}", "https://youtu.be/{id}x", "ytsearch:x"]
)
async def test_nothing_but_an_id_reaches_the_libraries(bench, youtube, link):
    link = link.format(site=youtube.url, id=ID)
    assert "not a YouTube" in await bench.error("youtube_transcript", url=link)
    await bench.error("youtube_frame_at", video=link, times=1)
    assert youtube.asked == youtube.hits == []


async def test_captions_are_timed_and_quotable(bench, youtube):
    youtube.tracks = [track("en", "the first\nline", "and the next")]
    step = await bench.step("youtube_transcript", url=f"youtu.be/{ID}")
    assert "[0:00] the first line\n[1:01] and the next" in step.result.text
    assert step.sources == (URL,)
    assert b"[1:01] and the next" in bench.journal.blobs.get(step.texts)


@pytest.mark.parametrize(("language", "words"), [("", "bonjour"), ("en", "hi"), ("ja", "bonjour")])
async def test_a_persons_captions_in_the_spoken_language_come_first(
    bench, youtube, language, words
):
    youtube.tracks = [
        track("en-GB", "hi"),
        track("fr", "bon jour", generated=True),
        track("fr-CA", "bonjour"),
    ]
    assert (await bench.text("youtube_transcript", url=ID, language=language)).endswith(words)


async def test_long_captions_are_fetched_once_paged_and_searched(bench, youtube):
    youtube.tracks = [track("en", *["some ordinary words"] * 900, "a penguin")]
    assert "Go on with offset=" in await bench.text("youtube_transcript", url=ID)
    assert "[15:22:30] a penguin" in await bench.text("youtube_transcript", url=ID, query="penguin")
    assert youtube.asked == [ID]


async def test_without_captions_the_sound_is_transcribed(bench, youtube, whisper):
    text = await bench.text("youtube_transcript", url=ID)
    assert "The video has no captions." in text
    assert "[0:05] second 5" in text
    path = text.partition("Speech in ")[2].split()[0]
    assert "second 4" in await bench.text("transcribe_audio", path=path, start=4)
    assert youtube.hits == ["/sound"]


@pytest.mark.parametrize(
    ("refusal", "fate", "message"),
    [
        ("Sign in to confirm you’re not a bot. Use --cookies", "failure", "YouTube is blocking"),
        ("Unable to download API page: timed out", "failure", "could not be reached"),
        ("Private video. Use --cookies", "error", "the video: Private video.\n"),
    ],
)
async def test_a_refusal_is_said_plainly(bench, youtube, capfd, refusal, fate, message):
    youtube.tracks, youtube.refusal = api.IpBlocked(ID), refusal
    step = await bench.step("youtube_transcript", url=ID)
    assert step.fate == fate
    assert "YouTube blocked the request for captions" in step.result.text
    assert message in step.result.text
    assert capfd.readouterr() == ("", "")


async def test_frames_are_saved_and_shown_from_one_download(bench, youtube):
    step = await bench.step("youtube_frame_at", video=URL, times="0:01, 4s")
    assert [frame_number(image.data) for image in step.result.images] == [5, 20]
    await bench.text("youtube_frame_at", video=ID, times=[1, "0:02.5"])
    saved = bench.workspace.files()
    assert [frame_number(bench.workspace.read(path)) for path in saved] == [5, 12, 20]
    assert all(map(bench.workspace.is_received, saved))
    assert youtube.hits == ["/video"]


async def test_streams_that_cannot_be_had(bench, youtube, monkeypatch):
    monkeypatch.setattr(youtube_client, "MAX_DOWNLOAD_MB", 0)
    assert "over the limit" in await bench.error("youtube_frame_at", video=ID, times=1)
    youtube.pages["/video"] = Page(status=403)
    assert "YouTube is blocking" in await bench.error("youtube_frame_at", video=ID, times=1)
    youtube.is_live = True
    assert "live stream" in await bench.error("youtube_frame_at", video=ID, times=1)


def test_an_abandoned_download_stops(youtube):
    (abandoned := threading.Event()).set()
    with pytest.raises(ToolError):
        youtube_client._download(ID, "ba", abandoned)


async def test_a_workspace_video_for_a_model_that_cannot_see(tmp_path, youtube):
    with Bench(tmp_path, *TOOLS) as bench:
        bench.workspace.write(ID, recording())
        step = await bench.step("youtube_frame_at", video=ID, times=2)
        _, path = bench.workspace.files()
        assert f"{path}\nTo look at one, use inspect_visual_content" in step.result.text
        assert (step.result.images, youtube.asked) == ((), [])
        assert not bench.workspace.is_received(path)
        assert "1 to 8" in await bench.error("youtube_frame_at", video=ID, times=list(range(9)))


async def test_a_dated_run_is_told_that_a_video_is_todays(tmp_path, youtube):
    youtube.tracks = [track("en", "hello")]
    with Bench(tmp_path, *TOOLS, as_of="2020-01-01") as bench:
        assert "Not dated" in await bench.text("youtube_transcript", url=ID)
        assert "Not dated" in await bench.text("youtube_frame_at", video=ID, times=0)


async def test_the_one_tool_for_speech_takes_a_link_and_a_span(bench, youtube):
    youtube.tracks = [track("en", "one", "two", "three", "four")]
    step = await bench.step("transcribe_audio", path=URL, start="1:30", end="2:30")
    assert "\n[1:01] two\n[2:03] three\n" in step.result.text and step.sources == (URL,)
    assert "one" not in step.result.text and "four" not in step.result.text


async def test_long_captions_say_from_which_time_to_go_on(bench, youtube):
    youtube.tracks = [track("en", *(f"line {n} " + "la " * 1500 for n in range(4)))]
    first = await bench.text("transcribe_audio", path=URL)
    assert "line 1" in first and "line 2" not in first and 'start="2:03"' in first
    rest = await bench.text("transcribe_audio", path=URL, start="2:03")
    assert "line 1" not in rest and "line 2" in rest and "line 3" in rest
