"""Reading a web page: its title, byline and main content as Markdown.

MediaWiki pages are read by their known markup. An article that a page holds only as JSON is
recovered. A page that shows a wall (a bot check, a login, a need for JavaScript) is refused.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from typing import Any, Literal
from unicodedata import normalize
from urllib.parse import unquote, urlsplit

from selectolax.lexbor import LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

from lilith.documents.document import Document, UnreadableError
from lilith.documents.html.article import trim_article
from lilith.documents.html.boilerplate import PageWeights, find_boilerplate, remove_notices
from lilith.documents.html.markdown import html_to_markdown, render
from lilith.documents.html.tree import (
    Links,
    attribute,
    escape_url,
    parse,
    remove,
    remove_line_numbers,
    remove_unseen,
    text_of,
)

# MediaWiki: what to remove, and what to keep from outside the article.
_WIKI_CONTROLS = (
    ".mw-editsection, .editsection, #toc, .toc, .mw-jump-link, .mw-cite-backlink, .printfooter, "
    "[rel='mw:referencedBy'], .cite-accessibility-label, .sortkey, .navbar, .magnify, noscript, "
    ".mw-collapsible-toggle, .geo-nondefault, .geo-multi-punct, .mw-hidden-catlinks, "
    ".mwe-math-element:has(math) img"
)
_WIKI_NOTICES = ".mw-revision, #mw-revision-info, .mw-indicator, #mw-normal-catlinks"

# The byline.
MAX_VALUE_CHARS = 500

# A label, its schema.org property, and its <meta> names, best first.
_BYLINE_FIELDS = (
    ("Author", "author", "citation_author dc.creator author article:author"),
    (
        "Published",
        "datePublished",
        "citation_publication_date citation_date article:published_time datepublished pubdate "
        "publishdate parsely-pub-date dcterms.issued dc.date.issued dc.date date",
    ),
    ("Updated", "dateModified", "article:modified_time datemodified"),
    ("DOI", "doi", "citation_doi"),
)

# Only beside the headline: on an index, the first such date is an entry's.
_PUBLICATION_TIME = (
    "article:has(h1) time:is([itemprop=datePublished], [pubdate], [class*=publish], .dateline)"
)

# Articles that a page holds only as JSON.
MIN_ARTICLE_CHARS = 150
MAX_STATE_DEPTH = 60
MAX_STATES_PER_SCRIPT = 20
NOTICE = "[This text is from data embedded in the page. A browser may show more.]"

_STATE_ASSIGNMENT = re.compile(
    r"""(?:__\w+|window\.\w+|window\[['"]\w+['"]\])\s*=\s*(JSON\.parse\()?(?=["{])"""
)
_BODY_KEY = re.compile(r"body|content|paragraphs|blocks|article|post|story|markdown|html", re.I)
_TEXT_KEY = re.compile(
    r"(?:body|content|text|html|markdown|paragraphs?|rendered)$|^(?:value|title|head(?:line|ing))$",
    re.I,
)
_INTERFACE_KEY = re.compile(
    "i18n|messages|translations|locale|consent|cookie|nav|footer|related", re.I
)
_MARKUP = re.compile(r"</(?:p|div|h\d|li|a|b|i|em|strong|td)>|<br\b")

# Walls.
WallKind = Literal["javascript", "login", "bot"]

MAX_WALL_CHARS = 2000  # a page with more text has content, whatever else it says
MIN_CONTENT_CHARS = 80  # of text that is not about the wall
MAX_NOTICE_CHARS = 300

_WALL_MESSAGES: dict[WallKind, str] = {
    "javascript": "the page needs JavaScript and shows no content without it",
    "login": "the page is behind a login wall",
    "bot": "the site answered with a bot check instead of the page",
}
# A demand starts a sentence; a page that only talks of walls has these words further in.
_BOT_DEMAND = re.compile(
    r"(?:please |sorry, |we need to |to continue, (?:please )?)?(?:"
    r"(?:verify|verifying|confirm|prove|making sure) (?:that )?you(?: are|.re) (?:a )?(?:human|not)"
    r"|are you a (?:robot|human)|checking (?:your browser|if the site connection)"
    r"|(?:complete|solve) the (?:security check|captcha)|(?:enter|type) the characters you see"
    r"|(?:our systems have|we.ve|we have) detected unusual|you have been blocked|press & hold"
    r"|pardon our interruption|attention required! \| cloudflare|request unsuccessful\. incapsula"
    r"|enable javascript and cookies to continue|performing security verification)",
    re.I,
)
_BOT_MARKUP = (
    "#challenge-form, #challenge-error-text, #cf-challenge-running, .cf-browser-verification, "
    "#px-captcha, #anubis_challenge, #captcha-form, form[action*=captcha i], "
    "[src*='captcha-delivery.com'], iframe[src*=_Incapsula_Resource], [src*='token.awswaf.com']"
)
_CAPTCHA = ".g-recaptcha, .h-captcha, .cf-turnstile"
_LOGIN_DEMAND = re.compile(
    r"(?:please |you (?:must|need to|have to) (?:be )?)?"
    r"(?:(?:log|sign)(?:ged|ed)?[ -]?(?:in|up)|subscribe|register|create a (?:free )?account)"
    r"\b.{0,40}? to (?:continue|keep reading|read|view|see|access|unlock)"
    r"|(?:login|sign-in|authentication|subscription) (?:is )?required"
    r"|this (?:article|content|story|page|post) is (?:only |reserved )?(?:available )?(?:only )?"
    r"(?:for|to) (?:paid |paying |our )?(?:subscribers|members|registered)"
    r"|to (?:continue|keep) reading.{0,40}(?:subscri|log ?in|sign|regist)"
    r"|this is a preview of subscription content|you.{1,5} reached your.{0,30} limit",
    re.I,
)
_SCRIPT_DEMAND = re.compile(
    r"(?:please |you (?:need to|must) )?(?:enable|turn on|activate) (?:javascript|js)\b"
    r"|javascript (?:is (?:required|disabled|not)|must be|required)"
    r"|(?:sorry, )?(?:this|the|our|we.re sorry) .{0,50}(?:requires|needs|without) javascript",
    re.I,
)
_APP_ROOT = "#root, #app, #__next, #__nuxt, #react-root, app-root"
_WAITING = re.compile(r"^loading|please wait|javascript|\bjs\b|\bbrowsers?\b", re.I)
_LOGIN_WORDS = re.compile(r"\b(?:log|sign)[ -]?[io]n\b|anmeld|connexion|iniciar sesi", re.I)
_WALL_WORDS = re.compile(
    r"\b(?:you|your|javascript|browsers?|cookies?|(?:ro)?bots?|captcha|security|requests?|ray id"
    r"|ip address|password|account|log ?in|sign (?:in|up)|loading|wait|moment|block\w*|terms"
    r"|automated|scrap\w+|subscri\w+|cloudflare)\b",
    re.I,
)

MAX_SHELL_CHARS = 1000  # A page that shows less may be waiting for a script to fill it.

_CUT_SHORT = "[The page asks for a login or a subscription: this may be only part of its content.]"


class _WikiLinks(Links):
    """Gives each URL only once, because a wiki's URLs would otherwise outweigh its text."""

    def __init__(self, tree: LexborHTMLParser, url: str) -> None:
        super().__init__(tree, url)
        self.site = "{}://{}/".format(*urlsplit(self.absolute("/")))
        self.given: set[str] = set()

    def link(self, href: str) -> str:
        address = super().link(href)
        if address in self.given or "redlink=1" in address or "Special:BookSources" in address:
            return ""
        self.given.add(address)
        if not address.startswith(self.site):
            return address
        # Other scripts' letters are a ninth as long decoded.
        return escape_url(re.sub("(?:%[89A-F][0-9A-F])+", lambda run: unquote(run[0]), address))


class WallError(UnreadableError):
    """A bot check, a login or a need for JavaScript stands in place of the page's content."""

    def __init__(self, kind: WallKind) -> None:
        super().__init__(kind)  # so that it survives pickling
        self.kind = kind

    def __str__(self) -> str:
        return _WALL_MESSAGES[self.kind]


def wall(html: str) -> WallKind | None:
    """Return the kind of wall that stands in place of a page's content, or None if none does."""
    tree = parse(html)
    if tree.body is None:
        return None
    has_script = tree.css_first("script:not([type*=json])") is not None
    challenged = tree.css_first(_BOT_MARKUP) is not None
    remove_unseen(tree.body)
    remove(tree.body, "nav, footer, [role=navigation], [role=contentinfo], select")
    if len(text_of(tree.body)) > MAX_WALL_CHARS:
        return None
    sentences = _sentences(render(tree.body, Links(tree, "")))
    heading = _title(tree)
    other = [s for s in sentences if not _WALL_WORDS.search(s) and s not in heading]
    content_chars = sum(len(sentence) for sentence in other if len(sentence) > 30)
    needed_chars = MIN_CONTENT_CHARS * (3 if challenged else 1)
    if content_chars >= needed_chars:
        return None
    if challenged or _asks_for_proof(tree, [heading, *sentences], other):
        return "bot"
    if _asks_for_login(tree, sentences, other):
        return "login"
    if _needs_script(tree, sentences, heading, has_script):
        return "javascript"
    return None


def read_html(html: str, url: str = "") -> Document:
    """Return a page's title, byline and main content as Markdown.

    Raise WallError if a bot check, a login or a need for JavaScript stands in place of the content.
    """
    tree = parse(html)
    title = _title(tree)
    byline = "\n".join(f"{label}: {value}" for label, value in _byline(tree).items())
    if article := _find_wiki_article(tree):
        content = _read_wiki_article(tree, article, url)
    elif redirect := _redirect(tree, url):
        content = f"[The page redirects to {redirect}]\n\n{_content(tree, html, url)}"
    else:
        content = _content_or_embedded(tree, html, url)
    first, _, rest = content.partition("\n\n")
    if normalize("NFC", first) == normalize("NFC", f"# {title}"):
        content = rest
    return Document("\n\n".join(filter(None, [title and f"# {title}", byline, content])).strip())


def _find_wiki_article(tree: LexborHTMLParser) -> Node | None:
    """Return the article of a MediaWiki page or of its API's output, or None for other sites."""
    return tree.css_first("#mw-content-text") or tree.css_first(
        "body.mw-parser-output, body > .mw-parser-output, body.mediawiki #bodyContent"
    )


def _read_wiki_article(tree: LexborHTMLParser, article: Node, url: str) -> str:
    """Return a MediaWiki article as Markdown, without its edit links and navigation boxes."""
    root = tree.body or article
    remove_unseen(root)
    remove(root, _WIKI_CONTROLS)
    remove_line_numbers(article)
    if not article.css_first(".documentation"):  # on a template's own page, the box is the content
        remove(article, ".navbox:has(.navbox-list)")
    _label_notes(article)
    for link in article.css("a[href]:has(img)"):
        if not text_of(link):
            link.attrs["href"] = link.attrs["title"] = ""
    links = _WikiLinks(tree, url)
    parts = [render(node, links) for node in [article, *root.css(_WIKI_NOTICES)]]
    return "\n\n".join(filter(None, parts))


def _label_notes(article: Node) -> None:
    """Start each note with the mark that cites it ([3], [a]), which only a style sheet shows."""
    marks = {
        attribute(link, "href").partition("#")[2]: text_of(link)
        for link in article.css(".reference a[href]")
    }
    for notes in article.css("ol.references"):
        for number, note in enumerate(list(notes.iter()), 1):
            if note.first_child:
                mark = marks.get(note.id or "") or f"[{number}]"
                note.first_child.insert_before(f"{mark} ")
        notes.attrs["type"] = "none"


def _title(tree: LexborHTMLParser) -> str:
    """Return the page's `<title>`, or else its Open Graph title."""
    stated = text_of(tree.css_first("title:not(svg title)"))
    return stated or next(iter(_meta(tree).get("og:title", [])), "")


def _byline(tree: LexborHTMLParser) -> dict[str, str]:
    """Return the Author, Published, Updated and DOI that a page states. Nothing is guessed."""
    meta = _meta(tree)
    records = _linked_data(tree)
    stated = {}
    for label, key, names in _BYLINE_FIELDS:
        sources = [meta.get(name, []) for name in names.split()]
        sources += [_names(record.get(key)) for record in records]
        if text := _best_value(sources):
            stated[label] = text
    return stated


def _best_value(sources: list[list[str]]) -> str:
    """Return the first source's values as one line, ignoring URLs and preferring an ISO date."""
    usable = []
    for source in sources:
        values = [value for value in source if "://" not in value]
        if values:
            usable.append(values)
    if not usable:
        return ""
    best = max(usable, key=_is_iso_date)
    text = " ".join("; ".join(dict.fromkeys(best)).split())
    if len(text) > MAX_VALUE_CHARS:
        return text[:MAX_VALUE_CHARS] + "…"
    return text


def _is_iso_date(values: list[str]) -> bool:
    return values[0][:4].isdigit()


def _claims_article(tree: LexborHTMLParser) -> bool:
    """Return whether a page's metadata calls it an article. Some sites say so of every page."""
    for record in _linked_data(tree):
        for kind in _names(record.get("@type")):
            if kind.endswith(("Article", "BlogPosting")):
                return True
    # The classes are the microformat for a blog's entry, of which an index has several.
    entries = tree.css(".hentry, .h-entry, [itemprop=articleBody]")
    return len(entries) == 1 or "article" in _meta(tree).get("og:type", [])


def _meta(tree: LexborHTMLParser) -> dict[str, list[str]]:
    """Return the contents of the `<meta>` tags by name, with a marked `<time>` as "date"."""
    values: dict[str, list[str]] = {}
    for node in tree.css("meta[content]"):
        if content := attribute(node, "content"):
            for name in {attribute(node, key).lower() for key in ("name", "property", "itemprop")}:
                values.setdefault(name, []).append(content)
    if time := tree.css_first(_PUBLICATION_TIME):
        values.setdefault("date", [attribute(time, "datetime") or text_of(time)])
    return values


def _linked_data(tree: LexborHTMLParser) -> list[dict[str, Any]]:
    """Return the page's JSON-LD (schema.org) records, skipping any that do not parse."""
    records = []
    for script in tree.css("script[type='application/ld+json']"):
        try:
            found = _as_list(json.loads(script.text(), strict=False))
        except (ValueError, RecursionError):
            continue
        for record in found:
            if isinstance(record, dict):
                records += _as_list(record.get("@graph", record))
    return [record for record in records if isinstance(record, dict)]


def _names(value: object) -> list[str]:
    """Return the texts in a JSON-LD value: a string, a record with a name, or a list of those."""
    names = []
    for item in _as_list(value):
        name = item.get("name") if isinstance(item, dict) else item
        if isinstance(name, str) and name.strip():
            names.append(unescape(name))
    return names


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _schema_article(tree: LexborHTMLParser, url: str) -> str:
    """Return the longest article body in the page's schema.org records, or ""."""
    bodies = (record.get("articleBody") or record.get("text") for record in _linked_data(tree))
    return max(
        (_as_markdown(body, url) for body in bodies if isinstance(body, str)), key=len, default=""
    )


def _article_in_state(tree: LexborHTMLParser, url: str) -> str:
    """Return the article in the JSON state that a page's scripts start from, or "" if none is."""
    texts: list[str] = []
    for state in _states(tree):
        texts += _body_texts(state, "", False, MAX_STATE_DEPTH)
    paragraphs = [_as_markdown(text, url) for text in dict.fromkeys(texts)]
    prose = [text for text in paragraphs if len(text) > 40 and re.search(r"\w[.!?。]", text)]
    if len("".join(prose)) <= MIN_ARTICLE_CHARS:
        return ""
    return "\n\n".join(filter(None, paragraphs))


def _as_markdown(text: str, url: str) -> str:
    """Return a JSON string as Markdown, whether it is plain text, HTML or escaped HTML."""
    if not _MARKUP.search(text):
        text = unescape(text)
    if _MARKUP.search(text):
        return html_to_markdown(text, url)
    return text.strip()


def _states(tree: LexborHTMLParser) -> Iterator[object]:
    """Yield the JSON values that the page's scripts hold, or assign to global variables."""
    decoder = json.JSONDecoder(strict=False)
    for script in tree.css("script:not([type*='ld+json'])"):
        source = script.text().strip()
        if "json" in attribute(script, "type"):
            starts = [(0, False)]
        else:
            assignments = _STATE_ASSIGNMENT.finditer(source)
            starts = [(found.end(), bool(found[1])) for found in assignments]
        for start, is_quoted in starts[:MAX_STATES_PER_SCRIPT]:
            with suppress(ValueError, RecursionError, TypeError):
                state, _ = decoder.raw_decode(source, start)
                yield decoder.decode(state) if is_quoted else state


def _body_texts(value: object, key: str, in_body: bool, depth: int) -> Iterator[str]:
    """Yield the strings under keys such as "text", within a value under a key such as "body"."""
    if not depth or _INTERFACE_KEY.search(key):
        return
    in_body = in_body or bool(_BODY_KEY.search(key))
    if isinstance(value, str):
        if in_body and _TEXT_KEY.search(key):
            yield value
    elif isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _body_texts(inner, inner_key, in_body, depth - 1)
    elif isinstance(value, list):
        texts: list[str] = []
        for item in value:
            texts += _body_texts(item, key, in_body, depth - 1)
        # Rich text is a list of spans, cut wherever the style changes.
        if any(isinstance(item, dict) and "marks" in item for item in value):
            yield "".join(texts)
        else:
            yield from texts


def _is_cut_short(tree: LexborHTMLParser) -> bool:
    """Return whether a page with some content asks for a login or a subscription for the rest."""
    for node in tree.css("p, h2, h3, h4, div:not(:has(> div, > p))"):
        text = text_of(node)
        if len(text) >= MAX_NOTICE_CHARS:
            continue
        for sentence in _sentences(text):
            if _LOGIN_DEMAND.match(sentence) and not re.search(
                "comment|repl|offer|price", sentence
            ):
                return True
    return False


def _sentences(markdown: str) -> list[str]:
    parts = (part.strip("#->| ") for part in re.split(r"\n|(?<=[.?]) ", markdown))
    return [part for part in parts if part]


def _is_statement(sentence: str) -> bool:
    return len(sentence) > 30 and sentence.endswith(".")


def _asks_for_proof(tree: LexborHTMLParser, sentences: list[str], other: list[str]) -> bool:
    """Return whether a page asks for proof of being human. `other` is its unrelated sentences.

    One demand is enough, or two if the page also makes an ordinary statement.
    """
    demands = sum(bool(_BOT_DEMAND.match(sentence)) for sentence in set(sentences))
    # A contact form has a captcha too, but also fields to fill in.
    has_fields = tree.css_first("textarea, input:not([type=hidden], [type=submit])")
    if tree.css_first(_CAPTCHA) and not has_fields:
        demands += 1
    return demands > any(map(_is_statement, other))


def _asks_for_login(tree: LexborHTMLParser, sentences: list[str], other: list[str]) -> bool:
    """Return whether a page is only a demand to log in, or a login form."""
    if any(map(_LOGIN_DEMAND.match, sentences)):
        return not any(map(_is_statement, other))
    if not tree.css_first("input[type=password i]"):
        return False
    heading = f"{_title(tree)} {text_of(tree.css_first('h1'))}"
    if _LOGIN_WORDS.search(heading):
        return True
    in_forms = "".join(form.text() for form in tree.css("form"))
    return all(word in in_forms for word in " ".join(other).split())


def _needs_script(
    tree: LexborHTMLParser, sentences: list[str], heading: str, has_script: bool
) -> bool:
    """Return whether a page is an empty shell that only JavaScript would fill."""
    demanded = any(map(_SCRIPT_DEMAND.match, sentences))
    shown = [s for s in sentences if not _WAITING.search(s) and s not in heading]
    if has_script and any(not text_of(root) for root in tree.css(_APP_ROOT)):
        return demanded or not any(re.search(r"\d|\.$", sentence) for sentence in shown)
    if shown or tree.css_first("iframe:not(noscript *), img:not(noscript *), video, audio"):
        return False
    if demanded:
        return True
    is_waiting = not sentences or any(map(_WAITING.search, sentences))
    return has_script and is_waiting


def _content_or_embedded(tree: LexborHTMLParser, html: str, url: str) -> str:
    """Return the visible content and any article held only as JSON, or raise WallError."""
    kind = wall(html)
    if kind and kind != "javascript":
        raise WallError(kind)
    stated = _schema_article(tree, url)
    shown = "" if kind else _content(tree, html, url)
    if shown.startswith(_CUT_SHORT):  # What the site keeps for its subscribers stays theirs.
        return shown
    unshown = ""
    if len(stated) > len(shown) / 2:
        unshown = stated
    elif not stated and len(shown) < MAX_SHELL_CHARS:
        unshown = _article_in_state(parse(html), url)
    if unshown and _is_within(unshown, shown):
        unshown = ""
    if kind and not unshown:
        raise WallError(kind)
    return "\n\n".join(filter(None, [shown, unshown and NOTICE, unshown]))


def _is_within(text: str, shown: str) -> bool:
    """Return whether nearly all of the text's words are in `shown`, whatever their markup."""
    words = set(re.findall(r"\w+", text))
    return len(words - set(re.findall(r"\w+", shown))) <= len(words) / 5


def _content(tree: LexborHTMLParser, html: str, url: str) -> str:
    """Return the visible content without its boilerplate, which this removes from `tree`."""
    text = ""
    notice = ""
    if tree.body:
        published = _byline(tree).get("Published", "")
        remove_unseen(tree.body)
        notice = _CUT_SHORT if _is_cut_short(tree) else ""
        remove_notices(tree.body)
        remove_line_numbers(tree.body)
        weights = PageWeights(tree.body)
        weights.drop(find_boilerplate(tree.body, weights))
        trim_article(tree.body, weights, url, published, claimed=_claims_article(tree))
        text = render(tree.body, Links(tree, url))
    # A page of nothing but boilerplate, or of frames, is given whole.
    return f"{notice}\n\n{text or html_to_markdown(html, url)}".lstrip("\n")


def _redirect(tree: LexborHTMLParser, url: str) -> str:
    """Return the URL that a `<meta>` refresh leads to within ten seconds, or ""."""
    refresh = tree.css_first("meta[http-equiv=refresh i]:not(noscript *)")
    if not refresh:
        return ""
    target = re.match(r"\d\s*[;,]\s*url\s*=\s*['\"]?([^'\"]+)", attribute(refresh, "content"), re.I)
    return Links(tree, url).absolute(target[1]) if target else ""
