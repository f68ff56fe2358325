"""Describe a PDF page's annotations: form fields, comments, marked text and links."""

import ctypes
import io
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pypdfium2 import raw

from lilith.documents.pdf.glyphs import Box, Fragment

MARKINGS = {
    raw.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "Underlined",
    raw.FPDF_ANNOT_SQUIGGLY: "Underlined",
    raw.FPDF_ANNOT_STRIKEOUT: "Struck out",
}
DRAWINGS = {raw.FPDF_ANNOT_STAMP: "Stamp", raw.FPDF_ANNOT_INK: "Handwriting"}
TICK_FIELDS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
CHOICE_FIELDS = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
LABEL_CHARS = 60


@dataclass
class FormDefaults:
    """The full names of a form's fields that hold nothing but their default."""

    unfilled: set[str] = field(default_factory=set)  # with no value
    kept: set[str] = field(default_factory=set)  # with a value that equals it


def find_defaults(data: bytes) -> FormDefaults:
    """Return the names of the form fields that have a default and that nobody has changed.

    A field is `unfilled` if it has no value (V), and `kept` if its value equals its default (DV).
    PDFium gives the default in place of a missing value, so pypdf is used to tell them apart.
    If pypdf cannot read the file, the fields found up to then are returned.
    """
    import pypdf

    defaults = FormDefaults()
    with suppress(Exception):  # PDFium reads some damaged files that pypdf does not.
        for name, entries in (pypdf.PdfReader(io.BytesIO(data)).get_fields() or {}).items():
            stored = entries.indirect_reference.get_object()
            default = stored.get_inherited("/DV")
            value = stored.get_inherited("/V")
            if default and value is None:
                defaults.unfilled.add(" ".join(name.split()))
            elif default and value == default:
                defaults.kept.add(" ".join(name.split()))
    return defaults


def describe_annotations(
    page: Any, characters: Any, upright: list[Fragment], defaults: FormDefaults
) -> list[str]:
    """Return a line in brackets for each form field, link and comment on a page.

    `upright` is the page's unrotated text, in which the fields' labels are looked for.
    """
    descriptions = []
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        annotation = raw.FPDFPage_GetAnnot(page.raw, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET and page.pdf.formenv:
            descriptions.append(_field(page.pdf.formenv.raw, annotation, upright, defaults))
        elif kind == raw.FPDF_ANNOT_WIDGET:  # merging files often loses the form but not its fields
            content = _entry(annotation, b"V") or "(empty)"
            descriptions.append(f'Form field "{_entry(annotation, b"T")}": {content}')
        elif kind == raw.FPDF_ANNOT_LINK:
            descriptions.append(_link(page.pdf.raw, annotation, characters))
        elif kind != raw.FPDF_ANNOT_POPUP:  # a pop-up repeats its parent's text
            descriptions.append(_comment(kind, annotation, characters))
        raw.FPDFPage_CloseAnnot(annotation)
    return [f"[{text}]" for text in descriptions if text]


def struck_areas(page: Any) -> list[Box]:
    """Return the upright boxes that a page's StrikeOut annotations cover."""
    areas = []
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        annotation = raw.FPDFPage_GetAnnot(page.raw, index)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for left, bottom, right, top in _covered_areas(annotation):
                areas.append((left, -top, right, -bottom))
        raw.FPDFPage_CloseAnnot(annotation)
    return areas


def _field(form: Any, annotation: Any, upright: list[Fragment], defaults: FormDefaults) -> str:
    """Describe a form field by its name, label and value, or return "" for a push button."""
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
        return ""
    full_name = _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation) or full_name
    content = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
    if full_name in defaults.unfilled:
        content = ""
    if kind in TICK_FIELDS:
        content = (
            f"ticked ({content})" if raw.FPDFAnnot_IsChecked(form, annotation) else "not ticked"
        )
    elif kind in CHOICE_FIELDS:
        options = []
        chosen = []
        for index in range(raw.FPDFAnnot_GetOptionCount(form, annotation)):
            option = _string(raw.FPDFAnnot_GetOptionLabel, form, annotation, index)
            options.append(option)
            if raw.FPDFAnnot_IsOptionSelected(form, annotation, index):
                chosen.append(option)
        content = f"{', '.join(chosen) or content or '(empty)'} (choices: {', '.join(options)})"
    if kind not in TICK_FIELDS and full_name in defaults.kept:
        content += " (the same as the form's default)"
    label = _nearby_label(annotation, upright, follows=kind in TICK_FIELDS)
    beside = f' beside "{label}"' if label and label != name else ""
    return f'Form field "{name}"{beside}: {content or "(empty)"}'


def _nearby_label(annotation: Any, upright: list[Fragment], follows: bool) -> str:
    """Return the nearest text on a field's line, since its own name is often like "Text7".

    With `follows`, text after the field is preferred, as for a check box.
    """
    box = _rect(annotation)
    before = []
    after = []
    for fragment in upright:
        if not box.bottom <= -fragment.y <= box.top:
            continue
        if fragment.left < box.left:
            before.append(fragment)
        else:
            after.append(fragment)
    if follows and after:
        return min(after, key=lambda text: text.left).text[:LABEL_CHARS]
    if before:
        return max(before, key=lambda text: text.left).text[-LABEL_CHARS:]
    return ""


def _link(pdf: Any, annotation: Any, characters: Any) -> str:
    """Describe a link's text and address, or return "" if it leads within the file."""
    action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(annotation))
    size = raw.FPDFAction_GetURIPath(pdf, action, None, 0) if action else 0
    if not size:  # a jump within the file
        return ""
    address = ctypes.create_string_buffer(size)
    raw.FPDFAction_GetURIPath(pdf, action, address, size)
    return (
        f'Link "{_covered_text(annotation, characters)}": {address.value.decode(errors="replace")}'
    )


def _comment(kind: int, annotation: Any, characters: Any) -> str:
    """Describe a comment, marking or drawing, with its author and what it says."""
    said = _entry(annotation, b"Contents")
    author = _entry(annotation, b"T")
    if kind in MARKINGS:
        what = f'{MARKINGS[kind]} "{_covered_text(annotation, characters)}"'
    elif kind in DRAWINGS:
        what = f"{DRAWINGS[kind]} (render the page to see it)"
    elif said:
        what = "Comment"
    else:
        return ""
    if author:
        what += f" by {author}"
    if said:
        what += f": {said}"
    return what


def _covered_text(annotation: Any, characters: Any) -> str:
    """Return the page's text that lies under an annotation."""
    words = " ".join(characters.get_text_bounded(*area) for area in _covered_areas(annotation))
    return " ".join(words.replace("\x02", "-").split())


def _covered_areas(annotation: Any) -> list[tuple[float, float, float, float]]:
    """Return the left, bottom, right and top of each area that an annotation marks."""
    boxes = []
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        quad = raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    whole = _rect(annotation)
    return boxes or [(whole.left, whole.bottom, whole.right, whole.top)]


def _rect(annotation: Any) -> Any:
    """Return an annotation's rectangle, with its bottom below its top."""
    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, box)
    box.bottom, box.top = sorted((box.bottom, box.top))
    return box


def _entry(annotation: Any, key: bytes) -> str:
    """Return a string from an annotation's dictionary."""
    return _string(raw.FPDFAnnot_GetStringValue, annotation, key)


def _string(getter: Any, *args: Any) -> str:
    """Call a PDFium function that gives a string: once for its size, then for its UTF-16."""
    size = getter(*args, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*args, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
