"""Ranking passages by BM25, and choosing the part of a hit to show.

A question names its document and its subject together. So a passage's score is its own
plus that of its file, and a word that names a file counts for little inside that file.
A word names a file if its path holds it, or if it opens the file and recurs throughout.
FTS5's own bm25() cannot do that, nor weigh a word across several indexes.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Literal

from lilith.core.words import STOP_WORDS_BY_LANGUAGE, UNSEGMENTED
from lilith.documents.structure import PAGE_MARK, is_row, member_mark
from lilith.index.database import Database
from lilith.index.passages import ENGLISH, Passage, search_words, stem, terms

MAX_WORDS = 100
REMEMBERED_MATCHES = 256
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

SATURATION = 1.2  # BM25's k1
LENGTH_EFFECT = 0.75  # BM25's b
# What each kind of match adds, in units of its rarity. benchmarks/search.py measures a change.
IN_TITLE = 1.0
PAIR = 0.6
PAIR_IN_TITLE = 0.6
WHOLE_QUERY = 1.0
IN_NAME = 4.0
BEGINS_NAME = 2.4
IN_OPENING = 1.0
IN_SUBJECT = 5.0
THROUGHOUT_FILE = 2.0
PAIR_THROUGHOUT_FILE = 0.7
ALREADY_IN_NAME = 0.3  # a factor, for a word that names the file
COMMON_NOUN = 0.3  # a factor of IN_SUBJECT, for a word that the query has in lower case
SUBJECT_SHARE = 0.1  # of a file's passages, in which its subject stands
ONLY_ASKING = 0.3  # a factor, for the words in ASKING
MIN_RECURRENCE = 2  # passages
TABLE_BONUS = 0.3  # a table states a fact once, where prose repeats its words

Key = tuple[int, int]  # the number of an index, and a row in it

GAP = "…\n"
MAX_SEGMENT_CHARS = 200
TOP_SHARE = 4  # the first lines of a page, with its title and units, get a quarter of the room
SENTENCE_END = re.compile(r"(?<=[.!?;] )|(?<=。)")


class IndexQuery:
    """The words of a search. Each stands for its stem in each of the files' languages.

    The methods that return a match give it in FTS5's syntax. The query's own text is never syntax,
    since only its words are used.
    """

    def __init__(self, text: str, languages: Iterable[str]) -> None:
        self.languages = sorted({ENGLISH, *languages})
        self.words = search_words(text)[:MAX_WORDS]
        self.proper = set(
            search_words(" ".join(each for each in text.split() if not each.islower()))
        )
        common = set().union(*(STOP_WORDS_BY_LANGUAGE[language] for language in self.languages))
        if not text.isupper():  # US, IT and WHO are no common words
            common -= {word.lower() for word in text.split() if word[1:].isupper()}
        self._content_words = [word for word in self.words if word not in common] or self.words
        by_stem = {stem(word, ENGLISH): word for word in reversed(self._content_words)}
        self.keywords = [
            word for word in dict.fromkeys(self._content_words) if word in by_stem.values()
        ]

    def stems(self, word: str) -> set[str]:
        return {stem(word, language) for language in self.languages}

    def is_asking(self, run: Sequence[str]) -> bool:
        """Return whether these words only say how to answer, as "explain" does."""
        return all(stem(word, ENGLISH) in ASKING for word in run)

    def phrase(self, run: Sequence[str]) -> str:
        """Return a match for these words in this order."""
        return self._either('"{}"', " ", run)

    def pairs(self) -> dict[tuple[str, str], str]:
        """Return a match for each pair of neighbouring keywords: "tax rate" or "rate of tax"."""
        matches = {}
        for pair in pairwise(self._content_words):
            if pair[0] == pair[1]:
                continue
            if UNSEGMENTED.match(pair[0]):
                matches[pair] = self.phrase(pair)
            else:
                matches[pair] = self._either('NEAR("{}", 1)', '" "', pair)
        return matches

    def in_name(self, word: str) -> str:
        """Return a match for a word in a path, alone or run together as in "annualreport"."""
        forms = {word}
        for length in range(2, MAX_GLUED_WORDS + 1):
            for start in range(len(self.words) - length + 1):
                run = self.words[start : start + length]
                glued = "".join(run)
                if word in run and glued.isalpha():
                    forms.add(glued)
        return " OR ".join(self.phrase([form]) for form in sorted(forms))

    def beginning(self, word: str) -> str:
        """Return a match for the words that begin so. A short word or a number must be whole."""
        can_go_on = len(word) >= MIN_PREFIX_CHARS and word.isalpha()
        return f'"{word}"*' if can_go_on else self.phrase([word])

    def _either(self, form: str, joint: str, run: Sequence[str]) -> str:
        """Return a match for the words' stems in any one language, written into `form`."""
        forms = set()
        for language in self.languages:
            forms.add(joint.join(stem(word, language) for word in run))
        return " OR ".join(map(form.format, sorted(forms)))


