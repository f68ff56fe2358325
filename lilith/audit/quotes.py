"""Finding a quote in what a run read, and checking that its ellipses leave out nothing vital."""

import csv
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, islice, pairwise

from lilith.audit.figure_words import declared_powers
from lilith.audit.number_style import NumberStyle, number_style
from lilith.audit.text import (
    NOTE,
    SKIPPED_WORDS,
    STRUCK_OUT,
    TOKEN,
    Span,
    blanked,
    folded,
    readable,
    sentences,
    spelling,
    tokens,
    without_markup,
)
from lilith.core.words import UNSPACED
from lilith.documents.page_breaks import find_page_breaks
from lilith.documents.structure import NOTICE, Structure

CONTEXT_CHARS = 20  # on each side of a gap: enough to tell a full stop from an abbreviation

_NEGATIONS_BY_LANGUAGE = {
    "English": "no not never none nor neither nobody nothing nowhere without cannot non unable "
    "hardly scarcely",
    "German": "nicht nichts nie niemals niemand nirgends nirgendwo kein keine keinem keinen keiner "
    "keines keinerlei keinesfalls keineswegs ohne weder",
    "Dutch": "niet niets nooit geen zonder noch nergens",
    "French": "ne pas jamais aucun aucune aucunement nul nulle nullement rien sans ni guère",
    "Spanish": "nunca jamás nada nadie ningún ninguno ninguna sin tampoco",
    "Portuguese": "não nem nenhum nenhuma ninguém sem",
    "Italian": "né nessun nessuno nessuna niente nulla senza neanche nemmeno neppure",
    "Romanian": "nu nici niciodată niciun nicio fără",
    "Nordic": "inte icke ikke ekki ej aldrig aldri ingen inget intet inga utan uden uten varken "
    "hverken ei eivät eikä ilman",
    "Slavic": "nigdy nikdy bez żaden żadna żadne žádný není nejsou nelze nije "
    "не нет ни ні без никогда ніколи нельзя немає никто ничего",
    "Hungarian": "soha nincs nélkül",
    "Greek": "δεν μη μην όχι ούτε ποτέ χωρίς",
    "Turkish": "değil değildir yok yoktur asla hiç hiçbir olmadan",
    "Indonesian": "tidak bukan tanpa belum",
    "Vietnamese": "không chưa chẳng",
    "Arabic": "لا لم لن ليس ليست غير بدون دون ولا ولم ولن وليس",
    "Hebrew": "לא אין אינו אינה אינם ללא בלי ולא שלא",
    "Hindi": "नहीं न मत बिना",
    "Korean": "안 못",
}
_NEGATIONS = frozenset(" ".join(_NEGATIONS_BY_LANGUAGE.values()).casefold().split())
# Negations that are no word of their own: contractions, prefixes, and scripts without spaces.
_JOINED_NEGATION = re.compile(
    r"\b\w+n't\b|\bn'(?=\w)|\b(?:un|ni)-(?=\w)|[不没沒無无未非勿否]|ない|なかっ|なく|ません|ず"
    r"|않|없|아니|아닙|ไม่",
    re.I,
)
_NUMBER_SIGN = re.compile(r"\bNo\.\s*(?=\d)", re.I)  # as in "Lease No. 5"
_CLAUSE_END = re.compile(r"[.,;:!?](?:\s|$)|[。，；！？|]|\n\s*\n")
_FULL_STOP = re.compile(r"""[.!?。！？]["”’')]*$""")

MAX_GAP_CHARS = 400  # that an ellipsis may skip
MAX_MATCHES = 20
SAMPLE_CHARS = 200_000  # of a long text, in which its scales and currencies are sought
MAX_COMPARED_CHARS = 2_000_000  # bounds the search among near misses in a repetitive text

_ELLIPSIS = re.compile(r"\.(?: ?\.){2,}|…")
_CSV_COMMA = re.compile(r"[^\d\s],\S|\S,[^\d\s]|,[^\s,]*,\S|\d,(?!\d{3}\b)\d")


@dataclass(frozen=True)
class Match:
    """One place where a quote stands: a span of `text` for each part between its ellipses."""

    text: str
    spans: tuple[Span, ...]
    opens_cut: bool = False  # the quote begins with an ellipsis
    closes_cut: bool = False

    @property
    def start(self) -> int:
        return self.spans[0][0]

    @property
    def end(self) -> int:
        return self.spans[-1][1]

    @property
    def scattered(self) -> bool:
        """Return whether an ellipsis skips more than MAX_GAP_CHARS."""
        return any(after[0] - before[1] > MAX_GAP_CHARS for before, after in pairwise(self.spans))

    @property
    def dropped_negation(self) -> str:
        """Return a negation that an ellipsis leaves out, or an empty string."""
        gaps = ((before[1], after[0]) for before, after in pairwise(self.spans))
        found = [_negation_between(self.text, start, end) for start, end in gaps]
        if self.opens_cut:
            found.append(
                _negation_at_end(self.text[max(0, self.start - MAX_GAP_CHARS) : self.start])
            )
        if self.closes_cut:
            found.append(_negation_at_start(self.text[self.end : self.end + MAX_GAP_CHARS]))
        return next(filter(None, found), "")

    @property
    def is_fair(self) -> bool:
        """Return whether the ellipses skip neither too much nor a negation."""
        return not self.scattered and not self.dropped_negation


