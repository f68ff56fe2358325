"""Real recordings, encoded on the spot, whose content tells the time."""

import io
from functools import cache

import av
import numpy
from PIL import Image

FPS = 5
RATE = 48_000


@cache
def recording(kind="mp4", video="libx264", audio="aac", seconds=6, rotation=0, **options):
    """Frame n has the grey level 8n, and the tone in second n has the amplitude (n + 1) / 10."""
    file = io.BytesIO()
    with av.open(file, "w", format=kind, options=options) as container:
        pictures = video and container.add_stream(video, rate=FPS, width=64, height=48, gop_size=10)
        sound = audio and container.add_stream(audio, rate=RATE, layout="mono")
        if rotation:
            pictures.set_display_rotation(rotation)
        for number in range(seconds * FPS if video else 0):
            pixels = numpy.full((48, 64, 3), 8 * number, "uint8")
            pixels[:16, :16] = (255, 0, 0)
            container.mux(pictures.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        for second in range(seconds if audio else 0):
            tone = numpy.sin(numpy.arange(RATE) * 2 * numpy.pi * 440 / RATE) * (second + 1) / 10
            frame = av.AudioFrame.from_ndarray(tone[None].astype("float32"), "flt", "mono")
            frame.rate, frame.pts = RATE, second * RATE
            container.mux(sound.encode(frame))
        for stream in container.streams:
            container.mux(stream.encode())
    return file.getvalue()


def frame_number(png):
    return round(Image.open(io.BytesIO(png)).getpixel((40, 40))[1] / 8)


def second_of(samples):
    """Which second of a recording some samples, scaled to 1, come from."""
    return round(float(numpy.std(samples)) * 2**0.5 * 10) - 1
