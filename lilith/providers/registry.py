"""Choosing the model for a setting such as `cheap` or `anthropic:claude-sonnet-5-5`."""

from collections.abc import Callable
from contextlib import suppress

from lilith.core.errors import UsageError
from lilith.core.model import Model
from lilith.providers import clouds
from lilith.providers.adapter import Adapter
from lilith.providers.anthropic import AnthropicAdapter
from lilith.providers.chat_completions import ChatAdapter
from lilith.providers.endpoint import endpoint_of
from lilith.providers.fal import FalAdapter
from lilith.providers.gemini import GeminiAdapter
from lilith.providers.llama import LlamaAdapter
from lilith.providers.responses import ResponsesAdapter
from lilith.settings import Settings
from lilith.settings.providers import PROVIDERS, ROWS, TIERS, Provider, provider_of

__all__ = ["PROVIDERS", "TIERS", "Models"]

_ADAPTERS: dict[str, Callable[[Provider, str, Settings], Adapter]] = {
    "messages": AnthropicAdapter,
    "gemini": GeminiAdapter,
    "responses": ResponsesAdapter,
    "chat": ChatAdapter,
    "llama": LlamaAdapter,
    "fal": FalAdapter,
}
_SPELLINGS = {"gemini": "google", "lm-studio": "lmstudio", "lm_studio": "lmstudio"}
_FAMILIES = {"claude-": "anthropic", "gemini-": "google", "gpt-": "openai", "deepseek-": "deepseek"}
_HOSTED = [provider for provider in ROWS if provider.key_variable and "strong" in provider.defaults]


class MissingKeyError(UsageError):
    """The model is well named, but cannot be reached from here."""


