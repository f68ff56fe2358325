import zipfile

import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from lilith import UsageError
from lilith.core.records import Finding, audit_summary
from lilith.report.answer import answer_html
from lilith.report.briefing import check_output, write_briefing
from lilith.report.markdown import markdown
from lilith.report.plain_text import evidence_lines
from tests.support import runs
from tests.support.command import Command
from tests.support.scripts import use

DRAW = "from PIL import Image; Image.new('RGB', (9, 9)).save('plot.png'); print(1260 / 3)"
REPORT = rf"""# The kiln

It reached **1,260** degrees [1], or 420 a day [1]. It holds 52 pots.

| Day | Heat |
|---|---|
| Third | 1,400 [1] |

![The heat](plot.png)

Use \d+\.\d+ &amp; {runs.MARKUP} ![far](https://far.example/a.png) [go](javascript:go()) $x^2$

[1] notes.txt "the KILN reached ... the third day"
"""


@pytest.fixture
def journal():
    steps = [use("read_file", path="notes.txt"), use("run_python", code=DRAW)]
    return runs.run([steps, REPORT, REPORT], files={"notes.txt": runs.NOTES})


def entry_at(page, link):
    """Return the list item or the source to which a link leads."""
    node = page.css_first(link.attributes["href"])
    while node.tag != "li" and node.attributes.get("class") != "source":
        node = node.parent
    return node


def test_each_figure_leads_in_one_step_to_what_is_known_of_it(journal):
    page = LexborHTMLParser(answer_html(journal))
    leads = {a.text(): entry_at(page, a).text() for a in page.css("a.finding")}
    assert "Opened in May. The kiln reached 1,260" in leads["1,260"]
    assert "420.0" in leads["420"] and "No source" in leads["52†"]
    assert "Nearest is 1,260" in leads["1,400✗"]
    assert [mark.text() for mark in page.css("mark")] == [
        "The kiln reached",
        "1,260",
        "the third day",
    ]
    assert [image.attributes["alt"] for image in page.css("img")] == ["The heat"]
    assert page.css("math msup") and not page.css("script, #planted")


def test_the_lines_give_each_figure_its_passage_and_end_in_the_summary(journal):
    outcome = journal.outcome
    lines = evidence_lines(outcome.citations, outcome.audit)
    assert "    1,260 ← The kiln reached 1,260 degrees on the third day, notes.txt" in lines
    assert "? 52: No source is cited for it." in lines and lines[-1] == audit_summary(outcome.audit)


def test_the_summary_counts_each_kind():
    findings = [*[Finding("figure", "1", "ok")] * 9, Finding("figure", "2", "untraced")]
    assert (audit_summary([]), audit_summary(findings)) == ("", "9 figures traced, 1 not")
    assert audit_summary([Finding("link", "x", "failed")]) == "1 link not traced"


def test_a_briefing_in_markdown_has_its_chart_beside_it_and_text_stays_text(journal, tmp_path):
    write_briefing(journal, tmp_path / "my brief.md")
    text = (tmp_path / "my brief.md").read_text()
    page = LexborHTMLParser(MarkdownIt().enable("table").render(text))
    assert "degrees [1]" in text and "notes.txt, line 1" in text and page.css("h1, table")
    assert rf"\d+\.\d+ &amp; {runs.MARKUP}" in page.text() and not page.css("script")
    (chart,) = (tmp_path / "my brief-charts").iterdir()
    assert [i.attributes["src"] for i in page.css("img")] == [f"my%20brief-charts/{chart.name}"]


def test_a_briefing_in_word_has_headings_a_table_maths_and_the_chart(journal, tmp_path):
    write_briefing(journal, tmp_path / "brief.docx")
    with zipfile.ZipFile(tmp_path / "brief.docx") as word:
        text = word.read("word/document.xml").decode()
        assert len([name for name in word.namelist() if name.endswith(".png")]) == 1
    wanted = ('"Heading1"', "<w:tbl>", "<m:oMath>", "What needs attention", "52†", "Unverified")
    assert all(part in text for part in wanted)


def test_an_output_never_lands_on_another_kind_of_file(tmp_path):
    (table := tmp_path / "orders.csv").write_text("a,b\n")
    (notes := tmp_path / "notes.md").write_text("mine")
    (tmp_path / "link.md").symlink_to(table)
    (tmp_path / "folder.md").mkdir()
    for name in ("orders.csv", "link.md", "folder.md", "notes.md", "new.pdf", "orders.csv/a.md"):
        with pytest.raises(UsageError):
            check_output(tmp_path / name, [notes], force=True)
    runs.run(["Hot."])
    Command(tmp_path).run("report", "last", "-o", "orders.csv", code=2)
    assert table.read_text() == "a,b\n" and check_output(notes, force=True).path == notes


def test_a_run_with_no_answer_has_no_briefing(tmp_path):
    killed = runs.cut_after(runs.run(["Hot."]), "note.1")
    with pytest.raises(UsageError, match="no answer"):
        write_briefing(killed, tmp_path / "brief.md")


@pytest.mark.parametrize(
    "answer",
    [
        r"\\server\share\_x and a\*b",
        "&lt;b&gt; &copy; &#65;",
        "From $5 to $6, or US$7/$8",
        r"\[1\]",
    ],
)
def test_backslashes_entities_and_prices_survive(answer):
    assert LexborHTMLParser(markdown(answer)).text() == answer


@pytest.mark.parametrize(
    "tex", [r"\text{<img id=planted src=x>}", r"\href{javascript:go()}{x}", r"\frac{", "a<b>c"]
)
@pytest.mark.parametrize("form", ["${}$", r"\({}\)", "It is:\n\n\\[\n{}\n\\]"])
def test_maths_carries_no_markup_of_its_own(tex, form):
    page = LexborHTMLParser(markdown(form.format(tex)))
    assert page.css("math, code") and not page.css("img, b, [href]")
