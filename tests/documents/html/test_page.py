"""Web pages: content kept, furniture dropped, walls named."""

import pickle

import pytest

from lilith.documents.html.page import WallError, read_html, wall

URL = "https://example.org/news/kilns"
PROSE = "".join(
    f"<p>Firing number {n} of the old kiln took a day and a night, and the potters who watched it "
    f"wrote down that {n + 40} of their bowls came out of it whole and ready for the market.</p>"
    for n in range(8)
)
LINKS = "".join(f"<li><a href='/item/{n}'>Report {n} on glazes</a></li>" for n in range(40))


def page(body, head="<title>Kilns</title>"):
    return f"<!doctype html><html><head>{head}</head><body>{body}</body></html>"


def site(content):
    return page(
        "<header><nav><a href='/'>Front page</a></nav></header>"
        "<div id='cookie-banner'>We value your privacy and use cookies.</div>"
        f"{content}<div class='ad-slot'>Buy a wheel today</div><footer>Imprint</footer>"
    )


def read(html):
    return read_html(html, URL).text


def test_an_article_keeps_its_facts_and_loses_its_furniture():
    text = read(
        site(
            f"<article><header><h1>The old kiln</h1><p>By the guild</p></header><div>{PROSE}"
            "<div class='share'><a href='https://social.example'>Post it</a></div>"
            "<div class='share-price'>12.50</div><aside>Built in 1820</aside></div></article>"
            "<div><ul><li><a href='/other'>Another story entirely</a></ul></div>"
            "<div><h2>Sizes</h2><table><tr><th>Depth<td>3 m</table></div>"
            "<div><a href='/log.pdf'>The log</a></div><div>Entry costs 4 euros</div>"
        )
    )
    kept = ["# The old kiln", "By the guild", "47 of their", "12.50", "1820", "## Sizes"]
    kept += ["| Depth | 3 m |", "(https://example.org/log.pdf)", "4 euros"]
    dropped = ["Front page", "privacy", "wheel", "Imprint", "Post it", "Another story"]
    assert [part for part in kept if part not in text] == []
    assert [part for part in dropped if part in text] == []


def test_stated_metadata_leads_the_page():
    head = """<title>Kilns</title><meta property="article:published_time" content="2020-03-01">
      <script type="application/ld+json">{broken</script>
      <script type="application/ld+json">{"@graph": [{"author": [{"name": "A guild"}]}]}</script>"""
    text = read(page("<h1>Kilns</h1><p>Hot.</p>", head))
    assert text == "# Kilns\n\nAuthor: A guild\nPublished: 2020-03-01\n\nHot."


@pytest.mark.parametrize("name", ["sidebar", "ad-wrapper", "modal", "nav", "tag-cookies"])
def test_content_stays_whatever_its_wrapper_is_called(name):
    assert "47 of their bowls" in read(site(f"<div class='{name}'>{PROSE}</div>"))


@pytest.mark.parametrize(
    "content",
    [
        f"<ul>{LINKS}</ul>",
        f"<div>{PROSE}</div><div><h2>Reports</h2><ul>{LINKS}</ul></div>",
        f"<main><h1>Reports</h1><div>{PROSE}</div><ul>{LINKS}</ul></main>",
        f"<main><h1>Reports</h1><nav><ul>{LINKS}</ul></nav></main>",
        "<pre><a href='/item/39'>Report 39 on glazes</a>   2020-01-01  4K\n</pre>",
    ],
)
def test_an_index_keeps_its_links(content):
    assert "[Report 39 on glazes](https://example.org/item/39)" in read(site(content))


def test_the_way_to_the_next_page_is_kept():
    pager = "<nav><a rel=next href='?page=2'>Next</a></nav>"
    assert f"[Next]({URL}?page=2)" in read(site(f"<ul>{LINKS}</ul>{pager}"))


def test_a_forum_keeps_short_replies_and_their_authors():
    posts = "".join(
        f"<div class='post'><div class='author'><a href='/u/{name}'>{name}</a></div>"
        f"<div class='body'>{body}</div></div>"
        for name, body in [("asker", PROSE), ("replier", "Try cone six.")]
    )
    text = read(site(f"<h1>Which cone?</h1><div>{posts}</div>"))
    assert all(part in text for part in ("[asker]", "[replier]", "Try cone six."))


def test_a_redirect_is_named():
    head = "<meta http-equiv='Refresh' content='0; URL=/new'><script>go()</script>"
    assert read(page("", head)) == "[The page redirects to https://example.org/new]"


