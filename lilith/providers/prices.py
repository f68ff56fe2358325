"""Prices and context windows, from the list that ships with genai-prices."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lilith.core.usage import Usage
from lilith.providers.catalog import Provider

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def cost(provider: Provider, names: Iterable[str], usage: Usage) -> float | None:
    """The price under the first of the model's names that is listed."""
    found = (_look_up(provider, name, usage) for name in names if name)
    return next((float(price.total_price) for price in found if price), None)


def context_window(provider: Provider, name: str) -> int | None:
    price = _look_up(provider, name, Usage())
    return price.model.context_window if price else None


def _look_up(provider: Provider, name: str, usage: Usage) -> "PriceCalculation | None":
    if provider.self_hosted:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    try:
        return genai_prices.calc_price(tokens, name, provider_id=provider.name)
    except (LookupError, ValueError):  # an unlisted model, or counts that contradict each other
        return None
