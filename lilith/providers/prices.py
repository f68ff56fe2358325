"""Prices and context windows, from the user or from the list that ships with genai-prices."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lilith.core.usage import Usage
from lilith.providers import clouds
from lilith.providers.endpoint import endpoint_of
from lilith.settings import Settings
from lilith.settings.providers import PROVIDERS, Provider, provider_of
from lilith.settings.schema import Price

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

VERTEX_REGIONAL_FACTOR = 1.1  # the list has the prices of the global endpoint
_BEFORE_CLAUDE_4_5 = re.compile(r"claude-([34]-|[a-z]+-4(-[01])?$)")  # one price in all regions


def cost(
    provider: Provider, names: Sequence[str], usage: Usage, settings: Settings, served_by: str = ""
) -> float | None:
    """Return the user's price for the model, or else the list's under the first name that it has.

    `served_by` is the model behind an Azure deployment, whose own name says nothing of its price.
    """
    for model in filter(None, (names[0], served_by)):
        for name in (f"{provider.name}:{model}", model):
            if price := settings.prices.get(name.lower()):
                return _cost_at(price, usage)
    if price := settings.prices.get(provider.name):
        return _cost_at(price, usage)
    if provider.name == "local":
        return 0.0
    for name in filter(None, [served_by] if served_by else names):
        if listed := _look_up(provider, name, usage):
            return float(listed.total_price) * _regional_factor(provider, listed.model.id, settings)
    return None


def _regional_factor(provider: Provider, model: str, settings: Settings) -> float:
    """Return the factor by which the user's region is dearer than the listed price."""
    is_claude_on_vertex = provider.name == "vertex" and model.startswith("claude")
    if not is_claude_on_vertex or _BEFORE_CLAUDE_4_5.match(model):
        return 1
    region = clouds.google_region(endpoint_of(provider, settings))
    return 1 if region == "global" else VERTEX_REGIONAL_FACTOR


def cost_of(model: str, usage: Usage, settings: Settings) -> float | None:
    """Return the cost of some usage of `PROVIDER:MODEL`, or None if the price is unknown."""
    provider, _, name = model.partition(":")
    if provider not in PROVIDERS:
        return None
    return cost(provider_of(provider, name), [name], usage, settings)


def _cost_at(price: Price, usage: Usage) -> float:
    fresh = usage.input_tokens - usage.cached_tokens
    sent = fresh * price.input + usage.cached_tokens * price.cached
    return (sent + usage.output_tokens * price.output) / 1e6


def context_window(provider: Provider, name: str) -> int | None:
    """Return a model's context window in tokens, if the price list has it."""
    price = _look_up(provider, name, Usage())
    return price.model.context_window if price else None


def _look_up(provider: Provider, name: str, usage: Usage) -> "PriceCalculation | None":
    """Return what the price list makes of this usage, or None if it lacks the model."""
    if provider.self_hosted:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    if name.startswith("arn:"):  # it ends in the name of Bedrock's model or profile
        name = name.rpartition("/")[2]
    seller = provider.price_list or provider.name
    try:
        return genai_prices.calc_price(tokens, name, provider_id=seller)
    except (LookupError, ValueError):  # an unlisted model, or counts that contradict each other
        return None
