"""A table as a page in a real browser, and in a notebook."""

import hashlib
from dataclasses import replace

import lxml.html
import pytest

from lilith.core.records import Citation
from lilith.report import answer
from lilith.report.crops import SourceFile
from lilith.tables.grid import NOTEBOOK_ROWS, notebook_grid, to_html
from lilith.tables.records import Row
from tests.report.conftest import browser, opened  # noqa: F401
from tests.support.pdfs import pdf, text
from tests.tables.test_output import cell, leases, one_column

MARKUP = '"><img src=x onerror=alert(1)></script>'


@pytest.fixture
def open_grid(request):
    return lambda table, **options: request.getfixturevalue("opened")(to_html(table), **options)


@pytest.fixture
def quoted(tmp_path):
    """A table of one PDF, with a quote from its second page."""
    quote = "The yearly rent is 41,000 euros."
    data = pdf(text(72, 700, "Lease"), text(72, 700, quote))
    (path := tmp_path / "a.pdf").write_bytes(data)
    citation = Citation("d/a.pdf", quote, True, quote, page=2)
    rent = cell(41_000, quote=quote, page=2, _citation=citation)
    file = SourceFile("d/a.pdf", path, hashlib.sha256(data).hexdigest())
    return replace(one_column([], "number"), rows=[Row("d/a.pdf", path, {"A": rent}, None, file)])


def shown(page):
    """Return the first letter of each visible document's name."""
    names = page.locator("tbody tr:visible th span").all_inner_texts()
    return "".join(name.removeprefix("leases/")[0] for name in names)


def test_it_sorts_by_value_with_blanks_last_and_filters(open_grid):
    with open_grid(leases()) as page:
        for column, order in [("Rent", "bact"), ("Rent", "abct"), ("Ends", "cabt")]:
            page.locator("thead button", has_text=column).click()
            assert shown(page) == order
        page.locator("#verdict").select_option("untraced failed")
        assert shown(page) == "cb"
        page.locator("#column").select_option(label="Pets")
        assert shown(page) == "b"
        page.locator("#verdict").select_option("error")
        assert shown(page) == "t"
        page.locator("#verdict").select_option("")
        page.locator("#search").fill("RENT is porter")
        assert shown(page) == "a"


def test_the_keyboard_opens_a_cell_at_phone_width(open_grid):
    with open_grid(leases(), viewport={"width": 360, "height": 700}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator("td button").first.focus()
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        assert page.locator("#why").inner_text() == "The quote gives €950."
        assert "Failed" in page.locator("#badges").inner_text()
        page.keyboard.press("Escape")
        assert page.locator("td :focus").inner_text() == "-900.5"


def test_a_cell_opens_its_quote_page_and_crop(open_grid, quoted):
    with open_grid(quoted) as page:
        page.locator("td").click()
        assert page.locator("#opened").inner_text() == "d/a.pdf, page 2"
        assert page.locator("#quote").inner_text() == "The yearly rent is 41,000 euros."
        width = "image => image.decode().then(() => image.naturalWidth)"
        assert page.locator("#crop img").evaluate(width) > 100
        assert not page.locator("#no-crops").count()


def test_crops_that_are_left_out_are_counted(quoted, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(answer, "MAX_IMAGE_BYTES", 100)
        assert "for pictures ran out" in to_html(quoted)
    quoted.rows[0].path.write_bytes(pdf(text(72, 700, "Another lease")))
    html = to_html(quoted)
    assert "without their page crop: 1." in html and "data:image/" not in html


def test_text_stays_text(open_grid):
    table = one_column([cell(MARKUP, quote=MARKUP, why=MARKUP)], name=MARKUP)
    with open_grid(table) as page:
        page.locator("td").click()
        assert page.locator("#name, #answer, #why, #quote").all_inner_texts() == [MARKUP] * 4
        assert not page.locator("img").count()
    assert not lxml.html.fromstring(notebook_grid(table)).xpath("//img | //script")


def test_a_notebook_shows_the_first_rows():
    grid = lxml.html.fromstring(one_column([cell("x", quote="it is x")] * 70)._repr_html_())
    assert len(grid.xpath("//tbody/tr")) == NOTEBOOK_ROWS
    assert "first 50 of 70" in grid.text_content() and "“it is x”" in grid.text_content()
