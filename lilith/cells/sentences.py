"""Ranking a document's sentences by how well they fit a column's question.

A true quote may answer another question: "a Delaware corporation" does not say which law governs.
Words cannot show that a quote is to the point, since it may use synonyms. But they can show that
another sentence is.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from lilith.audit.evidence import Reading
from lilith.audit.text import blanked, is_row, keywords, sentences
from lilith.documents.structure import NOTICE

MIN_WORDS = 2  # of the question, without which a sentence does not fit it
MIN_LEAD = 2.0  # a rival weighs this many times as much as the passage that it outdoes
MIN_SHARE = 0.5  # and this share of the whole question
MAX_FITTING = 20
MAX_RIVALS = 3


class Sentences:
    """The sentences and rows that a run read. A word weighs more the fewer of them have it."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._readings = readings

    def fitting(self, question: str) -> list[str]:
        """Return the sentences that share most with a question, the best first."""
        weights = self._weights(question)
        found = [
            text for text, words in self._words.items() if len(words & weights.keys()) >= MIN_WORDS
        ]
        found.sort(key=lambda text: (-_weight(self._words[text], weights), len(text)))
        return found[:MAX_FITTING]

    def having(self, words: str) -> list[str]:
        """Return the first few sentences in which these words stand."""
        return [text for text in self._words if words in text][:MAX_FITTING]

    def rivals(self, passage: str, question: str) -> list[str]:
        """Return the few sentences that fit a question far better than a passage does."""
        own = keywords(passage)
        lacking = keywords(question) - own
        if len(lacking) < MIN_WORDS:
            return []
        weights = self._weights(question)
        least = max(MIN_LEAD * _weight(own, weights), MIN_SHARE * sum(weights.values()))
        rivals = [
            text
            for text in self.fitting(question)
            if _weight(self._words[text], weights) >= least
            and len(self._words[text] & lacking) >= MIN_WORDS
        ]
        return rivals[:MAX_RIVALS]

    def _weights(self, question: str) -> dict[str, float]:
        """Return the weight of each of a question's words that some sentence has."""
        weights = {}
        for word in sorted(keywords(question)):
            if count := sum(word in words for words in self._words.values()):
                weights[word] = math.log(1 + len(self._words) / count)
        return weights

    @cached_property
    def _words(self) -> dict[str, frozenset[str]]:
        texts = [blanked(NOTICE, reading.text.text) for reading in self._readings]
        return {each: keywords(each) for text in texts for each in _whole_sentences(text)}


def _weight(words: frozenset[str], weights: dict[str, float]) -> float:
    return sum(weight for word, weight in weights.items() if word in words)


def _whole_sentences(text: str) -> Iterator[str]:
    """Yield a text's sentences and rows. A heading or a broken line takes in the line below it."""
    pieces = [text[start:end] for start, end in sentences(text)]
    for piece, below in zip(pieces, [*pieces[1:], ""], strict=False):
        is_open = piece[-1].isalnum() and not is_row(piece) and not is_row(below)
        yield f"{piece} {below}" if is_open else piece
