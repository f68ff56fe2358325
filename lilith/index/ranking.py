"""Ranking passages by BM25, helped by their titles and by what their file is about.

A question names its document and its subject in one breath. So a passage's score is its own
plus that of its file, and a word that a file's path holds counts for little inside that file.
FTS5's own bm25() cannot do that, nor weigh a word across several indexes.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Literal

from lilith.index.database import Database
from lilith.index.passages import (
    COMMON,
    ENGLISH,
    IS_UNSPACED,
    PAGE_MARK,
    Passage,
    is_row,
    stem,
    terms,
    words,
)

# MERGED query: A query as the things to look for. Its text is never syntax: only its words reach FTS5.

MAX_WORDS = 100
MAX_GLUED_WORDS = 3
MIN_PREFIX_CHARS = 3
# In a question these mostly say how to answer, and not what about.
ASKING = frozenset(
    terms(
        "according answer based describe document explain find following format give list mention "
        "provide question return round show tell write",
        ENGLISH,
    )
)


class Query:
    """Each word stands for its stem in each of the languages of the files.

    The methods that return a string give it in FTS5's syntax.
    """

    def __init__(self, text: str, languages: Iterable[str]) -> None:
        self.languages = sorted({ENGLISH, *languages})
        self.words = words(text)[:MAX_WORDS]
        common = set().union(*(COMMON[language] for language in self.languages))
        if not text.isupper():  # US, IT and WHO are no common words
            common -= {word.lower() for word in text.split() if word[1:].isupper()}
        self._telling = [word for word in self.words if word not in common] or self.words
        by_stem = {stem(word, ENGLISH): word for word in reversed(self._telling)}
        self.keywords = [word for word in dict.fromkeys(self._telling) if word in by_stem.values()]

    def stems(self, word: str) -> set[str]:
        return {stem(word, language) for language in self.languages}

    def is_asking(self, run: Sequence[str]) -> bool:
        return all(stem(word, ENGLISH) in ASKING for word in run)

    def phrase(self, run: Sequence[str]) -> str:
        return self._either('"{}"', " ", run)

    def pairs(self) -> dict[tuple[str, str], str]:
        """Neighbouring keywords, as they may stand in a text: "tax rate", "rate of tax"."""
        return {
            pair: self.phrase(pair)
            if IS_UNSPACED.match(pair[0])
            else self._either('NEAR("{}", 1)', '" "', pair)
            for pair in pairwise(self._telling)
            if pair[0] != pair[1]
        }

    def in_name(self, word: str) -> str:
        """In a path, a word may be run together with its neighbours, as in "annualreport"."""
        runs = (
            self.words[start : start + length]
            for length in range(2, MAX_GLUED_WORDS + 1)
            for start in range(len(self.words) - length + 1)
        )
        glued = filter(str.isalpha, ("".join(run) for run in runs if word in run))
        return " OR ".join(self.phrase([form]) for form in sorted({word, *glued}))

    def beginning(self, word: str) -> str:
        """Matches longer words too, unless this one is too short or a number."""
        can_go_on = len(word) >= MIN_PREFIX_CHARS and word.isalpha()
        return f'"{word}"*' if can_go_on else self.phrase([word])

    def _either(self, form: str, joint: str, run: Sequence[str]) -> str:
        forms = {joint.join(stem(word, language) for word in run) for language in self.languages}
        return " OR ".join(map(form.format, sorted(forms)))


# MERGED ranking: Ranking passages by BM25, helped by their titles and by what their file is about.
#
# A question names its document and its subject in one breath. So a passage's score is its own
# plus that of its file, and a word that a file's path holds counts for little inside that file.
# FTS5's own bm25() cannot do that, nor weigh a word across several indexes.

SATURATION, LENGTH_EFFECT = 1.2, 0.75  # BM25's k1 and b
# What each kind of match adds, in units of its rarity. benchmarks/search.py measures a change.
IN_TITLE = 1.0
PAIR, PAIR_IN_TITLE, WHOLE_QUERY = 0.6, 0.6, 1.0
IN_NAME, BEGINS_NAME, IN_OPENING, THROUGHOUT_FILE = 4.0, 2.4, 1.0, 2.0
PAIR_THROUGHOUT_FILE = 0.7
ALREADY_IN_NAME, ONLY_ASKING = 0.3, 0.3  # factors
TABLE_BONUS = 0.3  # a table states a fact once, where prose repeats its words

Key = tuple[int, int]  # the number of an index, and a row in it


@dataclass(frozen=True)
class Hit:
    path: str
    passage: Passage
    score: float  # its own, without that of its file


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]  # the best first
    matching: int  # how many passages matched
    query: Query
    rarity: dict[str, float]  # of each keyword that some passage holds

    @property
    def absent(self) -> list[str]:
        return [word for word in self.query.keywords if word not in self.rarity]


def rank(
    indexes: Mapping[str, Database],
    text: str,
    limit: int,
    wanted: Callable[[str], bool] = lambda path: True,
) -> Ranking:
    """`indexes` are keyed by what goes before the paths in them."""
    with ExitStack() as snapshots:
        for index in indexes.values():
            snapshots.enter_context(index.transaction())
        search = _Search(indexes, text)
        scores = search.scores()
        best = sorted(
            (key for key in scores if wanted(search.path(key))),
            key=lambda key: (-round(scores[key], 6), search.path(key), key),
        )
        hits = [search.hit(key) for key in best[:limit]]
    return Ranking(hits, len(best), search.query, search.rarity)


def _rarity(count: int, among: int) -> float:
    return math.log(1 + (among - count + 0.5) / (count + 0.5))


class _Search:
    def __init__(self, indexes: Mapping[str, Database], text: str) -> None:
        self.indexes = list(indexes.values())
        self.paths: dict[Key, str] = {}
        self.file_of: dict[Key, Key] = {}
        self.lengths: dict[Key, int] = {}
        self.rows: dict[Key, float] = {}
        languages = set()
        for number, (prefix, index) in enumerate(indexes.items()):
            for file in index.files():
                self.paths[number, file.id] = prefix + file.path
                languages.add(file.language)
            for row, size in index.sizes().items():
                key = number, row
                self.file_of[key] = number, size.file
                self.lengths[key], self.rows[key] = size.length, size.rows
        self.mean_length = max(sum(self.lengths.values()), 1) / max(len(self.lengths), 1)
        self.passage_counts = Counter(self.file_of.values())
        self.query = Query(text, languages)
        self.rarity: dict[str, float] = {}
        self.of_passage: defaultdict[Key, float] = defaultdict(float)
        self.of_file: defaultdict[Key, float] = defaultdict(float)
        self.named: defaultdict[str, set[Key]] = defaultdict(set)  # the files that a word names

    def path(self, passage: Key) -> str:
        return self.paths[self.file_of[passage]]

    def hit(self, key: Key) -> Hit:
        number, row = key
        return Hit(self.path(key), self.indexes[number].passage(row), self.of_passage[key])

    def scores(self) -> dict[Key, float]:
        self._score_names()
        for word in self.query.keywords:
            self._score_word(word)
        for pair, match in self.query.pairs().items():
            self._score_pair(pair, match)
        if len(whole := self.query.words) > 1:
            found = self._matching("body", self.query.phrase(whole))
            self._add(dict.fromkeys(found, WHOLE_QUERY), self._weight(whole, len(found)), set())
        for key in self._openings_of_named_files():
            self.of_passage[key] = 0
        return {
            key: score * (1 + TABLE_BONUS * self.rows[key]) + self.of_file[self.file_of[key]]
            for key, score in self.of_passage.items()
        }

    def _matching(
        self, column: Literal["body", "titles", "name", "opening"], match: str
    ) -> set[Key]:
        numbered = enumerate(self.indexes)
        return {(n, row) for n, index in numbered for row in index.matching(column, match)}

    def _score_names(self) -> None:
        """One word of a long name may match by chance, so the share that matches counts too."""
        matches: Counter[Key] = Counter()
        for word in self.query.keywords:
            whole = self._matching("name", self.query.in_name(word))
            files = self.named[word] = whole | self._matching("name", self.query.beginning(word))
            rarity = _rarity(len(files), len(self.paths))
            for file in files:
                self.of_file[file] += rarity * (IN_NAME if file in whole else BEGINS_NAME)
            matches.update(files)
        for file, count in matches.items():
            length = len(words(PurePosixPath(self.paths[file]).stem))
            self.of_file[file] *= math.sqrt(count / max(length, count))

    def _score_word(self, word: str) -> None:
        counts: dict[Key, int] = {}
        for number, index in enumerate(self.indexes):
            for term in self.query.stems(word):
                counts.update(((number, row), n) for row, n in index.counts(term).items())
        if not counts:
            return
        rarity = self.rarity[word] = self._weight([word], len(counts))
        match, named = self.query.phrase([word]), self.named[word]
        self._add({key: self._bm25(key, n) for key, n in counts.items()}, rarity, named)
        self._add(dict.fromkeys(self._matching("titles", match), IN_TITLE), rarity, named)
        opened = self._matching("opening", match)
        for file in opened:
            self.of_file[file] += IN_OPENING * _rarity(len(opened), len(self.paths))
        self._score_spread(counts, THROUGHOUT_FILE)

    def _weight(self, run: Sequence[str], passages: int) -> float:
        factor = ONLY_ASKING if self.query.is_asking(run) else 1
        return factor * _rarity(passages, len(self.lengths))

    def _bm25(self, key: Key, count: int) -> float:
        length = 1 - LENGTH_EFFECT + LENGTH_EFFECT * self.lengths[key] / self.mean_length
        return count * (SATURATION + 1) / (count + SATURATION * length)

    def _score_spread(self, passages: Iterable[Key], weight: float) -> None:
        """BM25 for files, in which a word counts once for each passage that holds it."""
        holding = Counter(self.file_of[key] for key in passages)
        weight *= _rarity(len(holding), len(self.paths))
        mean = len(self.lengths) / len(self.passage_counts)
        for file, count in holding.items():
            length = (1 + self.passage_counts[file] / mean) / 2
            self.of_file[file] += weight * count / (count + length)

    def _score_pair(self, pair: Sequence[str], match: str) -> None:
        if found := self._matching("body", match):
            rarity = self._weight(pair, len(found))
            named = self.named[pair[0]] | self.named[pair[1]]
            self._add(dict.fromkeys(found, PAIR), rarity, named)
            self._add(dict.fromkeys(self._matching("titles", match), PAIR_IN_TITLE), rarity, named)
            self._score_spread(found, PAIR_THROUGHOUT_FILE)

    def _add(self, weights: Mapping[Key, float], rarity: float, named: set[Key]) -> None:
        for key, weight in weights.items():
            factor = ALREADY_IN_NAME if self.file_of[key] in named else 1
            self.of_passage[key] += weight * rarity * factor

    def _openings_of_named_files(self) -> Iterator[Key]:
        """The first passage of each file that matches by its path alone."""
        unseen = set().union(*self.named.values()) - {self.file_of[key] for key in self.of_passage}
        for key, file in self.file_of.items():
            if file in unseen:
                unseen.remove(file)
                yield key


# MERGED excerpts: The part of a passage to show where there is no room for all of it.

GAP = "…\n"
MAX_UNIT_CHARS = 200
TOP_SHARE = 4  # the first lines of a page, with its title and units, get a quarter of the room
SENTENCE_END = re.compile(r"(?<=[.!?;] )|(?<=。)")


def excerpt(passage: Passage, ranking: Ranking, room: int) -> str:
    """Whole lines or sentences around the query's words, after the lines that explain them."""
    text = passage.text.strip("\n")
    if PAGE_MARK.match(text) or text.startswith(f"# File {passage.member}\n"):
        text = text.partition("\n")[2]
    heading = "" if passage.page else passage.heading
    context = "".join(f"{line}\n" for line in (heading, passage.columns) if line)[: room // 2]
    if len(text) > (room := room - len(context)):
        text = _shortened(list(_units(text)), ranking, room)
    return context + text.rstrip()


def best_stretch(text: str, ranking: Ranking, room: int) -> tuple[int, int]:
    """The offsets of the whole lines or sentences that fit the query best."""
    units = list(_units(text))
    first = _best_start(units, ranking, room)
    last = max(_reach(units, first, room), first + 1)
    return len("".join(units[:first])), len("".join(units[:last]))


def _units(text: str) -> Iterator[str]:
    for line in text.splitlines(keepends=True):
        for sentence in SENTENCE_END.split(line) if len(line) > MAX_UNIT_CHARS else [line]:
            yield from re.findall(rf"(?s).{{1,{MAX_UNIT_CHARS}}}(?:\s|\Z)|.{{1,100}}", sentence)


def _shortened(units: list[str], ranking: Ranking, room: int) -> str:
    top = _reach(units, 0, room // TOP_SHARE)
    first = _best_start(units, ranking, room - room // TOP_SHARE)
    if first <= top:
        first, above = 0, ""
    else:
        above = "".join(units[:top] if units[top - 1].endswith("\n") else [])
        above += _columns(units, top, first) + GAP
    last = max(_reach(units, first, room - len(above)), first + 1)
    return above + "".join(units[first:last]) + (GAP if last < len(units) else "")


def _reach(units: Sequence[str], first: int, room: int) -> int:
    """Where the units from `first` on stop fitting."""
    last = first
    while last < len(units) and (room := room - len(units[last])) >= 0:
        last += 1
    return last


def _best_start(units: Sequence[str], ranking: Ranking, room: int) -> int:
    """The start of the stretch with the rarest words, at best in one line and near its start."""
    query = ranking.query
    keyword = {stem: word for word in ranking.rarity for stem in query.stems(word)}
    held = [
        {keyword[stem] for word in words(unit) for stem in query.stems(word) if stem in keyword}
        for unit in units
    ]

    def weight(found: set[str]) -> float:
        return sum(ranking.rarity[word] for word in sorted(found))

    def merit(first: int) -> float:
        stretch = held[first : max(_reach(units, first, room * 3 // 4), first + 1)]
        return weight(set().union(*stretch)) + max(map(weight, stretch)) + weight(held[first]) / 10

    best = max(range(len(units)), key=merit)
    before = _reach(units[:best][::-1], 0, room // 4)  # a sentence may begin on an earlier line
    return best - min(before, 2)


def _columns(units: Sequence[str], top: int, first: int) -> str:
    """The first row of the table that goes on at `first`, unless it is among the `top` lines."""
    head = first
    while head and is_row(units[head]) and is_row(units[head - 1]):
        head -= 1
    return GAP + units[head] if top <= head < first and units[head].endswith("\n") else ""
