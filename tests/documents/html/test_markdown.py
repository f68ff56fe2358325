"""Whole HTML documents as Markdown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.documents.html.markdown import html_to_markdown

URL = "https://example.org/a/page.html"


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("", ""),
        ("<h2>Two\n words</h2><p>a<br>b</p><p>c</p>", "## Two words\n\na\nb\n\nc"),
        ("<p>2 * 3_000 is <em>not</em> [1] &lt;b&gt;</p>", "2 * 3_000 is not [1] <b>"),
        ("hy&shy;phen&nbsp;ated", "hyphen ated"),
        ("<nav>Menu</nav><script>x</script><p hidden>no</p><i style='display: none'>no", "Menu"),
        ("<head><title/></head><body><a id='p1'/><p>XHTML</p></body>", "XHTML"),
        ("<ol start=4><li>a<ul><li>b</ul><li value=9>c<li>d</ol>", "4. a\n   - b\n9. c\n10. d"),
        ("<ol reversed><li>a<li>b</ol><ol type=i start=4><li>c</ol>", "2. a\n1. b\n\niv. c"),
        ("<ul><li>a</li><ul><li>b</li></ul></ul>", "- a\n  - b"),
        ("<dl><dt>Kiln<dd>An oven</dl>", "Kiln\n\n: An oven"),
        ("<blockquote><p>a<p>b</blockquote>", "> a\n>\n> b"),
        ("<pre>if x:\n\n\n    <b>y</b>  ```</pre>", "````\nif x:\n\n\n    y  ```\n````"),
        ("Use <code>a_b</code>.", "Use `a_b`."),
        ("10<sup>6</sup> 1<sup>st</sup> 7<sup>[2]</sup> x<sup>n+1</sup>", "10^6 1st 7[2] x^(n+1)"),
        ("H<sub>2</sub>O 101<sub>2</sub> <sup>14</sup>C", "H2O 101_2 ^(14)C"),
        ("1987<a href='#n'><sup>2</sup></a>", "1987^2"),
        ("<del>$5 </del>$4", "~~$5~~ $4"),
        ("<span class=whole>19</span><span class=cents>99</span>", "19 99"),
        ("<span>19</span><span>87</span>", "1987"),
        (r"<math alttext='{\displaystyle x^2}'><mi>x</mi></math>", "$x^2$"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "$1/(x^2)$"),
        ("<details><summary>More</summary>Inside</details>", "More\n\nInside"),
        ("<input type=checkbox checked>Done", "[x] Done"),
        ("<input type=radio>Small<input type=radio checked>Large", "[ ] Small [x] Large"),
        ("<img alt='A kiln' src='k.png'>", "![A kiln](https://example.org/a/k.png)"),
        ("<img alt='A kiln' src='data:image/png;base64,AAAA'>", "![A kiln]"),
        ("see<a href='../b (1)'> this </a>x", "see [this](https://example.org/b%20%281%29) x"),
        ("<base href='//cdn.example/x/'><a href='y'>y</a>", "[y](https://cdn.example/x/y)"),
        ("<a href='javascript:go()'>a</a> <a href='#b'>b</a> <a href='http://['>c</a>", "a b c"),
        ("<a href='/c'><h3>Card</h3><p>Text</p></a>", "### [Card](https://example.org/c)\n\nText"),
        ("<frameset><frame src='/main'></frameset>", "[frame](https://example.org/main)"),
        ("In 1987<a href='#n' epub:type='noteref'>2</a>.", "In 1987^2."),
    ],
)
def test_markup_is_written_as_a_reader_sees_it(html, markdown):
    assert html_to_markdown(html, URL) == markdown


def test_spans_are_resolved_and_stacked_headers_joined():
    html = """<table><caption>Firings</caption>
      <tr><th rowspan=2>Kiln<th colspan="2;">Heat<tr><th>Low<th>High
      <tr><td rowspan=2>A<td>1<td><b>2</b><tr><td colspan=2>x|y<tr><td colspan=99>Closed</table>"""
    assert html_to_markdown(html).splitlines() == [
        "Firings",
        "",
        "| Kiln | Heat / Low | Heat / High |",
        "| --- | --- | --- |",
        "| A | 1 | **2** |",
        r"| A | x\|y | x\|y |",
        "| Closed |",
    ]


def test_empty_cells_keep_their_places():
    html = "<table><tr><td>a<td>b<td>c<tr><td><td><td><tr><td><td><td>d</table>"
    assert html_to_markdown(html).splitlines()[2:] == ["| | | d |"]


def test_a_nested_table_stays_in_its_cell():
    inner = "<table><tr><td>a<td>1<tr><td>b<td>2</table>"
    assert "| Sizes | a · 1<br>b · 2 |" in html_to_markdown(f"<table><tr><th>Sizes<td>{inner}")


def test_a_layout_table_is_plain_blocks():
    html = "<table><tr><td>Side<td><h1>Title</h1><table><tr><th>a<th>b</table></table>"
    assert html_to_markdown(html) == "Side\n\n# Title\n\n| a | b |\n| --- | --- |"


def test_absurd_spans_are_bounded_and_lose_no_cell():
    rows = "".join(f"<tr><td rowspan=65000 colspan=9999999>r{n}<td>x" for n in range(300))
    text = html_to_markdown(f"<table>{rows}</table>")
    assert all(f"r{n} " in text for n in range(300))
    assert len(text) < 200 * len(rows)
    assert "too large to repeat" in text


@pytest.mark.parametrize(
    "tags",
    ["<div>", "<b>", "<ul><li>", "<blockquote>", "<table><tr><th>a<td>", "<sup>"],
)
def test_deep_nesting_keeps_the_text(tags):
    text = html_to_markdown(f"first{tags * 3000}last")
    assert "first" in text
    assert "last" in text


TAGS = ["p", "div", "ul", "ol", "li", "dd", "table", "tr", "td", "th", "caption", "h2"]
TAGS += ["blockquote", "pre", "code", "s", "sup", "b", "a", "details"]
OPENINGS = [f"<{tag} href=/x colspan=2 rowspan=2>" for tag in TAGS]


@given(st.lists(st.sampled_from(OPENINGS + [f"</{tag}>" for tag in TAGS]), max_size=30))
def test_no_word_is_lost_in_any_tangle_of_tags(tags):
    text = html_to_markdown("".join(f"{tag}w{n}w" for n, tag in enumerate(tags)), URL)
    assert all(f"w{n}w" in text for n in range(len(tags)))
    assert "\0" not in text


def test_a_spanning_cell_is_whole_once_and_brief_after():
    photo = "<a href=/k><img src=/kiln.jpg alt='Old kiln'></a> <a href=/a>Anagama</a>"
    story = "It was rebuilt. " * 20 + "Last fired in 1911."
    html = f"""<table><tr><th>Kiln<th>Story<th>Plan<th>Year
      <tr><td rowspan=2>{photo}<td rowspan=2>{story}<td rowspan=2><img src=/p.png><td>1900
      <tr><td>1901</table>"""
    first, second = html_to_markdown(html, URL).splitlines()[2:]
    assert all(part in first for part in ("/kiln.jpg", "/p.png", story))
    brief = "It was rebuilt. " * 7 + "It was … (same)"
    assert second == f"| Old kiln Anagama | {brief} | (same) | 1901 |"
