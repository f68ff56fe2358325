"""Tell when a PDF page's text layer does not say what its print shows, so that OCR is needed."""

import re
from functools import lru_cache

from lilith.documents.pdf.text_layer import TextLayer

MIN_SCANNED_SHARE = 0.3  # of a page, that a scan covers
MAX_STAMP_CHARS = 200  # a scanner or an archive may add this much text to a scan's middle
BODY = (0.2, 0.8)  # of a page's height: what lies between the longest header and footer

MIN_WORD_CHARS = 4
MIN_GARBLED_CHARS = 24
MIN_GARBLED_SHARE = 0.35  # of the characters in a page's words
STRETCH_WORDS = 25  # one font may be garbled on a page that is otherwise sound
MIN_STRETCH_SHARE = 0.7

_PUNCTUATION = ".,;:!?()[]\"'“”‘’*~"
_UNMAPPED = re.compile("[\ufffd\x7f-\x9f\ue000-\uf8ff\U000f0000-\U0010ffff]")
_FIGURE_OR_RULE = re.compile(r"[\d\W_]*\d[\d\W_]*|[-_.=*–—…·•]+")
_ADDRESS_OR_OTHER_SCRIPT = re.compile(r"://|www\.|@\w+\.\w|[\u0370-\u1dff\u2e80-\ud7ff]")
_UNLIKE_A_WORD = re.compile(
    r"""(?i: ^[b-df-hj-np-tv-xz]+$
          # Pairs of letters that are rare in every language with this alphabet:
          | q[b-hj-tv-z] | [bdfghjkmptvwxz]q | .q$ | x[bdgjkmnrvwz] | [bcdfghjkmpqstvwz]x
          | [cfpw]j | j[bcfgpwz] | v[bfgmpw] | [bcfgmp]v | f[bcdkmpz] | [bcdgjkw]f | [bg]p | [cpw]g
        )
      | [a-z][A-Z]+[a-z]+[A-Z] | [a-z][A-Z]{2,}[a-z] | ^\d[A-Z]{4}
      | [A-Za-z][\\\[\]{}|`^<>#$%*+=;!?"@][A-Za-z]
      | [!-&*+/:-@\[-^`{-~]{3}
      | [\xa1-\xff]{4}""",
    re.VERBOSE,
)


def seems_scanned(layer: TextLayer, picture_shares: list[float]) -> bool:
    """Return whether pictures take up much of a page that has little text but in its margins."""
    if sum(picture_shares) < MIN_SCANNED_SHARE:
        return False
    counted = next(iter(layer.directions.values()), [])
    if not layer.is_invisible:
        counted = [f for f in counted if BODY[0] < layer.depth(f) < BODY[1]]
    return sum(len(fragment.text) for fragment in counted) <= MAX_STAMP_CHARS


def garbled_words(text: str) -> list[str]:
    """Return the words that no language would spell so, if there are enough to doubt the text.

    A font can look right and yet give the wrong character for each of its glyphs. Codes and
    formulas also look like that, so only the print can settle the doubt.
    """
    words = text.split()
    if text.count("\ufffd") > len(text) / 3:
        return words
    garbled = list(filter(_is_garbled, words))
    size = sum(map(len, garbled))
    if size < MIN_GARBLED_CHARS:
        return []
    words = [w for w in words if len(w) >= MIN_WORD_CHARS and not _FIGURE_OR_RULE.fullmatch(w)]
    if len(garbled) > 1 and size > MIN_GARBLED_SHARE * sum(map(len, words)):
        return garbled
    if len(garbled) <= MIN_STRETCH_SHARE * STRETCH_WORDS:
        return []
    flags = list(map(_is_garbled, words))
    for start in range(len(flags) - STRETCH_WORDS + 1):
        if sum(flags[start : start + STRETCH_WORDS]) > MIN_STRETCH_SHARE * STRETCH_WORDS:
            return garbled
    return []


def are_printed(words: list[str], recognised: str) -> bool:
    """Return whether OCR found most of these words on the page."""
    printed = _letters(recognised)
    found = sum(len(letters) > 2 and letters in printed for letters in map(_letters, words))
    return 2 * found > len(words)


def without_repeats(recognised: str, text: str) -> str:
    """Return OCR's text without the longer lines that the text layer already has."""
    known = _letters(text)
    lines = []
    for line in recognised.split("\n"):
        letters = _letters(line)
        if len(letters) < 20 or letters not in known:
            lines.append(line)
    return "\n".join(lines).rstrip()


@lru_cache(maxsize=20_000)
def _is_garbled(word: str) -> bool:
    """Return whether a word has characters with no meaning, or a spelling unlike any word's."""
    if len(word) < MIN_WORD_CHARS:
        return False
    if 4 * len(_UNMAPPED.findall(word)) >= len(word) or word.count("\ufffd") > 2:
        return True
    word = word.strip(_PUNCTUATION)
    if len(word) < MIN_WORD_CHARS or _FIGURE_OR_RULE.fullmatch(word):
        return False
    if _ADDRESS_OR_OTHER_SCRIPT.search(word):
        return False
    return _UNLIKE_A_WORD.search(word) is not None


def _letters(text: str) -> str:
    """Return just the letters and digits of a text, in lower case."""
    return re.sub(r"[\W_]+", "", text).lower()
