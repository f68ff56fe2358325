"""Pictures in the form that models take: upright, opaque, not too large, and JPEG or PNG."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lilith.documents import file_types
from lilith.documents.document import UnreadableError, cause_of

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 80_000_000
MAX_EDGE = 2000  # what Anthropic allows once a request holds over 20 images
MAX_BYTES = 3_500_000  # under 5 MB as base64
MIN_CROP_EDGE = 768  # a smaller crop is enlarged: models see in patches, and miss detail in one
KEPT_FORMATS = {"JPEG": "image/jpeg", "PNG": "image/png"}
ORIENTATION = 0x0112

Box = tuple[float, float, float, float]  # left, top, right, bottom


def is_image(head: bytes) -> bool:
    return file_types.media_type(head).startswith("image/")


def count_pages(data: bytes) -> int:
    with _opened(data) as image:
        return _page_count(image)


def pixels(data: bytes, page: int = 1) -> "Image":
    """A page of the picture, upright and in RGB."""
    with _opened(data, page) as image:
        return _plain(image)


def prepare(data: bytes, page: int = 1) -> tuple[bytes, str]:
    """A page of the picture as a model takes it, and its media type. This blocks."""
    with _opened(data, page) as image:
        if len(data) <= MAX_BYTES and _is_ordinary(image):
            image.load()  # a file that is cut short fails here, not at the provider
            return data, KEPT_FORMATS[image.format or ""]
        image.draft(None, (MAX_EDGE, MAX_EDGE))
        return _encode(_plain(image), photograph=image.format in ("JPEG", "MPO", "HEIF"))


def crop(data: bytes, box: Box, page: int = 1) -> tuple[bytes, str]:
    """Like `prepare`, for a part of the upright picture: in pixels, or in fractions of 1."""
    with _opened(data, page) as image:
        from PIL import Image, ImageOps

        whole = _plain(image)
        part = whole.crop(_edges(box, *whole.size))
        if max(part.size) < MIN_CROP_EDGE:
            part = ImageOps.scale(part, MIN_CROP_EDGE / max(part.size), Image.Resampling.LANCZOS)
        return _encode(part, photograph=False)


def _edges(box: Box, width: int, height: int) -> tuple[int, int, int, int]:
    across, down = (width, height) if max(box) <= 1 else (1, 1)
    left, top = round(box[0] * across), round(box[1] * down)
    right, bottom = min(round(box[2] * across), width), min(round(box[3] * down), height)
    if not (0 <= left < right and 0 <= top < bottom):
        raise UnreadableError(
            f"the crop holds none of its {width}x{height} pixels; give left, top, right, bottom"
        )
    return left, top, right, bottom


@contextmanager
def _opened(data: bytes, page: int = 1) -> Iterator["Image"]:
    from PIL import Image, UnidentifiedImageError

    too_large = f"it has more pixels than the limit of {MAX_PIXELS:,}"
    try:
        with _open(data) as image:
            if page != 1:
                if not 1 <= page <= (count := _page_count(image)):
                    raise UnreadableError(f"it has no page {page}: its last page is {count}")
                image.seek(page - 1)
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableError(too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadableError(too_large) from error
    except UnidentifiedImageError as error:
        raise UnreadableError(
            "it is damaged, or not in a known image format (such as PNG, JPEG, GIF, TIFF or HEIC)"
        ) from error
    except Exception as error:
        raise UnreadableError(cause_of(error)) from error


def _open(data: bytes) -> "Image":
    from PIL import Image

    if file_types.media_type(data) == "image/heic":
        from pillow_heif import HeifImageFile

        # Registering the plugin would change what Pillow opens for the whole process.
        return HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]
    Image.init()
    # Pillow reads EPS by running Ghostscript on it, and PostScript is a program.
    return Image.open(io.BytesIO(data), formats=[name for name in Image.ID if name != "EPS"])


def _page_count(image: "Image") -> int:
    """The frames of other formats are an animation, a burst or previews."""
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def _is_ordinary(image: "Image") -> bool:
    return (
        image.format in KEPT_FORMATS
        and max(image.size) <= MAX_EDGE
        and image.mode in ("RGB", "L", "P", "1")
        and not image.has_transparency_data
        and not getattr(image, "is_animated", False)
        and image.getexif().get(ORIENTATION, 1) == 1
    )


def _plain(image: "Image") -> "Image":
    """Upright, opaque and RGB."""
    from PIL import ImageOps

    across, down = map(float, image.info.get("dpi", (0, 0)))
    ImageOps.exif_transpose(image, in_place=True)
    if image.format == "TIFF" and down and 1.5 < across / down < 2.5:  # a fax has tall pixels
        image = image.resize((image.width, round(image.height * across / down)))
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    return _flattened(image) if image.has_transparency_data else image.convert("RGB")


def _eight_bits(image: "Image") -> "Image":
    """Pillow's own conversion clips at 255, which turns a 16-bit scan white."""
    import numpy
    from PIL import Image

    values = numpy.nan_to_num(numpy.asarray(image, dtype="float32"))
    low = min(values.min(), 0)
    return Image.fromarray(((values - low) * (255 / (values.max() - low or 1))).astype("uint8"))


def _flattened(image: "Image") -> "Image":
    """On white, unless what is drawn is itself nearly white."""
    from PIL import Image, ImageStat

    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    pale = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 200
    ground = Image.new("RGB", image.size, "black" if pale else "white")
    ground.paste(image, mask=alpha)
    return ground


def _encode(image: "Image", *, photograph: bool) -> tuple[bytes, str]:
    from PIL import Image

    image.thumbnail((MAX_EDGE, MAX_EDGE), Image.Resampling.LANCZOS)
    image.info.clear()
    choices = [("PNG", 0), ("JPEG", 90), ("JPEG", 70)]  # the last fits, even for pure noise
    for kind, quality in choices[1:] if photograph else choices:
        file = io.BytesIO()
        image.save(file, kind, quality=quality)
        if file.tell() <= MAX_BYTES:
            break
    return file.getvalue(), KEPT_FORMATS[kind]
