"""A Word file: headers, body, footers, notes and comments."""

from lilith.documents.document import Document, UnreadableError
from lilith.documents.office.docx_story import References, Story
from lilith.documents.office.docx_styles import Styles
from lilith.documents.office.drawings import Part
from lilith.documents.office.writing import blocks, by, quoted
from lilith.documents.package import Package
from lilith.documents.xmltree import Element, attribute, find, find_all


def read_docx(package: Package) -> Document:
    main = Part(package, package.main_part())
    if (body := find(main.root, "body")) is None:
        raise UnreadableError("it is damaged: the document has no body")
    styles = Styles(*(package.related_xml(main.name, kind) for kind in ("styles", "numbering")))
    references = References()
    text = Story(main, styles, references).read(body).strip("\n")

    def stories(kind: str) -> list[Story]:
        return [Story(part, styles, references) for part in main.related(kind)]

    parts = [_margins("Header", stories("header")), text, _margins("Footer", stories("footer"))]
    for kind in ("footnote", "endnote"):
        parts += [_notes(kind, story) for story in stories(f"{kind}s")]
    threads = package.related_xml(main.name, "commentsExtended")
    parts += [_comments(story, threads) for story in stories("comments")]
    return Document(blocks(parts, "\n\n"))


def _margins(label: str, stories: list[Story]) -> str:
    texts = dict.fromkeys(story.read(story.part.root).strip() for story in stories)
    return blocks([f"[{label}: {text}]" for text in texts if text])


def _notes(kind: str, story: Story) -> str:
    notes = {
        story.references.label(kind, attribute(note, "id")): story.read(note).strip()
        for note in find_all(story.part.root, kind)
        if attribute(note, "type", "normal") == "normal"  # the others are separator lines
    }
    labels = [label for label in story.references.notes.values() if label in notes]
    return _section(f"{kind.title()}s", [f"[{label}] {notes[label]}" for label in labels])


def _comments(story: Story, threads: Element) -> str:
    states = {attribute(state, "paraId"): state for state in find_all(threads, "commentEx")}
    references = story.references
    labels, lines = {}, []
    for comment in find_all(story.part.root, "comment"):
        key, last = attribute(comment, "id"), attribute(find(comment, "p[last()]"), "paraId")
        label = labels[last] = references.label("comment", key)
        label += by(attribute(comment, "author"), attribute(comment, "date"))
        if parent := attribute(states.get(last), "paraIdParent"):
            label += f", replying to {labels.get(parent, 'another')}"
        elif about := references.commented.get(key):
            label += f", about {quoted(about)}"
        if attribute(states.get(last), "done") == "1":
            label += ", resolved"
        lines.append(f"[{label}] {story.read(comment).strip()}")
    return _section("Comments", lines)


def _section(heading: str, lines: list[str]) -> str:
    return blocks([f"## {heading}", *lines]) if lines else ""
