"""The empty Word file that a briefing is written into: Lilith's own, or an office's template."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

import docx
from docx.document import Document
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml.ns import nsdecls, qn
from docx.oxml.parser import OxmlElement, parse_xml
from docx.parts.numbering import NumberingPart
from lxml import etree

from lilith.core.errors import UsageError
from lilith.core.files import expanded

Xml: TypeAlias = Any  # an element of a Word file; lxml has no type annotations

MAX_TEMPLATE_BYTES = 100 << 20  # unpacked
MAX_LIST_LEVEL = 8
INDENT = 360  # of a list's level, in twentieths of a point, as all lengths here

_STYLES = Path(__file__).with_name("templates") / "word_styles.xml"
_LIST_IDS = "w:abstractNum/@w:abstractNumId | w:num/@w:numId"
_DEFAULT_PAGE = {"w": 12240, "h": 15840}
_DEFAULT_MARGIN = 1440
# The parts that make a template's look. Any other belongs to its body, and goes with that.
_KEPT_PARTS = {"styles", "numbering", "settings", "fontTable", "theme", "customXml"}
_NOTE_PARTS = {"footnotes", "endnotes"}
_DESCRIPTIONS = (
    RELATIONSHIP_TYPE.THUMBNAIL,
    RELATIONSHIP_TYPE.EXTENDED_PROPERTIES,
    RELATIONSHIP_TYPE.CUSTOM_PROPERTIES,
)


def xml(tag: str, *children: Xml, **attributes: object) -> Xml:
    """Return a new element. A tag with no prefix is in Word's main namespace, `w`."""
    prefix, _, name = tag.rpartition(":")
    prefix = prefix or "w"
    element = OxmlElement(f"{prefix}:{name}")
    for key, value in attributes.items():
        element.set(qn(f"{prefix}:{key}"), str(value))
    element.extend(children)
    return element


@contextmanager
def refusing_bad_word_file(refusal: str) -> Iterator[None]:
    """Turn any failure to open a Word file into a UsageError that begins with `refusal`."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{refusal}: {error.strerror or error}.") from error
    except Exception as error:  # the errors of zipfile, lxml and python-docx have no common base
        raise UsageError(
            f"{refusal}: it is no .docx document, or is damaged or locked by a password. "
            "Open it in Word, and save it as a Word Document (.docx)."
        ) from error


def read_template(path: Path) -> bytes:
    """Return a template's content, or raise a UsageError if no briefing can be written into it."""
    path = expanded(path)
    refusal = f"Cannot use {path} as a template"
    if not path.is_file():
        raise UsageError(f"{refusal}: there is no such file.")
    with refusing_bad_word_file(refusal):
        with zipfile.ZipFile(path) as package:
            size = max(path.stat().st_size, sum(part.file_size for part in package.infolist()))
        if size <= MAX_TEMPLATE_BYTES:
            data = path.read_bytes()
            WordPackage(data).to_bytes()
            return data
    raise UsageError(f"{refusal}: it is over {MAX_TEMPLATE_BYTES >> 20} MB. Delete its body.")


class WordPackage:
    """A Word file with an empty body, and with every style that a briefing needs."""

    def __init__(self, template: bytes | None = None) -> None:
        self.document = docx.Document(io.BytesIO(template)) if template else _plain_document()
        self._section = _empty_body(self.document)
        self._numbering = _numbering_of(self.document)
        self._last_list = max(map(int, self._numbering.xpath(_LIST_IDS)), default=0)
        self.style_ids = _supply_styles(self.document.styles.element)
        """The file's own id of each style, by its id in word_styles.xml."""
        self.width, self.height = _text_area(self._section)

    def add(self, block: Xml) -> None:
        """Add a paragraph or a table at the end of the body."""
        self._section.addprevious(block)

    def new_list(self, level: int, start: int | None) -> int:
        """Define a list that counts from `start`, or has bullets if that is None. Return its id."""
        self._last_list += 1
        definition = xml("abstractNum", abstractNumId=self._last_list)
        for depth in range(level + 1):
            sign = "•–"[depth % 2] if start is None else f"%{depth + 1}."
            look = (
                xml("start", val=1 if start is None else start),
                xml("numFmt", val="bullet" if start is None else "decimal"),
                xml("lvlText", val=sign),
                xml("pPr", xml("ind", left=INDENT * (depth + 1), hanging=INDENT)),
            )
            definition.append(xml("lvl", *look, ilvl=depth))
        use = xml("num", xml("abstractNumId", val=self._last_list), numId=self._last_list)
        # Word wants all definitions before the first use.
        self._numbering.insert_element_before(definition, "w:num", "w:numIdMacAtCleanup")
        self._numbering.insert_element_before(use, "w:numIdMacAtCleanup")
        return self._last_list

    def to_bytes(self, title: str = "") -> bytes:
        """Return the file, with today's date and none of the template's description."""
        about = self.document.core_properties
        about.title = title[:255]
        about.author = about.last_modified_by = "Lilith"
        about.subject = about.comments = about.keywords = ""
        about.created = about.modified = datetime.now(UTC)
        about.revision = 1
        written = io.BytesIO()
        self.document.save(written)
        return written.getvalue()


