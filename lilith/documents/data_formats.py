"""XML as an indented outline, and news feeds as their entries."""

import json
import re
from collections.abc import Iterator
from html import unescape
from typing import Any
from urllib.parse import urljoin

from lxml import etree

from lilith.documents.document import Document, UnreadableError, counted
from lilith.documents.html.markdown import html_to_markdown
from lilith.documents.zip_package import Element, attribute, find, parse, tag

# MERGED xmltext: XML as an indented outline, and news feeds as their entries.

ENTRIES = ("item", "entry")
MAY_HOLD_HTML = ("description", "encoded", "content", "summary", "subtitle")
LINK_ELEMENTS = ("link", "url", "uri", "comments", "docs", "icon", "logo")
ADDRESS = re.compile(r"\s*(?!\d+\s*$)\S+\s*")  # `comments` may also hold their number
LINK_ATTRIBUTES = ("href", "url", "src")
HTML = re.compile(r"</\w+>|<(?:br|img|p)\b|&#?\w+;")
XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"


def read_xml(text: str, url: str = "") -> Document:
    try:
        root = parse(text.lstrip().encode(), encoding="utf-8", comments=True)
    except UnreadableError as error:
        return Document(f"[Shown as written, since {error}.]\n{text}")
    is_feed = tag(root) in ("rss", "feed") or (
        tag(root) == "RDF" and find(root, "item") is not None
    )
    if is_feed:
        _complete_links(root, url)
    lines = ["XML, as an outline: one element a line, with its attributes and then its text."]
    if dtd := root.getroottree().docinfo.internalDTD:
        for entity in dtd.iterentities():
            meaning = entity.content or entity.system_url
            lines.append(f"[Entity &{entity.name}; is not expanded. It is declared as: {meaning}]")
    for node in (*reversed(list(root.itersiblings(preceding=True))), root, *root.itersiblings()):
        lines += _outline(node, 0, url if is_feed else None)
    return Document("\n".join(lines))


def _outline(node: Element, depth: int, feed_url: str | None) -> Iterator[str]:
    """`feed_url` is None outside a feed. In one, entries get headings and their HTML is read."""
    indent = "  " * depth
    if node.tag is etree.Comment:
        yield f"{indent}<!-- {node.text.strip()} -->"
        return
    if feed_url is not None and tag(node) in ENTRIES:
        yield f"\n## {' '.join(_words(find(node, 'title')).split()) or 'Untitled'}"
        yield from [_opening(node)] if node.attrib else []
        for child in node:
            yield from _outline(child, 0, feed_url) if tag(child) != "title" else ()
    elif feed_url is not None and tag(node) in MAY_HOLD_HTML and (html := _html(node)):
        yield f"{indent}{_name(node)}: {html_to_markdown(html, _base(node, feed_url))}"
    elif _holds_text(node):
        yield f"{indent}{_opening(node)}: {_words(node).strip()}"
        for inner in node.iterdescendants():  # their words are in the line above
            if inner.tag is etree.Comment or (tag(inner) and inner.attrib):
                yield from _inline(inner, indent)
    else:
        yield indent + _opening(node)
        for child in node:
            yield from _outline(child, depth + 1, feed_url)


def _complete_links(feed: Element, url: str) -> None:
    """Make a feed's relative addresses whole, so that they can be fetched as shown."""
    for node in feed.iter(etree.Element):
        is_link = tag(node) in LINK_ELEMENTS or node.get("isPermaLink") == "true"
        if is_link and not len(node) and ADDRESS.fullmatch(node.text or ""):
            node.text = _joined(_base(node, url), node.text)
        for name in LINK_ATTRIBUTES:
            if node.get(name):
                node.set(name, _joined(_base(node, url), node.get(name)))


def _base(node: Element, url: str) -> str:
    """An element's `xml:base` is relative to that of its parent, and the root's to the feed."""
    return _joined(url, node.base) if node.base else url


def _joined(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference.strip())
    except ValueError:
        return reference


def _inline(node: Element, indent: str) -> Iterator[str]:
    if node.tag is etree.Comment:
        yield f"{indent}  <!-- {node.text.strip()} -->"
    else:
        words = _words(node).strip()
        yield f"{indent}  {_opening(node)}" + (f": {words[:60]}" if words else "")


def _holds_text(node: Element) -> bool:
    loose = (node.text, *(child.tail for child in node))
    return any(text and text.strip() for text in loose) or any(
        child.tag is etree.Entity for child in node
    )


def _words(node: Element) -> str:
    if node is None or node.tag is etree.Comment:
        return ""
    if node.tag is etree.Entity:
        return unescape(node.text)  # a name that HTML knows, such as &eacute;, or else as written
    parts = [node.text or ""]
    for child in node:
        # Elements that touch, or an empty one such as a line break, must not run words together.
        gap = " " if not child.tail or (tag(child) and not (child.text or len(child))) else ""
        parts += [_words(child), gap if tag(child) else "", child.tail or ""]
    return "".join(parts)


