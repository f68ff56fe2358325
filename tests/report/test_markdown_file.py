import random

import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from lilith.report.markdown import markdown
from lilith.report.markdown_file import to_markdown


def written(answer):
    return to_markdown(f'<div class="prose">{markdown(answer)}</div>', answer, str).strip()


def viewed(text):
    return LexborHTMLParser(MarkdownIt().enable("table").render(text))


def test_a_harmless_answer_stays_as_it_was_written():
    answer = "Title\n=====\n\n* _One_ [1]\n* Two\n\n|a|b|\n|-|-:|\n|x|$5|\n\n```py\nx < 1\n```"
    assert written(answer) == answer


def test_a_block_that_is_written_anew_keeps_its_maths_numbers_and_emphasis():
    answer = "3. **A <b>** $\\frac{a}{b}$\n   - c\n7. d"
    assert written(answer) == "3. **A \\<b>** $\\frac{a}{b}$\n   - c\n7. d"


def test_a_mark_is_not_lost_to_the_answers_own_text():
    html = '<div class="prose"><p>It holds <a href="#n">52†</a> pots.</p></div>'
    assert to_markdown(html, "It holds 52 pots.", str) == "It holds 52† pots.\n"


def test_an_embedded_picture_is_saved():
    html = '<p><img alt="Page 3" src="data:image/png;base64,YWJj"></p>'
    assert to_markdown(html, "", lambda image: image.data.decode()) == "![Page 3](abc)\n"


@pytest.mark.parametrize("seed", range(5))
def test_no_answer_gives_a_viewer_a_tag_a_picture_or_a_link(seed):
    pieces = [
        "<img src=x>",
        "![a]",
        "[1]",
        "(//far.example)",
        ": //far.example",
        "https://far.ex/a",
    ]
    pieces += ["`", "```", "$", "$$", "\\", "*", "**", "|", "\n", "\n\n", "> ", "- ", " ", "a", "!"]
    pieces += ["\n|a|b|\n|-|-|\n", "    ", "# "]
    chance = random.Random(seed)
    for _ in range(200):
        answer = "".join(chance.choices(pieces, k=12))
        page = viewed(written(answer))
        assert not page.css("img, a"), answer
        for code in page.css("code"):
            code.decompose()
        assert "://" not in page.text(), answer