@dataclass(frozen=True)
class PassageHit:
    """A passage that matches a search."""

    path: str
    passage: Passage
    score: float  # its own, without that of its file
    copies: tuple[str, ...] = ()  # the other files that have the same text


@dataclass(frozen=True)
class Ranking:
    """The result of one search."""

    hits: list[PassageHit]  # the best first
    matching: int  # how many passages matched
    query: IndexQuery
    rarity: dict[str, float]  # of each keyword that some passage holds

    @property
    def absent(self) -> list[str]:
        """Return the keywords that no passage holds."""
        return [word for word in self.query.keywords if word not in self.rarity]


def rank(
    indexes: Mapping[str, Database],
    text: str,
    limit: int,
    wanted: Callable[[str], bool] = lambda path: True,
) -> Ranking:
    """Return the best `limit` passages of the wanted files for one query, as `Corpus.rank` does."""
    with open_corpus(indexes) as corpus:
        return corpus.rank(text, limit, wanted)


@contextmanager
def open_corpus(indexes: Mapping[str, Database]) -> Iterator["Corpus"]:
    """Yield some indexes as they are now, for any number of searches from this thread.

    `indexes` are keyed by the prefix of the paths in them.
    """
    with ExitStack() as snapshots:
        for index in indexes.values():
            snapshots.enter_context(index.transaction())
        yield Corpus(indexes)


def _rarity(count: int, among: int) -> float:
    """Return BM25's inverse document frequency."""
    return math.log(1 + (among - count + 0.5) / (count + 0.5))


class Corpus:
    """The files and passages of several indexes. It remembers the matches that it has looked up."""

    def __init__(self, indexes: Mapping[str, Database]) -> None:
        self._indexes = list(indexes.values())
        self.paths: dict[Key, str] = {}
        self._contents: dict[Key, str] = {}  # of each file, a text that only its copies share
        self.file_of: dict[Key, Key] = {}
        self.lengths: dict[Key, int] = {}
        self.rows: dict[Key, float] = {}
        self.languages: set[str] = set()
        for number, (prefix, index) in enumerate(indexes.items()):
            for file in index.files():
                self.paths[number, file.id] = prefix + file.path
                self._contents[number, file.id] = file.text_digest or file.digest or file.path
                self.languages.add(file.language)
            for row, size in index.sizes().items():
                key = number, row
                self.file_of[key] = number, size.file
                self.lengths[key] = size.length
                self.rows[key] = size.rows
        self._mean_length = max(sum(self.lengths.values()), 1) / max(len(self.lengths), 1)
        self.passage_counts = Counter(self.file_of.values())
        self.matching = lru_cache(REMEMBERED_MATCHES)(self._matching)
        self.weights = lru_cache(REMEMBERED_MATCHES)(self._weights)

    def rank(self, text: str, limit: int, wanted: Callable[[str], bool]) -> Ranking:
        """Return the best `limit` passages of the wanted files for a query.

        Of several copies of a file, only the one that matches best has hits.
        """
        search = _Search(self, text)
        files = {file for file, path in self.paths.items() if wanted(path)}
        ordered = sorted(
            (-round(score, 6), self.paths[self.file_of[key]], key)
            for key, score in search.scores().items()
            if self.file_of[key] in files
        )
        best = self._without_copies([key for _, _, key in ordered])
        hits = [self._hit(key, search.of_passage[key], files) for key in best[:limit]]
        return Ranking(hits, len(best), search.query, search.rarity)

    def _without_copies(self, passages: list[Key]) -> list[Key]:
        """Return the passages, but for those of a file whose copy has an earlier one."""
        first: dict[str, Key] = {}
        kept = []
        for key in passages:
            file = self.file_of[key]
            if first.setdefault(self._contents[file], file) == file:
                kept.append(key)
        return kept

    def _hit(self, key: Key, score: float, wanted: set[Key]) -> PassageHit:
        """Return a passage as a hit, naming the copies of its file among the wanted ones."""
        number, row = key
        file = self.file_of[key]
        alike = [each for each, text in self._contents.items() if text == self._contents[file]]
        copies = tuple(self.paths[each] for each in alike if each != file and each in wanted)
        return PassageHit(self.paths[file], self._indexes[number].passage(row), score, copies)

    def _matching(
        self, column: Literal["body", "titles", "name", "opening"], match: str
    ) -> frozenset[Key]:
        numbered = enumerate(self._indexes)
        return frozenset((n, row) for n, index in numbered for row in index.matching(column, match))

    def _weights(self, stems: frozenset[str]) -> dict[Key, float]:
        """Return BM25's weight of a word in each passage that holds one of its stems."""
        weights = {}
        for number, index in enumerate(self._indexes):
            for term in sorted(stems):
                for row, count in index.counts(term).items():
                    size = self.lengths[number, row] / self._mean_length
                    length = 1 - LENGTH_EFFECT + LENGTH_EFFECT * size
                    weights[number, row] = count * (SATURATION + 1) / (count + SATURATION * length)
        return weights


