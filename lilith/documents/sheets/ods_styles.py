"""An OpenDocument spreadsheet's styles, with what each inherits from its parents."""

import re

from lilith.documents.sheets.looks import Look, fill_look, font_look
from lilith.documents.xmltree import Element, attribute, find_all, tag

MAX_ANCESTORS = 20
COLOUR = re.compile("#([0-9A-Fa-f]{6})")


class Styles:
    def __init__(self) -> None:
        self._properties: dict[str, dict[str, str]] = {}
        self._parents: dict[str, str] = {}
        self._looks: dict[str, Look] = {}

    def add(self, holder: Element) -> None:
        for style in find_all(holder, ".//style"):
            if attribute(style, "family") not in ("table", "table-cell", "text"):
                continue
            name = attribute(style, "name")
            self._parents[name] = attribute(style, "parent-style-name")
            if alias := attribute(style, "display-name"):  # conditional formats use this one
                self._parents.setdefault(alias, name)
            self._properties[name] = {
                key.rpartition("}")[2]: setting
                for group in style
                if tag(group).endswith("-properties")
                for key, setting in group.items()
            }

    def hides_table(self, name: str) -> bool:
        return self._inherited(name).get("display") == "false"

    def look(self, name: str) -> Look:
        if name not in self._looks:
            self._looks[name] = _look(self._inherited(name))
        return self._looks[name]

    def _inherited(self, name: str) -> dict[str, str]:
        properties: dict[str, str] = {}
        for _ in range(MAX_ANCESTORS):
            properties = self._properties.get(name, {}) | properties
            name = self._parents.get(name, "")
        return properties


def _look(properties: dict[str, str]) -> Look:
    return fill_look(_colour(properties.get("background-color", ""))) + font_look(
        _colour(properties.get("color", "")),
        bold=properties.get("font-weight") in ("bold", "600", "700", "800", "900"),
        italic=properties.get("font-style") in ("italic", "oblique"),
        underline=properties.get("text-underline-style", "none") != "none",
        strike=properties.get("text-line-through-style", "none") != "none",
    )


def _colour(setting: str) -> str:
    return match[1] if (match := COLOUR.fullmatch(setting)) else ""
