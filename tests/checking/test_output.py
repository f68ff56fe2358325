"""What a check shows: the places in its listing, and the crops in its files."""

import zipfile

import docx
import pytest

import lilith
from lilith.checking.listing import problem_lines
from lilith.documents import evidence_crops
from tests.support.pdfs import grid, pdf, text

ROWS = [("Item", "2023", "2022"), ("Revenue", "48,250", "41,900"), ("Wages", "17,430", "16,115")]
ACCOUNTS = pdf(text(72, 750, "Tarn Looms annual report") + grid(ROWS))
WRONG = "Tarn Looms had revenue of 41,900 in 2023."
CROP = 'class="crop"'


@pytest.fixture
def accounts(tmp_path):
    (tmp_path / "reports").mkdir()
    path = tmp_path / "reports/tarn.pdf"
    path.write_bytes(ACCOUNTS)
    return path


def test_a_problem_in_a_word_file_has_its_paragraph_and_heading(tmp_path):
    memo = docx.Document()
    memo.sections[0].header.paragraphs[0].text = "We employ 6,543 people."
    memo.add_paragraph("We sold 1,234 looms.")
    memo.add_heading("Results", 1)
    memo.add_paragraph("It went well.")
    memo.add_paragraph("We bought 7,777 spindles.", style="List Bullet")
    table = memo.add_table(2, 2)
    for row, cells in zip(table.rows, [("Item", "Count"), ("Bobbins", "9,876")], strict=True):
        row.cells[0].text, row.cells[1].text = cells
    memo.add_paragraph("We lost 4,321 shuttles.")
    memo.save(tmp_path / "memo.docx")
    checked = lilith.check(tmp_path / "memo.docx", files={"notes.md": "Nothing of note."})
    assert [line.partition(":")[0] for line in list(problem_lines(checked))[::2]] == [
        "memo.docx, header",
        "memo.docx, paragraph 1",
        *(f'memo.docx, paragraph {number}, under "Results"' for number in (4, 5, 6)),
    ]


@pytest.mark.parametrize("given", ["lent", "attached", "bytes", "zipped"])
def test_a_figure_from_a_pdf_is_shown_as_a_crop(accounts, tmp_path, given):
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.writestr("tarn.pdf", ACCOUNTS)
    sources = {
        "lent": {"docs": accounts.parent},
        "attached": {"files": [accounts]},
        "bytes": {"files": {"tarn.pdf": ACCOUNTS}},
        "zipped": {"files": [tmp_path / "old.zip"]},
    }
    checked = lilith.check(WRONG, **sources[given])
    assert checked.audit[0].verdict == "failed"
    assert CROP in checked.save(tmp_path / "checked.html").read_text()
    assert docx.Document(checked.save(tmp_path / "checked.docx")).inline_shapes


def test_a_source_that_changed_after_the_check_is_shown_as_it_was_read(accounts, tmp_path):
    checked = lilith.check(WRONG, files=[accounts])
    accounts.write_bytes(ACCOUNTS.replace(b"17,430", b"99,999"))
    html = checked.save(tmp_path / "checked.html").read_text()
    assert CROP not in html
    assert "48,250" in html


def test_crops_are_drawn_only_for_a_file_that_shows_them(accounts, tmp_path, monkeypatch):
    drawn = []

    async def note_page(name, *others):
        drawn.append(name)
        return []

    monkeypatch.setattr(evidence_crops, "_crops_of_page", note_page)
    checked = lilith.check(WRONG, files=[accounts])
    checked.save(tmp_path / "checked.md")
    assert drawn == []
    checked.save(tmp_path / "checked.html")
    assert drawn == ["tarn.pdf"]
