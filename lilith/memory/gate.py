"""What is not worth keeping, and what must not be kept."""

import re
from collections.abc import Iterable

from lilith.memory.entries import MAX_ENTRY_CHARS, Entry
from lilith.memory.terms import terms, words

MIN_SPECIFIC_TERMS = 3
SAME_LESSON = 0.7  # the share of terms that two lessons have in common

_PLATITUDES = """
    accuracy accurate accurately agent always answer answered answers appropriate approach avoid
    before best better careful carefully check checking completed correct correctly different done
    double effective efficient ensure error errors failed future good harder important improve
    information make mistakes need needs never next properly question questions read reliable
    remember research result results right search source sources step steps success successful
    successfully sure task tasks things think thorough thoroughly time tool tools try use used using
    verify well went work worked wrong
"""
PLATITUDES = frozenset(_PLATITUDES.split())

# A password can be any word in any place, so to speak of one is enough. The other names have
# harmless senses too, and count only where a value follows.
_NAMED_SECRET = re.compile(
    r"\b(?:pass(?:word|phrase|code|wd)|passwort|contraseña|mot de passe|пароль)\b"
    r"(?![ -](?:manager|protect|polic|reset|hash|strength|field))|密码|パスワード"
    r"|\b(?:pwd|pin(?: code| number)?|cvv|ssn|social security number|login|credentials"
    r"|(?:api|access|secret|private|licen[cs]e)[ _-]?key|token|secret|(?:seed|recovery) phrase"
    r"|(?:door|alarm|security|recovery|access) code)"
    r"(?: (?:for|to|of|on|at)(?: \S{1,40}){1,4}?)?"
    r"(?: ?[:=]|['’]s\b| (?:is|are|was|ist|es|est)\b| \S{0,40}\d)"
    r"|\b(?:as|is) (?:the|their|his|her|my|a) (?:\S{1,40} ){0,3}pin\b"
    r"|_(?:key|token|secret|password) ?[:=]",
    re.IGNORECASE,
)
_KEY_SHAPE = re.compile(
    r"\b(?:sk|pk|rk|hf|gh[pousr]|github_pat|glpat|xox[a-z]|tvly)[-_][\w-]{12}|\bAKIA[A-Z0-9]{16}"
    r"|\bAIza[\w-]{20}|\beyJ[\w-]{10}|PRIVATE KEY-----|://[^\s/:@]{0,80}:[^\s/@]{1,200}@"
    r"|\b[0-9a-f]{32}|\b\d{3}-\d\d-\d{4}\b|\[key removed\]"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+]{20,}")
_CARD = re.compile(r"(?<!\d)[2-6](?:[ -]?\d){14,15}(?!\d)")


def holds_secret(text: str) -> bool:
    """Whether it gives a password, a key or a card's number. It errs towards yes."""
    random = any(
        all(re.search(kind, word) for kind in ("[a-z]", "[A-Z]", r"\d"))
        for word in _LONG_WORD.findall(text)
    )
    return random or any(pattern.search(text) for pattern in (_NAMED_SECRET, _KEY_SHAPE, _CARD))


def objection(entry: Entry) -> str | None:
    """Why the entry cannot be stored, whatever else is there."""
    if max(len(entry.summary), len(entry.task)) > MAX_ENTRY_CHARS:
        return f"it is longer than {MAX_ENTRY_CHARS} characters"
    if not terms(entry.summary):
        return "it has no word to find it by"
    if holds_secret(f"{entry.task}\n{entry.summary}"):
        return "it seems to hold a password, a key or a card's number"
    if entry.kind == "episode" and len({*terms(entry.summary)} - PLATITUDES) < MIN_SPECIFIC_TERMS:
        return "it is vague"
    return None


def duplicate(entry: Entry, others: Iterable[Entry]) -> Entry | None:
    """One word can reverse a fact, so facts must agree in all of theirs. Lessons need not."""
    if entry.kind == "fact":
        return next((o for o in others if words(o.summary) == words(entry.summary)), None)
    own = set(terms(entry.summary))
    for other in others:
        theirs = set(terms(other.summary))
        if len(own & theirs) >= SAME_LESSON * len(own | theirs):
            return other
    return None