class Searchable:
    """A text in which many quotes can be sought for the price of reading it once.

    White space, punctuation, markup and letter case do not count, and an ellipsis may skip text.
    A quote may run over a page break, leaving out the running heads and footnotes there.
    """

    def __init__(self, raw: str) -> None:
        self.raw = raw

    @cached_property
    def text(self) -> str:
        """Return the text without its markup. A match's offsets usually count in this."""
        return readable(without_markup(self.raw))

    @cached_property
    def structure(self) -> Structure:
        """Return the places in `text`."""
        return Structure(self.text)

    @cached_property
    def number_style(self) -> NumberStyle:
        return number_style(self.text)

    @cached_property
    def declared_powers(self) -> list[int]:
        """Return the scales, such as "in millions", that the text's opening declares anywhere."""
        return sorted(set(declared_powers(self.text[:SAMPLE_CHARS])))

    def holding(self, match: Match) -> "Searchable":
        """Return the text in which a match's offsets count: this one, or it with its markup."""
        return self if len(match.text) == len(self.text) else self._with_markup

    @cached_property
    def _with_markup(self) -> "Searchable":
        verbatim = Searchable(self.raw)
        verbatim.text = readable(self.raw)
        return verbatim

    def find(self, quote: str) -> list[Match]:
        """Return a quote's first matches, in order. An unfair one comes only if none is fair."""
        unfair: list[Match] = []
        for quoted, index in self._attempts(quote):
            matches = index.find(quoted)
            fair = list(islice((match for match in matches if match.is_fair), MAX_MATCHES))
            if fair:
                return [index.without_skipped(match) for match in fair]
            unfair = unfair or sorted(matches, key=lambda match: match.scattered)[:1]
        return unfair

    def _attempts(self, quote: str) -> Iterator[tuple[str, "_TokenIndex"]]:
        """Yield each form of the quote with the index to seek it in, the strictest first.

        Footnote marks are never dropped on both sides at once, or [1] would match [2].
        """
        bare = without_markup(quote)
        yield bare, self._index
        yield bare, self._index_without_notes
        yield blanked(NOTE, folded(bare)), self._index
        if _CSV_COMMA.search(quote) and " | " in self.raw:  # a CSV file is shown as a table
            with suppress(csv.Error):
                yield " | ".join(next(csv.reader([bare]))), self._index_without_notes
        may_quote_markup = any(mark in quote for mark in ("<", ">", "=", "\\", "~~"))
        if may_quote_markup:
            yield quote, self._index_with_markup
        for index in self._indexes_across_pages:
            yield bare, index

    @cached_property
    def _indexes_across_pages(self) -> list["_TokenIndex"]:
        """Return indexes that skip the margins at page breaks, and then the footnotes as well."""
        breaks = find_page_breaks(self.structure)
        margins = [span for page_break in breaks for span in page_break.margins]
        footnotes = [span for page_break in breaks for span in page_break.footnotes]
        choices = []
        if margins:
            choices.append(margins)
        if footnotes:
            choices.append(sorted([*margins, *footnotes]))
        indexes = dict.fromkeys([self._index, self._index_without_notes])
        return [index.skipping(spans) for spans in choices for index in indexes]

    @cached_property
    def _present(self) -> str:
        """Return what is searched of the text, without the words that are struck out."""
        return blanked(STRUCK_OUT, _searched(self.text))

    @cached_property
    def _index(self) -> "_TokenIndex":
        return _TokenIndex.of(self.text, self._present)

    @cached_property
    def _index_without_notes(self) -> "_TokenIndex":
        searched = self._present
        if not NOTE.search(searched):
            return self._index
        return _TokenIndex.of(self.text, blanked(NOTE, searched))

    @cached_property
    def _index_with_markup(self) -> "_TokenIndex":
        text = readable(self.raw)
        is_same = text == self.text and "~~" not in text
        return self._index if is_same else _TokenIndex.of(text, _searched(text))


def is_slight(quote: str, match: Match) -> bool:
    """Return whether a quote is too short to show anything, unless it is all its source says."""
    words = tokens(quote)
    unspaced = sum(bool(re.match(f"[{UNSPACED}]", word)) for word in words)
    numbers = [word for word in words if word[-1].isdecimal()]
    meaningful = [
        word for word in words if len(word) > 2 and word.isalpha() and word not in SKIPPED_WORDS
    ]
    weight = len(numbers) + len(meaningful) + unspaced / 2
    enough_words = 2 if numbers else 4
    if weight >= 2:
        return False
    if weight and len(words) >= enough_words:
        return False
    if any(len(number) > 4 for number in numbers):
        return False
    return len(match.text) > 10 * len(quote) or tokens(_searched(match.text)) != words