def _plain_document() -> Document:
    """Return python-docx's empty document, with Lilith's margins and none of its own styles."""
    document = docx.Document()
    del document.styles.element[:]
    del _numbering_of(document)[:]
    for margins in document.element.body.iter(qn("w:pgMar")):
        for side in ("left", "right"):
            margins.set(qn(f"w:{side}"), str(_DEFAULT_MARGIN))
    for setting in document.settings.element.iter(qn("w:compatSetting")):
        if setting.get(qn("w:name")) == "compatibilityMode":
            setting.set(qn("w:val"), "15")  # or Word opens it as a file of an old version
    return document


def _empty_body(document: Document) -> Xml:
    """Delete the body, with its pictures, comments and notes. Return the page set-up that stays."""
    body = document.element.body
    section = body.get_or_add_sectPr()
    # A section with no header or footer of its own shows that of the one before it.
    for earlier in reversed(body.xpath(".//w:pPr/w:sectPr")):
        for reference in earlier.xpath("w:headerReference | w:footerReference"):
            own = {other.get(qn("w:type")) for other in section.findall(reference.tag)}
            if reference.get(qn("w:type")) not in own:
                section.insert(0, reference)
    body[:] = [section]

    used = set(section.xpath(".//@r:id"))
    for key, relation in list(document.part.rels.items()):
        kind = relation.reltype.rpartition("/")[2]
        if kind in _NOTE_PARTS:
            empty = _without_notes(relation.target_part)
            document.part.rels.add_relationship(relation.reltype, empty, key)
        elif kind not in _KEPT_PARTS and key not in used:
            del document.part.rels[key]
    package = document.part.package
    for key, relation in list(package.rels.items()):
        if relation.reltype in _DESCRIPTIONS:
            del package.rels[key]
    return section


def _without_notes(part: Part) -> Part:
    """Return the part for footnotes or endnotes with only its separators, which Word needs."""
    notes = parse_xml(part.blob)
    notes[:] = [note for note in notes if note.get(qn("w:type"), "normal") != "normal"]
    return Part(part.partname, part.content_type, etree.tostring(notes), part.package)


def _numbering_of(document: Document) -> Xml:
    """Return the definitions of the document's lists. Add that part if there is none."""
    try:
        document.part.part_related_by(RELATIONSHIP_TYPE.NUMBERING)
    except KeyError:
        empty = parse_xml(f"<w:numbering {nsdecls('w')}/>")
        name = PackURI("/word/numbering.xml")
        part = NumberingPart(name, CONTENT_TYPE.WML_NUMBERING, empty, document.part.package)
        document.part.relate_to(part, RELATIONSHIP_TYPE.NUMBERING)
    return document.part.numbering_part.element


def _supply_styles(styles: Xml) -> dict[str, str]:
    """Add those of Lilith's styles that are missing, and return the file's id for each.

    Styles are matched by name, since Word translates their ids into the user's language.
    """
    ours = parse_xml(_STYLES.read_bytes())
    if not len(styles):
        styles.append(ours.find(qn("w:docDefaults")))
    present = {_style_key(style): style.styleId for style in styles.findall(qn("w:style"))}
    taken = set(present.values())
    ids = {}
    missing = []
    for style in ours.findall(qn("w:style")):
        own_id = style.styleId
        if not present.get(_style_key(style)):
            style.styleId = f"Lilith{own_id}" if own_id in taken else own_id
            missing.append(style)
        ids[own_id] = present.get(_style_key(style)) or style.styleId
    for style in missing:
        for reference in style.xpath("w:basedOn | w:next"):
            reference.set(qn("w:val"), ids[reference.get(qn("w:val"))])
        styles.append(style)
    return ids


def _style_key(style: Xml) -> tuple[str, str]:
    return style.get(qn("w:type"), "paragraph"), (style.name_val or "").lower()


def _text_area(section: Xml) -> tuple[int, int]:
    """Return the width and the height that a column of text has on the page."""

    def length(value: Any, default: int) -> int:
        return default if value is None else abs(int(value.twips))

    sides = section.left_margin, section.right_margin
    ends = section.top_margin, section.bottom_margin
    width = length(section.page_width, _DEFAULT_PAGE["w"])
    width -= sum(length(margin, _DEFAULT_MARGIN) for margin in sides)
    height = length(section.page_height, _DEFAULT_PAGE["h"])
    height -= sum(length(margin, _DEFAULT_MARGIN) for margin in ends)
    columns = max([1, *map(int, section.xpath("w:cols/@w:num"))])
    width = (width - 2 * INDENT * (columns - 1)) // columns
    return max(width, _DEFAULT_MARGIN), max(height, _DEFAULT_MARGIN)
