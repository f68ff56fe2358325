"""A text as its words, numbers and symbols, whatever its markup and typography."""

import html
import re
import unicodedata

_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff\ufffe\x02]")
_APOSTROPHE = re.compile("[‘’ʼʻ´]")
_DASH = re.compile("[‐‑‒–−]")
_DOUBLE_QUOTE = re.compile("[“”„]")
_ENTITY = re.compile(r"&#?\w{1,30};")
# NFKC alone would read 10² as 102, and 1½ as 11/2.
_POWER = re.compile("[⁰¹²³⁴-⁹⁻]+")
_MIXED_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_INSIDE_A_WORD = re.compile(r"-(?<=[^\W\d]-)\r?\n *(?=[^\W\d])|'(?<=n')(?=t\b)")
_EMPHASIS = re.compile(r"[*_`]+")

_JSON_ESCAPE = re.compile(r"\\{1,4}(?:u([0-9a-fA-F]{4})|[nrt])")
_BACKSLASH = re.compile(r"\\(?=[^\w\s]|_)")
_INLINE_TAG = re.compile(
    r"</?(?:a|b|i|u|em|strong|span|mark|code|sub)(?:\s[^<>=]*+=[^<>]*+)?>", re.I
)
_OTHER_MARKUP = re.compile(
    r"""</?[a-zA-Z][\w:-]*+(?:\s[^<>=]*+=[^<>]*+|\s*+/?)>     # a tag
      | <!--[^<>]*+>
      | !\[[^\[\]]*+\]\([^()\s]*+\)                           # an image
      | \]\((?:[^()\s]|\([^()\s]*+\))*+(?:\ "[^"()]*+")?\)    # a link's target
      | ^[ ]*+(?:>[ >]*+(?!\d)|\+[ ])                         # a block quote or a bullet
      | ==+""",
    re.X | re.M,
)
_NOTE = re.compile(
    r"""\[\^?(?:(?:note|nb)\ )?(?:\d{1,3}(?:[,–-]\ ?\d{1,3}){0,9}|[a-z])\\?\]
      | \[(?:[a-z]{1,15}\ needed|edit|\d{1,2}(?::\d\d){1,2}(?:\.\d{1,3})?)\\?\]
      | (?:\[|^[-=#\ ]{2,9})(?:page|slide)\ \d{1,5}(?:\ ?(?:of|/)\ ?\d{1,5})?
        (?:,\ numbered\ \S{1,20})?(?:\]|[-=\ ]*+$)
      # After a short word or number, raised digits are a power: m², 10³.
      | (?:[⁰¹²³⁴-⁹]|<sup>)(?:(?<=\w{3}[^>])|(?<=[.,;)”"][^>])|(?<=\w{3}<sup>)|(?<=[.,;)”"]<sup>))
        (?:\d{1,3}</sup>|(?<!>)[⁰¹²³⁴-⁹]*+)""",
    re.X | re.M | re.I,
)

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_VOWEL_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u09e3\u0b82-\u0bcd"
_PUNCTUATION = r"!\"#'()*,\-./:;?\[\\\]^_`{|}~¡«·»¿،।\u2010-\u2027‹›\u2500-\u25ff\u3001-\u301f"
TOKEN = re.compile(
    rf"""[^\W\d_{_UNSPACED}](?:[^\W\d_{_UNSPACED}]++|[{_VOWEL_MARKS}])*+
      | (?:(?:(?<![^\W{_UNSPACED}])(?<![)%-])|(?<=\d[eE]))-[$€£]?)?     # a sign, not a hyphen
        (?:(?<![\w.)\]"'])\.)?\d++(?:[.,:/]\d++)*+
      | != | [^\s{_PUNCTUATION}]""",
    re.X,
)


def plain_punctuation(text: str) -> str:
    """The text with typewriter quotes and hyphens, and no invisible characters."""
    text = _APOSTROPHE.sub("'", _INVISIBLE.sub("", text))
    return _DASH.sub("-", _DOUBLE_QUOTE.sub('"', text))


def plain(text: str) -> str:
    """The text in one spelling for all its typographic variants, ready for `TOKEN`."""
    text = plain_punctuation(_ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
    if not text.isascii():
        text = _MIXED_FRACTION.sub(" ", _POWER.sub(r"^\g<0>", text))
        text = unicodedata.normalize("NFKC", text).replace("⁄", "/").replace("−", "-")
    return _EMPHASIS.sub(_drop_emphasis, _INSIDE_A_WORD.sub("", text))


def without_markup(text: str) -> str:
    """The text without tags, link targets and the escapes of JSON and Markdown."""
    text = _JSON_ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins \u pairs
    return _OTHER_MARKUP.sub(" ", _INLINE_TAG.sub("", _BACKSLASH.sub("", text)))


def without_notes(text: str) -> str:
    """The text without footnote marks, page marks and a transcript's times."""
    return _NOTE.sub("[]", text)  # the brackets keep a link's target recognisable


def _drop_emphasis(marks: re.Match[str]) -> str:
    """Between letters or digits the marks still separate: 2*3 is not 23."""
    before, after = marks.string[marks.start() - 1], marks.string[marks.end() : marks.end() + 1]
    return marks[0] if marks.start() and before.isalnum() and after.isalnum() else ""
