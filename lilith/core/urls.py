"""Finding web addresses and Markdown links in text, and telling when two addresses are one page."""

import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

# An address in prose. It may end with the punctuation of its sentence.
URL = re.compile(
    r"""(?:https?://|\bwww\.)(?:[^\s<>"“”`()\[\]|\\，。【（）]|\([^\s()]*+\))++""", re.IGNORECASE
)
# The "(target)" of a Markdown link. Only in angle brackets may a target hold spaces.
LINK_TARGET = re.compile(
    r"""(?<=\])\(<?((?<=<)[^<>\n]++|(?:[^()<>\s]|\([^()\s]*+\))++)>?(?: "[^"\n]*+")?\)"""
)

_WITHOUT_SCHEME = re.compile(r"www\.|[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}/", re.IGNORECASE)
_TRACKING = re.compile(r"utm_\w+|fbclid|gclid|msclkid|igshid|mc_[ce]id|ref_src", re.IGNORECASE)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
# These mean something else once they are unescaped: a%2Fb is not a/b.
_DELIMITERS = str.maketrans({"%": "%25", "/": "%2F", "?": "%3F", "#": "%23"})


def is_web(name: str) -> bool:
    """Return whether a source's name is a web address, as opposed to a workspace path."""
    return name.lower().startswith(("http://", "https://"))


def looks_like_url(name: str) -> bool:
    """Return whether a name is a web address, with or without its scheme."""
    return is_web(name) or bool(_WITHOUT_SCHEME.match(name))


def linked_path(target: str) -> str:
    """Return the workspace path that a link means. Some models put sandbox:/mnt/data/ first."""
    return re.sub(r"^(?:sandbox:)?(?:/mnt/data/|\./|/*)", "", unquote(target))


def url_key(url: str) -> str:
    """Return a key, such as "example.org/a?b=1", that is equal for the spellings of one page.

    It ignores the scheme, "www.", a default port, a last slash, needless escapes, tracking
    parameters, the order of different parameters, and a fragment that only scrolls.
    The key decides which calls are duplicates, so it keeps everything else.
    What is no web address is its own key.
    """
    url = url.strip()
    if not looks_like_url(url):
        return url
    try:
        parts = urlsplit(url if is_web(url) else f"https://{url}")
    except ValueError:
        return url
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS[parts.scheme]).removeprefix("www.")
    path = _path_key(parts.path)
    if host.endswith(".wikipedia.org"):
        host = host.replace(".m.wikipedia.org", ".wikipedia.org")
        path = path.replace(" ", "_")
    key = host + path
    if query := _query_key(parts.query):
        key += f"?{query}"
    if parts.fragment.startswith(("/", "!")):  # a page of a single-page app
        key += f"#{parts.fragment}"
    return key


def _path_key(path: str) -> str:
    """Unescape a path. Bytes that are not UTF-8 stay distinct, for sites in older encodings."""
    segments = path.rstrip("/").split("/")
    return "/".join(
        unquote(segment, errors="surrogateescape").translate(_DELIMITERS) for segment in segments
    )


def _query_key(query: str) -> str:
    """Drop tracking parameters, and sort the rest by name. A repeated one keeps its order."""
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    kept = [(name, value) for name, value in pairs if not _TRACKING.fullmatch(name)]
    kept.sort(key=lambda pair: pair[0])
    return urlencode(kept, errors="surrogatepass")
