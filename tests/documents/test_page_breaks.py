"""A quote runs over what the PDF reader adds at a page break, and over nothing else."""

import pytest

from lilith.audit.quotes import Searchable
from lilith.documents.pdf.reader import read_pdf
from tests.support.pdfs import grid, pdf, text

HEADINGS = ("Kiln", "Wood", "Clay", "Glaze")
ROWS = [(f"Kiln{n}", f"{1100 + 7 * n:,}", f"{200 + 3 * n}", f"{30 + n}.5") for n in range(60)]
WATERMARK = '[Watermark or slanted text, kept apart: "DRAFT"]'
LINE_NUMBERS = "[The margin's line numbers, 1 to 28, are left out.]"
LINKS = "\n".join(f"[Link: https://example.org/{name}]" for name in "abcdefg")


def quoted(*rows):
    return " ".join(" ".join(row) for row in rows)


def accounts(later_rows):
    """Return a PDF's text, in which a table's first 40 rows are on the first page."""
    first = text(72, 740, "Costs") + text(72, 720, "(In millions)") + grid([HEADINGS, *ROWS[:40]])
    source = read_pdf(pdf(first, grid(later_rows))).text
    assert "[The table continues from page 1.]" in source
    return Searchable(source)


@pytest.mark.parametrize("printed_again", [[], [HEADINGS]])
def test_a_quote_skips_the_headings_of_a_table_that_continues(printed_again):
    source = accounts([*printed_again, *ROWS[40:]])
    assert source.find(quoted(ROWS[39], ROWS[40]))
    assert source.find(quoted(HEADINGS, ROWS[40]))
    assert not source.find(quoted(ROWS[39], ROWS[41]))


def test_a_row_that_is_also_on_the_page_before_is_not_taken_for_headings():
    assert not accounts([ROWS[20], *ROWS[40:]]).find(quoted(ROWS[39], ROWS[40]))


@pytest.mark.parametrize("footer", ["", "Harbour Lease\n"])
@pytest.mark.parametrize(
    "added", [WATERMARK, LINE_NUMBERS, f"{WATERMARK}\n{LINE_NUMBERS}\n{LINKS}"]
)
def test_a_quote_skips_the_notices_that_end_a_page(footer, added):
    bodies = ["The tenant shall not assign the lease to any", "person who was refused credit."]
    pages = [f"## Page {n}\n{body}\n{footer}{added}" for n, body in enumerate(bodies, 1)]
    source = Searchable("\n\n".join(pages))
    assert source.find("assign the lease to any person who was refused credit")
    assert not source.find("assign the lease to person who was refused credit")
