"""The providers that Lilith knows. Each variable of a provider becomes a field of Settings.

An address that a `.env` names gets only the secrets of that file, and never a cloud's login.
"""

from dataclasses import dataclass, field
from typing import Literal

TIERS = ("cheap", "strong", "extra-strong", "vision")


@dataclass(frozen=True, eq=False)
class Provider:
    """A service that runs models: its protocol, its variables and its default models."""

    name: str
    protocol: Literal["messages", "gemini", "responses", "chat", "llama", "fal"]
    key_variable: str | None = None
    url_variable: str | None = None
    default_url: str | None = None
    # A model for each tier, and a "stable" one that takes over when the vision model fails.
    defaults: dict[str, str] = field(default_factory=dict)
    seeing: tuple[str, ...] = ()  # how the names of its models that take images begin
    serves: str = ""  # where rows share a name, how the names of this row's models begin
    self_hosted: bool = False  # no key is needed, and there is no price list
    login: str | None = None  # how to sign in to a cloud, whose own credentials replace a key
    secrets: tuple[str, ...] = ()  # variables that hold credentials, beside the key
    variables: tuple[str, ...] = ()  # other variables that its client needs
    price_list: str | None = None  # its name in genai-prices, where that differs
    search_usd: float | None = None  # the fee for one web search, if it can search

    @property
    def secret_variables(self) -> tuple[str, ...]:
        """Return every variable that holds a credential for this provider."""
        if self.key_variable:
            return (self.key_variable, *self.secrets)
        return self.secrets


def _tiers(cheap: str, strong: str, extra_strong: str, stable: str = "") -> dict[str, str]:
    """Return a provider's default models. With `stable`, its strong model also does vision."""
    models = {"cheap": cheap, "strong": strong, "extra-strong": extra_strong}
    if stable:
        models |= {"vision": strong, "stable": stable}
    return models


_CLAUDE = _tiers("claude-haiku-5-5", "claude-sonnet-5-5", "claude-opus-5-5", "claude-sonnet-4-6")
_GEMINI = _tiers("gemini-3.5-flash-lite", "gemini-3.8-flash", "gemini-4-neon", "gemini-3.5-flash")
_SEEING_GPTS = ("gpt-4o", "gpt-4.", "gpt-5", "gpt-6")
_GOOGLE_LOGIN = (
    "run `gcloud auth application-default login`, "
    "or set GOOGLE_APPLICATION_CREDENTIALS in the environment"
)

# With no model named, the first row that has a key and a strong model is used.
ROWS = (
    Provider(
        "anthropic",
        "messages",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        _CLAUDE,
        seeing=("claude",),
        variables=("ANTHROPIC_WORKSPACE_ID",),
        search_usd=0.01,
    ),
    Provider(
        "google",
        "gemini",
        "GOOGLE_API_KEY",
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        _GEMINI,
        seeing=("gemini",),
        search_usd=0.014,
    ),
    Provider(
        "openai",
        "responses",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        _tiers("gpt-6-luna", "gpt-6.2-sol", "gpt-6.2-astra", "gpt-6-sol"),
        seeing=_SEEING_GPTS,
        search_usd=0.01,
    ),
    Provider(
        "deepseek",
        "chat",
        "DEEPSEEK_API_KEY",
        "DEEPSEEK_BASE_URL",
        "https://api.deepseek.com",
        _tiers("deepseek-flash", "deepseek-v4-pro", "deepseek-v4-pro"),
    ),
    Provider(
        "openrouter",
        "chat",
        "OPENROUTER_API_KEY",
        "OPENROUTER_BASE_URL",
        "https://openrouter.ai/api/v1",
        _tiers(
            "anthropic/claude-haiku-5.5",
            "anthropic/claude-sonnet-5.5",
            "anthropic/claude-opus-5.5",
            "google/gemini-3.8-flash",
        ),
        seeing=("anthropic/", "google/gemini", "openai/gpt-5", "openai/gpt-6"),
    ),
    Provider(
        "bedrock",
        "messages",
        "AWS_BEARER_TOKEN_BEDROCK",
        "ANTHROPIC_BEDROCK_BASE_URL",
        # These move to the geography of a main model that names one.
        defaults={tier: f"global.anthropic.{model}" for tier, model in _CLAUDE.items()},
        seeing=("",),
        login="run `aws configure` or `aws sso login`, with any AWS_PROFILE in the environment",
        secrets=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
        variables=("AWS_REGION", "AWS_DEFAULT_REGION"),
        price_list="aws",
    ),
    Provider(
        "vertex",
        "messages",
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        defaults=_CLAUDE,
        seeing=("claude",),
        serves="claude",
        login=_GOOGLE_LOGIN,
        variables=(
            "ANTHROPIC_VERTEX_PROJECT_ID",
            "CLOUD_ML_REGION",
            "GOOGLE_CLOUD_PROJECT",
            "GOOGLE_CLOUD_LOCATION",
        ),
        price_list="google",
        search_usd=0.01,
    ),
    Provider(
        "vertex",
        "gemini",
        url_variable="GOOGLE_VERTEX_BASE_URL",
        defaults=_GEMINI,
        seeing=("gemini",),
        login=_GOOGLE_LOGIN,
        variables=("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
        price_list="google",
        search_usd=0.014,
    ),
    Provider(
        "azure",
        "responses",
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_ENDPOINT",
        seeing=_SEEING_GPTS,
        login="run `az login`, or give a service principal in the environment",
        secrets=("AZURE_OPENAI_AD_TOKEN",),
        variables=("OPENAI_API_VERSION",),
    ),
    Provider(
        "ollama", "chat", None, "OLLAMA_BASE_URL", "http://localhost:11434/v1", self_hosted=True
    ),
    Provider(
        "lmstudio", "chat", None, "LMSTUDIO_BASE_URL", "http://localhost:1234/v1", self_hosted=True
    ),
    Provider("compatible", "chat", "COMPATIBLE_API_KEY", "COMPATIBLE_BASE_URL", self_hosted=True),
    Provider("local", "llama", self_hosted=True),
    Provider(
        "fal",
        "fal",
        "FAL_KEY",
        default_url="https://fal.run",
        defaults={"vision": "fal-ai/moondream3-preview/query", "stable": "fal-ai/llava-next"},
        seeing=("",),
    ),
)
PROVIDERS = {row.name: row for row in ROWS}  # of rows that share a name, the last serves any model


def provider_of(name: str, model: str) -> Provider:
    """Return the row that serves a model. A cloud may have one for each family of models."""
    for row in ROWS:
        if row.name == name and row.serves and model.startswith(row.serves):
            return row
    return PROVIDERS[name]
