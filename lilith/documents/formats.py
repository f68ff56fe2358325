"""Choosing and calling the reader for a file. Each reader is imported when first needed."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from lilith.documents import file_types
from lilith.documents.document import (
    LOCKED,
    MAX_FILE_BYTES,
    OCR_SECONDS,
    Allowance,
    Document,
    UnreadableError,
    cause_of,
)
from lilith.documents.file_types import text_in
from lilith.documents.ocr import read_picture

if TYPE_CHECKING:
    from lilith.documents.archives import Member

QUICK_BYTES = 500_000
BINARY_SUFFIXES = ("pdf", "docx", "pptx", "xlsx", "xls", "doc", "ppt", "ods", "odt", "epub", "zip")
OPEN_DOCUMENT = b"application/vnd.oasis.opendocument."
REFUSALS = {
    "locked": LOCKED,
    "ole": "it is damaged, or an old Office file of a kind that is not read; save it as PDF",
}
SCRIPT_OR_COMMENT = re.compile("<script|<!--", re.IGNORECASE)


def read(
    data: bytes,
    name: str,
    *,
    content_type: str = "",
    url: str = "",
    opening: bool = False,
    ocr_seconds: float = OCR_SECONDS,
) -> Document:
    """Read a file of any format. This blocks: from async code, use `lilith.documents.worker`.

    With `opening`, a long workbook is read only as far as a first look needs.
    """
    allowance = Allowance(ocr_seconds=ocr_seconds)
    document = read_within(allowance, data, name, content_type, url, opening=opening)
    return replace(document, gaps=tuple(dict.fromkeys(allowance.gaps)))


def read_within(
    allowance: Allowance,
    data: bytes,
    name: str,
    content_type: str = "",
    url: str = "",
    *,
    opening: bool = False,
) -> Document:
    """Read a file, counting what it unpacks against `allowance`.

    Archives and mails call this for each file in them, so that all share one set of limits.
    """
    require_size(len(data))
    try:
        kind = file_types.binary_kind(data)
        if kind == "zip":
            document = _read_package(data, name, allowance, opening)
            if document:
                return document
        if kind:
            return _read_binary(kind, data, name, allowance)
        media = file_types.media_type(data, name)
        if media.startswith("image/"):
            return read_picture(data, allowance)
        if media:
            raise UnreadableError(_why_not_text(media))
        if file_types.is_mail(data, name, content_type):
            return _read_mail(data, name, allowance)
        return _read_text(data, name, content_type, url)
    except UnreadableError:
        raise
    except Exception as error:
        raise UnreadableError(cause_of(error)) from error


def extract(data: bytes, path: str) -> bytes:
    """Return the file at `path` in an archive or a mail. The path may lead through further ones."""
    return _extract(data, path, Allowance())


def require_size(size: int) -> None:
    """Raise UnreadableError if a file of this many bytes is too large to read."""
    if size > MAX_FILE_BYTES:
        limit = MAX_FILE_BYTES // 2**20
        raise UnreadableError(f"it is over the limit of {limit} MB; read it in parts with code")


def is_quick(data: bytes, name: str, content_type: str = "") -> bool:
    """Return whether `read` will run no slow parser, and so needs no process of its own."""
    if len(data) > QUICK_BYTES or file_types.binary_kind(data) or file_types.media_type(data):
        return False
    if file_types.is_mail(data, name, content_type):
        return False
    return _kind_by_start(data, name, content_type) in ("text", "json")


def _extract(data: bytes, path: str, allowance: Allowance) -> bytes:
    from lilith.documents import archives

    kind = file_types.binary_kind(data)
    if kind in archives.COMPRESSORS:
        data = archives.decompress(kind, data, allowance)
    members = _contained_files(data, allowance)
    with allowance.nested():
        for member in reversed(members):  # of two with one name, the later counts
            if path == member.name:
                return member.read()
            if path.startswith(f"{member.name}/"):
                return _extract(member.read(), path[len(member.name) + 1 :], allowance)
    raise UnreadableError(f"the archive has no file {path}; read the archive for its list")


def _contained_files(data: bytes, allowance: Allowance) -> list["Member"]:
    """Return an archive's files or a mail's attachments. Raise UnreadableError for other data."""
    kind = file_types.binary_kind(data)
    if kind in ("zip", "tar"):
        from lilith.documents.archives import archive_members

        return archive_members(data, allowance)
    if kind == "outlook" or file_types.is_mailbox(data) or file_types.starts_like_mail(data):
        from lilith.documents.mail import files_in_mail

        return files_in_mail(data)
    raise UnreadableError("the file that should hold it is not an archive or a mail")


def _kind_by_start(data: bytes, name: str, content_type: str) -> str:
    """Return the kind of a text file, decoding only its start."""
    start = text_in(data[: file_types.HEAD_BYTES * 4], content_type)
    return file_types.text_kind(start, name, content_type)


def _read_binary(kind: str, data: bytes, name: str, allowance: Allowance) -> Document:
    """Read a file of a kind that `file_types.binary_kind` has recognised."""
    if kind == "pdf":
        from lilith.documents.pdf.reader import read_pdf

        return read_pdf(data, allowance=allowance)
    if kind in REFUSALS:
        raise UnreadableError(REFUSALS[kind])
    if kind in ("doc", "ppt", "rtf", "xls"):
        return _read_old_office(kind, data, allowance)
    if kind == "outlook":
        return _read_mail(data, name, allowance)
    if kind == "parquet":
        from lilith.documents.sheets.delimited import read_parquet

        return read_parquet(data)
    from lilith.documents import archives

    if kind in archives.COMPRESSORS:
        inner = archives.decompress(kind, data, allowance)
        if file_types.binary_kind(inner) in ("tar", "zip"):
            return read_within(allowance, inner, name)
        with allowance.nested():
            return read_within(allowance, inner, re.sub(r"(?i)\.(gz|bz2|xz)$", "", name))
    return archives.read_archive(data, name, allowance, read_within)


def _read_package(data: bytes, name: str, allowance: Allowance, opening: bool) -> Document | None:
    """Read a zip that is one document, such as a .docx. Return None for an ordinary archive."""
    from lilith.documents.office.blocks import package_properties, with_properties
    from lilith.documents.office.pictures import with_picture_text
    from lilith.documents.zip_package import Package

    package = Package(data)
    main = package.main_part() if "[Content_Types].xml" in package else ""
    stated = package.read("mimetype").strip() if "mimetype" in package else b""
    if not (main or stated.startswith(OPEN_DOCUMENT) or "META-INF/container.xml" in package):
        return None
    allowance.spend(len(package.members), package.size)
    if main.endswith(".bin"):
        raise UnreadableError("it is a binary workbook (.xlsb); save it as .xlsx")
    if main.startswith("word/"):
        from lilith.documents.office.docx import read_docx

        document = read_docx(package)
    elif main.startswith("ppt/"):
        from lilith.documents.office.pptx import read_pptx

        document = read_pptx(package)
    elif main.startswith("xl/"):
        from lilith.documents.sheets.xlsx import read_xlsx

        document = read_xlsx(data, opening=opening)
    elif stated.startswith(OPEN_DOCUMENT + b"spreadsheet"):
        from lilith.documents.sheets.ods import read_ods

        document = read_ods(data)
    elif stated.startswith(OPEN_DOCUMENT):
        from lilith.documents.office.odf import read_odf

        document = read_odf(package)
    else:
        from lilith.documents.archives import read_epub

        return None if main else read_epub(package)
    document = with_picture_text(document, package, allowance)
    return with_properties(document, package_properties(package), name)


def _read_old_office(kind: str, data: bytes, allowance: Allowance) -> Document:
    """Read a .doc, .ppt, .xls or .rtf file."""
    from lilith.documents.office.blocks import compound_properties, with_properties

    if kind == "xls":
        from lilith.documents.sheets.xls import read_xls

        return with_properties(read_xls(data), compound_properties(data))
    from lilith.documents.office.legacy import read_doc, read_ppt, read_rtf

    if kind == "rtf":
        return read_rtf(data, allowance)
    document = read_doc(data, allowance) if kind == "doc" else read_ppt(data, allowance)
    return with_properties(document, compound_properties(data))


def _read_mail(data: bytes, name: str, allowance: Allowance) -> Document:
    from lilith.documents.mail import read_mail

    return read_mail(data, name, allowance, read_within)


def _why_not_text(media: str) -> str:
    """Return why a media type is not read as text, and which tool to use for it."""
    match media.partition("/")[0]:
        case "audio":
            return f"it is audio ({media}); use transcribe_audio"
        case "video":
            return (
                f"it is a video ({media}); use transcribe_audio, "
                "or inspect_visual_content with times for frames"
            )
    return f"it is binary data ({media}), not text or a known document; try run_python"


def _read_text(data: bytes, name: str, content_type: str, url: str) -> Document:
    """Decode a text file and parse it, with a remark if its name promises a binary format."""
    if len(data) > QUICK_BYTES and _kind_by_start(data, name, content_type) == "table":
        from lilith.documents.sheets.delimited import require_cells

        require_cells(data)
    text = text_in(data, content_type)
    if not text.strip():
        return Document("[The file is empty.]")
    document = _parse_text(file_types.text_kind(text, name, content_type), text, url)
    suffix = file_types.suffix_of(name)
    if suffix in BINARY_SUFFIXES:
        remark = f"[Despite its name, this is text or a web page, not a real .{suffix} file.]\n"
        overview = document.overview and remark + document.overview
        return Document(remark + document.text, overview, document.tables)
    return document


def _parse_text(kind: str, text: str, url: str) -> Document:
    """Parse text of a kind that `file_types.text_kind` names. Only web pages are trimmed."""
    match kind:
        case "html" if url:
            from lilith.documents.html.page import read_html

            return read_html(text, url)
        case "html":
            from lilith.documents.html.markdown import html_to_markdown

            shown = html_to_markdown(text)
            remark = "\n[Its scripts and comments are left out; run_python can read the source.]"
            if not shown:
                return Document(text)
            if SCRIPT_OR_COMMENT.search(text):
                shown += remark
            return Document(shown)
        case "table":
            from lilith.documents.sheets.delimited import read_delimited

            return read_delimited(text)
        case "json":
            from lilith.documents.data_formats import read_json

            return read_json(text)
        case "notebook":
            from lilith.documents.data_formats import read_notebook

            return read_notebook(text)
        case "xml":
            from lilith.documents.data_formats import read_xml

            return read_xml(text, url)
    return Document(text)
