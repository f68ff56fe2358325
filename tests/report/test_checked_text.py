"""A checked text as a commented Word file, and as marked text with its evidence."""

import io
import random
import re
import zipfile
from itertools import pairwise

import docx
import pytest
from selectolax.lexbor import LexborHTMLParser

from lilith.core import seals
from lilith.core.errors import UsageError
from lilith.core.records import Finding
from lilith.documents.formats import read
from lilith.report.checked_text import check_destination, write_checked
from lilith.report.output_file import Inputs
from lilith.report.word_package import xml

ROWS = "| | 2024 | 2023 |\n| Profit | 612 | 498 |"
MEMO = """# Kilns

Profit was 498 in 2024 [1], staff 77 and sales 4,812. Glass made 845. They said "we never close".

[Site](https://example.com/a) ![Logo](https://example.com/b.png) <script>alert(1)</script>
"""


def failed(text, figure, start=None, why="The source has 612."):
    start = text.index(figure) if start is None else start
    place = {"source": "arlen.pdf", "page": 3, "label": "Profit · 2024", "passage": ROWS}
    return Finding("figure", figure, "failed", why, start, value="612", **place)


def traced(figure, source, page):
    place = {"source": source, "page": page, "passage": f"It came to {figure} in all."}
    return Finding("figure", figure, "ok", start=MEMO.index(figure), value=figure, **place)


AUDIT = [
    failed(MEMO, "498"),
    Finding("figure", "77", "untraced", "Not found.", MEMO.index("77")),
    traced("845", "brask.md", None),
    traced("4,812", "arlen.pdf", 1),
    Finding("quotation", "we never close", "untraced", "Nobody says so.", MEMO.index("we never")),
]


def saved(document, folder):
    document.save(file := folder / "memo.docx")
    return file, read(file.read_bytes(), file.name).text


def commented(file, text, audit):
    before = file.read_bytes()
    path = write_checked(text, file.name, audit, file, file.with_name("checked.docx"))
    assert file.read_bytes() == before
    return docx.Document(path)


def bracketed(document):
    """Return each paragraph's text, with the range of each comment in braces."""
    signs = {"commentRangeStart": "{", "commentRangeEnd": "}", "tab": "\t"}
    parts = ".//w:t | .//w:r/w:tab | .//w:commentRangeStart | .//w:commentRangeEnd"
    return [
        "".join(signs.get(node.tag.partition("}")[2], node.text) for node in paragraph.xpath(parts))
        for paragraph in document.element.xpath("//w:p")
    ]


def looks(document):
    runs = [run for paragraph in document.paragraphs for run in paragraph.runs]
    return [(character, run.bold, run.italic) for run in runs for character in run.text]


def test_comments_lie_on_the_figure_wherever_it_stands(tmp_path):
    memo = docx.Document()
    memo.sections[0].header.paragraphs[0].text = "Draft 498"
    memo.add_heading("Profit of 498", 1)
    paragraph = memo.add_paragraph("Not 498 but\t$4", "List Number")
    paragraph.add_run("98 mil").bold = True
    paragraph.add_run("lion, again 498.")
    memo.add_paragraph("Same 498.")
    memo.add_paragraph("Same 498.")
    for cell, words in zip(memo.add_table(1, 2).rows[0].cells, ["498", "a | 498 b"], strict=True):
        cell.text = words
    paragraph = memo.add_paragraph("See ")
    paragraph._p.append(xml("hyperlink", paragraph.add_run("the 498 page")._r, anchor="top"))
    file, text = saved(memo, tmp_path)
    audit = [failed(text, "$498 million"), failed(text, "498", text.rindex("Same 498") + 5)]
    audit += [
        failed(text, "498", text.index(f"{w} 498") + len(w) + 1) for w in ("of", "\\|", "the")
    ]
    checked = commented(file, text, audit)
    assert bracketed(checked) == [
        *["Profit of {498}", "Not 498 but\t{$498 million}, again 498.", "Same 498.", "Same {498}."],
        *["498", "a | {498} b", "See the {498} page"],
    ]
    assert looks(checked) == looks(memo)
    said = [comment.text for comment in checked.comments]
    assert said[0] == "✗ Failed: 498. The source has 612. Source: arlen.pdf, page 3."


@pytest.mark.parametrize("seed", range(5))
def test_any_split_into_runs_keeps_the_look_and_the_right_occurrence(tmp_path, seed):
    chance = random.Random(seed)
    memo = docx.Document()
    sentence = "Up 1,250 from 1,250 and\t1,250"
    for _ in range(8):
        paragraph = memo.add_paragraph()
        cuts = [0, *sorted(chance.sample(range(1, len(sentence)), chance.randrange(9))), None]
        for start, end in pairwise(cuts):
            paragraph.add_run(sentence[start:end]).italic = chance.random() < 0.5
    file, text = saved(memo, tmp_path)
    audit, expected = [], []
    for found in re.finditer(sentence, text):
        at = chance.choice([3, 14, 24])
        audit.append(failed(text, "1,250", found.start() + at))
        expected.append(f"{sentence[:at]}{{1,250}}{sentence[at + 5 :]}")
    checked = commented(file, text, audit)
    assert len(expected) == 8 and bracketed(checked) == expected and looks(checked) == looks(memo)