def negation_in(text: str) -> str:
    """Return a negation that the text holds, or an empty string."""
    text = _NUMBER_SIGN.sub("", folded(text))
    if joined := _JOINED_NEGATION.search(text):
        return joined[0]
    return next((word for word in tokens(text) if word in _NEGATIONS), "")


def _negation_between(text: str, start: int, end: int) -> str:
    """Return a negation that is lost when `text[start:end]` is left out of a quote.

    One in a whole sentence that is skipped negates nothing that is quoted, and does not count.
    """
    offset = max(0, start - CONTEXT_CHARS)
    for span in sentences(text[offset : end + CONTEXT_CHARS]):
        first, last = span[0] + offset, span[1] + offset
        skipped = text[max(first, start) : min(last, end)]
        is_whole = start <= first and last <= end and _FULL_STOP.search(skipped)
        if is_whole:
            continue
        if found := negation_in(skipped):
            return found
    return ""


def _negation_at_end(text: str) -> str:
    """Return a negation in the text's last clause, which a quote's opening ellipsis leaves out."""
    return negation_in(_CLAUSE_END.split(text)[-1])


def _negation_at_start(text: str) -> str:
    """Return a negation in the text's first clause, which a quote's closing ellipsis leaves out."""
    return negation_in(_CLAUSE_END.split(_NUMBER_SIGN.sub("", text))[0])


def _searched(text: str) -> str:
    """Return the text in plain typography, with the notices of Lilith's readers blanked."""
    return blanked(NOTICE, folded(text))


def _bracket_number(token: str) -> str:
    """Put a number in brackets, so that 1 and 5 do not run together as words may."""
    return f"({token})" if token[-1].isdecimal() else token


class _TokenIndex:
    """The tokens of a text, joined into one string."""

    def __init__(
        self, text: str, spans: list[Span], words: list[str], skipped: Sequence[Span] = ()
    ) -> None:
        self._text = text
        self._spans = spans
        self._skipped = skipped
        self._joined = "".join(words)
        self._edges = list(accumulate(map(len, words), initial=0))

    @classmethod
    def of(cls, text: str, searched: str) -> "_TokenIndex":
        """Index the tokens of `searched`, a copy of `text` with the same offsets."""
        spans = [token.span() for token in TOKEN.finditer(searched)]
        words = [_bracket_number(spelling(searched[start:end])) for start, end in spans]
        return cls(text, spans, words)

    def skipping(self, skipped: Sequence[Span]) -> "_TokenIndex":
        """Return an index without the tokens that begin in these spans, which are in order."""
        kept: list[int] = []
        first = 0
        for start, end in skipped:
            kept += range(first, bisect_left(self._spans, (start, 0)))
            first = bisect_left(self._spans, (end, 0))
        kept += range(first, len(self._spans))
        words = [self._joined[self._edges[at] : self._edges[at + 1]] for at in kept]
        return _TokenIndex(self._text, [self._spans[at] for at in kept], words, skipped)

    def without_skipped(self, match: Match) -> Match:
        """Blank the skipped lines within a match, so that its passage reads on over them."""
        text = match.text
        for start, end in self._skipped:
            if match.start < start < match.end:
                text = text[:start] + " " * (end - start) + text[end:]
        return replace(match, text=text)

    def find(self, quote: str) -> list[Match]:
        """Return every match of a quote, whose parts between ellipses must stand in order."""
        if not any(map(str.isalnum, readable(quote))):
            return []
        parts = ["".join(map(_bracket_number, tokens(part))) for part in _ELLIPSIS.split(quote)]
        first, *later = [list(self._places(part)) for part in parts if part] or [[]]
        chains = [[span] for span in first]
        for places in later:
            chains = _extend_chains(chains, places)
        # Of the chains that end at one place, the last is the shortest.
        tightest = {chain[-1]: chain for chain in chains}
        cuts = not parts[0], not parts[-1]
        return [Match(self._text, tuple(chain), *cuts) for chain in tightest.values()]

    def _places(self, part: str) -> Iterator[Span]:
        """Yield the spans where a part stands without cutting a token at either end."""
        start = -1
        for _ in range(1 + MAX_COMPARED_CHARS // len(part)):
            start = self._joined.find(part, start + 1)
            if start < 0:
                return
            end = start + len(part)
            first, stop = bisect_left(self._edges, start), bisect_left(self._edges, end)
            if (self._edges[first], self._edges[stop]) == (start, end):
                yield self._spans[first][0], self._spans[stop - 1][1]


def _extend_chains(chains: list[list[Span]], places: list[Span]) -> list[list[Span]]:
    """Add to each chain the first of `places` after its end, and drop a chain that has none."""
    extended = []
    for chain in chains:
        at = bisect_left(places, (chain[-1][1], 0))
        if at < len(places):
            extended.append([*chain, places[at]])
    return extended
