import io
import random
import subprocess
import sys

import pytest
from PIL import Image

from lilith.documents import images
from lilith.documents.document import UnreadableError

RED, BLUE = (255, 0, 0), (0, 0, 255)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(prepared):
    image = Image.open(io.BytesIO(prepared[0]))
    assert image.get_format_mimetype() == prepared[1]
    return image


def halves(width=40, height=20):
    image = Image.new("RGB", (width, height), RED)
    image.paste(BLUE, (width // 2, 0, width, height))
    return image


def sideways(kind):
    exif = Image.Exif()
    exif[images.ORIENTATION] = 6
    return saved(halves(), kind, exif=exif)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_small_ordinary_image_is_left_alone(kind):
    data = saved(halves(), kind)
    assert images.prepare(data) == (data, f"image/{kind.lower()}")


@pytest.mark.parametrize("kind", ["GIF", "BMP", "TIFF", "WEBP", "AVIF"])
def test_other_formats_are_known_and_become_png(kind):
    data = saved(halves(), kind)
    image = opened(images.prepare(data))
    assert images.is_image(data[:64])
    assert (image.format, image.size) == ("PNG", (40, 20))
    assert image.getpixel((5, 5)) == pytest.approx(RED, abs=8)


@pytest.mark.parametrize("head", [b"", b"BMI,age\n22,40\n", b"%PDF-1.7\n\0", b"GIF89a is a format"])
def test_other_bytes_are_no_image(head):
    assert not images.is_image(head)


def test_telling_an_image_does_not_import_pillow():
    code = (
        "import sys; from lilith.documents.images import is_image; "
        "is_image(b'GIF89a\\0'); sys.exit('PIL' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_sideways_photograph_is_turned_once(kind):
    image = opened(images.prepare(sideways(kind)))
    assert image.size == (20, 40)
    assert image.getpixel((10, 5)) == pytest.approx(RED, abs=8)
    assert images.ORIENTATION not in image.getexif()


@pytest.mark.parametrize(("size", "scaled"), [((4000, 100), (2000, 50)), ((1, 9000), (1, 2000))])
def test_a_large_image_is_scaled(size, scaled):
    assert opened(images.prepare(saved(halves(*size), "JPEG"))).size == scaled


def test_noise_fits_the_byte_limit():
    noise = Image.frombytes("RGB", (2000, 2000), random.Random(0).randbytes(12_000_000))
    data, kind = images.prepare(saved(noise, "BMP"))
    assert len(data) <= images.MAX_BYTES
    assert kind == "image/jpeg"


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_ink_on_a_clear_ground_stays_visible(ink, ground):
    drawing = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    drawing.putpixel((1, 1), (ink, ink, ink, 255))
    image = opened(images.prepare(saved(drawing)))
    assert (image.getpixel((1, 1)), image.getpixel((5, 5))) == ((ink,) * 3, (ground,) * 3)


def test_sixteen_bits_keep_their_shades():
    scan = Image.new("I;16", (4, 4), 4000)
    scan.putpixel((0, 0), 1000)
    assert opened(images.prepare(saved(scan))).getpixel((0, 0)) == (63, 63, 63)


def test_cmyk_becomes_rgb():
    image = opened(images.prepare(saved(halves().convert("CMYK"), "JPEG")))
    assert image.getpixel((5, 5)) == pytest.approx(RED, abs=8)


@pytest.mark.parametrize("limit", ["lilith.documents.images", "PIL.Image"])
def test_a_bomb_is_refused(monkeypatch, limit):
    monkeypatch.setattr(f"{limit}.MAX_{'IMAGE_' * (limit == 'PIL.Image')}PIXELS", 100)
    with pytest.raises(UnreadableError, match="more pixels than the limit"):
        images.prepare(saved(halves()))


@pytest.mark.parametrize(
    "data", [b"", b"words", saved(halves(400, 400))[:200], saved(halves(), "EPS")], ids=len
)
def test_a_broken_file_is_refused(data):
    with pytest.raises(UnreadableError, match="damaged"):
        images.prepare(data)


@pytest.mark.parametrize("box", [(0, 0.5, 1, 1), (0, 20, 20, 40), (0, 20, 500, 500)])
def test_a_crop_is_of_the_upright_image_and_is_enlarged(box):
    image = opened(images.crop(sideways("PNG"), images.as_fractions(box, 20, 40)))
    assert image.getcolors() == [(768 * 768, BLUE)]


@pytest.mark.parametrize("box", [(50, 0, 60, 10), (30, 0, 10, 10), (-5, 0, 10, 10)])
def test_an_empty_crop_names_the_size(box):
    with pytest.raises(UnreadableError, match="40x20"):
        images.as_fractions(box, 40, 20)