class Models:
    """One run's models. Nothing is resolved until asked for, nor imported until called."""

    def __init__(self, settings: Settings, main: Model | None = None) -> None:
        self._settings = settings
        self._own = main
        self._made: dict[tuple[str, str, bool], Adapter] = {}

    def main(self) -> Model:
        """Return the run's main model: the one given, the one named, or the first with a key."""
        if self._own:
            return self._own
        setting = self._settings.options.model
        if not setting:
            return self._default(self._first_with_key(), "strong")
        tier = _tier_name(setting)
        if tier not in TIERS:
            return self._named(setting, "strong")
        return self._configured(tier) or self._default(self._first_with_key(), tier)

    def tier(self, name: str) -> Model:
        """Return the model for a tier, such as `cheap`. Raise a UsageError if there is none."""
        tier = _tier_name(name)
        if tier not in TIERS:
            raise UsageError(f"There is no tier {name!r}. Choose from {', '.join(TIERS)}.")
        if tier != "vision":
            return self._configured(tier) or self._beside_main(tier)
        if models := self.vision():
            return models[0]
        raise UsageError(
            "No model here can see images. Set LILITH_VISION_MODEL, GOOGLE_API_KEY or FAL_KEY."
        )

    def vision(self) -> list[Model]:
        """Return the models to try on an image, in order."""
        found: list[Model | None] = []
        with suppress(MissingKeyError):
            found += self._with_stable(self._configured("vision"))
        with suppress(MissingKeyError):
            found += self._with_stable(self._seeing_beside_main())
        for name in ("google", "fal"):
            with suppress(MissingKeyError):
                found += self._with_stable(self._default(PROVIDERS[name], "vision"))
        return list({model.name: model for model in found if model and model.sees_images}.values())

    def _with_stable(self, model: Model | None) -> list[Model | None]:
        """Return a vision model, followed by its provider's stable one to fall back on."""
        if not isinstance(model, Adapter) or not model.provider.defaults.get("stable"):
            return [model]
        stable = model.provider.defaults["stable"]
        if model.provider.name == "bedrock":
            stable = clouds.in_geography_of(model.model, stable)
        return [model, self._make(model.provider, stable, "vision")]

    def _seeing_beside_main(self) -> Model:
        """Return the main model if it may see images, or else its provider's vision model."""
        main = self.main()
        if isinstance(main, Adapter) and main.provider.self_hosted:
            return self._make(main.provider, main.model, "vision")  # only a try can tell
        return main if main.sees_images else self._beside_main("vision")

    def _beside_main(self, tier: str) -> Model:
        """Return the main provider's default for a tier, or the main model if it has none."""
        main = self.main()
        if isinstance(main, Adapter) and tier in main.provider.defaults:
            return self._default(main.provider, tier)
        return main

    def _configured(self, tier: str) -> Model | None:
        """Return the model that the user set for a tier, or None. It may name another tier."""
        setting = self._setting(tier)
        if setting and _tier_name(setting) in TIERS:
            tier = _tier_name(setting)
            setting = self._setting(tier)
            if not setting and self._main_setting():
                return self._beside_main(tier)
            if not setting:
                return self._default(self._first_with_key(), tier)
        return self._named(setting, tier) if setting else None

    def _setting(self, tier: str) -> str | None:
        setting: str | None = getattr(self._settings.options, f"{tier.replace('-', '_')}_model")
        return setting

    def _main_setting(self) -> str | None:
        """Return the provider or model that the user named as the main one, perhaps by a tier."""
        if self._own:
            return None
        setting = self._settings.options.model
        for _ in range(2):  # a tier may name one other tier
            if setting and _tier_name(setting) in TIERS:
                setting = self._setting(_tier_name(setting))
        if setting and _tier_name(setting) in TIERS:
            return None
        return setting

    def _named(self, setting: str, tier: str) -> Model:
        """Return the model that a setting names, or the tier's default if it names a provider."""
        provider, model = _parse(setting)
        return self._make(provider, model, tier) if model else self._default(provider, tier)

    def _default(self, provider: Provider, tier: str) -> Model:
        """Return a provider's default model for a tier. On Bedrock it keeps the main geography."""
        model = provider.defaults.get(tier) or next(iter(provider.defaults.values()), None)
        if not model:
            raise UsageError(
                f"{provider.name} has no default model. Name one, as in {provider.name}:MODEL."
            )
        setting = self._main_setting()
        if provider.name == "bedrock" and setting:
            main_provider, chosen = _parse(setting)
            if main_provider is provider and chosen:
                model = clouds.in_geography_of(chosen, model)
        return self._make(provider, model, tier)

    def _make(self, provider: Provider, model: str, tier: str) -> Model:
        """Return the adapter for a model, which is made once and then reused."""
        self._check(provider, tier)
        # A model that is asked for as the vision model is taken to see, if its provider can.
        can_see = provider.self_hosted or bool(provider.seeing)
        named = (self._settings.options.vision_model or "").strip()
        chosen = tier == "vision" or named == f"{provider.name}:{model}"
        sees = model.startswith(provider.seeing) or (can_see and chosen)
        key = (provider.name, model, sees)
        if key not in self._made:
            self._made[key] = _ADAPTERS[provider.protocol](provider, model, self._settings)
            self._made[key].sees_images = sees
        return self._made[key]

    def _check(self, provider: Provider, tier: str) -> None:
        """Raise a UsageError if the provider cannot serve this tier, or lacks a key or address."""
        if provider.protocol == "fal" and tier != "vision":
            raise UsageError("fal's models only describe images. Use fal in LILITH_VISION_MODEL.")
        endpoint = endpoint_of(provider, self._settings)
        if provider.login:
            clouds.check_settings(endpoint)
        elif not provider.self_hosted and not endpoint.key:
            raise MissingKeyError(
                f"{provider.name} needs a key. Set {provider.key_variable} in the environment "
                "or in .env, or choose another provider's model."
            )
        elif provider.url_variable and not endpoint.url:
            raise MissingKeyError(
                f"{provider.name} needs its server's address. Set {provider.url_variable}, "
                "for example to http://localhost:8000/v1."
            )

    def _first_with_key(self) -> Provider:
        """Return the first hosted provider whose key is set, or raise a MissingKeyError."""
        for provider in _HOSTED:
            if self._settings.value(provider.key_variable):
                return provider
        keys = ", ".join(str(provider.key_variable) for provider in _HOSTED if not provider.login)
        raise MissingKeyError(
            f"No model is set up. Set one of {keys} in the environment or in .env. Without a key, "
            "run a model on this computer with -m local:MODEL.gguf or -m ollama:MODEL, "
            "or see a scripted run with `lilith demo`."
        )


def _tier_name(setting: str) -> str:
    return setting.strip().lower().replace("_", "-").replace(" ", "-")


def _parse(setting: str) -> tuple[Provider, str]:
    """Return the provider and its model, which is empty where the setting names none."""
    head, colon, model = (piece.strip() for piece in setting.partition(":"))
    name = head.lower()
    known = _SPELLINGS.get(name, name)
    if known in PROVIDERS:
        return provider_of(known, model), model
    for start, family in _FAMILIES.items():
        if name.startswith(start) and not colon:
            return PROVIDERS[family], name
    raise UsageError(
        f"{setting!r} names no provider. Write PROVIDER:MODEL with one of {', '.join(PROVIDERS)}; "
        f"or name a tier: {', '.join(TIERS)}."
    )