WIKI = """<div class="mw-parser-output">
  <table class="infobox"><tr><th colspan=2>Kiln<tr><th>Built<td><span class="sortkey">001</span>1820
  <tr><th>Depth<td><span style="display:none">7000</span>3 m</table>
  <h2>Use<span class="mw-editsection">[edit]</span></h2>
  <p><a href="/wiki/Clay_(soil)">Clay</a> is <a href="/wiki/Clay_(soil)">clay</a>.<sup
  class="reference"><a href="#cite_note-x">[a]</a></sup></p>
  <ol class="references"><li id="cite_note-x"><span class="mw-cite-backlink">^</span>
  <a href="https://example.com/log">The log</a></ol>
  <div class="navbox"><div class="navbox-list">Other ovens</div></div></div>"""


@pytest.mark.parametrize("html", [WIKI, page(f"Random page<div id='mw-content-text'>{WIKI}", "")])
def test_a_wiki_article_is_whole_and_compact(html):
    assert read(html).split("\n\n") == [
        "Kiln",
        "| Built | 1820 |\n| --- | --- |\n| Depth | 3 m |",
        "## Use",
        "[Clay](https://example.org/wiki/Clay_%28soil%29) is clay.[a]",
        "- [a] [The log](https://example.com/log)",
    ]


SCRIPT = "<script src='/app.js'></script>"
PLEA = "<noscript>You need to enable JavaScript to run this app.</noscript>"
LOGIN = "<form><label>Email</label><input><input type=password><button>Go</button></form>"


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (f"{PLEA}<div id=root></div>{SCRIPT}", "javascript"),
        (f"<header><a href='/'>Shop</a></header><div id=app></div>{SCRIPT}", "javascript"),
        (f"<div>Loading…</div>{SCRIPT}", "javascript"),
        ("<h1>JavaScript is required</h1><p>Please enable JavaScript to continue.", "javascript"),
        (
            "<noscript>Works best with JavaScript enabled.</noscript>" + SCRIPT,
            "javascript",
        ),
        (f"<h1>Sign in</h1>{LOGIN}<a href='/reset'>Forgot your password?</a>", "login"),
        (LOGIN, "login"),
        ("<p>You must be logged in to view this page.</p>", "login"),
        ("<h1>example.org</h1><p>Verify you are human by completing the action below.", "bot"),
        ("<p>Checking your browser before accessing example.org.</p>", "bot"),
        ("<noscript>Enable JavaScript and cookies to continue</noscript>", "bot"),
        ("<h1>Einen Moment</h1><form id='challenge-form'></form>", "bot"),
        ("<h1>Security check</h1><div class='g-recaptcha'></div>", "bot"),
    ],
)
def test_a_wall_is_named(body, kind):
    assert wall(page(body)) == kind
    with pytest.raises(WallError) as raised:
        read(page(body))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.kind, str(copy)) == (kind, str(raised.value))


@pytest.mark.parametrize(
    ("body", "fact"),
    [
        ("42", "42"),
        (f"<p>Open 9 to 5</p>{PLEA}{SCRIPT}", "Open 9 to 5"),
        (f"<p>Your order ships in 3 days.</p>{PLEA}{SCRIPT}", "3 days"),
        (f"<p>Open 9 to 5</p><div id=app></div>{SCRIPT}", "Open 9 to 5"),
        (f"<p>Open 9 to 5</p>{LOGIN}", "Open 9 to 5"),
        ("<p>A captcha asks you to verify you are human.</p>", "captcha"),
        ("<h1>Are you a robot?</h1><p>The play opened in 1921 and ran for a year.</p>", "1921"),
        (f"<h1>Please enable JavaScript</h1>{PROSE}", "bowls"),
        (f"<div id=app></div><noscript>{PROSE}</noscript>{SCRIPT}", "bowls"),
        (f"<img alt='A chart' src='c.png'>{SCRIPT}", "A chart"),
        ("<h1>403 Forbidden</h1>", "Forbidden"),
        ("<nav><a href='/a'>Only a menu</a></nav>", "Only a menu"),
    ],
)
def test_an_ordinary_page_is_no_wall(body, fact):
    assert wall(page(body)) is None
    text = read(page(body))
    assert fact in text
    assert "only part" not in text


def test_text_before_a_paywall_is_kept_with_a_warning():
    text = read(site(f"<article>{PROSE}<div class=paywall>Subscribe to continue reading</div>"))
    assert "47 of their bowls" in text
    assert "only part of its content" in text


def test_a_deep_page_is_read():
    assert "47 of their bowls" in read(page("<div>" * 5000 + PROSE))


