"""What lies on top of a PDF page: form fields, comments, marked text and links."""

import ctypes
import io
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pypdfium2 import raw

from lilith.documents.pdf.glyphs import Fragment

# MERGED defaults: Which of a form's fields hold nothing but their default.
#
# PDFium gives a field's default (DV) in place of a missing value (V), with no way to tell the two
# apart. So pypdf looks at the fields, in those files that have a form.


@dataclass
class Defaults:
    """Full names of fields that have a default."""

    unfilled: set[str] = field(default_factory=set)  # with no value
    kept: set[str] = field(default_factory=set)  # with a value that equals it


def find_defaults(data: bytes) -> Defaults:
    import pypdf

    defaults = Defaults()
    with suppress(Exception):  # PDFium reads some damaged files that pypdf does not.
        for name, entries in (pypdf.PdfReader(io.BytesIO(data)).get_fields() or {}).items():
            stored = entries.indirect_reference.get_object()
            default, value = stored.get_inherited("/DV"), stored.get_inherited("/V")
            if default and value is None:
                defaults.unfilled.add(" ".join(name.split()))
            elif default and value == default:
                defaults.kept.add(" ".join(name.split()))
    return defaults


# MERGED annotations: What lies on top of a PDF page: form fields, comments, marked text and links.

MARKINGS = {
    raw.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "Underlined",
    raw.FPDF_ANNOT_SQUIGGLY: "Underlined",
    raw.FPDF_ANNOT_STRIKEOUT: "Struck out",
}
DRAWINGS = {raw.FPDF_ANNOT_STAMP: "Stamp", raw.FPDF_ANNOT_INK: "Handwriting"}
TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
LABEL_CHARS = 60


def describe_annotations(
    page: Any, characters: Any, upright: list[Fragment], defaults: Defaults
) -> list[str]:
    notes = []
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        note = raw.FPDFPage_GetAnnot(page.raw, index)
        kind = raw.FPDFAnnot_GetSubtype(note)
        if kind == raw.FPDF_ANNOT_WIDGET and page.pdf.formenv:
            notes.append(_field(page.pdf.formenv.raw, note, upright, defaults))
        elif kind == raw.FPDF_ANNOT_WIDGET:  # merging files often loses the form but not its fields
            notes.append(f'Form field "{_entry(note, b"T")}": {_entry(note, b"V") or "(empty)"}')
        elif kind == raw.FPDF_ANNOT_LINK:
            notes.append(_link(page.pdf.raw, note, characters))
        elif kind != raw.FPDF_ANNOT_POPUP:  # a pop-up repeats its parent's text
            notes.append(_comment(kind, note, characters))
        raw.FPDFPage_CloseAnnot(note)
    return [f"[{note}]" for note in notes if note]


def _field(form: Any, note: Any, upright: list[Fragment], defaults: Defaults) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, note)
    if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
        return ""
    full_name = _string(raw.FPDFAnnot_GetFormFieldName, form, note)
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, note) or full_name
    content = _string(raw.FPDFAnnot_GetFormFieldValue, form, note)
    if full_name in defaults.unfilled:
        content = ""
    if kind in TICKED:
        content = f"ticked ({content})" if raw.FPDFAnnot_IsChecked(form, note) else "not ticked"
    elif kind in CHOSEN:
        indexes = range(raw.FPDFAnnot_GetOptionCount(form, note))
        options = [_string(raw.FPDFAnnot_GetOptionLabel, form, note, n) for n in indexes]
        chosen = [options[n] for n in indexes if raw.FPDFAnnot_IsOptionSelected(form, note, n)]
        content = f"{', '.join(chosen) or content or '(empty)'} (choices: {', '.join(options)})"
    if kind not in TICKED and full_name in defaults.kept:
        content += " (the same as the form's default)"
    label = _label(note, upright, follows=kind in TICKED)
    beside = f' beside "{label}"' if label and label != name else ""
    return f'Form field "{name}"{beside}: {content or "(empty)"}'


def _label(note: Any, upright: list[Fragment], follows: bool) -> str:
    """The nearest text on a field's line, since fields' own names are often like "Text7"."""
    box = _rect(note)
    level = [text for text in upright if box.bottom <= -text.y <= box.top]
    before = [text for text in level if text.left < box.left]
    after = [text for text in level if text.left >= box.left]
    if follows and after:
        return min(after, key=lambda text: text.left).text[:LABEL_CHARS]
    return max(before, key=lambda text: text.left).text[-LABEL_CHARS:] if before else ""


def _link(pdf: Any, note: Any, characters: Any) -> str:
    action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(note))
    size = raw.FPDFAction_GetURIPath(pdf, action, None, 0) if action else 0
    if not size:  # a jump within the file
        return ""
    address = ctypes.create_string_buffer(size)
    raw.FPDFAction_GetURIPath(pdf, action, address, size)
    return f'Link "{_covered(note, characters)}": {address.value.decode(errors="replace")}'


def _comment(kind: int, note: Any, characters: Any) -> str:
    said, author = _entry(note, b"Contents"), _entry(note, b"T")
    if kind in MARKINGS:
        what = f'{MARKINGS[kind]} "{_covered(note, characters)}"'
    elif kind in DRAWINGS:
        what = f"{DRAWINGS[kind]} (render the page to see it)"
    elif said:
        what = "Comment"
    else:
        return ""
    return what + (f" by {author}" if author else "") + (f": {said}" if said else "")


def _covered(note: Any, characters: Any) -> str:
    boxes = []
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
        quad = raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetAttachmentPoints(note, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    whole = _rect(note)
    boxes = boxes or [(whole.left, whole.bottom, whole.right, whole.top)]
    words = " ".join(characters.get_text_bounded(*box) for box in boxes)
    return " ".join(words.replace("\x02", "-").split())


def _rect(note: Any) -> Any:
    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(note, box)
    box.bottom, box.top = sorted((box.bottom, box.top))
    return box


def _entry(note: Any, key: bytes) -> str:
    return _string(raw.FPDFAnnot_GetStringValue, note, key)


def _string(getter: Any, *args: Any) -> str:
    """PDFium gives a string's size on a first call and its UTF-16 on a second."""
    size = getter(*args, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*args, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
