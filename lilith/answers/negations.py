"""Finding a negation in the words that a quote's ellipsis leaves out."""

import re

from lilith.answers.sentences import sentences
from lilith.answers.words import folded, tokens

CONTEXT_CHARS = 20  # on each side of a gap: enough to tell a full stop from an abbreviation

_BY_LANGUAGE = {
    "English": "no not never none nor neither nobody nothing nowhere without cannot non unable "
    "hardly scarcely",
    "German": "nicht nichts nie niemals niemand nirgends nirgendwo kein keine keinem keinen keiner "
    "keines keinerlei keinesfalls keineswegs ohne weder",
    "Dutch": "niet niets nooit geen zonder noch nergens",
    "French": "ne pas jamais aucun aucune aucunement nul nulle nullement rien sans ni guère",
    "Spanish": "nunca jamás nada nadie ningún ninguno ninguna sin tampoco",
    "Portuguese": "não nem nenhum nenhuma ninguém sem",
    "Italian": "né nessun nessuno nessuna niente nulla senza neanche nemmeno neppure",
    "Romanian": "nu nici niciodată niciun nicio fără",
    "Nordic": "inte icke ikke ekki ej aldrig aldri ingen inget intet inga utan uden uten varken "
    "hverken ei eivät eikä ilman",
    "Slavic": "nigdy nikdy bez żaden żadna żadne žádný není nejsou nelze nije "
    "не нет ни ні без никогда ніколи нельзя немає никто ничего",
    "Hungarian": "soha nincs nélkül",
    "Greek": "δεν μη μην όχι ούτε ποτέ χωρίς",
    "Turkish": "değil değildir yok yoktur asla hiç hiçbir olmadan",
    "Indonesian": "tidak bukan tanpa belum",
    "Vietnamese": "không chưa chẳng",
    "Arabic": "لا لم لن ليس ليست غير بدون دون ولا ولم ولن وليس",
    "Hebrew": "לא אין אינו אינה אינם ללא בלי ולא שלא",
    "Hindi": "नहीं न मत बिना",
    "Korean": "안 못",
}
_WORDS = frozenset(" ".join(_BY_LANGUAGE.values()).casefold().split())
# Negations that are no word of their own: contractions, prefixes, and scripts without spaces.
_JOINED = re.compile(
    r"\b\w+n't\b|\bn'(?=\w)|\b(?:un|ni)-(?=\w)|[不没沒無无未非勿否]|ない|なかっ|なく|ません|ず"
    r"|않|없|아니|아닙|ไม่",
    re.I,
)
_NUMBER_SIGN = re.compile(r"\bNo\.\s*(?=\d)", re.I)  # as in "Lease No. 5"
_CLAUSE_END = re.compile(r"[.,;:!?](?:\s|$)|[。，；！？|]|\n\s*\n")
_FULL_STOP = re.compile(r"""[.!?。！？]["”’')]*$""")


def negation_in(text: str) -> str:
    """Return a negation that the text holds, or an empty string."""
    text = _NUMBER_SIGN.sub("", folded(text))
    if joined := _JOINED.search(text):
        return joined[0]
    return next((word for word in tokens(text) if word in _WORDS), "")


def negation_between(text: str, start: int, end: int) -> str:
    """Return a negation that is lost when `text[start:end]` is left out of a quote.

    One in a whole sentence that is skipped negates nothing that is quoted, and does not count.
    """
    offset = max(0, start - CONTEXT_CHARS)
    for span in sentences(text[offset : end + CONTEXT_CHARS]):
        first, last = span[0] + offset, span[1] + offset
        skipped = text[max(first, start) : min(last, end)]
        is_whole = start <= first and last <= end and _FULL_STOP.search(skipped)
        if not is_whole and (found := negation_in(skipped)):
            return found
    return ""


def negation_at_end(text: str) -> str:
    """Return a negation in the text's last clause, which a quote's opening ellipsis leaves out."""
    return negation_in(_CLAUSE_END.split(text)[-1])


def negation_at_start(text: str) -> str:
    """Return a negation in the text's first clause, which a quote's closing ellipsis leaves out."""
    return negation_in(_CLAUSE_END.split(_NUMBER_SIGN.sub("", text))[0])
