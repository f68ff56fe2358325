"""This machine's keys, endpoints and folders, each with its variable and its default."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, create_model

from lilith.core.files import expanded
from lilith.settings.options import Count, Frozen, Lower, Options, Split, env
from lilith.settings.providers import ROWS

# MERGED prices: The prices that a user gives for models.

_NUMBER = r"\s*\$?(\d+\.?\d*|\.\d+)\s*"
_ENTRY = re.compile(rf"([^=]+)={_NUMBER}/{_NUMBER}(?:/{_NUMBER})?")


class Price(NamedTuple):
    """In dollars per million tokens."""

    input: float
    output: float
    cached: float


def parse_prices(value: object) -> object:
    if not isinstance(value, str):
        return value
    prices = {}
    for entry in filter(str.strip, re.split("[,;\n]", value)):
        if not (found := _ENTRY.fullmatch(entry)):
            raise ValueError(
                "write MODEL=INPUT/OUTPUT or MODEL=INPUT/OUTPUT/CACHED in dollars per million "
                "tokens, with commas between models, as in compatible:mine=0.5/1.5"
            )
        model, sent, made, cached = found.groups()
        prices[model.strip().lower()] = Price(float(sent), float(made), float(cached or sent))
    return prices


# MERGED schema: This machine's keys, endpoints and folders, each with its variable and its default.

MIN_SECRET_CHARS = 12  # a shorter "key" is a placeholder such as `ollama`, and an ordinary word


def _web_address(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return url.rstrip("/")


def _header_safe(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ValueError("it holds a character that no key has; copy it again")
    return key


def _tokens(value: object) -> object:
    """People write 32k, 32,768 and 32768."""
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+) ?[kK]", value)):
        return int(found[1]) * 1000
    return re.sub(r"[, ](?=\d{3})", "", value) if isinstance(value, str) else value


Url = Annotated[str, AfterValidator(_web_address)] | None
Key = Annotated[Annotated[str, AfterValidator(_header_safe)] | None, Field(repr=False)]
Secret = Annotated[str | None, Field(repr=False)]
Engine = Literal["tavily", "brave", "serper", "searxng", "native", "ddgs"]


def _provider_fields() -> dict[str, Any]:
    """A field for each variable of each provider, named as the variable is, in lower case."""
    kinds: dict[str, Any] = {}
    for row in ROWS:
        # Other programs share a cloud's variables, so those are checked only when it is used.
        kinds |= dict.fromkeys(row.secret_variables, Secret if row.login else Key)
        kinds |= dict.fromkeys(row.variables, str | None)
        if row.url_variable:
            kinds[row.url_variable] = str | None if row.login else Url
    return {variable.lower(): (kind, env(variable)) for variable, kind in kinds.items()}


if TYPE_CHECKING:
    _ProviderSettings = Frozen
else:
    _ProviderSettings = create_model(
        "_ProviderSettings",
        __base__=Frozen,
        __cls_kwargs__={"defer_build": True},
        **_provider_fields(),
    )


class Settings(_ProviderSettings):
    """This machine's keys, endpoints and folders. They are never journalled."""

    options: Options = Options()
    origins: dict[str, str] = Field(default_factory=dict)  # where each set variable came from
    warnings: tuple[str, ...] = ()

    gemini_api_version: str | None = env("LILITH_GEMINI_API_VERSION")
    llama_server: str | None = env("LILITH_LLAMA_SERVER")
    context_window: Annotated[Count | None, BeforeValidator(_tokens)] = env("LILITH_CONTEXT_WINDOW")
    prices: Annotated[dict[str, Price], BeforeValidator(parse_prices)] = env("LILITH_PRICES", {})
    max_retries: Annotated[int, Field(ge=0)] = env("LILITH_MAX_RETRIES", 6)

    search: Annotated[tuple[Engine, ...], Split] = env("LILITH_SEARCH", ())
    tavily_api_key: Key = env("TAVILY_API_KEY")
    brave_api_key: Key = env("BRAVE_API_KEY")
    serper_api_key: Key = env("SERPER_API_KEY")
    searxng_url: Url = env("SEARXNG_URL")
    hf_token: Key = env("HF_TOKEN")
    contact_email: Annotated[str, Field(pattern=r"^[!-?A-~]+@[A-Za-z0-9.-]+$")] | None = env(
        "LILITH_CONTACT_EMAIL"
    )

    home: Annotated[Path, AfterValidator(lambda path: expanded(path).absolute())] = Field(
        default_factory=lambda: platformdirs.user_data_path("lilith"),
        validation_alias="LILITH_HOME",
    )
    batch_dir: Path | None = env("LILITH_BATCH_DIR")
    allow_hosts: Annotated[tuple[str, ...], Split] = env("LILITH_ALLOW_HOSTS", ())
    sandbox: Annotated[Literal["auto", "native", "docker", "process"], Lower] = env(
        "LILITH_SANDBOX", "auto"
    )
    sandbox_image: str = env("LILITH_SANDBOX_IMAGE", "lilith-sandbox")
    browser: str | None = env("LILITH_BROWSER")
    whisper_model: str = env("LILITH_WHISPER_MODEL", "base")
    web_password: Secret = env("LILITH_WEB_PASSWORD")

    otlp_endpoint: Url = env("OTEL_EXPORTER_OTLP_ENDPOINT")
    otlp_traces_endpoint: Url = env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    otlp_headers: Key = env("OTEL_EXPORTER_OTLP_HEADERS")
    otlp_traces_headers: Key = env("OTEL_EXPORTER_OTLP_TRACES_HEADERS")
    otel_service_name: str = env("OTEL_SERVICE_NAME", "lilith")
    arize_space_id: str | None = env("ARIZE_SPACE_ID")
    arize_api_key: Key = env("ARIZE_API_KEY")
    arize_project: str = env("ARIZE_PROJECT_NAME", "lilith")
    arize_endpoint: Url = env("ARIZE_COLLECTOR_ENDPOINT")
    langsmith_tracing: bool = env("LANGSMITH_TRACING", False)
    langsmith_api_key: Key = env("LANGSMITH_API_KEY")
    langsmith_project: str = env("LANGSMITH_PROJECT", "lilith")
    langsmith_endpoint: Url = env("LANGSMITH_ENDPOINT")

    def value(self, variable: str | None) -> str | None:
        """That of one of a provider's variables."""
        return getattr(self, variable.lower()) if variable else None

    def with_options(self, **changes: Any) -> "Settings":
        """A copy with other options. The values must be valid already."""
        return self.model_copy(update={"options": self.options.model_copy(update=changes)})

    @property
    def secrets(self) -> list[str]:
        """What must never reach a journal, a log or a span."""
        values = (getattr(self, name) for name in _SECRET_FIELDS)
        return [value for value in values if value and len(value) >= MIN_SECRET_CHARS]


_SECRET_FIELDS = [name for name, field in Settings.model_fields.items() if not field.repr]