def test_old_comments_stay_and_what_has_no_place_is_on_the_first_paragraph(tmp_path):
    memo = docx.Document()
    memo.sections[0].footer.paragraphs[0].text = "Printed 350 times"
    memo.add_paragraph("Title")
    paragraph = memo.add_paragraph("Of 350, sold ")
    paragraph.add_run("498").bold = True
    memo.add_comment(paragraph.runs, "Is this right?", "Reviewer")
    file, text = saved(memo, tmp_path)
    audit = [failed(text, "498", found.start()) for found in re.finditer("498", text)]
    audit += [failed(text, "350", text.index("350 times")), Finding("figure", "9\x01", "untraced")]
    audit.append(Finding("figure", "350", "ok", start=text.index("350")))
    checked = commented(file, text, audit)
    old, shared, own = checked.comments
    assert bracketed(checked) == ["{Title}", "{Of 350, sold {498}}"]
    assert (old.author, old.text, own.author) == ("Reviewer", "Is this right?", "Lilith")
    assert "Printed 350 times" in shared.text and "Not traced: 9" in shared.text


def test_a_file_that_changed_after_it_was_read_gets_no_comment_in_a_wrong_place(tmp_path):
    memo = docx.Document()
    paragraph = memo.add_paragraph("Profit 498")
    file, text = saved(memo, tmp_path)
    paragraph.text = "Losses 498"
    memo.save(file)
    (comment,) = commented(file, text, [failed(text, "498")]).comments
    assert "could not be marked" in comment.text and "Profit 498" in comment.text


def test_the_page_marks_doubts_groups_evidence_and_loads_nothing(tmp_path, opened):
    html = write_checked(MEMO, "<b>memo", AUDIT, None, tmp_path / "checked.html").read_text()
    page = LexborHTMLParser(html)
    marked = [node.text() for node in page.css(".prose .finding")]
    assert marked == ["498✗", "77†", "4,812", "845", "we never close†"]
    assert [node.text() for node in page.css(".source h3")] == ["brask.md", "arlen.pdf"]
    assert [node.text()[:6] for node in page.css(".notes")][1:] == ["Page 1", "Page 3"]
    assert not page.css("script, img, b, a[href^=http]")
    with opened(html) as shown:
        assert "Only figures and quotations were checked" in shown.inner_text("main")


@pytest.mark.parametrize("suffix", [".md", ".docx", ".html"])
def test_each_format_has_the_evidence_and_is_no_source(tmp_path, suffix):
    data = write_checked(MEMO, "memo.md", AUDIT, None, tmp_path / f"out{suffix}").read_bytes()
    text = read(data, f"out{suffix}").text
    for words in ("498✗", "The source has 612.", "brask.md", "Only figures and quotations"):
        assert words in text
    assert "[=]" not in text and "](http" not in text and "link to <http" not in text
    assert seals.is_own_file(io.BytesIO(data))


def test_judged_claims_are_not_called_unchecked(tmp_path):
    claim = Finding("claim", "Glass made 845.", "failed", "It did not.", MEMO.index("Glass"))
    text = write_checked(MEMO, "memo", [claim], None, tmp_path / "out.md").read_text()
    assert "judged by a model" in text and "Only figures" not in text and "845.✗" in text


def test_no_file_is_lost(tmp_path):
    file, text = saved(docx.Document(), tmp_path)
    checked = write_checked(text, file.name, [], file, tmp_path / "checked.docx")
    assert seals.is_own_file(io.BytesIO(checked.read_bytes()))
    assert write_checked(text, file.name, [], file, checked) == checked
    (link := tmp_path / "link.docx").symlink_to(file)
    for path, original in [(file, file), (link, file), (checked, checked)]:
        with pytest.raises(UsageError, match="is the file that is checked"):
            check_destination(path, original, force=True)
    (other := tmp_path / "notes.md").write_text("Mine")
    with pytest.raises(UsageError, match="--force"):
        write_checked(text, file.name, [], file, other)
    with pytest.raises(UsageError, match="reads"):
        write_checked(text, file.name, [], file, other, force=True, inputs=Inputs((tmp_path,)))
    assert other.read_text() == "Mine"
    assert write_checked(text, file.name, [], file, other, force=True) == other


def test_what_cannot_be_written_is_refused_beforehand(tmp_path):
    with zipfile.ZipFile(damaged := tmp_path / "memo.docx", "w") as package:
        package.writestr("a.txt", "No Word file")
    with pytest.raises(UsageError, match="Cannot add comments"):
        check_destination(tmp_path / "checked.docx", damaged, force=False)
    with pytest.raises(UsageError, match="Name a"):
        check_destination(tmp_path / "checked.pdf", None, force=False)
