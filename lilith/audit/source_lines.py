"""Reading a reply's source lines and its working, in the ways that models write them.

A source line is `[1] SOURCE "exact quote"`, and a line of working is `[=] 612 / 4,812 = 12.7%`.
"""

import posixpath
import re
import unicodedata
from dataclasses import dataclass, field
from urllib.parse import unquote

from lilith.core.urls import looks_like_url, url_key

MAX_SOURCE_LINES = 12  # that one source may be wrapped over

# A source line that follows its sentence with no line break.
_RUN_ON_SOURCE = re.compile(
    r'(?<=[.!?]) (?=\[\d{1,3}\] [^\s"]{1,300}\.\w{1,8} "[^"\n]{1,999}" *$)', re.M
)
_HEADING = re.compile(
    r"[#*_ ]*+(?:sources?|references?|citations?)(?: used| cited)?[*_ ]*+(?:[:：][*_ ]*+|$)", re.I
)
_LABEL = re.compile(
    r"(?P<indent>\s*+)(?:[-*+•>]\s++)?[*_]*+"
    r"(?:(?:\d{1,3}\. )?\\?[\[【]\^?(?P<mark>\d{1,3})\\?[\]】]|\(?(?P<item>\d{1,3})[.)]\s)?"
    r"[*_:.]*+\s*+"
)
_MARK = re.compile(r"\[\^?(\d{1,3})\]")
_NEXT_SOURCE = re.compile(r"(?<=[\"”])[ ,;.]*+(?=\[\d{1,3}\] [^\"“\[]++[\"“])")
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,})")
_RULE = re.compile(r"\s*+(?:[-*_]{3,}+\s*+)?")
_FINAL_ANSWER = re.compile(r"[*_]{0,3}FINAL ANSWER")

_SUM_MARK = re.compile(r"[*_`]{0,3}\\?[\[【] ?[=＝] ?\\?[\]】][*_`]{0,3}:?[*_`]{0,3}")
_BULLET = re.compile(r"\s*+(?:(?:[-*+•>]|\(?\d{1,3}[.)]|\[\d{1,3}\])\s*+)?")
_WORKING_HEADING = re.compile(
    r"[-#*_ ]*+(?:workings?|calculations?|sums?|arithmetic)[*_ ]*+[:：]?[*_\s]*+", re.I
)
_AFTER_SUM = re.compile(rf'{_FINAL_ANSWER.pattern}|\[\d{{1,3}}\] [^"“\[]++["“]')
_PAGE = re.compile(r"(?<![\w/.-])(?:pages?|pp?|pg)[.= ] ?(\d{1,6})\b(?!\.\w)", re.I)

_LINK = re.compile(r"\[[^\[\]]*+\]\(<?((?:[^()<>\n]|\([^()\s]*+\))++)>?\)")
_URL = re.compile(r"(?:https?://|www\.)[^\s<>\"“”`]++", re.I)
_FILE = re.compile(r"(.{1,200}?\.[A-Za-z]\w{0,7})(?:[*`>\]\"”]*+(?:$|\s*+[,:(#]|\s++[-–—p]))")
_QUOTED_FILE = re.compile(r"[\"“']([^\"“”]{1,200}?\.[A-Za-z]\w{0,7})[\"”'](?=[\s:,–—-]++[\"“])")
_NAMED_PART = re.compile(
    r"[^\"“]++(?:(?<=sheet )|(?<=section )|(?<=under ))[\"“][^\"“”]++[\"”](?=.*[\"“].)", re.I
)
_OPENING = re.compile(r"[\"“„«「『]|(?<![^\s:*_])['‘]")
_CLOSING = {"„": '“”"', "«": "»", "「": "」", "『": "』", "'": "'’", "‘": "'’"}
_BETWEEN_QUOTES = re.compile(r"(?<=[^\s])[\"”](?:[ ,;/…]|\.\.\.|and\b|&){1,9}[\"“]")
_AFTER_QUOTE = re.compile(r"[\s*_.,;]*+(?:[(\[].*|[-–—] .*|(?:p|pp|page|line|row)\b.{0,20})?")


@dataclass(frozen=True)
class Quote:
    """Words that a reply ascribes to a URL or a file; empty where it named the source alone."""

    source: str
    quote: str
    number: int | None = field(default=None, compare=False)  # by which the answer refers to it
    page: int | None = field(default=None, compare=False)  # that the source line names