def _html(node: Element) -> str:
    if attribute(node, "type") == "xhtml":
        return str(etree.tostring(node, encoding="unicode", method="html", with_tail=False))
    return text if attribute(node, "type") != "text" and HTML.search(text := _words(node)) else ""


def _name(node: Element) -> str:
    return f"{node.prefix}:{tag(node)}" if node.prefix else tag(node)


def _opening(node: Element) -> str:
    parent = node.getparent()
    known, own = ({} if parent is None else parent.nsmap), node.nsmap
    prefixes = {space: prefix for prefix, space in own.items()} | {XML_NAMESPACE: "xml"}
    parts = [_name(node)]
    for prefix, space in own.items():
        if known.get(prefix) != space:
            parts.append(f'xmlns{f":{prefix}" if prefix else ""}="{space}"')
    for key, content in node.items():
        space, _, local = key.lstrip("{").rpartition("}")
        parts.append(f'{prefixes[space] + ":" if prefixes.get(space) else ""}{local}="{content}"')
    return " ".join(parts)


# MERGED jsontext: JSON and JSON Lines, kept as written except that escaped letters are spelled out.
#
# Parsing and writing it again would round long numbers and drop repeated keys.

ESCAPE = re.compile(r"\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|\\u[\da-f]{4}|\\.", re.IGNORECASE)
PARTS_OF_WORDS = "\xa0\u200c\u200d"  # the no-break space and the joiners
CONTENT = re.compile(r"\S")


def read_json(text: str) -> Document:
    return Document(_fault(text) + ESCAPE.sub(_spelled_out, text))


def _spelled_out(escape: re.Match[str]) -> str:
    if escape[0] == "\\/":
        return "/"
    if len(escape[0]) == 2 or escape[0][1] != "u":
        return escape[0]
    letter = chr(int(escape[0][2:], 16)) if len(escape[0]) == 6 else _pair(escape[0])
    readable = letter.isprintable() or letter in PARTS_OF_WORDS
    return letter if readable and letter not in '"\\' else escape[0]


def _pair(escape: str) -> str:
    return bytes.fromhex(escape[2:6] + escape[8:]).decode("utf-16-be")


def _fault(text: str) -> str:
    """A remark on the first place where the text is not a series of JSON values."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=len)
    end = 0
    try:
        while start := CONTENT.search(text, end):
            end = decoder.raw_decode(text, start.start())[1]
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        return f"[This is not valid JSON at {place} ({error.msg}). It is shown as written.]\n"
    except RecursionError:
        return "[This JSON is nested too deeply to check. It is shown as written.]\n"
    return ""


# MERGED notebook: A Jupyter notebook: its cells in order, with their outputs.

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def read_notebook(text: str) -> Document:
    try:
        notebook = json.loads(text)
        cells = notebook["cells"]
    except (ValueError, KeyError, TypeError):  # broken, or of a format older than version 4
        return read_json(text)
    about = notebook.get("metadata", {})
    language = about.get("language_info", {}).get("name", "")
    title = f": {about['title']}" if "title" in about else "."
    parts = [f"Notebook of {counted(len(cells), 'cell')}{title}"]
    parts += [_cell(cell, number, language) for number, cell in enumerate(cells, 1)]
    return Document("\n\n".join(parts).encode(errors="replace").decode())  # JSON allows half a pair


def _cell(cell: dict[str, Any], number: int, language: str) -> str:
    kind, source = cell.get("cell_type", "raw"), _notebook_joined(cell.get("source", ""))
    run = f", run as [{cell['execution_count']}]" if cell.get("execution_count") else ""
    lines = [f"## Cell {number} ({kind}{run})"]
    lines.append(f"```{language}\n{source}\n```" if kind == "code" else source)
    lines += [f"Output:\n{_output(output)}" for output in cell.get("outputs", [])]
    return "\n".join(lines)


def _output(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        trace = output.get("traceback") or [f"{output.get('ename')}: {output.get('evalue')}"]
        return COLOUR_CODE.sub("", "\n".join(trace))
    if "text" in output:
        return COLOUR_CODE.sub("", _notebook_joined(output["text"]))
    forms = output.get("data", {})
    pictures = [f"[Picture ({form}), not shown]" for form in forms if form.startswith("image/")]
    return "\n".join([_richest_text(forms), *pictures]).strip()


def _richest_text(forms: dict[str, Any]) -> str:
    """The plain form is often only an object's name, or a table with columns cut."""
    if "text/html" in forms and (text := html_to_markdown(_notebook_joined(forms["text/html"]))):
        return text
    if "application/json" in forms:
        return json.dumps(forms["application/json"], ensure_ascii=False)
    texts = (forms[form] for form in ("text/markdown", "text/latex", "text/plain") if form in forms)
    return _notebook_joined(next(texts, ""))


def _notebook_joined(lines: str | list[str]) -> str:
    return "".join(lines).rstrip()
