"""The answer's source lines: whether each quote stands in its source, and what stands around it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from urllib.parse import quote as escaped
from urllib.parse import urldefrag, urlsplit

from lilith.audit import figures as words
from lilith.audit.comparison import Pool, Setting, agreed_value
from lilith.audit.evidence import Evidence, Reading, meant
from lilith.audit.figures import Figure, given_figures
from lilith.audit.quotes import MAX_MATCHES, Match, is_slight
from lilith.audit.source_lines import Quote, source_key
from lilith.audit.statements import Statement
from lilith.audit.text import (
    NOTE,
    NOTICE,
    Span,
    blanked,
    excerpt,
    folded,
    is_row,
    keywords,
    sentences,
)
from lilith.core.records import Citation, Fault
from lilith.core.urls import is_web

# MERGED places: A quote's place, read from the marks that Lilith's readers put into a text.

FRAGMENT_WORDS = 4  # at each end of a long quote

_HEADING = re.compile(r"^#{1,6} (.+)", re.M)
_PAGE = re.compile(r"^## Page (\d{1,6})(?:, numbered (.+))?$", re.M)
_SLIDE = re.compile(r"^## Slide (\d{1,6})\b", re.M)
_SHEET = re.compile(
    r'^## (?:Sheet "(.*)"|Table)(?: \(hidden\))?: [A-Z]+\d.*(?:\nrow \| ([A-Z |]+)$)?', re.M
)
_ROW = re.compile(r"(\d+) \| ")
_ADDRESSED = re.compile(r"(?:^|\| )([A-Z]{1,3}\d+): ")
_TIME = re.compile(r"^\[(\d{1,3}(?::\d\d){1,2})\] ", re.M)
_PLAIN_TEXT = (".txt", ".md", ".log", ".rst", ".py")


@dataclass(frozen=True)
class Place:
    words: str = ""
    page: int | None = None
    seconds: int | None = None


def place_of(match: Match, name: str) -> Place:
    if page := _last(_PAGE, match):
        printed = f" (numbered {page[2]})" if page[2] else ""
        return Place(f"page {page[1]}{printed}", page=int(page[1]))
    if slide := _last(_SLIDE, match):
        return Place(f"slide {slide[1]}")
    if sheet := _last(_SHEET, match):
        title = f'sheet "{sheet[1]}"' if sheet[1] else ""
        return Place(", ".join(filter(None, [title, _cells(match, sheet[2])])))
    if time := _last(_TIME, match):
        parts = reversed(time[1].split(":"))
        return Place(f"at {time[1]}", seconds=sum(int(n) * 60**at for at, n in enumerate(parts)))
    if name.lower().endswith(_PLAIN_TEXT) and "://" not in name:
        line = match.text.count("\n", 0, match.start) + 1
        return Place(f"line {line}")
    heading = _last(_HEADING, match)
    return Place(f'under "{excerpt(heading[1], (0, 0), 80)}"' if heading else "")


def link_to(url: str, match: Match, place: Place) -> str:
    """An address that opens a web source at the quote."""
    url = urldefrag(url).url
    if place.page:
        return f"{url}#page={place.page}"
    if place.seconds is not None:
        if re.search(r"(?:^|\.)(?:youtube\.com|youtu\.be)$", urlsplit(url).hostname or ""):
            return f"{url}{'&' if '?' in url else '?'}t={place.seconds}s"
        return f"{url}#t={place.seconds}"
    # A browser matches each term within one block, so no term may span cells, lines or notes.
    quoted = "\n".join(match.text[start:end] for start, end in match.spans)
    cuts = re.finditer(r"[^|\t\n]+", re.sub(" {3,}", _bars, blanked(NOTE, folded(quoted))))
    blocks = [words for cut in cuts if (words := quoted[cut.start() : cut.end()].split())]
    if not blocks:
        return url
    terms = [blocks[0][:FRAGMENT_WORDS], blocks[-1][-FRAGMENT_WORDS:]]
    if len(blocks) == 1 and len(blocks[0]) <= 2 * FRAGMENT_WORDS:
        terms = blocks
    encoded = (escaped(" ".join(term), safe="", errors="replace") for term in terms)
    return f"{url}#:~:text={','.join(encoded).replace('-', '%2D')}"


def _bars(spaces: re.Match[str]) -> str:
    return "|" * len(spaces[0])


def _last(mark: re.Pattern[str], match: Match) -> re.Match[str] | None:
    """The last such mark that begins before the quote."""
    last = None
    for found in mark.finditer(match.text):
        if found.start() > match.start:
            break
        last = found
    return last


def _cells(match: Match, letters: str | None) -> str:
    columns = letters.split(" | ") if letters else []
    first, last = (_cell(match.text, at, columns) for at in (match.start, match.end - 1))
    if first and last and first != last:
        return f"cells {first}:{last}"
    return f"cell {first or last}" if first or last else ""


def _cell(text: str, offset: int, columns: list[str]) -> str:
    start = text.rfind("\n", 0, offset) + 1
    if columns and (row := _ROW.match(text, start)):
        column = text.count("|", row.end(), max(offset, row.end()))
        return f"{columns[min(column, len(columns) - 1)]}{row[1]}"
    addresses = _ADDRESSED.findall(text[start : offset + 1])  # a sparse sheet lists its cells
    return str(addresses[-1]) if addresses else ""


# MERGED passages: What stands around a quote: the passage that a reader is shown, and the wider surroundings.

SHOWN_CHARS = 300  # on each side of a quote, at most
NEAR_CHARS = 600
PARAGRAPH_CHARS = 1500
TABLE_CHARS = 4000
HEAD_CHARS = 600

# A page's end, unlike any other heading, may fall in the middle of a passage.
_SECTION = re.compile(r"^#{1,6} (?!Page \d)", re.M)
_ROW_NUMBER = re.compile(r"^\d++ \| ", re.M)
_RULE = re.compile(r"[-|: ]*")
_DATA = re.compile(r"(?!(?:19|20)\d\d$)[-($€£ ]*+\d[\d.,/ -]*+[%)]*+")  # a year may be a title
_LETTERS = re.compile(r"^row \| [A-Z]", re.M)


@dataclass(frozen=True)
class Piece:
    """A sentence or a table row."""

    text: str
    start: int  # in the source
    distance: int  # from the quote, in characters; 0 if it holds a part of the quote
    row: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Surroundings:
    def __init__(self, match: Match) -> None:
        self.match, self.text = match, match.text
        self._block = max(self.text.rfind(mark, 0, match.start) + 1 for mark in ("\n\n", "\n#"))
        self._in_sheet = bool(_LETTERS.search(self.text, self._block, self._block + HEAD_CHARS))

    @cached_property
    def pieces(self) -> list[Piece]:
        """The nearest first: the sentences near the quote, and the rest of a table near it."""
        around = self._read(*self._section())
        by_a_table = any(piece.row and self._is_near(piece) for piece in around)
        kept = (piece for piece in around if self._is_near(piece) or (piece.row and by_a_table))
        return sorted(kept, key=lambda piece: piece.distance)

    @cached_property
    def head(self) -> list[Piece]:
        """The first lines of the table, page or paragraph that holds the quote."""
        end = self.text.rfind("\n", self._block, self._block + HEAD_CHARS)
        return self._read(self._block, end)[:6]

    @cached_property
    def header(self) -> list[Piece]:
        """The table's row of titles. One that runs on from the page before may have none."""
        rows = [(piece, _passages_cells(piece)) for piece in self.head if piece.row]
        widest = max((len(cells) for _, cells in rows), default=0)
        for row, cells in rows:
            if 2 * len(cells) > widest:  # a narrower row is the table's title
                numbers = [cell for cell in cells if _DATA.fullmatch(cell)]
                return [row] if 4 * len(numbers) < len(cells) else []
        return []

    @property
    def frame(self) -> str:
        """What dates and names a passage from afar: the source's opening, a heading, a head."""
        above = self.text.rfind("\n#", 0, self.match.start) + 1
        openings = (excerpt(self.text, (start, start), HEAD_CHARS // 2) for start in (0, above))
        titles = [opening.partition(". ")[0] for opening in openings]
        return "\n".join([*titles, *(piece.text for piece in self.head if piece.row)])

    def passage(self) -> str:
        """The quote's whole sentences with their neighbours, or its rows under the table's head."""
        pieces = sorted(self.pieces, key=lambda piece: piece.start)
        quoted = [piece for piece in pieces if not piece.distance]
        if any(piece.row for piece in quoted):
            above = [row for row in self.header if row.start < quoted[0].start]
            return "\n".join(self.shown(row) for row in [*above, *quoted])
        if not quoted:
            return excerpt(self.text, (self.match.start, self.match.end), 0)
        first, last = pieces.index(quoted[0]), pieces.index(quoted[-1])
        beside = [*pieces[max(0, first - 1) : first], *pieces[last + 1 : last + 2]]
        kept = [*quoted, *(piece for piece in beside if self._adjoins(piece, quoted))]
        return " ".join(map(self.shown, sorted(kept, key=lambda piece: piece.start)))

    def shown(self, piece: Piece, span: Span | None = None) -> str:
        """A piece on one line, cut down if it is long to what lies around `span` or the quote."""
        start, end = span or (self.match.start - piece.start, self.match.end - piece.start)
        inside = min(max(start, 0), len(piece.text)), min(max(end, 0), len(piece.text))
        line = excerpt(_with_bars(piece.text), inside, SHOWN_CHARS)
        return re.sub(r" ?\| ?", " | ", line).strip("| ") if piece.row else line.lstrip("# ")

    def _adjoins(self, piece: Piece, quoted: list[Piece]) -> bool:
        gap = self.text[piece.end : quoted[0].start] or self.text[quoted[-1].end : piece.start]
        prose = not piece.row and not piece.text.startswith("#")
        return prose and len(piece.text) <= SHOWN_CHARS and "\n\n" not in gap

    def _is_near(self, piece: Piece) -> bool:
        between = self.text[piece.end : self.match.start] or self.text[self.match.end : piece.start]
        return piece.distance <= (NEAR_CHARS if "\n" in between else PARAGRAPH_CHARS)

    def _section(self) -> Span:
        """As far as the headings on either side, or else as far as a table may reach."""
        text, match = self.text, self.match
        start, end = max(0, match.start - TABLE_CHARS), min(len(text), match.end + TABLE_CHARS)
        start = max((h.start() for h in _SECTION.finditer(text, start, match.start)), default=start)
        if below := _SECTION.search(text, match.end, end):
            return start, below.start()
        return start, max(text.rfind(" ", match.end, end), match.end) if end < len(text) else end

    def _read(self, start: int, end: int) -> list[Piece]:
        if start and self.text[start - 1] != "\n":  # half a row or a number would mislead
            edges = (self.text.find(mark, start, self.match.start) + 1 for mark in "\n ")
            start = next(filter(None, edges), start)
        text = blanked(NOTICE, self.text[start:end])
        pieces = []
        for first, last in sentences(text):
            if self._in_sheet and (number := _ROW_NUMBER.match(text, first)):
                first = number.end() - 2  # the bar stays, and shows that this is a row
            words, at = text[first:last], start + first
            if not _RULE.fullmatch(words):
                apart = max(self.match.start - (start + last) + 1, at - self.match.end + 1, 0)
                pieces.append(Piece(words, at, apart, is_row(words)))
        return pieces


def _passages_cells(row: Piece) -> list[str]:
    return [cell.strip() for cell in _with_bars(row.text).split("|") if cell.strip()]


def _with_bars(text: str) -> str:
    """A tab parts the cells of a PDF's row. In a row with bars, it is a line break in a cell."""
    return text if " | " in text else text.replace("\t", "|")


def nearest_words(quote: str, text: str) -> str:
    """The sentence that shares most with a quote that was not found; empty if none comes near."""
    wanted, text = keywords(quote), blanked(NOTICE, text)
    best, most = "", len(wanted) / 3
    for start, end in sentences(text):
        sentence = text[start:end].casefold()
        if (shared := sum(word in sentence for word in wanted)) > most:
            best, most = text[start:end], shared
    at = min((at for word in wanted if (at := best.casefold().find(word)) >= 0), default=0)
    at = best.rfind(" ", 0, at) + 1
    return excerpt(best, (at, at), max(len(quote), SHOWN_CHARS // 2))


# MERGED cited: The answer's source lines: whether each quote stands in its source, and what stands around it.

SCALE_REACH_CHARS = 20_000  # how far above a table its "in millions" may stand
SMALL_COUNT = 12
MAX_SHARE_POINTS = Decimal(5)

_FOOTNOTE = re.compile(r"\[\^?\d{1,3}\]")


@dataclass(frozen=True)
class Found:
    """A figure as it stands in a source."""

    figure: Figure
    exact: Decimal  # in the terms of the figure that was sought
    piece: Piece


class Site:
    """One place where a quote stands, and the figures around it."""

    def __init__(self, reading: Reading, match: Match, number: int) -> None:
        self.reading, self.match, self.number = reading, match, number
        self.around = Surroundings(match)

    @cached_property
    def figures(self) -> list[tuple[Piece, Figure]]:
        """The nearest first."""
        return [
            (piece, figure)
            for piece in dict.fromkeys([*self.around.pieces, *self.around.header])
            for figure in given_figures(blanked(_FOOTNOTE, piece.text))
        ]

    @cached_property
    def _pool(self) -> Pool[Piece]:
        return Pool(self.figures)

    @cached_property
    def frame(self) -> list[Figure]:
        name = re.sub(r"[_/]", " ", self.reading.name)
        return [f for f in given_figures(f"{name}\n{self.around.frame}") if f.is_date]

    @cached_property
    def powers(self) -> tuple[int, ...]:
        """The scales that are declared here, or else last above."""
        above = self.match.text[max(0, self.match.start - SCALE_REACH_CHARS) : self.match.start]
        return tuple(set(words.declared_powers(self._text) or words.declared_powers(above)[-2:]))

    @cached_property
    def _text(self) -> str:
        return "\n".join(piece.text for piece in [*self.around.head, *self.around.pieces])

    @cached_property
    def _other_currencies(self) -> set[str]:
        """Those that a table cannot be in, since it declares another and never names these."""
        if not words.declares_a_currency(self._text):
            return set()
        return set(words.CURRENCIES.values()) - words.currencies_in(self._text)

    @cached_property
    def _has_percentages(self) -> bool:
        pieces = [*self.around.head, *self.around.pieces]
        return any(re.search(r"(?<![\d)])(?<![\d)] )(?:%|per ?cent)", p.text, re.I) for p in pieces)

    def find(self, figure: Figure, statement: Statement, setting: Setting) -> Found | None:
        matches = (
            m for m in self._agreeing(figure, setting) if not _by_chance(figure, statement, m)
        )
        return next((m for m in matches if self._bears_on(m, statement, setting)), None)

    def _agreeing(self, figure: Figure, setting: Setting) -> Iterator[Found]:
        for piece, given in self._pool.like(figure):
            if piece.row and figure.unit in self._other_currencies:
                continue
            percent = self._has_percentages or (piece.row and "%" in piece.text)
            around = Setting(words.speaks_of_a_fall(piece.text), self.powers, percent)
            if (exact := agreed_value(figure, given, setting, around)) is not None:
                yield Found(given, exact, piece)

    def _bears_on(self, found: Found, statement: Statement, setting: Setting) -> bool:
        """A figure in another row does not support what is said of the quoted row alone."""
        piece, quoted = found.piece, [p for p in self.around.pieces if p.row and not p.distance]
        if not piece.row or not piece.distance or found.figure.is_date:
            return True
        said, label = keywords(statement.text), keywords(" ".join(p.text for p in quoted))
        other = keywords(piece.text)
        if said & other - label or (other and other <= said) or piece in self.around.header:
            return True
        if piece.distance > NEAR_CHARS:
            return False
        if not said & label or found.figure.kind == "percent":
            return True
        amounts = (figure for figure in statement.figures if not figure.is_date)
        return any(m.piece in quoted for f in amounts for m in self._agreeing(f, setting))

    def share_near(self, share: Figure) -> Found | None:
        """The quote's percentage for which a phrase such as "six in ten" stands."""
        for piece, given in self.figures:
            is_close = abs(given.value - share.value) < min(share.value / 10, MAX_SHARE_POINTS)
            if given.kind == "percent" and is_close and not piece.distance:
                return Found(given, given.value, piece)
        return None

    def quoted_terms(self, power: int) -> list[tuple[Figure, str]]:
        """The figures of the quoted sentence or row, at the scale of a table's head."""
        terms = {}
        for piece, figure in self.figures:
            written = piece.text[figure.start : figure.end]
            if not piece.distance and (figure.spelled or not written[0].isalpha()):
                terms[piece.start + figure.start] = figure.at_scale(power), written
        return list(terms.values())

    def shown(self, found: Found) -> str:
        return self.around.shown(found.piece, (found.figure.start, found.figure.end))

    def wide_passage(self) -> str:
        near = {piece for piece in self.around.pieces if piece.distance <= NEAR_CHARS}
        pieces = near.union(piece for piece in self.around.head if piece.row)
        return "\n".join(self.around.shown(p) for p in sorted(pieces, key=lambda p: p.start))


def _by_chance(figure: Figure, statement: Statement, found: Found) -> bool:
    """A small count in a neighbouring sentence that is about something else."""
    small = figure.kind == "amount" and figure.whole and figure.value <= SMALL_COUNT
    if not small or not figure.noun or found.piece.row or not found.piece.distance:
        return False
    return keywords(statement.text).isdisjoint(keywords(found.piece.text))


def cite(
    quote: Quote, number: int, evidence: Evidence, claims: Sequence[tuple[Statement, Setting]]
) -> tuple[Citation, Site | None]:
    """A quote that stands in several places is taken where most of its claims' figures do."""

    def failed(fault: Fault, why: str) -> tuple[Citation, None]:
        return Citation(quote.source, quote.quote, False, "", number, fault=fault, why=why), None

    def support(site: Site) -> int:
        return sum(bool(site.find(f, s, setting)) for s, setting in claims for f in s.figures)

    readings = evidence.named(quote.source)
    if not readings and meant(quote.source, [reading.name for reading in evidence.own]):
        return failed("unread", "Lilith wrote that file, so it is no source. Cite the original.")
    if not readings:
        return failed("unread", f"This run read no such source.{_elsewhere(quote, evidence)}")
    if not quote.quote:
        return failed("missing", "It comes with no quote.")
    sites = [
        Site(each, match, number) for each in readings for match in each.text.find(quote.quote)
    ]
    if not sites:
        return failed("missing", _missing(quote, readings[0], evidence))
    first = sites[0].match
    if not (sites := [site for site in sites if site.match.is_fair]):
        return failed("scattered", unfair_ellipsis(first))
    if is_slight(quote.quote, sites[0].match):
        return failed("slight", "The quote is too slight to show anything.")
    site = max(sites[:MAX_MATCHES], key=support) if len(sites) > 1 else sites[0]
    return _verified(quote, site), site


def unfair_ellipsis(match: Match) -> str:
    """Return what is wrong with a match that is not fair."""
    if match.scattered:
        return "Its ellipsis joins words that stand far apart."
    return f'Its ellipsis leaves out a negation, "{match.dropped_negation}". Quote that too.'


def _verified(quote: Quote, site: Site) -> Citation:
    name = site.reading.name
    place = place_of(site.match, name)
    member = name if not is_web(name) and source_key(name) != source_key(quote.source) else ""
    return Citation(
        quote.source,
        quote.quote,
        verified=True,
        passage=site.around.passage(),
        number=site.number,
        page=place.page,
        place=", ".join(filter(None, [member, place.words])),
        link=link_to(name, site.match, place) if is_web(name) else "",
        read_on=site.reading.day if is_web(name) else "",
    )


def _missing(quote: Quote, reading: Reading, evidence: Evidence) -> str:
    why = "These words do not stand in the source."
    if elsewhere := _elsewhere(quote, evidence):
        return why + elsewhere
    nearest = nearest_words(quote.quote, reading.text.text)
    return f'{why} Nearest is: "{nearest}"' if nearest else why


def _elsewhere(quote: Quote, evidence: Evidence) -> str:
    for reading in evidence.readings:
        matches = reading.text.find(quote.quote)
        if matches and matches[0].is_fair and not is_slight(quote.quote, matches[0]):
            return f" The quote stands in {reading.name}."
    return ""