def split_working(reply: str) -> tuple[str, tuple[str, ...]]:
    """Return the reply without its `[=]` lines and their heading, and the sums on those lines."""
    lines = reply.splitlines(keepends=True)
    code = _code_lines(lines)
    kept: list[str] = []
    sums: list[str] = []
    for at, line in enumerate(lines):
        if at in code:
            kept.append(line)
            continue
        rest, found = _cut_sums(line)
        if found:
            _drop_working_heading(kept)
        if rest:
            kept.append(rest)
        sums += found
    while sums and kept and (_is_heading(kept[-1]) or _RULE.fullmatch(kept[-1])):
        kept.pop()  # nothing but working stood under it
    return "".join(kept), tuple(dict.fromkeys(sums))


def split_sources(reply: str) -> tuple[str, tuple[Quote, ...]]:
    """Return the reply without its source lines and its working, and what those lines cite."""
    lines = _RUN_ON_SOURCE.sub("\n", split_working(reply)[0]).splitlines(keepends=True)
    code = _code_lines(lines)
    kept: list[str] = []
    quotes: list[Quote] = []
    marks: set[str] = set()
    listed = False  # whether this line is under a heading such as "Sources"
    at = 0
    while at < len(lines):
        line = lines[at]
        heading = _HEADING.match(line)
        found: list[Quote] = []
        may_be_source = listed or heading or "[" in line or "【" in line
        if may_be_source and at not in code:
            end = _end_of_source(lines, at)
            entry = " ".join([line.strip("\r\n"), *(s.strip() for s in lines[at + 1 : end])])
            if heading:
                entry = entry[heading.end() :]
            entry, *answer = _split_off_answer(entry)
            found = _read_line(entry, listed or bool(heading), marks)
        if found:
            quotes += found
            _drop_heading(kept)
            kept += answer
        else:
            end = at + 1
            kept.append(line)
            marks.update(_MARK.findall(line, 1))
            listed = _is_heading(line) or (listed and not line.strip())
        at = end
    distinct = dict.fromkeys((quote, quote.page, quote.number) for quote in quotes)
    return "".join(kept).strip(), tuple(quote for quote, _, _ in distinct)


def source_key(name: str) -> str:
    """Return a key that is equal for the spellings of one URL or workspace path."""
    name = unicodedata.normalize("NFC", name.strip())
    if looks_like_url(name):
        return url_key(name)
    path = unquote(name).replace("\\", "/")
    return posixpath.normpath(re.sub(r"(?<=\w)#(?:page=|L)\d.*", "", path))


def _code_lines(lines: list[str]) -> set[int]:
    """Return the indexes of the lines in fenced code blocks."""
    code = set()
    fence = ""
    for at, line in enumerate(lines):
        found = _FENCE.match(line)
        if fence or found:
            code.add(at)
        if found and not fence:
            fence = found[1]
        elif found and found[1].startswith(fence):
            fence = ""
    return code


def _cut_sums(line: str) -> tuple[str, list[str]]:
    """Return what is left of a line without its working, and the sums that it held.

    Working begins a line, or follows a label, a sentence or a quote. It ends with the line, or
    where a source or a FINAL ANSWER follows.
    """
    mark = _SUM_MARK.search(line)
    if not mark:
        return line, []
    before = line[: mark.start()]
    if _BULLET.fullmatch(before) or _WORKING_HEADING.fullmatch(before):
        before = ""
    elif _leaves_a_quote_open(before) or not before.rstrip(" *_").endswith(tuple('.:;]"”')):
        return line, []
    follower = _AFTER_SUM.search(line, mark.end())
    end = follower.start() if follower else len(line)
    parts = _SUM_MARK.split(line[mark.end() : end])
    sums = [part.replace("**", "").strip().strip("*_`;, ") for part in parts]
    if not all(any(map(str.isdecimal, text)) for text in sums):
        return line, []
    if before:
        before = f"{before.rstrip()}\n"
    return before + line[end:], sums


def _drop_working_heading(kept: list[str]) -> None:
    """Remove a heading such as "Working:" above a sum, and the blank lines between them."""
    last = len(kept) - 1
    while last > 0 and len(kept) - last < MAX_SOURCE_LINES and not kept[last].strip():
        last -= 1
    if kept and _WORKING_HEADING.fullmatch(kept[last]):
        del kept[last:]


def _is_heading(line: str) -> bool:
    return bool(_HEADING.fullmatch(line.rstrip()))


