"""Reading XML, news feeds, JSON and Jupyter notebooks."""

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

# XML and feeds.
ENTRIES = ("item", "entry")
MAY_HOLD_HTML = ("description", "encoded", "content", "summary", "subtitle")
LINK_ELEMENTS = ("link", "url", "uri", "comments", "docs", "icon", "logo")
ADDRESS = re.compile(r"\s*(?!\d+\s*$)\S+\s*")  # `comments` may also hold their number
LINK_ATTRIBUTES = ("href", "url", "src")
HTML_MARKUP = re.compile(r"</\w+>|<(?:br|img|p)\b|&#?\w+;")
XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"

# JSON and notebooks.
ESCAPE = re.compile(r"\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|\\u[\da-f]{4}|\\.", re.IGNORECASE)
PARTS_OF_WORDS = "\xa0\u200c\u200d"  # the no-break space and the joiners
NOT_SPACE = re.compile(r"\S")

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def read_xml(text: str, url: str = "") -> Document:
    """Return XML as an indented outline. In a feed, entries get headings and links are absolute."""
    try:
        root = parse(text.lstrip().encode(), encoding="utf-8", comments=True)
    except UnreadableError as error:
        return Document(f"[Shown as written, since {error}.]\n{text}")
    is_rdf_feed = tag(root) == "RDF" and find(root, "item") is not None
    is_feed = is_rdf_feed or tag(root) in ("rss", "feed")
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


def read_json(text: str) -> Document:
    """Return JSON or JSON Lines as written, except that escaped letters are spelled out.

    Parsing it and writing it again would round long numbers and drop repeated keys.
    """
    return Document(_syntax_remark(text) + ESCAPE.sub(_spelled_out, text))


def read_notebook(text: str) -> Document:
    """Return a Jupyter notebook's cells in order, with their outputs."""
    try:
        notebook = json.loads(text)
        cells = notebook["cells"]
    except (ValueError, KeyError, TypeError):  # broken, or of a format older than version 4
        return read_json(text)
    about = notebook.get("metadata", {})
    language = about.get("language_info", {}).get("name", "")
    title = f": {about['title']}" if "title" in about else "."
    parts = [f"Notebook of {counted(len(cells), 'cell')}{title}"]
    for number, cell in enumerate(cells, 1):
        parts.append(_cell(cell, number, language))
    return Document("\n\n".join(parts).encode(errors="replace").decode())  # JSON allows half a pair


def _outline(node: Element, depth: int, feed_url: str | None) -> Iterator[str]:
    """Yield the outline of a node and all inside it. Outside a feed, `feed_url` is None."""
    indent = "  " * depth
    if node.tag is etree.Comment:
        yield f"{indent}<!-- {node.text.strip()} -->"
        return
    if feed_url is not None:
        if tag(node) in ENTRIES:
            yield from _feed_entry(node, feed_url)
            return
        if html := _embedded_html(node):
            markdown = html_to_markdown(html, _base_url(node, feed_url))
            yield f"{indent}{_prefixed_name(node)}: {markdown}"
            return
    if _holds_text(node):
        yield f"{indent}{_name_and_attributes(node)}: {_text(node).strip()}"
        for inner in node.iterdescendants():  # their words are in the line above
            has_attributes = tag(inner) and inner.attrib
            if has_attributes or inner.tag is etree.Comment:
                yield f"{indent}  {_inline(inner)}"
    else:
        yield indent + _name_and_attributes(node)
        for child in node:
            yield from _outline(child, depth + 1, feed_url)


def _feed_entry(entry: Element, feed_url: str) -> Iterator[str]:
    """Yield an entry's title as a heading, then the outline of its other fields."""
    title = " ".join(_text(find(entry, "title")).split())
    yield f"\n## {title or 'Untitled'}"
    if entry.attrib:
        yield _name_and_attributes(entry)
    for child in entry:
        if tag(child) != "title":
            yield from _outline(child, 0, feed_url)


def _complete_links(feed: Element, url: str) -> None:
    """Make a feed's relative addresses whole, so that they can be fetched as shown."""
    for node in feed.iter(etree.Element):
        is_link = tag(node) in LINK_ELEMENTS or node.get("isPermaLink") == "true"
        if is_link and not len(node) and ADDRESS.fullmatch(node.text or ""):
            node.text = _absolute_url(_base_url(node, url), node.text)
        for name in LINK_ATTRIBUTES:
            if node.get(name):
                node.set(name, _absolute_url(_base_url(node, url), node.get(name)))


def _base_url(node: Element, url: str) -> str:
    """Return the URL that an element's links are relative to, following `xml:base`."""
    return _absolute_url(url, node.base) if node.base else url


def _absolute_url(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference.strip())
    except ValueError:
        return reference


def _inline(node: Element) -> str:
    """Return the line for a comment or an element that stands inside running text."""
    if node.tag is etree.Comment:
        return f"<!-- {node.text.strip()} -->"
    if words := _text(node).strip():
        return f"{_name_and_attributes(node)}: {words[:60]}"
    return _name_and_attributes(node)


