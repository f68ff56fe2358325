"""Parsing XML safely, and reading it by local names.

Office files come in two families of namespaces (transitional and strict) with the same names.
"""

from typing import Any

from lxml import etree

from lilith.documents.document import UnreadableError

Element = Any  # lxml ships no types


def parse(data: bytes, *, encoding: str | None = None, comments: bool = False) -> Element:
    """The root of a document. Entities are not expanded and nothing is fetched."""
    parser = etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        no_network=True,
        remove_comments=not comments,
        remove_pis=True,
    )
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(f"its XML is not well formed: {error.msg}") from error


def tag(element: Element) -> str:
    """The element's name without its namespace; empty for an entity."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def find(element: Element, path: str) -> Element:
    """The first element at a path of local names, or None. `element` may be None too."""
    return None if element is None else element.find(_any_namespace(path))


def find_all(element: Element, path: str) -> list[Element]:
    return [] if element is None else element.findall(_any_namespace(path))


def attribute(element: Element, name: str, default: str = "") -> str:
    if element is not None:
        for key, content in element.items():
            if key.rpartition("}")[2] == name:
                return str(content)
    return default


def value(element: Element, path: str, default: str = "") -> str:
    """The `val` attribute at a path, which is where Office keeps most properties."""
    return attribute(find(element, path), "val", default)


def text_of(element: Element) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def _any_namespace(path: str) -> str:
    return "/".join(step if step in ("", ".", "*") else "{*}" + step for step in path.split("/"))