def _drop_heading(kept: list[str]) -> None:
    """Remove the heading above a source, and the rule and blank lines above that."""
    while kept and (_is_heading(kept[-1]) or _RULE.fullmatch(kept[-1])):
        kept.pop()


def _split_off_answer(entry: str) -> list[str]:
    """Split a source line from a FINAL ANSWER that follows it on the same line."""
    found = _FINAL_ANSWER.search(entry, max(entry.find('" '), entry.find("” "), 0))
    if found and entry[: found.start()].rstrip().endswith(('"', "”")):
        return [entry[: found.start()], entry[found.start() :] + "\n"]
    return [entry]


def _end_of_source(lines: list[str], start: int) -> int:
    """Return the index of the line after a source, whose quote may run over several lines."""
    end = start + 1
    inside = _leaves_a_quote_open(lines[start])
    for at in range(start + 1, min(start + MAX_SOURCE_LINES, len(lines))):
        line = lines[at].lstrip(" \t>-*")
        if not line.strip() or _MARK.match(line) or line.startswith(("FINAL ANSWER", "```")):
            break
        if not inside and not line.startswith(('"', "“")):
            break
        inside ^= _leaves_a_quote_open(line)
        if not inside:
            end = at + 1
    return end


def _leaves_a_quote_open(text: str) -> bool:
    return sum(map(text.count, '"“”„')) % 2 == 1


def _read_line(line: str, listed: bool, marks: set[str]) -> list[Quote]:
    """Return the quotes of all sources on one line, or nothing if any part is ordinary text."""
    quotes = []
    for entry in _NEXT_SOURCE.split(line):
        found = _read_entry(entry, listed, marks)
        if not found:
            return []
        quotes += found
    return quotes


def _read_entry(entry: str, listed: bool, marks: set[str]) -> list[Quote]:
    """Return the quotes of one source, or nothing for ordinary text.

    A line that is neither under a heading (`listed`) nor referred to by one of the answer's
    `marks` must follow the form closely.
    """
    label = _LABEL.match(entry)
    assert label  # every part of the pattern is optional
    announced = listed or label["mark"] in marks
    is_indented = len(label["indent"].expandtabs(4)) >= 4
    if not announced and (is_indented or not label["mark"]):
        return []
    before, quoted, after = cut_at_quotes(entry[label.end() :].rstrip())
    source = _address(before)
    if not source and not before.strip("*_ "):
        source = _address(after)
    digits = label["mark"] or label["item"]
    number = int(digits) if digits else None
    trusted = bool(announced and label["mark"] and source)
    if quoted is None:
        return [Quote(source, "", number)] if source and trusted else []
    if before and not trusted and not _AFTER_QUOTE.fullmatch(after):
        return []
    if not source:
        source = before.strip(" *`:,–—-")
        may_be_name = announced or " " not in source
        if not (source and label["mark"] and may_be_name):
            return []
    named = _PAGE.search(f"{before} {after}")
    page = int(named[1]) if named else None
    return [Quote(source, quote, number, page) for quote in _separate(quoted)]


def cut_at_quotes(entry: str) -> tuple[str, str | None, str]:
    """Return what stands before, between and after the outermost quotation marks."""
    name = _NAMED_PART.match(entry) or _QUOTED_FILE.match(entry) or _LINK.match(entry)
    opening = _OPENING.search(entry, name.end() if name else 0)
    if opening:
        closing = max(entry.rfind(mark, opening.end()) for mark in _CLOSING.get(opening[0], '"”'))
        if closing >= 0:
            return entry[: opening.start()], entry[opening.end() : closing], entry[closing + 1 :]
    return entry, None, ""


def _address(text: str) -> str | None:
    """Return the URL or file name in the part of a line that names the source."""
    if link := _LINK.search(text):
        return link[1].strip()
    if found := _URL.search(text):
        url = found[0].rstrip("*.,:;–—")
        unopened = url.count(")") > url.count("(") or url.count("]") > url.count("[")
        return url[:-1] if unopened else url
    file = _FILE.match(text.lstrip(' *`<[("“–—-').rstrip(" *`>)–—-"))
    return file[1] if file else None


def _separate(quoted: str) -> list[str]:
    """Split quotes that stand side by side, unless the marks between belong to inner quotes."""
    parts = _BETWEEN_QUOTES.split(quoted)
    if any(map(_leaves_a_quote_open, parts)):
        parts = [quoted]
    return [part.replace('\\"', '"').strip() for part in parts]
