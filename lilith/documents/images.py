"""Converting pictures to what models accept: upright, opaque, not too large, JPEG or PNG."""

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
    """Return whether a file that starts with these bytes is a picture."""
    return file_types.media_type(head).startswith("image/")


def count_pages(data: bytes) -> int:
    """Return the number of pages in a picture. Only a TIFF has more than one."""
    with _opened(data) as image:
        return _page_count(image)


def dimensions(data: bytes) -> tuple[int, int]:
    """Return a picture's width and height in pixels, without decoding it."""
    with _opened(data) as image:
        return image.size


def pixels(data: bytes, page: int = 1) -> "Image":
    """Return a page of the picture, upright and in RGB."""
    with _opened(data, page) as image:
        return _upright_rgb(image)


def prepare(data: bytes, page: int = 1) -> tuple[bytes, str]:
    """Return a page of the picture as a model accepts it, and its media type. This blocks."""
    with _opened(data, page) as image:
        if len(data) <= MAX_BYTES and _needs_no_conversion(image):
            image.load()  # a file that is cut short fails here, not at the provider
            return data, KEPT_FORMATS[image.format or ""]
        image.draft(None, (MAX_EDGE, MAX_EDGE))
        return _encode(_upright_rgb(image), photograph=image.format in ("JPEG", "MPO", "HEIF"))


def crop(data: bytes, box: Box, page: int = 1) -> tuple[bytes, str]:
    """Return a part of the upright picture as `prepare` does. `box` is in fractions."""
    with _opened(data, page) as image:
        from PIL import Image, ImageOps

        whole = _upright_rgb(image)
        left, top, right, bottom = (
            round(share * side) for share, side in zip(box, whole.size * 2, strict=True)
        )
        part = whole.crop((left, top, right, bottom))
        if max(part.size) < MIN_CROP_EDGE:
            part = ImageOps.scale(part, MIN_CROP_EDGE / max(part.size), Image.Resampling.LANCZOS)
        return _encode(part, photograph=False)


def as_fractions(box: Box, width: int, height: int) -> Box:
    """Return a crop box as fractions of a picture that was shown at this size.

    `box` is in pixels or fractions. Raise UnreadableError if it holds none of the picture.
    """
    across, down = (width, height) if max(box) <= 1 else (1, 1)
    left = round(box[0] * across)
    top = round(box[1] * down)
    right = min(round(box[2] * across), width)
    bottom = min(round(box[3] * down), height)
    if not (0 <= left < right and 0 <= top < bottom):
        raise UnreadableError(
            f"the crop holds none of its {width}x{height} pixels; give left, top, right, bottom"
        )
    return left / width, top / height, right / width, bottom / height


@contextmanager
def _opened(data: bytes, page: int = 1) -> Iterator["Image"]:
    """Open a picture at a page. Any failure, also inside the block, becomes an UnreadableError."""
    from PIL import Image, UnidentifiedImageError

    too_large = f"it has more pixels than the limit of {MAX_PIXELS:,}"
    try:
        with _open(data) as image:
            if page != 1:
                count = _page_count(image)
                if not 1 <= page <= count:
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
    """Open a picture in any format that Pillow reads, except EPS, or in HEIC."""
    from PIL import Image

    if file_types.media_type(data) == "image/heic":
        from pillow_heif import HeifImageFile

        # Registering the plugin would change what Pillow opens for the whole process.
        return HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]
    Image.init()
    # Pillow reads EPS by running Ghostscript on it, and PostScript is a program.
    return Image.open(io.BytesIO(data), formats=[name for name in Image.ID if name != "EPS"])


def _page_count(image: "Image") -> int:
    """Return a TIFF's number of frames, and otherwise 1.

    The frames of other formats are an animation, a burst or previews.
    """
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def _needs_no_conversion(image: "Image") -> bool:
    """Return whether a model accepts the picture as it is."""
    return (
        image.format in KEPT_FORMATS
        and max(image.size) <= MAX_EDGE
        and image.mode in ("RGB", "L", "P", "1")
        and not image.has_transparency_data
        and not getattr(image, "is_animated", False)
        and image.getexif().get(ORIENTATION, 1) == 1
    )


def _upright_rgb(image: "Image") -> "Image":
    """Return the picture upright, opaque and in RGB."""
    from PIL import ImageOps

    across, down = map(float, image.info.get("dpi", (0, 0)))
    ImageOps.exif_transpose(image, in_place=True)
    if image.format == "TIFF" and down and 1.5 < across / down < 2.5:  # a fax has tall pixels
        image = image.resize((image.width, round(image.height * across / down)))
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    return _flattened(image) if image.has_transparency_data else image.convert("RGB")


def _eight_bits(image: "Image") -> "Image":
    """Scale a picture with deeper samples to 8 bits.

    Pillow's own conversion clips at 255, which turns a 16-bit scan white.
    """
    import numpy
    from PIL import Image

    values = numpy.nan_to_num(numpy.asarray(image, dtype="float32"))
    low = min(values.min(), 0)
    scale = 255 / (values.max() - low or 1)
    return Image.fromarray(((values - low) * scale).astype("uint8"))


def _flattened(image: "Image") -> "Image":
    """Return a transparent picture on white, or on black if what is drawn is nearly white."""
    from PIL import Image, ImageStat

    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    pale = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 200
    ground = Image.new("RGB", image.size, "black" if pale else "white")
    ground.paste(image, mask=alpha)
    return ground


def _encode(image: "Image", *, photograph: bool) -> tuple[bytes, str]:
    """Return the picture in the best format that fits `MAX_BYTES`, and its media type."""
    from PIL import Image

    image.thumbnail((MAX_EDGE, MAX_EDGE), Image.Resampling.LANCZOS)
    image.info.clear()
    choices = [("PNG", 0), ("JPEG", 90), ("JPEG", 70)]  # the last fits, even for pure noise
    if photograph:
        del choices[0]
    for kind, quality in choices:
        file = io.BytesIO()
        image.save(file, kind, quality=quality)
        if file.tell() <= MAX_BYTES:
            break
    return file.getvalue(), KEPT_FORMATS[kind]
