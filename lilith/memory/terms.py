"""The words by which an entry is indexed and found, in any script."""

import re
import unicodedata

STEM_LETTERS = 4

# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces, and Hangul joins particles to its words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003134f]+)"
)
_HAN = re.compile("[\u3400-\u9fff]")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe0f]")
_FILLER = """
    a about all also am an and any are as at be been but by can could d did do does for from give
    had has have he her him his how i if in into is it its just ll m many me more much my no not of
    on or our please re s she should so some t tell than thanks that the their them then there these
    they this those to us user ve was we were what when where which who why will with would you your
    的 了 是 我 你 在 吗 呢 什 么 有 用 户 私 何
"""
FILLER = frozenset(_FILLER.split())


def unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def words(text: str) -> list[str]:
    """Runs of letters, digits and marks. (To `re`, the vowel signs of Hindi are not letters.)"""
    text = unaccented(text).casefold()
    gaps = {ord(char): " " for char in set(text) if unicodedata.category(char)[0] not in "LNM"}
    return _UNSPACED.sub(r" \1 ", text.translate(gaps)).split()


def terms(text: str) -> list[str]:
    return [term for word in words(text) for term in _forms(word) if term not in FILLER]


def _forms(word: str) -> list[str]:
    if _UNSPACED.match(word):
        pairs = [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        return pairs + _HAN.findall(word)  # one Han character can be a word
    # The index stems English. In other alphabets, a word's start stands in for its stem.
    inflected = word[0] >= "\u0370" and len(word) > STEM_LETTERS
    return [word, word[:STEM_LETTERS]] if inflected else [word]
