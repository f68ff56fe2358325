"""Formulas, listings, icons and late content, which a plain walk over a page's text gets wrong."""

import json

import pytest

from lilith.documents.html.markdown import html_to_markdown
from lilith.documents.html.page import NOTICE, WallError, read_html

URL = "https://example.org/news/kilns"
X, Y, ONE, TWO = "<mi>x</mi>", "<mi>y</mi>", "<mn>1</mn>", "<mn>2</mn>"


@pytest.mark.parametrize("prefix", ["", "mml:"])
@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (f"<msup>{X}{TWO}</msup>{Y}", "x^2 y"),
        (f"<msup>{TWO}<mrow>{X}{Y}</mrow></msup>", "2^(xy)"),
        (f"{TWO}<mfrac>{ONE}{TWO}</mfrac>", "2 1/2"),
        (f"<mfrac><mrow>{X}<mo>+</mo>{ONE}</mrow>{TWO}</mfrac>", "(x+1)/2"),
        (f"<mfrac linethickness='0'>{X}{TWO}</mfrac>", "binomial(x, 2)"),
        (f"<mi>f</mi><mfenced>{ONE}{TWO}</mfenced>", "f(1,2)"),
        (f"<mi>sin</mi>{X}<mspace/><mtext>if</mtext>{Y}", "sin x if y"),
        (f"<munder><mo>∑</mo>{X}</munder><msqrt>{TWO}{X}</msqrt>", "∑_x sqrt(2x)"),
        (f"<mmultiscripts><mi>H</mi><mprescripts/>{ONE}{TWO}</mmultiscripts>", "_1^2 H"),
        (f"<semantics>{X}<annotation encoding='StarMath'>x</annotation></semantics>", "x"),
        ("<apply><power/><ci>x</ci><cn>2</cn></apply>", "power(x, 2)"),
    ],
)
def test_a_formula_keeps_its_structure(markup, text, prefix):
    html = f"<math>{markup}</math>".replace("<", f"<{prefix}").replace(f"{prefix}/", f"/{prefix}")
    assert html_to_markdown(html) == f"${text}$"


CODE = ["if pots &gt; 40:", "    fire(2)", "rest()"]


def each(line, separator="\n"):
    return separator.join(line.format(n=n, code=code) for n, code in enumerate(CODE, 9))


@pytest.mark.parametrize(
    "html",
    [
        f"<pre>{each('<span class=linenos>{n:2}</span>{code}')}</pre>",
        f"<pre>{each('<span class=x7>{n} </span>{code}')}</pre>",
        f"<pre>{each('<span class=line><span class=ln>{n}</span>{code}</span>', '')}</pre>",
        f"<pre>{each('<span style=user-select:none><a>{n}</a></span>{code}')}</pre>",
        f"<pre class=line-numbers><!-- a comment --><code>{each('{code}')}</code></pre>",
        f"<pre><span class=line-numbers>{each('{n}')}</span><code>{each('{code}')}</code></pre>",
        f"<table><tr><td><pre>{each('{n}')}</pre><td><pre>{each('{code}')}</pre></table>",
        f"<table>{each('<tr><td class=blob-num>{n}<td class=blob-code>{code}</td>')}</table>",
        f"<table><tr><td class=gutter>{each('<div>{n}</div>', '')}"
        f"<td class=code>{each('<div><code>{code}</code></div>', '')}</table>",
        f"<div class=gutter>{each('<div>{n}</div>')}</div><pre>{each('{code}')}</pre>",
    ],
)
def test_line_numbers_stay_out_of_code(html):
    listing = "```\nif pots > 40:\n    fire(2)\nrest()\n```"
    assert html_to_markdown(html) == read_html(html, URL).text == listing


