"""How paragraphs, tables and list numbers are written, whichever format they come from."""

from dataclasses import dataclass, field
from itertools import groupby, takewhile

MERGED_LEFT = "(merged with left)"
MERGED_ABOVE = "(merged with above)"
MAX_COLUMNS = 63  # Word's own limit
QUOTED_CHARS = 120
ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)

Marks = tuple[str, ...]


@dataclass
class Paragraph:
    """Text whose formatting, links and changes are told after it, so that it can be quoted."""

    spans: list[tuple[str, Marks]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)  # blocks anchored in it: text boxes, charts

    def add(self, text: str, marks: Marks = ()) -> None:
        if text:
            self.spans.append((text, marks))

    def text(self) -> str:
        return "".join(text for text, _ in self.spans).strip()

    def write(self, prefix: str = "") -> str:
        text = self.text()
        if text and not prefix:  # in code, the indent has a meaning
            prefix = "".join(takewhile(" \t".__contains__, "".join(t for t, _ in self.spans)))
        notes = "; ".join([*self.marked(), *self.notes])
        line = " ".join(filter(None, [text and prefix + text, notes and f"[{notes}]"]))
        return "\n".join(filter(None, [line, *self.after]))

    def marked(self) -> list[str]:
        whole = self.text()
        stretches: dict[str, list[str]] = {}
        for marks, spans in groupby(self.spans, key=lambda span: span[1]):
            if marks and (text := "".join(text for text, _ in spans).strip()):
                stretches.setdefault(", ".join(marks), []).append(text)
        return [
            marks if texts == [whole] else f"{marks}: {', '.join(map(quoted, texts))}"
            for marks, texts in stretches.items()
        ]


def quoted(text: str) -> str:
    """Enough of a stretch of text to find it by."""
    text = " ".join(text.split())
    half = QUOTED_CHARS // 2
    return f'"{text}"' if len(text) <= QUOTED_CHARS else f'"{text[:half]} … {text[-half:]}"'


def raised(text: str) -> str:
    """A superscript, kept apart from a number before it. The "th" of "4th" needs no mark."""
    return f"^{text}" if text.strip() and text.strip() not in ("st", "nd", "rd", "th") else text


def by(author: str, date: str) -> str:
    return (f" by {author}" if author else "") + (f" on {date[:10]}" if date else "")


def blocks(parts: list[str], separator: str = "\n") -> str:
    return separator.join(part for part in parts if part)


def table(rows: list[list[str]]) -> str:
    if not rows:
        return ""
    width = max(map(len, rows))
    cells = [[cell.replace("|", "\\|").replace("\n", " <br> ") for cell in row] for row in rows]
    cells[0] += [""] * (width - len(cells[0]))
    cells.insert(1, ["---"] * width)
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in cells)


def numeral(number: int, style: str) -> str:
    """A list's number in the style that "1", "01", "a", "A", "i" or "I" starts."""
    if style in ("1", "01") or not 0 < number < 4000:
        return str(number).zfill(len(style))
    if style.lower() == "a":
        repeats, letter = divmod(number - 1, 26)
        written = chr(ord("a") + letter) * (repeats + 1)
    else:
        written = ""
        for worth, letters in ROMAN:
            repeats, number = divmod(number, worth)
            written += letters * repeats
    return written.upper() if style.isupper() else written
