"""Counting the tokens and dollars that model calls use."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Token counts. Input includes cache reads and writes, and output includes reasoning."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False  # some call had no count from its provider, as when it was cut off

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            estimated=self.estimated or other.estimated,
        )

    @property
    def cache_share(self) -> float:
        """Return the share of input tokens that were read from the provider's cache."""
        return self.cached_tokens / self.input_tokens if self.input_tokens else 0.0


@dataclass(frozen=True)
class Charge:
    """What one call to a model was billed. An unknown price is None, never zero."""

    model: str
    usage: Usage
    cost_usd: float | None = None


class Ledger:
    """A running sum of charges."""

    def __init__(self) -> None:
        self.usage = Usage()
        self.known_usd = 0.0
        self.unpriced: set[str] = set()

    def add(self, charge: Charge) -> None:
        self.usage += charge.usage
        if charge.cost_usd is None:
            self.unpriced.add(charge.model)
        else:
            self.known_usd += charge.cost_usd

    @property
    def cost_usd(self) -> float | None:
        """Return the total cost, or None if any model's price is unknown."""
        return None if self.unpriced else self.known_usd


def dollars(cost_usd: float | None, estimated: bool = False) -> str:
    """Format a cost for people, saying if it is unknown or estimated."""
    if cost_usd is None:
        return "price unknown"
    return f"${cost_usd:.4f} (estimated)" if estimated else f"${cost_usd:.4f}"
