"""When two addresses or two searches are the same in all but spelling."""

import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

_TRACKING = re.compile(r"utm_\w+|fbclid|gclid|msclkid|mc_[ce]id")
_FILLER = re.compile("a|an|and|are|at|by|did|do|does|for|in|is|of|on|s|the|to|was|were|what|with")
_TERM = re.compile(r'"[^"]+"|\w+:\S+|(?<!\S)-\w+|\w+(?:[.,]\d+)*[+#]*')


def normal_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return url
    host = parts.netloc.lower().removesuffix({"http": ":80", "https": ":443"}.get(parts.scheme, ""))
    query = parse_qsl(parts.query, keep_blank_values=True)
    query = sorted((pair for pair in query if not _TRACKING.fullmatch(pair[0])), key=lambda p: p[0])
    route = parts.fragment if parts.fragment.startswith(("/", "!")) else ""  # a page of an app
    return (
        f"{host.removeprefix('www.')}{unquote(parts.path).rstrip('/')}?{urlencode(query)}#{route}"
    )


def _terms(query: str) -> dict[str, bool]:
    """Each term, and whether it is specific: a name, a number, a phrase or an operator."""
    return {
        term.casefold().removesuffix("s"): not (term.isalpha() and term.islower())
        for term in _TERM.findall(query)
        if not _FILLER.fullmatch(term.casefold())
    }


def query_overlap(earlier: str, later: str) -> float:
    """The share of terms that two searches have in common; 0 where the later asks something new."""
    old, new = _terms(earlier), _terms(later)
    added = new.keys() - old.keys()
    if not new or new.keys() > old.keys() or any(new[term] for term in added):
        return 0.0
    return len(old.keys() & new.keys()) / len(old.keys() | new.keys())
