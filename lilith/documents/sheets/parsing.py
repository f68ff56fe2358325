"""Parsing a workbook's long parts, and refusing one that is damaged."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from lxml import etree

from lilith.documents.document import UnreadableError
from lilith.documents.xmltree import Element

OTHER_ENCODING = re.compile(rb"""<\?xml[^>]{0,40}encoding=["'](?!utf-8)""", re.IGNORECASE)
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    etree.XMLSyntaxError,
    ArithmeticError,
    EOFError,
    LookupError,
    NotImplementedError,
    ValueError,
)


@contextmanager
def refusing_damage(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, *errors) as error:
        cause = str(error)[:200] or type(error).__name__
        raise UnreadableError(f"the workbook is damaged ({cause}); save it again") from error


def is_plain_xml(xml: bytes) -> bool:
    """Whether a pattern can trust it: in UTF-8, and with no comment, CDATA or entity of its own."""
    return not (OTHER_ENCODING.match(xml) or (b"!" in xml and b"<!" in xml))  # one byte is quicker


def stream(xml: bytes, *tags: str) -> Element:
    """Parse a long part, yielding the elements of these names as each one ends."""
    names = ["{*}" + name for name in tags]
    return etree.iterparse(
        io.BytesIO(xml), tag=names, resolve_entities=False, remove_comments=True, remove_pis=True
    )
