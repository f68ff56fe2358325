import io

import numpy
import pytest
from PIL import Image

from lilith.documents.document import UnreadableError
from lilith.tools.media.decoder import read_frames, read_sound
from tests.support.recordings import frame_number, recording, second_of
from tests.support.site import Site


@pytest.mark.parametrize(
    ("kind", "codec"),
    [("mp4", "libx264"), ("webm", "libvpx-vp9"), ("avi", "mpeg4"), ("mpegts", "libx264")],
)
def test_a_frame_is_the_one_on_screen(kind, codec):
    pictures = read_frames(recording(kind, codec, None), [3.3, 0, 2, 1.99, 5.9])
    assert [frame_number(png) for png in pictures] == [16, 0, 10, 9, 29]


@pytest.mark.parametrize(("rotation", "red"), [(90, (4, 60)), (-90, (44, 4))])
def test_a_phone_video_is_turned_upright(rotation, red):
    image = Image.open(io.BytesIO(read_frames(recording(rotation=rotation), [0])[0]))
    assert image.size == (48, 64)
    assert image.getpixel(red)[0] > 200


def test_a_time_past_the_end_names_the_length():
    with pytest.raises(UnreadableError, match="no picture at 0:07: it is 0:06 long"):
        read_frames(recording(), [7])
    with pytest.raises(UnreadableError, match="no sound from 1:00 on: it is 0:06 long"):
        read_sound(recording(), 60, 90)


def test_a_browser_recording_with_no_stated_length():
    data = recording("webm", "libvpx-vp9", None, live="1")
    assert frame_number(read_frames(data, [3])[0]) == 15
    with pytest.raises(UnreadableError, match="no picture at 1:00"):
        read_frames(data, [60])


@pytest.mark.parametrize(
    ("kind", "codec"),
    [
        ("mp3", "libmp3lame"),
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("ogg", "libopus"),
        ("mp4", "aac"),
        ("adts", "aac"),
        ("mpegts", "aac"),
    ],
)
def test_a_range_of_sound(kind, codec):
    data = recording(kind, None, codec)
    sound = read_sound(data, 3, 4)
    assert (sound.start, sound.end, sound.goes_on) == (3, 4, True)
    assert second_of(numpy.frombuffer(sound.samples, "int16") / 2**15) == 3
    whole = read_sound(data, 0, 100)
    assert (whole.end, whole.goes_on) == (pytest.approx(6, abs=0.1), False)


def test_a_missing_track_is_named():
    with pytest.raises(UnreadableError, match="no sound track"):
        read_sound(recording(audio=None), 0, 9)
    with pytest.raises(UnreadableError, match="no video track"):
        read_frames(recording(video=None), [0])


@pytest.mark.parametrize("data", [b"", b"words", recording()[:500]], ids=len)
def test_a_broken_file_is_refused(data):
    with pytest.raises(UnreadableError, match="damaged"):
        read_sound(data, 0, 9)


@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile private.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nprivate.ts\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{url}/a.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_nothing_else(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.ts").write_bytes(recording("mpegts"))
    with Site() as site, pytest.raises(UnreadableError, match="playlist is not followed"):
        read_frames(script.format(url=site.url).encode(), [0])
    assert site.hits == []
