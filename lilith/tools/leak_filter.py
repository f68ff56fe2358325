"""Recognises a search hit or page that holds a copy of the benchmark."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from lilith.audit.text import TOKEN, plain, without_markup
from lilith.core.concurrency import in_thread
from lilith.core.records import Header
from lilith.core.tool import Context, Output, Source, Tool

# MERGED leaks: Recognises a search hit or page that holds a copy of the benchmark.

MIN_WHOLE_WORDS = 12  # a shorter question is one that anybody might ask
MIN_ASKING_WORDS = 14  # of a stretch that holds the question's "what" or "how"
MIN_OTHER_WORDS = 20  # of any other stretch
_SHINGLE_WORDS = 5

_MIRROR = re.compile(
    r"""gaia[-_]benchmark/
      | (?:huggingface\.co|hf\.co|hf-mirror\.com|modelscope\.cn|kaggle\.com)
        /(?:api/)?(?:datasets|spaces)/[^?\#\s]{0,200}?
        (?:(?<![a-z])gaia(?![a-z]|[-_]?e?dr\d)|final[-_]assignment)
      | datasets-server\.huggingface\.co/\S{0,200}?(?<![a-z])gaia(?![a-z])
      | (?:gaia-benchmark|agents-course-unit4)[\w-]{0,40}\.hf\.space
      | (?:github(?:usercontent)?|gitlab|gitee)\.com/\S{0,200}?(?<![a-z])gaia
        (?:[-_]?bench|[-_/](?:2023[-_/])?(?:validation|val\b|answers|questions)
          |\S{0,100}?/metadata\.(?:jsonl|parquet))""",
    re.X,
)
# What a question takes from elsewhere: a quotation, a title, or a passage after a colon.
_BORROWED = re.compile(
    r"""("[^"]*+"|«[^«»]*+»|「[^「」]*+」|(?<!\w)'(?:[^']|(?<=\w)'(?=\w))*+'
      | (?:(?<=paper)|(?<=article)|(?<=book)|(?<=titled)|(?<=study)),?\ [A-Z][^,.?]*+
      | :\s++(?:[^\n.?:]*+[.\n](?!\n))*+(?:[^\n.?:]*+[.\n])?)""",
    re.X,
)
# In a question about a passage, any sentence that does not ask may be that passage.
_ABOUT_A_PASSAGE = re.compile(
    r"\b(?:wrote|said|says) (?:this|these|that)\b|\b(?:this|these|that|above|following) "
    r"(?:passage|lines|words|quot\w+|excerpt|poem|verses?|lyrics|text|sentence|abstract)\b",
    re.I,
)
_URL = re.compile(r"""https?://[^\s"'<>]++""", re.I)
# How a search tool opens its result: Results for "...", or {"query": "...
_BEFORE_AN_ECHO = re.compile(r".{0,60}\b(?:query|for)\W{1,6}", re.I | re.S)
_ASKING = frozenset({"what", "which", "who", "whom", "whose", "when", "where", "why", "how"})


def is_leak(question: str, url: str, text: str) -> bool:
    """Whether the URL is a known mirror of GAIA, or the text copies the question's own words."""
    return _is_mirror(url) or _copies(question, text)


def holds_leak(question: str, result: str, arguments: Iterable[str]) -> bool:
    """The same for a tool's result of unknown form, which may open by repeating an argument."""
    if any(map(_is_mirror, _URL.findall(result.replace("\\/", "/")))):
        return True
    result = without_markup(result)
    for argument in filter(None, map(without_markup, arguments)):
        before, found, after = result.partition(argument)
        if found and _BEFORE_AN_ECHO.fullmatch(before):
            result = before + after
    return _copies(question, result)


def _is_mirror(url: str) -> bool:
    return bool(_MIRROR.search(unquote(unquote(url)).lower()))


def _copies(question: str, text: str) -> bool:
    words, weights, asking = _weigh(question)
    if len(words) < MIN_WHOLE_WORDS:
        return False
    for copied in _copied_stretches(words, _words(plain(without_markup(text)))):
        needed = MIN_ASKING_WORDS if asking.intersection(copied) else MIN_OTHER_WORDS
        if len(copied) == len(words) or sum(weights[at] for at in copied) >= needed:
            return True
    return False


def _words(text: str) -> list[str]:
    return [token for token in TOKEN.findall(text.casefold()) if token[-1].isalnum()]


def _weigh(question: str) -> tuple[list[str], list[float], set[int]]:
    """The question's words, how much each is its own, and the places of those that ask."""
    words: list[str] = []
    weights: list[float] = []
    asking: set[int] = set()
    about_a_passage = _ABOUT_A_PASSAGE.search(question)
    for n, part in enumerate(_BORROWED.split(plain(without_markup(question)))):
        for sentence in re.split(r"(?<=[.?!])\s", part):
            tokens = [token for token in TOKEN.findall(sentence) if token[-1].isalnum()]
            asks = not sentence.endswith(".")
            own = n % 2 == 0 and (asks or not about_a_passage)
            if own and asks:
                asking.update(at for at, t in enumerate(tokens, len(words)) if t.lower() in _ASKING)
            words += [token.casefold() for token in tokens]
            weights += [_weight(token) if own else 0 for token in tokens]
    return words, weights, asking


def _weight(token: str) -> float:
    """Names and titles are shared with honest pages; a Chinese character is half a word."""
    return 0.5 if token[0].isupper() or (len(token) == 1 and not token.isascii()) else 1


def _copied_stretches(words: list[str], page: list[str]) -> Iterator[range]:
    shingles = list(_shingles(words))
    shared = set(shingles).intersection(_shingles(page))
    start = 0
    for is_shared, run in groupby(shingles, shared.__contains__):
        count = len(list(run))
        if is_shared:
            yield range(start, start + count + _SHINGLE_WORDS - 1)
        start += count


def _shingles(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(islice(words, n, None) for n in range(_SHINGLE_WORDS)), strict=False)


# MERGED screening: Keeping copies of the benchmark from a batch's agents. `answers.leaks` recognises them.


class _Leak(Source):
    """A result that has been judged already."""


def is_withheld(header: Header, source: Source) -> bool:
    """A workspace file is never withheld: it was attached, or screened as it was downloaded."""

    if source.name.lower().startswith(("http://", "https://")):
        return is_leak(header.question, source.name, source.text or "")
    return isinstance(source, _Leak)


def screening(header: Header, tool: Tool) -> Tool:
    """A user's or an MCP tool may search, and its hits cannot be told apart: all go, or none."""

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        output = await tool.invoke(arguments, context)
        name, given = tool.spec.name, [v for v in arguments.values() if isinstance(v, str)]
        is_outside = any(source.name == name for source in output.sources)
        if not is_outside or any(PurePosixPath(value).name in header.files for value in given):
            return output
        if await in_thread(partial(holds_leak, header.question, output.text, given)):
            return replace(output, sources=(_Leak(name, None),))
        return output

    return replace(tool, invoke=invoke)
