"""When two addresses or two searches are the same in all but spelling."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

_TRACKING = re.compile(r"utm_\w+|fbclid|gclid|msclkid|mc_[ce]id")
_FILLER = re.compile("a|an|and|are|at|by|did|do|does|for|in|is|of|on|s|the|to|was|were|what|with")
_PLURAL = re.compile("(?<=[a-z]{2})s$")
_WORD = r"[\w\u0300-\u1dff]+"  # with the accents and vowel signs that \w leaves out
_TERM = re.compile(rf'"[^"]+"|\w+:\S+|(?<!\S)-{_WORD}|{_WORD}(?:[.,]\d+)*[+#]*')


def normal_url(url: str) -> object:
    """A value that is equal for all spellings of one address."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return url
    host = parts.netloc.lower().removesuffix({"http": ":80", "https": ":443"}.get(parts.scheme, ""))
    # Escapes are compared as bytes: older sites write them in encodings of their own.
    path = [unquote(part, errors="surrogateescape") for part in parts.path.rstrip("/").split("/")]
    query = parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape")
    query = sorted((pair for pair in query if not _TRACKING.fullmatch(pair[0])), key=lambda p: p[0])
    route = parts.fragment if parts.fragment.startswith(("/", "!")) else ""  # a page of an app
    return host.removeprefix("www."), path, query, route


def _terms(query: str) -> dict[str, bool]:
    """Each term, and whether it is specific: a name, a number, a phrase or an operator."""
    return {
        _PLURAL.sub("", term.casefold()): not (term.isalpha() and term.islower())
        for term in _TERM.findall(query)
        if term.isupper() or not _FILLER.fullmatch(term.casefold())  # as in "vitamin A"
    }


def query_overlap(earlier: str, later: str) -> float:
    """The share of terms that two searches have in common; 0 where the later asks something new."""
    old, new = _terms(earlier), _terms(later)
    specific = old | new
    changed = any(specific[term] for term in old.keys() ^ new.keys())
    if changed or not new or new.keys() > old.keys():
        return 0.0
    return len(old.keys() & new.keys()) / len(old.keys() | new.keys())
