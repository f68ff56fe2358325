"""Where a figure came from, and a citation's notes, in the terminal and in each briefing."""

import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import lilith
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.records import Citation, Finding, Outcome
from lilith.report.briefing import write_briefing
from lilith.report.plain_text import judged_lines

ROW = "Net income | 612 | 498"
CODE = "share = profit / turnover\nprint('<b>', share)"
CITATIONS = (
    Citation("mill.pdf", ROW, True, ROW, 1, recognised_by="OCR"),
    Citation("chart.png", "a tall bar", False, number=2, fault="seen", why="A model saw this."),
)
FINDINGS = (
    Finding("figure", "$498 million", "ok", "", 0, 1, ROW, "mill.pdf", 3, "Net income · 2023"),
    Finding("figure", "12.7%", "ok", passage="0.127", code=CODE, files=("mill.csv",)),
)


@pytest.fixture
def result():
    return lilith.ask("How?", model=lilith.ScriptedModel(["Well."]))


def test_the_terminal_names_the_cell_the_code_and_the_notes():
    assert list(judged_lines(CITATIONS, FINDINGS))[:6] == [
        ("ok", f'[1] ✓ mill.pdf "{ROW}" (text recognised by OCR)'),
        ("", "    $498 million ← Net income · 2023, mill.pdf page 3"),
        ("untraced", '[2] ? seen in a picture, not checked: chart.png "a tall bar"'),
        ("", "12.7% ← 0.127, printed by code that read mill.csv"),
        ("", "    │ share = profit / turnover"),
        ("", "    │ print('<b>', share)"),
    ]


@pytest.mark.parametrize("suffix", [".md", ".html", ".docx"])
def test_a_briefing_names_the_cell_the_code_and_the_notes(result, tmp_path, suffix):
    journal = Journal.read(Path(result.journal))
    outcome = Outcome("answered", "$498 million, or 12.7%", citations=CITATIONS, audit=FINDINGS)
    journal.records[-1] = replace(journal.records[-1], outcome=outcome)
    path = write_briefing(journal, tmp_path / f"brief{suffix}")
    if suffix == ".docx":
        text = zipfile.ZipFile(path).read("word/document.xml").decode()
    else:
        text = path.read_text()
    assert "← Net income · 2023" in text and "mill.pdf, page 3" in text
    assert "code that read mill.csv" in text and "profit / turnover" in text
    assert "recognised by OCR" in text and "Seen in a picture" in text
    assert "Not verified" not in text and (suffix == ".md" or "<b>" not in text)


def test_a_result_saves_its_briefing_and_loses_no_file(result, tmp_path):
    assert "Well." in result.save(str(tmp_path / "brief.md")).read_text()
    (notes := tmp_path / "notes.md").write_text("Mine.")
    with pytest.raises(UsageError, match="left as it is"):
        result.save(notes)
    assert notes.read_text() == "Mine."
    assert "Well." in result.save(notes, force=True).read_text()
