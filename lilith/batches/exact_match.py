"""The exact scorer's rules for a right answer, which are those of the GAIA benchmark.

Only the standard library is imported, so that `is_correct` is quick to import.
"""

import math
import re
import string

_SEPARATOR = re.compile("[,;]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_NUMBER_MARKS = str.maketrans("", "", "$%,")


def is_correct(answer: str | None, truth: str) -> bool:
    """Return whether the answer matches the truth.

    The truth decides how they are compared: as numbers, as lists in order, or as text without
    spacing, case and punctuation.
    """
    answer = str(answer)  # GAIA, too, scores a missing answer as "None"
    if _number(truth) is not None:
        return _same_item(answer, truth)
    if _SEPARATOR.search(truth):
        given, wanted = _SEPARATOR.split(answer), _SEPARATOR.split(truth)
        return len(given) == len(wanted) and all(map(_same_item, given, wanted))
    return _bare(answer) == _bare(truth)


def _same_item(answer: str, truth: str) -> bool:
    """Compare two numbers, or two items of a list, in which punctuation counts."""
    wanted = _number(truth)
    if wanted is None:
        return _squeezed(answer) == _squeezed(truth)
    given = _number(answer.translate(_NO_NUMBER_MARKS))
    # GAIA reads whatever is not a number as infinity.
    if given is None:
        given = math.inf
    return given == wanted


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _squeezed(text: str) -> str:
    return "".join(text.split()).lower()


def _bare(text: str) -> str:
    """Return the text without spacing, case and punctuation."""
    return _squeezed(text).translate(_NO_PUNCTUATION)