class _Search:
    """The scores of one query."""

    def __init__(self, corpus: Corpus, text: str) -> None:
        self.corpus = corpus
        self.query = IndexQuery(text, corpus.languages)
        self.rarity: dict[str, float] = {}
        self.of_passage: defaultdict[Key, float] = defaultdict(float)
        self.of_file: defaultdict[Key, float] = defaultdict(float)
        self.named: defaultdict[str, set[Key]] = defaultdict(set)  # the files that a word names

    def scores(self) -> dict[Key, float]:
        """Return the total score of each passage that matches."""
        self._score_names()
        for word in self.query.keywords:
            self._score_word(word)
        for pair, match in self.query.pairs().items():
            self._score_pair(pair, match)
        whole = self.query.words
        if len(whole) > 1:
            found = self.corpus.matching("body", self.query.phrase(whole))
            self._add(dict.fromkeys(found, WHOLE_QUERY), self._weight(whole, len(found)), set())
        for key in self._openings_of_named_files():
            self.of_passage[key] = 0
        return {
            key: score * (1 + TABLE_BONUS * self.corpus.rows[key])
            + self.of_file[self.corpus.file_of[key]]
            for key, score in self.of_passage.items()
        }

    def _score_names(self) -> None:
        """Score the files by their paths.

        One word of a long name may match by chance, so the share that matches counts too.
        """
        matches: Counter[Key] = Counter()
        for word in self.query.keywords:
            whole = self.corpus.matching("name", self.query.in_name(word))
            files = whole | self.corpus.matching("name", self.query.beginning(word))
            self.named[word] = set(files)
            rarity = _rarity(len(files), len(self.corpus.paths))
            for file in files:
                self.of_file[file] += rarity * (IN_NAME if file in whole else BEGINS_NAME)
            matches.update(files)
        for file, count in matches.items():
            length = len(search_words(PurePosixPath(self.corpus.paths[file]).stem))
            self.of_file[file] *= math.sqrt(count / max(length, count))

    def _score_word(self, word: str) -> None:
        """Score a keyword's matches in passages, titles and the openings of files."""
        counts = self.corpus.weights(frozenset(self.query.stems(word)))
        if not counts:
            return
        rarity = self.rarity[word] = self._weight([word], len(counts))
        match = self.query.phrase([word])
        opened = self.corpus.matching("opening", match)
        self._score_opening(word, opened, counts)
        named = self.named[word]
        self._add(counts, rarity, named)
        self._add(dict.fromkeys(self.corpus.matching("titles", match), IN_TITLE), rarity, named)
        self._score_spread(counts, THROUGHOUT_FILE)

    def _score_opening(self, word: str, opened: frozenset[Key], passages: Iterable[Key]) -> None:
        """Score the files that open with a word, and more those whose subject it is."""
        holding = Counter(self.corpus.file_of[key] for key in passages)
        subjects = set()
        for file in opened:
            self.of_file[file] += IN_OPENING * _rarity(len(opened), len(self.corpus.paths))
            if holding[file] >= max(
                MIN_RECURRENCE, SUBJECT_SHARE * self.corpus.passage_counts[file]
            ):
                subjects.add(file)
        weight = IN_SUBJECT if word in self.query.proper else IN_SUBJECT * COMMON_NOUN
        for file in subjects:
            self.of_file[file] += weight * _rarity(len(subjects), len(self.corpus.paths))
        self.named[word] |= subjects

    def _weight(self, run: Sequence[str], passages: int) -> float:
        factor = ONLY_ASKING if self.query.is_asking(run) else 1
        return factor * _rarity(passages, len(self.corpus.lengths))

    def _score_spread(self, passages: Iterable[Key], weight: float) -> None:
        """Score files by BM25, counting a word once for each passage that holds it."""
        holding = Counter(self.corpus.file_of[key] for key in passages)
        weight *= _rarity(len(holding), len(self.corpus.paths))
        mean = len(self.corpus.lengths) / len(self.corpus.passage_counts)
        for file, count in holding.items():
            length = (1 + self.corpus.passage_counts[file] / mean) / 2
            self.of_file[file] += weight * count / (count + length)

    def _score_pair(self, pair: Sequence[str], match: str) -> None:
        if found := self.corpus.matching("body", match):
            rarity = self._weight(pair, len(found))
            named = self.named[pair[0]] | self.named[pair[1]]
            self._add(dict.fromkeys(found, PAIR), rarity, named)
            self._add(
                dict.fromkeys(self.corpus.matching("titles", match), PAIR_IN_TITLE), rarity, named
            )
            self._score_spread(found, PAIR_THROUGHOUT_FILE)

    def _add(self, weights: Mapping[Key, float], rarity: float, named: set[Key]) -> None:
        """Add to passages' scores, and less for those in the files that the word has `named`."""
        for key, weight in weights.items():
            factor = ALREADY_IN_NAME if self.corpus.file_of[key] in named else 1
            self.of_passage[key] += weight * rarity * factor

    def _openings_of_named_files(self) -> Iterator[Key]:
        """Yield the first passage of each file that matches by its path alone."""
        unseen = set().union(*self.named.values()) - {
            self.corpus.file_of[key] for key in self.of_passage
        }
        for key, file in self.corpus.file_of.items():
            if file in unseen:
                unseen.remove(file)
                yield key


