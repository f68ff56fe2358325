"""Colours and fonts in words, the same for every format."""

import colorsys
from bisect import bisect
from collections.abc import Iterable

Look = tuple[str, ...]  # telling traits, such as ("fill #FF0000 (red)", "bold")

HUES = {  # each name reaches up to this angle on the colour wheel
    14: "red",
    46: "orange",
    68: "yellow",
    165: "green",
    190: "cyan",
    255: "blue",
    295: "purple",
    315: "magenta",
    344: "pink",
    361: "red",
}
GREYS = {0.1: "black", 0.35: "dark grey", 0.72: "grey", 0.985: "light grey", 2: "white"}
OWN_NAMES = {
    "light red": "pink",
    "dark orange": "brown",
    "dark yellow": "olive",
    "dark cyan": "teal",
    "dark magenta": "purple",
}
FILL = "fill "


def colour(code: str) -> str:
    """`FF0000` as `#FF0000 (red)`."""
    return f"#{code.upper()} ({_name(code)})"


def tinted(code: str, tint: float) -> str:
    """A colour made lighter (up to 1) or darker (down to -1), as Excel's themes do it."""
    hue, light, saturation = _hls(code)
    light = light * (1 + tint) if tint < 0 else light + (1 - light) * tint
    channels = colorsys.hls_to_rgb(hue, min(max(light, 0), 1), saturation)
    return bytes(round(channel * 255) for channel in channels).hex().upper()


def fill_look(*codes: str, kind: str = "") -> Look:
    """A solid fill, or a pattern or gradient of several colours. An empty code is no colour."""
    colours = " and ".join(colour(code) for code in dict.fromkeys(codes) if code)
    if kind:
        return (f"{FILL}{colours or 'black'}, {kind}",)
    return (FILL + colours,) if colours else ()


def font_look(code: str, *, bold: bool, italic: bool, underline: bool, strike: bool) -> Look:
    flags = {"bold": bold, "italic": italic, "underlined": underline, "struck through": strike}
    ink = [f"font colour {colour(code)}"] if code and code != "000000" else []
    return (*ink, *(name for name, present in flags.items() if present))


def styled_runs(runs: Iterable[tuple[str, Look]]) -> str:
    """The pieces of one cell's text that have a look of their own."""
    return "; ".join(
        f'"{text.strip()}" {", ".join(look)}' for text, look in runs if look and text.strip()
    )


def _hls(code: str) -> tuple[float, float, float]:
    red, green, blue = (channel / 255 for channel in bytes.fromhex(code))
    return colorsys.rgb_to_hls(red, green, blue)


def _name(code: str) -> str:
    hue, light, saturation = _hls(code)
    if saturation < 0.12 or not 0.05 < light < 0.985:
        return list(GREYS.values())[bisect(list(GREYS), light)]
    name = list(HUES.values())[bisect(list(HUES), hue * 360)]
    if light > 0.75:
        name = f"light {name}"
    elif light < (0.35 if name == "orange" else 0.28):
        name = f"dark {name}"
    return OWN_NAMES.get(name, name)
