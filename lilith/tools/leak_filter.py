"""Keeping search hits and pages that hold a copy of the benchmark away from a batch's agents."""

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
from lilith.core.urls import is_web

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
    """Return whether the URL is a known mirror of GAIA, or the text copies the question."""
    return _is_mirror(url) or _copies(question, text)


def holds_leak(question: str, result: str, arguments: Iterable[str]) -> bool:
    """Return whether a tool's result of unknown form names a mirror or copies the question.

    A result may open by repeating one of the call's arguments, which does not count.
    """
    if any(map(_is_mirror, _URL.findall(result.replace("\\/", "/")))):
        return True
    result = without_markup(result)
    for argument in filter(None, map(without_markup, arguments)):
        before, found, after = result.partition(argument)
        if found and _BEFORE_AN_ECHO.fullmatch(before):
            result = before + after
    return _copies(question, result)


class _Leak(Source):
    """The source of a tool result that was already found to be a leak."""


def is_withheld(header: Header, source: Source) -> bool:
    """Return whether a source must be kept from the model as a leak.

    A workspace file never is: it was attached, or was checked as it was downloaded.
    """

    if is_web(source.name):
        return is_leak(header.question, source.name, source.text or "")
    return isinstance(source, _Leak)


def with_leak_filter(header: Header, tool: Tool) -> Tool:
    """Wrap a user's or an MCP tool so that a result that holds a leak is withheld.

    Such a tool may search. Its hits cannot be told apart, so the whole result is withheld.
    """

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        output = await tool.invoke(arguments, context)
        name = tool.spec.name
        given = [value for value in arguments.values() if isinstance(value, str)]
        is_outside = any(source.name == name for source in output.sources)
        if not is_outside or any(PurePosixPath(value).name in header.files for value in given):
            return output
        if await in_thread(partial(holds_leak, header.question, output.text, given)):
            return replace(output, sources=(_Leak(name, None),))
        return output

    return replace(tool, invoke=invoke)


def _is_mirror(url: str) -> bool:
    return bool(_MIRROR.search(unquote(unquote(url)).lower()))


def _copies(question: str, text: str) -> bool:
    """Return whether the text holds the whole question, or a long stretch of its own words."""
    words, weights, asking = _weigh(question)
    if len(words) < MIN_WHOLE_WORDS:
        return False
    page = _words(plain(without_markup(text)).casefold())
    for copied in _copied_stretches(words, page):
        needed = MIN_ASKING_WORDS if asking.intersection(copied) else MIN_OTHER_WORDS
        if len(copied) == len(words) or sum(weights[at] for at in copied) >= needed:
            return True
    return False


def _words(text: str) -> list[str]:
    """Return the words as quote matching reads them, where 3.5 and "don't" are one word each."""
    return [token for token in TOKEN.findall(text) if token[-1].isalnum()]


def _weigh(question: str) -> tuple[list[str], list[float], set[int]]:
    """Return the question's words, their weights, and the places of its question words.

    A word that the question quotes from elsewhere weighs nothing.
    """
    words: list[str] = []
    weights: list[float] = []
    asking: set[int] = set()
    about_a_passage = _ABOUT_A_PASSAGE.search(question)
    for n, part in enumerate(_BORROWED.split(plain(without_markup(question)))):
        for sentence in re.split(r"(?<=[.?!])\s", part):
            tokens = _words(sentence)
            asks = not sentence.endswith(".")
            is_borrowed = n % 2 == 1  # `split` puts the matches at the odd places
            is_own = not is_borrowed and (asks or not about_a_passage)
            for token in tokens:
                if is_own and asks and token.lower() in _ASKING:
                    asking.add(len(words))
                words.append(token.casefold())
                weights.append(_weight(token) if is_own else 0)
    return words, weights, asking


def _weight(token: str) -> float:
    """Return 1 for a word, or half for a Chinese character or a name, which honest pages share."""
    is_character = len(token) == 1 and not token.isascii()
    return 0.5 if token[0].isupper() or is_character else 1


def _copied_stretches(words: list[str], page: list[str]) -> Iterator[range]:
    """Yield the places of each run of the question's words that the page also holds."""
    shingles = list(_shingles(words))
    shared = set(shingles).intersection(_shingles(page))
    start = 0
    for is_shared, run in groupby(shingles, shared.__contains__):
        count = len(list(run))
        if is_shared:
            yield range(start, start + count + _SHINGLE_WORDS - 1)
        start += count


def _shingles(words: list[str]) -> Iterator[tuple[str, ...]]:
    """Yield every run of _SHINGLE_WORDS neighbouring words."""
    return zip(*(islice(words, n, None) for n in range(_SHINGLE_WORDS)), strict=False)
