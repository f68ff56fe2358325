"""Splitting text into words, in any script, and the stop words that say nothing of a subject.

The index, memory and the check for copied private text all split here. Each first folds case and
accents in the way that its job needs. Stored memories hold these words, so a change to the
splitting or to STOP_WORDS changes what old memories are found by.
"""

import re
import unicodedata

# Character ranges, for use inside [...].
# Thai, Lao, Burmese, Khmer, kana and Chinese characters have no spaces between their words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_RARE_HAN = "\U00020000-\U0003134f"
_HANGUL = "\uac00-\ud7af"  # has spaces, but none between a word and its particles
# A run of these is no useful search term, so a search looks for its characters.
UNSEGMENTED = re.compile(f"[{UNSPACED}{_RARE_HAN}{_HANGUL}]+")

_ASCII_WORD = re.compile("[A-Za-z0-9]+")


def word_set(text: str) -> frozenset[str]:
    """Return the words of a list that is written with spaces between them."""
    return frozenset(text.split())


# The stop words whose presence changes no search, unlike those of direction, tense and negation.
FILLER_WORDS = word_set("a an the of s what is are do does in at")
STOP_WORDS = FILLER_WORDS | word_set(
    """about and any as be been but by can could did for from had has have how i if into it its
    many me much my no not on or our please should so such than that their them then there these
    they this those to us was we were when where which who whom whose why will with would you
    your"""
)
STOP_WORDS_BY_LANGUAGE = {
    "english": STOP_WORDS,
    "german": word_set(
        "der die das und ist von mit den dem des ein eine nicht im zu auf fur wie wurde"
    ),
    "french": word_set(
        "le la les et est des du de un une dans pour que qui sur au aux ont sont quel"
    ),
    "spanish": word_set("el la los las y es de del un una en para que por con se cual como fue"),
    "italian": word_set("il la le gli e di del della un una che per con sono nel dei quale"),
    "portuguese": word_set("o os as e de do da dos das um uma em para que com nao foi qual"),
    "dutch": word_set("de het een en van is dat op te voor met zijn niet werd hoe"),
    "swedish": word_set("och att det som en ett av ar pa for med till inte har"),
    "danish": word_set("og at det som en et af er pa for med til ikke har"),
    "finnish": word_set("ja on ei oli etta se ovat myos kun tai mutta"),
    "turkish": word_set("ve bir bu ile icin da de olarak daha cok"),
}


def split_words(text: str) -> list[str]:
    """Return the runs of letters, digits and marks. An UNSEGMENTED run is a word of its own.

    Marks count because the vowel signs of Hindi, for one, are no letters to `re`.
    """
    if text.isascii():
        return _ASCII_WORD.findall(text)
    gaps = {ord(char): " " for char in set(text) if unicodedata.category(char)[0] not in "LNM"}
    return UNSEGMENTED.sub(r" \g<0> ", text.translate(gaps)).split()
