"""Keeping the pictures that a cell shows in files, from which Lilith reads them."""

import os
import sys
from typing import Any

from lilith.sandbox.guest.limits import MAX_PICTURES, PICTURE_PATH

WORKSPACE = os.path.expandvars("$PWD")
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

count = 0  # of the pictures that this cell has shown, of which the first few are kept


def show(picture: Any, *_: object, **__: object) -> None:
    """Keep a matplotlib figure or a PIL image as it now stands, unless the cell has shown many."""
    global count
    if count >= MAX_PICTURES:
        count += 1
        return
    path = os.path.join(WORKSPACE, PICTURE_PATH.format(count))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        if _is_instance(picture, "matplotlib.figure", "Figure"):
            picture.savefig(file, format="png", bbox_inches="tight")
        elif picture.mode in PNG_MODES:
            picture.save(file, "PNG", exif=picture.getexif())
        else:
            picture.save(file, "TIFF")  # which also holds CMYK and deep samples
    count += 1


def is_picture(value: object) -> bool:
    """Return whether a value is a matplotlib figure or a PIL image."""
    is_figure = _is_instance(value, "matplotlib.figure", "Figure")
    return is_figure or _is_instance(value, "PIL.Image", "Image")


def _is_instance(value: object, module: str, name: str) -> bool:
    """Return whether a value is of a library's class, without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
