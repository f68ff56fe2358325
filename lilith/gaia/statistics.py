"""How far a score, or the difference between two, can be trusted."""

import math

_Z_95 = 1.959963984540054


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a share, between 0 and 1."""
    if total == 0:
        return 0.0, 1.0
    centre = correct + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(correct * (total - correct) / total + _Z_95**2 / 4)
    scale = total + _Z_95**2
    low = (centre - spread) / scale if correct else 0.0
    high = (centre + spread) / scale if correct < total else 1.0
    return low, high


def mcnemar(only_a: int, only_b: int) -> float:
    """The exact two-sided p-value, from the counts of tasks that only one side got right."""
    pairs = only_a + only_b
    ways = tail = 1
    for count in range(min(only_a, only_b)):
        ways = ways * (pairs - count) // (count + 1)
        tail += ways
    return min(1.0, 2 * tail / (1 << pairs))