# Excerpts


def excerpt(passage: Passage, ranking: Ranking, room: int) -> str:
    """Return about `room` characters of a passage: its heading, and what best fits the query."""
    text = passage.text.strip("\n")
    if PAGE_MARK.match(text) or text.startswith(f"{member_mark(passage.member)}\n"):
        text = text.partition("\n")[2]
    heading = "" if passage.page else passage.heading
    context = "".join(f"{line}\n" for line in (heading, passage.columns) if line)[: room // 2]
    room -= len(context)
    if len(text) > room:
        text = _shortened(list(_segments(text)), ranking, room)
    return context + text.rstrip()


def best_stretch(text: str, ranking: Ranking, room: int) -> tuple[int, int]:
    """Return the offsets of the whole lines or sentences that fit the query best."""
    segments = list(_segments(text))
    first = _best_start(segments, ranking, room)
    last = max(_end_of_fit(segments, first, room), first + 1)
    return len("".join(segments[:first])), len("".join(segments[:last]))


def _segments(text: str) -> Iterator[str]:
    """Yield a text's lines, with the long ones cut into sentences or shorter pieces."""
    for line in text.splitlines(keepends=True):
        sentences = [line]
        if len(line) > MAX_SEGMENT_CHARS:
            sentences = SENTENCE_END.split(line)
        for sentence in sentences:
            yield from re.findall(rf"(?s).{{1,{MAX_SEGMENT_CHARS}}}(?:\s|\Z)|.{{1,100}}", sentence)


def _shortened(segments: list[str], ranking: Ranking, room: int) -> str:
    """Return the first lines and the best stretch, with a mark where text is left out."""
    top = _end_of_fit(segments, 0, room // TOP_SHARE)
    first = _best_start(segments, ranking, room - room // TOP_SHARE)
    above = ""
    if first <= top:
        first = 0
    else:
        if segments[top - 1].endswith("\n"):
            above = "".join(segments[:top])
        above += _columns(segments, top, first) + GAP
    last = max(_end_of_fit(segments, first, room - len(above)), first + 1)
    return above + "".join(segments[first:last]) + (GAP if last < len(segments) else "")


def _end_of_fit(segments: Sequence[str], first: int, room: int) -> int:
    """Return the index of the first segment, from `first` on, that no longer fits in `room`."""
    last = first
    while last < len(segments) and len(segments[last]) <= room:
        room -= len(segments[last])
        last += 1
    return last


def _best_start(segments: Sequence[str], ranking: Ranking, room: int) -> int:
    """Return where the stretch with the rarest keywords starts.

    Keywords count for more when they share a line, or stand near the stretch's start.
    """
    query = ranking.query
    keyword = {stem: word for word in ranking.rarity for stem in query.stems(word)}
    held: list[set[str]] = []  # the keywords in each segment
    for segment in segments:
        stems = set().union(*map(query.stems, search_words(segment)))
        held.append({keyword[stem] for stem in stems & keyword.keys()})

    def weight(found: set[str]) -> float:
        return sum(ranking.rarity[word] for word in sorted(found))

    def score(first: int) -> float:
        stretch = held[first : max(_end_of_fit(segments, first, room * 3 // 4), first + 1)]
        return weight(set().union(*stretch)) + max(map(weight, stretch)) + weight(held[first]) / 10

    best = max(range(len(segments)), key=score)
    before = _end_of_fit(
        segments[:best][::-1], 0, room // 4
    )  # a sentence may begin on an earlier line
    return best - min(before, 2)


def _columns(segments: Sequence[str], top: int, first: int) -> str:
    """Return the head of the table that continues at `first`, unless the `top` lines show it."""
    head = first
    while head and is_row(segments[head]) and is_row(segments[head - 1]):
        head -= 1
    if top <= head < first and segments[head].endswith("\n"):
        return GAP + segments[head]
    return ""
