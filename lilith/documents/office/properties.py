"""What an Office file says about itself, and how to reach the files inside it."""

from lilith.documents.document import Document
from lilith.documents.office.writing import blocks
from lilith.documents.package import Package
from lilith.documents.xmltree import find, text_of

STATED = ("title", "subject", "creator", "keywords", "description", "created", "modified")


def with_properties(document: Document, package: Package, name: str) -> Document:
    properties = package.related_xml("", "core-properties")
    facts = [f"{key}: {said}" for key in STATED if (said := text_of(find(properties, key)))]
    remarks = [f"[File properties: {'; '.join(facts)}]"] if facts else []
    if "[Picture " in document.text or "[Embedded file " in document.text:
        remarks.append(f"[A picture or an embedded file can be read as {name}/NAME.]")
    return Document(blocks([document.text, blocks(remarks)], "\n\n") or "[It has no text.]")
