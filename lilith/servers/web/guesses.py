"""Limiting wrong passwords, so that guessing stops and the other visitors can still sign in."""

import ipaddress
import time
from collections import deque
from dataclasses import dataclass
from typing import Self

WINDOW_SECONDS = 60
MAX_OF_A_BROWSER = 10
# A stranger can drop a cookie or change address, so the wider groups have limits too.
MAX_OF_A_NETWORK = 30
MAX_OF_ALL_STRANGERS = 120


@dataclass(frozen=True)
class Guesser:
    """Someone who gives a password: the groups that they count in, each with its limit."""

    limits: dict[tuple[str, ...], int]

    @classmethod
    def known(cls, name: str) -> Self:
        """Return a browser that has signed in before. Nobody else's guesses count against it."""
        return cls({("visitor", name): MAX_OF_A_BROWSER})

    @classmethod
    def stranger(cls, host: str, cookie: str) -> Self:
        """Return a browser that has never signed in, by its address and its sign-in cookie."""
        network = _network(host)
        return cls(
            {
                ("browser", network, cookie): MAX_OF_A_BROWSER,
                ("network", network): MAX_OF_A_NETWORK,
                ("strangers",): MAX_OF_ALL_STRANGERS,
            }
        )


class WrongGuesses:
    """Counts the last minute's wrong passwords."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, Guesser]] = deque()

    def add(self, guesser: Guesser) -> None:
        self._recent.append((time.monotonic(), guesser))

    def must_wait(self, guesser: Guesser) -> bool:
        """Return whether any of the guesser's groups has used up its tries."""
        oldest = time.monotonic() - WINDOW_SECONDS
        while self._recent and self._recent[0][0] <= oldest:
            self._recent.popleft()
        return any(self._count(group) >= most for group, most in guesser.limits.items())

    def _count(self, group: tuple[str, ...]) -> int:
        return sum(group in guesser.limits for _, guesser in self._recent)


def _network(host: str) -> str:
    """Return an IPv4 address as it is, and an IPv6 one as its /64, all of which one user holds."""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
