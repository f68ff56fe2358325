"""The GAIA leaderboard's rules for a right answer. The truth decides which rule applies."""

import math
import re
import string

_SEPARATOR = re.compile("[,;]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_NUMBER_MARKS = str.maketrans("", "", "$%,")


def is_correct(answer: str | None, truth: str) -> bool:
    """Compare as a number, as a list in order, or as text without spacing, case and punctuation."""
    answer = str(answer)  # the leaderboard, too, scores a missing answer as "None"
    if _number(truth) is not None:
        return _same_item(answer, truth)
    if _SEPARATOR.search(truth):
        given, wanted = _SEPARATOR.split(answer), _SEPARATOR.split(truth)
        return len(given) == len(wanted) and all(map(_same_item, given, wanted))
    return _squeezed(answer).translate(_NO_PUNCTUATION) == _squeezed(truth).translate(
        _NO_PUNCTUATION
    )


def _same_item(answer: str, truth: str) -> bool:
    """Punctuation counts inside a list."""
    wanted = _number(truth)
    if wanted is None:
        return _squeezed(answer) == _squeezed(truth)
    given = _number(answer.translate(_NO_NUMBER_MARKS))
    # The leaderboard reads whatever is not a number as infinity.
    return (math.inf if given is None else given) == wanted


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _squeezed(text: str) -> str:
    return "".join(text.split()).lower()
