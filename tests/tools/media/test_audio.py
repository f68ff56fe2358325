import os
import re
import subprocess
import wave
import zipfile
from dataclasses import replace

import anyio
import pytest

from lilith.tools.media import speech
from lilith.tools.media.decoder import read_times
from lilith.tools.media.tools import transcribe_audio
from tests.support.recordings import recording
from tests.support.tools import Bench

REAL_MODEL = os.environ.get("LILITH_TEST_WHISPER")


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, transcribe_audio) as bench:
        bench.attach("talk.mp4", recording())
        yield bench


async def test_a_video_is_transcribed_and_the_model_is_loaded_once(bench, whisper):
    steps = [await bench.step("transcribe_audio", path="talk.mp4") for _ in range(2)]
    assert "[0:00] second 0\n[0:01] second 1" in steps[0].result.text
    assert steps[0].sources == ("talk.mp4",)
    assert b"[0:01] second 1" in bench.journal.blobs.get(steps[0].texts)
    assert whisper.loaded == ["base"]


async def test_a_range_keeps_the_recordings_own_times(bench, whisper):
    text = await bench.text("transcribe_audio", path="talk.mp4", start="0:03", end=5, language="FR")
    assert text.splitlines()[1:] == ["[0:03] second 3", "[0:04] second 4"]
    assert "(fr)" in text
    assert "There is more" not in text


@pytest.mark.parametrize(("limit", "value"), [("MAX_SOUND_SECONDS", 1), ("MAX_WORK_SECONDS", 0)])
async def test_a_long_recording_says_how_to_go_on(bench, whisper, monkeypatch, limit, value):
    monkeypatch.setattr(speech, limit, value)
    text = await bench.text("transcribe_audio", path="talk.mp4", start=2)
    assert text.endswith('with start="0:03".\n[0:02] second 2')


async def test_work_ends_with_the_call(bench, whisper):
    whisper.delay = 0.1
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: bench.step("transcribe_audio", path="talk.mp4"))
        while not whisper.segments:
            await anyio.sleep(0.01)
        group.cancel_scope.cancel()
    begun = whisper.segments
    await anyio.sleep(0.4)
    assert whisper.segments <= begun + 1


async def test_only_a_received_recording_is_a_source(bench, whisper, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/talk.mp4", recording())
    bench.attach("a.zip", (tmp_path / "a.zip").read_bytes())
    bench.workspace.write("own.mp4", recording(seconds=1))
    member = await bench.step("transcribe_audio", path="a.zip/in/talk.mp4")
    own = await bench.step("transcribe_audio", path="own.mp4")
    assert (member.sources, own.fate, own.sources) == (("a.zip/in/talk.mp4",), "ok", ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "none.mp3"}, "There is no file"),
        ({"start": 5, "end": 2}, "must come after"),
        ({"start": "1:00"}, "0:06 long"),
        ({"language": "Elvish"}, "It has: en fr"),
    ],
)
async def test_a_bad_call_does_not_count_against_the_tool(bench, whisper, arguments, message):
    step = await bench.step("transcribe_audio", **{"path": "talk.mp4", **arguments})
    assert step.fate == "error"
    assert message in step.result.text


def use_model(bench, folder):
    settings = bench.services.settings.model_copy(update={"whisper_model": str(folder)})
    bench.dispatcher.services = replace(bench.services, settings=settings)


async def test_a_model_that_cannot_be_had(bench, tmp_path):
    use_model(bench, tmp_path)
    step = await bench.step("transcribe_audio", path="talk.mp4")
    assert step.fate == "failure"
    assert "LILITH_WHISPER_MODEL" in step.result.text
    assert str(tmp_path) not in step.result.text


@pytest.mark.skipif(not REAL_MODEL, reason="LILITH_TEST_WHISPER names no model folder")
async def test_real_speech(bench, tmp_path):
    words = "Please read pages one hundred thirty two and two hundred forty five before Friday."
    subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "say.wav", words], check=True)
    with wave.open(str(tmp_path / "say.wav")) as said, wave.open(str(tmp_path / "b"), "w") as late:
        late.setparams(said.getparams())
        minute = said.readframes(said.getnframes()).ljust(2 * said.getframerate() * 60, b"\0")
        late.writeframes(minute * 2)
    bench.attach("twice.wav", (tmp_path / "b").read_bytes())
    use_model(bench, REAL_MODEL)
    text = await bench.text("transcribe_audio", path="twice.wav")
    times = read_times(" ".join(re.findall(r"\[(\S+)\] Please read", text)))
    assert times == pytest.approx([0, 60], abs=1), text
    text = await bench.text("transcribe_audio", path="twice.wav", start="0:40")
    assert re.search(r"\[(0:59|1:00)\] Please read pages 132,? and 245 before Friday", text), text
    assert "No speech" in await bench.text("transcribe_audio", path="twice.wav", start=20, end=50)
