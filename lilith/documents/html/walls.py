"""Telling a page with nothing to read, and why: a bot check, a login or a need for JavaScript."""

import re
from typing import Literal

from selectolax.lexbor import LexborHTMLParser

from lilith.documents.document import UnreadableError
from lilith.documents.html.links import Links
from lilith.documents.html.markdown import render
from lilith.documents.html.metadata import title
from lilith.documents.html.tree import parse, remove, remove_unseen, text_of

Kind = Literal["javascript", "login", "bot"]

MAX_WALL_CHARS = 2000  # a page with more text has content, whatever else it says
MIN_CONTENT_CHARS = 80  # of text that is not about the wall
MAX_NOTICE_CHARS = 300

_MESSAGES: dict[Kind, str] = {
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


class WallError(UnreadableError):
    def __init__(self, kind: Kind) -> None:
        super().__init__(kind)  # so that it survives pickling
        self.kind = kind

    def __str__(self) -> str:
        return _MESSAGES[self.kind]


def wall(html: str) -> Kind | None:
    """What stands in place of the page's content, or None if nothing does."""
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
    heading = title(tree)
    other = [s for s in sentences if not _WALL_WORDS.search(s) and s not in heading]
    if sum(len(s) for s in other if len(s) > 30) >= MIN_CONTENT_CHARS * (3 if challenged else 1):
        return None
    if challenged or _asks_for_proof(tree, [heading, *sentences], other):
        return "bot"
    if _asks_for_login(tree, sentences, other):
        return "login"
    return "javascript" if _needs_script(tree, sentences, heading, has_script) else None


def is_cut_short(tree: LexborHTMLParser) -> bool:
    """Whether a page with some content asks for a login or a subscription for the rest."""
    blocks = (text_of(node) for node in tree.css("p, h2, h3, h4, div:not(:has(> div, > p))"))
    notices = (block for block in blocks if len(block) < MAX_NOTICE_CHARS)
    return any(
        _LOGIN_DEMAND.match(sentence) and not re.search("comment|repl|offer|price", sentence)
        for notice in notices
        for sentence in _sentences(notice)
    )


def _sentences(markdown: str) -> list[str]:
    parts = (part.strip("#->| ") for part in re.split(r"\n|(?<=[.?]) ", markdown))
    return [part for part in parts if part]


def _is_statement(sentence: str) -> bool:
    return len(sentence) > 30 and sentence.endswith(".")


def _asks_for_proof(tree: LexborHTMLParser, sentences: list[str], other: list[str]) -> bool:
    demands = sum(bool(_BOT_DEMAND.match(sentence)) for sentence in set(sentences))
    # A contact form has a captcha too, but also fields to fill in.
    if tree.css_first(_CAPTCHA) and not tree.css_first(
        "textarea, input:not([type=hidden], [type=submit])"
    ):
        demands += 1
    return demands > any(map(_is_statement, other))


def _asks_for_login(tree: LexborHTMLParser, sentences: list[str], other: list[str]) -> bool:
    if any(map(_LOGIN_DEMAND.match, sentences)):
        return not any(map(_is_statement, other))
    if not tree.css_first("input[type=password i]"):
        return False
    heading = f"{title(tree)} {text_of(tree.css_first('h1'))}"
    in_forms = "".join(form.text() for form in tree.css("form"))
    return bool(_LOGIN_WORDS.search(heading)) or all(
        word in in_forms for sentence in other for word in sentence.split()
    )


def _needs_script(
    tree: LexborHTMLParser, sentences: list[str], heading: str, has_script: bool
) -> bool:
    demanded = any(map(_SCRIPT_DEMAND.match, sentences))
    shown = [s for s in sentences if not _WAITING.search(s) and s not in heading]
    if has_script and any(not text_of(root) for root in tree.css(_APP_ROOT)):
        return demanded or not any(re.search(r"\d|\.$", sentence) for sentence in shown)
    if shown or tree.css_first("iframe:not(noscript *), img:not(noscript *), video, audio"):
        return False
    return demanded or (has_script and (not sentences or any(map(_WAITING.search, sentences))))
