"""An EPUB book: who wrote it, then its chapters in reading order."""

import re

from lilith.documents.document import Document, UnreadableError
from lilith.documents.html.markdown import html_to_markdown
from lilith.documents.package import Package, resolve
from lilith.documents.text import decode
from lilith.documents.xmltree import attribute, find, find_all, text_of

FACTS = ("title", "creator", "contributor", "publisher", "date", "identifier", "description")
# To an HTML parser, XHTML's <title/> or <script/> opens an element that swallows the chapter.
SELF_CLOSED = re.compile(r"<(title|script|style|a|iframe|textarea)((?:\s[^<>]*)?)/>")


def read_epub(package: Package) -> Document:
    index = attribute(find(package.xml("META-INF/container.xml"), ".//rootfile"), "full-path")
    if (book := package.xml(index)) is None:
        raise UnreadableError("it is damaged: the book has no list of its chapters")
    files = {
        attribute(item, "id"): resolve(index, attribute(item, "href"))
        for item in find_all(book, "manifest/item")
    }
    spine = [files.get(attribute(item, "idref"), "") for item in find_all(book, "spine/itemref")]
    locked = find_all(package.xml("META-INF/encryption.xml"), ".//CipherReference")
    if {resolve("", attribute(item, "URI")) for item in locked} & set(spine):
        raise UnreadableError("the book is locked with DRM")
    facts = [
        f"{name.capitalize()}: {text_of(fact)}"
        for name in FACTS
        for fact in find_all(book, f"metadata//{name}")
    ]
    chapters = [_chapter(package, name) for name in dict.fromkeys(spine)]
    return Document("\n\n".join(filter(None, ["\n".join(facts), *chapters])))


def _chapter(package: Package, name: str) -> str:
    if name not in package:
        return f"[The chapter {name} is missing from the file.]"
    return html_to_markdown(SELF_CLOSED.sub(r"<\1\2></\1>", decode(package.read(name))))
