"""Setting dollars aside for model calls under way, so that calls made together keep to a cap."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import anyio

from lilith.core.history import CHARS_PER_TOKEN, size
from lilith.core.model import Request

MARGIN = 2  # a call may cost this many times what the calls before it suggest


class Call(NamedTuple):
    """What is known of a call's cost before it is made. The defaults are for an unknown price."""

    model: str
    prompt_tokens: int
    likely_usd: float = 0.0  # at the list price, with a long reply
    most_usd: float = math.inf  # at the list price, with the longest reply


def prompt_tokens(request: Request) -> int:
    """Return a rough count of the tokens that a request sends."""
    tools = sum(len(spec.description) + len(str(spec.parameters)) for spec in request.tools)
    characters = len(request.system) + tools + sum(map(size, request.messages))
    return characters // CHARS_PER_TOKEN + 1


class Reserve:
    """The calls under way, and what they may cost."""

    def __init__(self) -> None:
        self._held: dict[Hashable, tuple[Call, float]] = {}
        self._dearest: dict[str, tuple[float, int]] = {}  # dollars and prompt tokens, by model
        self._released: anyio.Event | None = None

    @property
    def usd(self) -> float:
        """Return what is set aside. A call's share grows if a dearer call ends in the meantime."""
        return sum(max(usd, self._estimate(call)) for call, usd in self._held.values())

    def hold(self, key: Hashable, call: Call) -> None:
        """Set aside what a call may cost, until `release` gets the same key."""
        self._held[key] = call, self._estimate(call)

    def release(self, key: Hashable, paid_usd: float | None = None) -> None:
        """Free what is held for a call, if anything. `paid_usd` is None if no reply came."""
        if key not in self._held:
            return
        call, _ = self._held.pop(key)
        if paid_usd is not None:
            paid = paid_usd, call.prompt_tokens
            self._dearest[call.model] = max(paid, self._dearest.get(call.model, paid))
        if self._released:
            self._released.set()
            self._released = None

    def might_spend(self, left_usd: float) -> bool:
        """Return whether the calls under way might use up what is left of a cap."""
        return bool(self._held) and self.usd >= left_usd

    async def next_release(self) -> None:
        """Wait until one of the calls under way has ended."""
        self._released = self._released or anyio.Event()
        await self._released.wait()

    def _estimate(self, call: Call) -> float:
        """Return the cost of the model's dearest call, scaled up for a longer prompt."""
        if call.model not in self._dearest:
            return call.most_usd
        usd, tokens = self._dearest[call.model]
        return max(call.likely_usd, MARGIN * usd * max(1, call.prompt_tokens / tokens))