@pytest.mark.parametrize(
    "html",
    [
        f"<pre>{each('<span class=mi>{n}</span> {code}')}</pre>",
        f"<pre>{each('{n} {code}')}</pre>",
        f"<table>{each('<tr><td>{n}<td><code>{code}</code>')}</table>",
        f"<table>{each('<tr><td class=line-number>{n}<td>A verse')}</table>",
    ],
)
def test_numbers_that_are_content_stay(html):
    assert all(number in html_to_markdown(html) for number in ("9", "10", "11"))


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("<td><i class='icon icon-tick' title='Included'></i>", "Included"),
        ("<td><span aria-label='Included'>\ue013</span>", "Included"),
        ("<td><svg aria-label='Included'><path/></svg>", "Included"),
        ("<td><i title='Not included'></i> until May", "Not included until May"),
        ("<td title='Included'>", "Included"),
        ("<td><i class='fa-solid fa-lg fa-check'></i>", "[icon: check]"),
        ("<td><svg><use xlink:href='/all.svg#cross'/></svg>", "[icon: cross]"),
        ("<td><img src='/img/tick.png' alt=''>", "[icon: tick]"),
        ("<td class='yes'>", "[icon: yes]"),
        ("<td class='no-border'><span class='spacer'></span>", ""),
    ],
)
def test_an_icon_in_a_cell_is_named(cell, text):
    html = f"<table><tr><th>Benefit<th>Junior<tr><td>Boat hire{cell}</table>"
    assert read_html(html, URL).text.split("\n")[-1].split("|")[2].strip() == text


def test_streamed_parts_take_the_place_of_their_fallbacks():
    html = """<h2>Sailings</h2><!--$?--><template id="B:0"></template><p>Loading…</p><!--/$-->
      <p>Ask at the quay.</p>
      <div hidden id="S:0"><p>The Marigold</p><table><tr><th>Day<th>Time</tr>
        <template id="P:1"></template></table>
        <!--$?--><template id="B:a"></template>Wait<!--$-->for<!--/$-->it<!--/$--></div>
      <table hidden><tbody id="S:1"><tr><td>Monday<td>07:45</tbody></table>
      <div hidden id="S:a">18 seats</div><div hidden>A tooltip</div>"""
    assert read_html(html, URL).text.split("\n\n") == [
        "## Sailings",
        "The Marigold",
        "| Day | Time |\n| --- | --- |\n| Monday | 07:45 |",
        "18 seats",
        "Ask at the quay.",
    ]


FIRST = (
    "The footbridge over the river reopened on Monday after eleven weeks of repairs to its deck."
)
SECOND = "Engineers replaced 126 oak planks and both handrails, and found the stone piers sound."
BODY = f"{FIRST}\n\n{SECOND}"
SHELL = "<div id=app></div><script src=/app.js></script>"
SPANS = [{"text": FIRST[:8], "marks": ["b"]}, {"text": FIRST[8:], "marks": []}]


def script(data, kind="application/json"):
    return f"<script type='{kind}'>{json.dumps(data)}</script>"


RECORD = script({"@graph": [{"articleBody": BODY}]}, "application/ld+json")


@pytest.mark.parametrize(
    "data",
    [
        RECORD,
        script({"props": {"post": {"slug": "bridge", "html": f"<p>{FIRST}</p><p>{SECOND}</p>"}}}),
        script({"body": [{"_type": "block", "children": SPANS}, {"type": "p", "text": SECOND}]}),
        f"<script>window.__STATE__ = {json.dumps({'paragraphs': [FIRST, SECOND]})};go()</script>",
        f"<script>window.state = JSON.parse({json.dumps(json.dumps({'body': BODY}))})</script>",
    ],
)
def test_an_article_is_read_from_embedded_data(data):
    assert read_html(SHELL + data, URL).text == f"{NOTICE}\n\n{BODY}"


def test_embedded_data_adds_only_what_is_not_shown():
    assert read_html(f"<p>{FIRST}</p><p>{SECOND}</p>{RECORD}", URL).text == BODY
    assert SECOND in read_html(f"<p>{FIRST}</p>{RECORD}", URL).text


def test_the_text_behind_a_paywall_is_not_taken_from_embedded_data():
    html = f"<p>{FIRST}</p><p>Subscribe to continue reading</p>{RECORD}"
    assert SECOND not in read_html(html, URL).text


def test_an_applications_own_messages_are_no_article():
    with pytest.raises(WallError):
        read_html(SHELL + script({"i18n": {"help": {"body": BODY}}}), URL)