def test_a_date_is_found_under_any_of_its_names():
    head = """<meta itemprop="datePublished" content="last Sunday">
      <meta name="issued" property="pubdate" content="2020-03-01">"""
    assert read(page("<p>Hot.</p>", head)) == "Published: 2020-03-01\n\nHot."


def test_a_story_loses_unnamed_teasers_and_the_headings_left_empty():
    card = "<div><h3><a href='/{0}'>The {0} trade</a></h3><p>How it began in 1850.</p></div>"
    body = (
        "<a href='#top'>Skip to content</a><div><h2><a href='/kilns'>The old kiln</a></h2>"
        f"<div>{PROSE}<div>Source: The guild</div></div></div>"
        f"<div><h2>Read on</h2>{card.format('tile')}{card.format('brick')}</div>"
    )
    text = read(page(body, "<meta property='og:type' content='article'>"))
    assert text.startswith("## [The old kiln]")
    assert text.endswith("ready for the market.\n\nSource: The guild")


def test_an_index_that_calls_itself_an_article_keeps_its_links():
    introduction = "</p>".join(PROSE.split("</p>")[:3])
    body = f"<div>{introduction}</div><div><ul>{LINKS}</ul></div>"
    assert "Report 39" in read(page(body, "<meta property='og:type' content='article'>"))


def test_a_short_chinese_article_is_told_from_its_links():
    prose = "".join(
        f"<p>这座古窑第{n}次烧制用了一天一夜，守在窑边的陶工记下了出窑的碗有多少只完好无损，"
        "可以挑到镇上的集市去卖，又有多少只开裂变形，只能打碎以后埋在窑后的山坡下面。</p>"
        for n in range(8)
    )
    links = "".join(f"<li><a href='/{n}'>其他地方的釉料新闻第{n}期</a>" for n in range(20))
    text = read(page(f"<div><ul>{links}</ul></div><div>{prose}</div>"))
    assert "第7次" in text
    assert "釉料新闻" not in text


def test_a_dated_index_keeps_the_entries_after_its_introduction():
    about = "Tests of ash, clay and feldspar from the valley, with the heat at which each melted "
    cards = "".join(
        f"<div><h3><a href='/{n}'>Report {n}</a></h3>{about * 2}</div>" for n in range(9)
    )
    head = "<meta name='date' content='2020-03-01'>"
    text = read(page(f"<article>{PROSE}</article><div>{cards}</div>", head))
    assert "[Report 8](https://example.org/8)" in text


DATED = "<meta name='date' content='2020-03-01'>"
HEADLINE = "<a href='/tiles'>How the tile trade began</a>"


@pytest.mark.parametrize(
    ("before", "within", "after", "stray"),
    [
        ("<p><a href='/'>Home</a> / <a href='/crafts'>Crafts</a></p>", "", "", "Crafts"),
        ("", f"<p>Lesen Sie auch: {HEADLINE}</p>", "", "tile trade"),
        ("", "<p class='reading-time'>4 min</p>", "", "4 min"),
        ("", "", f"<h3>Vea también</h3><ul><li>{HEADLINE}</ul>", "también"),
        ("", "", "<div class='comments'><p>Bisher keine Kommentare.</p></div>", "Kommentare"),
    ],
)
def test_a_story_loses_its_stray_lines(before, within, after, stray):
    body = f"<article>{before}<h1>The kiln</h1>{PROSE}{within}{PROSE.upper()}{after}</article>"
    text = read(page(body, DATED))
    assert stray not in text and "47 of their bowls" in text


@pytest.mark.parametrize(
    "line",
    [
        "<p>Source: <a href='https://other.example/tiles'>The tile trade in figures</a></p>",
        "<p>Source: <a href='/out?to=https://other.example/'>The tile trade in figures</a></p>",
        "<p>Download: <a href='/tiles.pdf'>The tile trade in figures</a></p>",
        "<p>Text: <a href='/author/guild'>The guild of tile makers</a></p>",
        "<p><a href='/2020/03'>The tile issue, March 2020</a></p>",
        "<p>The tile story drew 22 comments</p>",
        "<div class='comments'><p>Try the tile saw</p></div>",
    ],
)
def test_a_story_keeps_its_sources_bylines_and_replies(line):
    assert "tile" in read(page(f"<article><h1>The kiln</h1>{PROSE}{line}</article>", DATED))


def test_a_title_with_decomposed_accents_is_shown_once():
    html = "<title>Cafe\u0301</title><body><h1>Cafe\u0301</h1><p>It opens at nine.</p>"
    assert read_html(html).text.count("# Caf") == 1
