"""Text as xlsx stores it: in runs, with escapes of its own, and in a table that cells share."""

import re

from lilith.documents.sheets.looks import styled_runs
from lilith.documents.sheets.parsing import is_plain_xml, stream
from lilith.documents.sheets.xlsx_styles import Styles
from lilith.documents.xmltree import Element, find, find_all

ESCAPED_CHARACTER = re.compile("_x(00[0-9A-Fa-f]{2})_")
REFERENCE = re.compile(r"&(?:#([0-9]{1,7})|#x([0-9A-Fa-f]{1,6})|(amp|lt|gt|quot|apos));")
ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
ONE_RUN = re.compile(r'<si><t(?: xml:space="preserve"|)>([^<]*+)</t></si>')


class SharedStrings:
    def __init__(self, xml: bytes, styles: Styles) -> None:
        self.partly_styled: dict[str, str] = {}  # by index, as cells write it
        self.texts = _without_runs(xml) or cleaned(self._parse(xml, styles))

    def _parse(self, xml: bytes, styles: Styles) -> list[str]:
        texts: list[str] = []
        for _, item in stream(xml, "si") if xml else ():
            if len(item) > 1 and (looks := _styled_runs(item, styles)):
                self.partly_styled[str(len(texts))] = looks
            texts.append(string_of(item))
            item.clear()
        return texts


def string_of(item: Element) -> str:
    """A string's text, joined from its runs and without its phonetic guide."""
    if len(item) == 1 and not len(item[0]):
        return item[0].text or ""
    return "".join(piece.text or "" for piece in find_all(item, "t") + find_all(item, "r/t"))


def unescape(written: str) -> str:
    """What a parser makes of XML's text. HTML's rules differ, and would change some characters."""
    return REFERENCE.sub(_character, written.replace("\r\n", "\n").replace("\r", "\n"))


def unescaped(texts: list[str]) -> list[str]:
    """The text of cells that a pattern took from XML."""
    together = "".join(texts)
    return cleaned(list(map(unescape, texts)) if "&" in together or "\r" in together else texts)


def cleaned(texts: list[str]) -> list[str]:
    if "_x00" in "".join(texts):
        texts = [ESCAPED_CHARACTER.sub(lambda code: chr(int(code[1], 16)), text) for text in texts]
    return list(map(str.rstrip, texts))  # spaces in front are often an outline's indent


def _styled_runs(item: Element, styles: Styles) -> str:
    runs = find_all(item, "r")
    return styled_runs((string_of(run), styles.font(find(run, "rPr"))) for run in runs)


def _character(reference: re.Match[str]) -> str:
    decimal, hexadecimal, name = reference.groups()
    return ENTITIES[name] if name else chr(int(decimal) if decimal else int(hexadecimal, 16))


def _without_runs(xml: bytes) -> list[str]:
    """All the strings of the usual table, without a parser's cost; none of any other."""
    if not (b"<si>" in xml and is_plain_xml(xml)):
        return []
    texts = ONE_RUN.findall(xml.decode())
    return unescaped(texts) if len(texts) == xml.count(b"<si") + xml.count(b":si>") else []
