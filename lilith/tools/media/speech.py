"""Speech to text, by faster-whisper."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from lilith.core.concurrency import in_thread
from lilith.core.errors import ServiceError, ToolError
from lilith.core.files import expanded
from lilith.core.tool import Source
from lilith.settings import Settings
from lilith.tools.loading import in_worker
from lilith.tools.media.decoder import Sound, clock, read_sound

T = TypeVar("T")

MAX_SOUND_SECONDS = 1800
MAX_WORK_SECONDS = 420  # then what was heard is returned, rather than lost to a time-out
PAUSE_SECONDS = 2

_models: dict[str, Any] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Transcript:
    """Lines of speech with their start times, under a heading that says how they were made."""

    heading: str
    lines: Sequence[tuple[float, str]]  # when each starts, and its words

    @property
    def timed(self) -> str:
        """Return the lines as text, each after its time."""
        lines = (f"[{clock(int(start))}] {' '.join(words.split())}" for start, words in self.lines)
        return "\n".join(lines)

    @property
    def text(self) -> str:
        return f"{self.heading}\n{self.timed or '[No speech was heard.]'}"

    def between(self, first: float, last: float) -> "Transcript":
        """Return the transcript of the lines that are spoken between two times."""
        spans = pairwise([*(start for start, _ in self.lines), float("inf")])
        timed = zip(self.lines, spans, strict=True)
        lines = [line for line, (start, end) in timed if end > first and start < last]
        return replace(self, lines=lines)

    def opening(self, room: int) -> str:
        """Return the lines that fit in `room` characters, and the time from which to go on."""
        if len(self.timed) <= room or len(self.lines) < 2:
            return self.text
        fitting = max(self.timed[:room].count("\n"), 1)
        shown = replace(self, lines=self.lines[:fitting])
        following = self.lines[fitting][0]
        return f'{shown.text}\n[Go on with start="{clock(following)}", or use query.]'

    def source(self, name: str) -> Source:
        """Return the lines as a source, marked as speech unless a person wrote them down."""
        return Source(name, self.timed, is_speech="by machine" in self.heading)


async def stoppable(function: Callable[[threading.Event], T]) -> T:
    """Run a function in a thread, passing it an event that is set when the caller stops waiting."""
    abandoned = threading.Event()
    try:
        return await in_thread(partial(function, abandoned))
    finally:
        abandoned.set()


async def transcribe(
    settings: Settings,
    path: str,
    data: bytes,
    language: str,
    start: float = 0,
    end: float = float("inf"),
) -> Transcript:
    """Transcribe a recording from `start` to `end`. The heading says if it stopped early."""
    last = min(end, start + MAX_SOUND_SECONDS)
    sound = await in_worker(path, read_sound, data, start, last)
    heard = await stoppable(partial(_listen, settings, sound, language))
    heading = (
        f"Speech in {path} from {clock(start)} to {clock(round(heard.end, 1))} "
        f"({heard.language}), by machine: names and numbers may be misheard."
    )
    if heard.end < sound.end or (sound.goes_on and last < end):
        heading += f' There is more: call transcribe_audio with start="{clock(heard.end)}".'
    return Transcript(heading, heard.lines)


@dataclass(frozen=True)
class _Heard:
    lines: list[tuple[float, str]]
    language: str
    end: float


def _listen(settings: Settings, sound: Sound, language: str, abandoned: threading.Event) -> _Heard:
    """Run the speech model over a sound until it ends, time runs out or the caller gives up."""
    import numpy

    deadline = time.monotonic() + MAX_WORK_SECONDS
    model = _model(settings)
    code = language.strip().lower().replace("_", "-").partition("-")[0]
    if code and code not in model.supported_languages:
        known = " ".join(model.supported_languages)
        raise ToolError(f"The speech model has no language {language!r}. It has: {known}.")
    lines: list[tuple[float, str]] = []
    if abandoned.is_set():
        return _Heard(lines, code, sound.start)
    samples = numpy.frombuffer(sound.samples, "int16") / numpy.float32(2**15)
    # Without the voice filter, Whisper makes up words for silence and music. With it, a segment
    # can span a silence that was cut out, and only its words' own times are right.
    segments, about = model.transcribe(
        samples, language=code or None, vad_filter=True, word_timestamps=True
    )
    for segment in segments:  # lazy: the work is done here, half a minute of sound at a time
        lines += _lines(segment.words, sound.start)
        if abandoned.is_set() or time.monotonic() > deadline:
            return _Heard(lines, about.language, sound.start + segment.end)
    return _Heard(lines, about.language, sound.end)


def _lines(words: list[Any], offset: float) -> list[tuple[float, str]]:
    """Split a segment's words into timed lines at its pauses."""
    runs: list[list[Any]] = []
    for word in words:
        if not runs or word.start - runs[-1][-1].end > PAUSE_SECONDS:
            runs.append([])
        runs[-1].append(word)
    lines = []
    for run in runs:
        text = "".join(word.word for word in run)
        lines.append((offset + run[0].start, text.strip()))
    return lines


def _model(settings: Settings) -> Any:
    """Return the speech model, loading it on first use, or raise ServiceError."""
    name = settings.whisper_model
    with _loading:
        if name not in _models:
            try:
                from faster_whisper import WhisperModel

                _models[name] = WhisperModel(
                    str(expanded(name)),
                    device="cpu",  # "auto" picks a GPU even where CUDA's libraries are missing
                    compute_type="int8",
                    use_auth_token=settings.hf_token,
                )
            except Exception as error:  # the hub, the tokenizer and CTranslate2 share no base class
                raise ServiceError(
                    f"The speech model {Path(name).name!r} could not be loaded "
                    f"({type(error).__name__}). Its first use downloads it from huggingface.co. "
                    "The user can set LILITH_WHISPER_MODEL to a size, such as base, or to a folder "
                    "that holds a faster-whisper model."
                ) from error
        return _models[name]