def _holds_text(node: Element) -> bool:
    """Return whether text or an entity stands directly in an element, not only in its children."""
    if (node.text or "").strip():
        return True
    return any(child.tag is etree.Entity or (child.tail or "").strip() for child in node)


def _text(node: Element) -> str:
    """Return all the text inside a node, without comments."""
    if node is None or node.tag is etree.Comment:
        return ""
    if node.tag is etree.Entity:
        return unescape(
            node.text
        )  # a name that HTML_MARKUP knows, such as &eacute;, or else as written
    parts = [node.text or ""]
    for child in node:
        parts.append(_text(child))
        # Elements that touch, or an empty one such as a line break, must not run words together.
        is_empty = not (child.text or len(child))
        if tag(child) and (is_empty or not child.tail):
            parts.append(" ")
        parts.append(child.tail or "")
    return "".join(parts)


def _embedded_html(node: Element) -> str:
    """Return the HTML in a feed's field such as `description`, or "" if it holds none."""
    kind = attribute(node, "type") if tag(node) in MAY_HOLD_HTML else "text"
    if kind == "text":
        return ""
    if kind == "xhtml":
        return str(etree.tostring(node, encoding="unicode", method="html", with_tail=False))
    text = _text(node)
    return text if HTML_MARKUP.search(text) else ""


def _prefixed_name(node: Element) -> str:
    return _with_prefix(node.prefix, tag(node))


def _with_prefix(prefix: str | None, name: str) -> str:
    return f"{prefix}:{name}" if prefix else name


def _name_and_attributes(node: Element) -> str:
    """Return an element's start tag without its brackets, with the namespaces that it declares."""
    parent = node.getparent()
    inherited = {} if parent is None else parent.nsmap
    parts = [_prefixed_name(node)]
    prefixes = {}
    for prefix, space in node.nsmap.items():
        prefixes[space] = prefix
        if inherited.get(prefix) != space:
            declaration = f"xmlns:{prefix}" if prefix else "xmlns"
            parts.append(f'{declaration}="{space}"')
    prefixes[XML_NAMESPACE] = "xml"
    for key, content in node.items():
        space, _, local = key.lstrip("{").rpartition("}")
        parts.append(f'{_with_prefix(prefixes.get(space), local)}="{content}"')
    return " ".join(parts)


def _spelled_out(match: re.Match[str]) -> str:
    """Return the character that a JSON escape stands for, or the escape if it has to stay one."""
    escape = match[0]
    if escape == "\\/":
        return "/"
    if len(escape) == 2 or escape[1] != "u":
        return escape
    if len(escape) == 6:
        letter = chr(int(escape[2:], 16))
    else:  # a surrogate pair
        letter = bytes.fromhex(escape[2:6] + escape[8:]).decode("utf-16-be")
    is_readable = letter.isprintable() or letter in PARTS_OF_WORDS
    if is_readable and letter not in '"\\':
        return letter
    return escape


def _syntax_remark(text: str) -> str:
    """Return a remark on the first place where the text is not valid JSON, or "" if it all is."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=len)
    end = 0
    try:
        while start := NOT_SPACE.search(text, end):
            end = decoder.raw_decode(text, start.start())[1]
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        return f"[This is not valid JSON at {place} ({error.msg}). It is shown as written.]\n"
    except RecursionError:
        return "[This JSON is nested too deeply to check. It is shown as written.]\n"
    return ""


def _cell(cell: dict[str, Any], number: int, language: str) -> str:
    """Return a notebook cell as a heading, its source and its outputs."""
    kind = cell.get("cell_type", "raw")
    source = _multiline_text(cell.get("source", ""))
    if kind == "code":
        source = f"```{language}\n{source}\n```"
    run = f", run as [{cell['execution_count']}]" if cell.get("execution_count") else ""
    lines = [f"## Cell {number} ({kind}{run})", source]
    for output in cell.get("outputs", []):
        lines.append(f"Output:\n{_output(output)}")
    return "\n".join(lines)


def _output(output: dict[str, Any]) -> str:
    """Return one output of a cell as text, without colour codes. Pictures are only named."""
    if output.get("output_type") == "error":
        trace = output.get("traceback") or [f"{output.get('ename')}: {output.get('evalue')}"]
        return COLOUR_CODE.sub("", "\n".join(trace))
    if "text" in output:
        return COLOUR_CODE.sub("", _multiline_text(output["text"]))
    forms = output.get("data", {})
    pictures = [f"[Picture ({form}), not shown]" for form in forms if form.startswith("image/")]
    return "\n".join([_richest_text(forms), *pictures]).strip()


def _richest_text(forms: dict[str, Any]) -> str:
    """Return the most complete of an output's text forms.

    The plain form comes last: it is often only an object's name, or a table with columns cut.
    """
    if "text/html" in forms:
        text = html_to_markdown(_multiline_text(forms["text/html"]))
        if text:
            return text
    if "application/json" in forms:
        return json.dumps(forms["application/json"], ensure_ascii=False)
    for form in ("text/markdown", "text/latex", "text/plain"):
        if form in forms:
            return _multiline_text(forms[form])
    return ""


def _multiline_text(lines: str | list[str]) -> str:
    """Return text that a notebook stores either as one string or as a list of lines."""
    return "".join(lines).rstrip()
