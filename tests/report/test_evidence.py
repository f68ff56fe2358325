"""How an answer's evidence is laid out: tables, crops, sums, marks, and the links between them."""

from dataclasses import replace

import pytest
from selectolax.lexbor import LexborHTMLParser

from lilith.core.messages import Image
from lilith.core.records import Citation, Finding, Outcome
from lilith.report.answer import AnswerView, answer_html
from lilith.report.markdown import markdown
from lilith.report.templating import render
from tests.support import runs

HEAD = "(in millions)\n2024 | 2023\n"
SALES, PROFIT = HEAD + "Sales | 4,812 | 4,812", HEAD + "Profit | 612 | 498"
CITED = Citation("mill.pdf", "Profit 612 498", True, PROFIT, 1, page=3)


def cell(text, row, label):
    return Finding("figure", text, "ok", "", None, 1, row, "mill.pdf", 3, label, value=text)


SOLD, EARNED = cell("4,812", SALES, "Sales · 2023"), cell("612", PROFIT, "Profit · 2024")
MARGIN = Finding("figure", "12.7%", "ok", passage="612 / 4,812", terms=(EARNED, SOLD))
YEAR = Finding("figure", "2024", "ok", "", None, 1, HEAD, "mill.pdf", 3, "2024", value="2024")
WRONG = replace(cell("498", PROFIT, "Profit · 2023"), verdict="failed", why="It is for 2023.")
UNCITED = Finding("figure", "77", "untraced", "No source is cited for it.")


def answered(answer, *findings, citations=(CITED,)):
    """Return a journal that ends in this answer, with the findings placed in their order."""
    placed, position = [], 0
    for finding in findings:
        start = answer.index(finding.text, position)
        position = start + len(finding.text)
        placed.append(replace(finding, start=start))
    journal = runs.run(["Hot."])
    outcome = Outcome("answered", answer, citations=citations, audit=tuple(placed))
    journal.records[-1] = replace(journal.records[-1], outcome=outcome)
    return journal


def mill():
    answer = "In 2024 it earned 612 [1], or 12.7%. Of that 612, 498 stayed, with 77 staff."
    return answered(answer, YEAR, EARNED, MARGIN, EARNED, WRONG, UNCITED)


def texts(page, selector):
    return [node.text() for node in page.css(selector)]


def test_the_rows_of_one_table_are_shown_once_under_its_headings_and_scale():
    page = LexborHTMLParser(answer_html(mill()))
    assert texts(page, ".exhibit th") == ["", "2024", "2023"]
    assert texts(page, ".exhibit td:first-child") == ["Profit", "Sales"]
    assert page.css_first(".evidence").text().count("(in millions)") == 1
    assert texts(page, "td:nth-child(2) mark") == ["612"]
    assert texts(page, "td:nth-child(3) mark") == ["498", "4,812"]
    assert texts(page, ".prose .finding") == ["612", "12.7%", "612", "498✗", "77†"]


@pytest.mark.parametrize("portable", [False, True])
def test_every_figure_and_term_has_a_way_there_and_back(portable):
    page = LexborHTMLParser(render("answer.html", answer=AnswerView(mill(), portable=portable)))
    figures = page.css("[id^=figure]")
    assert len({figure.id for figure in figures}) == 8  # five figures, two terms and one "See"
    for figure in figures:
        assert page.css_first(figure.attributes["href"]).attributes["href"] == f"#{figure.id}"
    assert "12.7% = 612 / 4,812" in page.css_first(".sums").text()
    assert bool(page.css("span")) != portable


def test_a_shared_crop_is_shown_once_and_opens_its_page(monkeypatch):
    monkeypatch.setattr("lilith.report.answer.crop_of", lambda *_: Image(b"crop", "image/png"))
    page = LexborHTMLParser(answer_html(mill(), page=lambda shown: f"/page/{shown.page}"))
    (crop,) = page.css("img")
    assert crop.parent.attributes["href"] == "/page/3" and not page.css("table")
    assert crop.attributes["alt"].startswith("Page 3 of mill.pdf: (in millions); 2024 · 2023; Prof")


@pytest.mark.parametrize("form", ["[a {} b](https://mill.example/)", "$x = {} y$", "`{}`"])
def test_doubts_are_marked_inside_links_maths_and_code(form):
    answer = f"{form.format(498)} and {form.format(77)} https://mill.example/"
    link = Finding("link", "https://mill.example/", "ok")
    page = LexborHTMLParser(answer_html(answered(answer, WRONG, UNCITED, link)))
    assert "498✗" in texts(page, ".prose .failed") and "77†" in texts(page, ".prose .untraced")
    assert len(page.css(".prose a.finding")) == 2


def test_a_finding_of_an_early_journal_is_shown_under_its_citation():
    cited = Citation("notes.txt", "It opened", True, "It opened in May. It has 40 staff.", 1)
    found = Finding("figure", "40", "ok", citation=1, passage="It has 40 staff.")
    page = LexborHTMLParser(answer_html(answered("40 [1]", found, citations=(cited,))))
    assert texts(page, "blockquote") == [cited.passage]
    assert texts(page, "mark") == ["It opened", "40"]


def test_a_short_answer_is_shown_with_its_audited_reasoning():
    journal = answered("612")
    journal.header.options["short_answer"] = True
    reply = 'It earned 612 [1], not 77.\n\n[1] mill.pdf "Profit 612 498"\nFINAL ANSWER: 612'
    outcome = replace(journal.outcome, reply=reply, audit=(EARNED, UNCITED))
    journal.records[-1] = replace(journal.records[-1], outcome=outcome)
    page = LexborHTMLParser(answer_html(journal))
    assert texts(page, ".prose") == ["612", "It earned 612 [1], not 77†."]


def test_a_line_break_is_the_only_tag_and_only_in_a_cell():
    page = LexborHTMLParser(markdown("a<br>b\n\n| x |\n|-|\n| c<br>d<BR />e <b>f</b> `<br>` |"))
    assert len(page.css("br")) == len(page.css("td br")) == 2
    assert texts(page, "p, td") == ["a<br>b", "cde <b>f</b> <br>"]
