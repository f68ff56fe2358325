import time
from types import SimpleNamespace

import pytest

from lilith.tools.media import speech
from tests.support.recordings import second_of


@pytest.fixture
def whisper(monkeypatch):
    """Stands in for the speech model: it hears "second N" in each second of a test recording."""
    record = SimpleNamespace(loaded=[], segments=0, delay=0)

    def segments(samples):
        for start in range(round(len(samples) / 16_000)):
            time.sleep(record.delay)
            record.segments += 1
            second = second_of(samples[start * 16_000 : (start + 1) * 16_000])
            word = SimpleNamespace(start=start, end=start + 1, word=f" second {second}")
            yield SimpleNamespace(end=word.end, words=[word])

    def transcribe(samples, language, **options):
        return segments(samples), SimpleNamespace(language=language or "en")

    def load(name, **options):
        record.loaded.append(name)
        return SimpleNamespace(supported_languages=["en", "fr"], transcribe=transcribe)

    monkeypatch.setattr("faster_whisper.WhisperModel", load)
    monkeypatch.setattr(speech, "_models", {})
    return record
