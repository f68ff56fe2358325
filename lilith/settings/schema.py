"""The fields of `Settings`: keys, endpoints and folders, each with its variable and default."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, create_model

from lilith.core.files import expanded
from lilith.settings.options import Count, FrozenModel, Lower, Options, Split
from lilith.settings.providers import ROWS

MIN_SECRET_CHARS = 12  # a shorter "key" is a placeholder such as `ollama`, and an ordinary word

_NUMBER = r"\s*\$?(\d+\.?\d*|\.\d+)\s*"
_PRICE_ENTRY = re.compile(rf"([^=]+)={_NUMBER}/{_NUMBER}(?:/{_NUMBER})?")


class Price(NamedTuple):
    """A model's prices, in dollars per million tokens."""

    input: float
    output: float
    cached: float


def _env(variable: str, default: Any = None) -> Any:
    """Return a field that is read from an environment variable."""
    return Field(default, validation_alias=variable)


def _parse_prices(value: object) -> object:
    """Parse `MODEL=INPUT/OUTPUT[/CACHED]` entries into a Price for each model."""
    if not isinstance(value, str):
        return value
    prices = {}
    for entry in filter(str.strip, re.split("[,;\n]", value)):
        found = _PRICE_ENTRY.fullmatch(entry)
        if not found:
            raise ValueError(
                "write MODEL=INPUT/OUTPUT or MODEL=INPUT/OUTPUT/CACHED in dollars per million "
                "tokens, with commas between models, as in compatible:mine=0.5/1.5"
            )
        model, sent, made, cached = found.groups()
        prices[model.strip().lower()] = Price(float(sent), float(made), float(cached or sent))
    return prices


def _web_address(url: str) -> str:
    """Return the URL without a final slash. Raise ValueError unless it is HTTP or HTTPS."""
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return url.rstrip("/")


def _header_safe(key: str) -> str:
    """Return the key. Raise ValueError if it could not be sent in an HTTP header."""
    if not (key.isascii() and key.isprintable()):
        raise ValueError("it holds a character that no key has; copy it again")
    return key


def _parse_token_count(value: object) -> object:
    """Read a number of tokens written as 32k, 32,768 or 32768."""
    if not isinstance(value, str):
        return value
    thousands = re.fullmatch(r"(\d+) ?[kK]", value)
    if thousands:
        return int(thousands[1]) * 1000
    return re.sub(r"[, ](?=\d{3})", "", value)


Url = Annotated[str, AfterValidator(_web_address)] | None
Key = Annotated[Annotated[str, AfterValidator(_header_safe)] | None, Field(repr=False)]
Secret = Annotated[str | None, Field(repr=False)]
Engine = Literal["tavily", "brave", "serper", "searxng", "native", "ddgs"]


def _provider_fields() -> dict[str, Any]:
    """Return a field for each variable of each provider, named after it in lower case."""
    kinds: dict[str, Any] = {}
    for row in ROWS:
        # Other programs share a cloud's variables, so those are checked only when it is used.
        kinds |= dict.fromkeys(row.secret_variables, Secret if row.login else Key)
        kinds |= dict.fromkeys(row.variables, str | None)
        if row.url_variable:
            kinds[row.url_variable] = str | None if row.login else Url
    return {variable.lower(): (kind, _env(variable)) for variable, kind in kinds.items()}


if TYPE_CHECKING:
    _ProviderSettings = FrozenModel
else:
    _ProviderSettings = create_model(
        "_ProviderSettings",
        __base__=FrozenModel,
        __cls_kwargs__={"defer_build": True},
        **_provider_fields(),
    )


class Settings(_ProviderSettings):
    """This machine's keys, endpoints and folders. They are never journalled."""

    options: Options = Options()
    """The options of the run."""
    origins: dict[str, str] = Field(default_factory=dict)
    """Where each variable that is set came from: "flag", "environment" or a `.env` file's path."""
    warnings: tuple[str, ...] = ()
    """Problems met while loading, to show to the user."""

    gemini_api_version: str | None = _env("LILITH_GEMINI_API_VERSION")
    """The version of Gemini's API. Unset, the model's name decides."""
    llama_server: str | None = _env("LILITH_LLAMA_SERVER")
    """The path of the `llama-server` program, for local models."""
    context_window: Annotated[Count | None, BeforeValidator(_parse_token_count)] = _env(
        "LILITH_CONTEXT_WINDOW"
    )
    """The tokens in every model's context, in place of what is known or detected."""
    prices: Annotated[dict[str, Price], BeforeValidator(_parse_prices)] = _env("LILITH_PRICES", {})
    """The user's own prices, by model name."""
    max_retries: Annotated[int, Field(ge=0)] = _env("LILITH_MAX_RETRIES", 6)
    """How many more times a failed model call is tried."""

    search: Annotated[tuple[Engine, ...], Split] = _env("LILITH_SEARCH", ())
    """The search engines to try, in order. Empty, those that are set up decide."""
    tavily_api_key: Key = _env("TAVILY_API_KEY")
    """The key for Tavily search."""
    brave_api_key: Key = _env("BRAVE_API_KEY")
    """The key for Brave search."""
    serper_api_key: Key = _env("SERPER_API_KEY")
    """The key for Serper search."""
    searxng_url: Url = _env("SEARXNG_URL")
    """The address of a SearXNG server."""
    hf_token: Key = _env("HF_TOKEN")
    """The token for downloads from Hugging Face."""
    contact_email: Annotated[str, Field(pattern=r"^[!-?A-~]+@[A-Za-z0-9.-]+$")] | None = _env(
        "LILITH_CONTACT_EMAIL"
    )
    """The address sent to services that ask for a contact."""

    home: Annotated[Path, AfterValidator(lambda path: expanded(path).absolute())] = Field(
        default_factory=lambda: platformdirs.user_data_path("lilith"),
        validation_alias="LILITH_HOME",
    )
    """The data folder, which holds runs, threads, memory and indexes."""
    batch_dir: Path | None = _env("LILITH_BATCH_DIR")
    """The default folder for a batch's output."""
    allow_hosts: Annotated[tuple[str, ...], Split] = _env("LILITH_ALLOW_HOSTS", ())
    """Private hosts that tools may reach, as `host` or `host:port`."""
    sandbox: Annotated[Literal["auto", "native", "docker", "process"], Lower] = _env(
        "LILITH_SANDBOX", "auto"
    )
    """How the model's Python code is isolated."""
    sandbox_image: str = _env("LILITH_SANDBOX_IMAGE", "lilith-sandbox")
    """The image for the `docker` sandbox."""
    browser: str | None = _env("LILITH_BROWSER")
    """The path of Chromium or Chrome. Unset, it is searched for."""
    whisper_model: str = _env("LILITH_WHISPER_MODEL", "base")
    """The name or folder of the faster-whisper model that transcribes audio."""
    web_password: Secret = _env("LILITH_WEB_PASSWORD")
    """The password of the web app."""

    otlp_endpoint: Url = _env("OTEL_EXPORTER_OTLP_ENDPOINT")
    """The base address of an OpenTelemetry collector."""
    otlp_traces_endpoint: Url = _env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    """The collector's full address for traces, in place of the base address."""
    otlp_headers: Key = _env("OTEL_EXPORTER_OTLP_HEADERS")
    """Headers to send to the collector."""
    otlp_traces_headers: Key = _env("OTEL_EXPORTER_OTLP_TRACES_HEADERS")
    """Headers to send to the collector with traces."""
    otel_service_name: str = _env("OTEL_SERVICE_NAME", "lilith")
    """The service name that spans are filed under."""
    arize_space_id: str | None = _env("ARIZE_SPACE_ID")
    """The Arize space that receives traces."""
    arize_api_key: Key = _env("ARIZE_API_KEY")
    """The key for Arize."""
    arize_project: str = _env("ARIZE_PROJECT_NAME", "lilith")
    """The Arize project that spans are filed under."""
    arize_endpoint: Url = _env("ARIZE_COLLECTOR_ENDPOINT")
    """The address of Arize's collector, in place of the default."""
    langsmith_tracing: bool = _env("LANGSMITH_TRACING", False)
    """Whether traces are sent to LangSmith."""
    langsmith_api_key: Key = _env("LANGSMITH_API_KEY")
    """The key for LangSmith."""
    langsmith_project: str = _env("LANGSMITH_PROJECT", "lilith")
    """The LangSmith project that spans are filed under."""
    langsmith_endpoint: Url = _env("LANGSMITH_ENDPOINT")
    """The address of LangSmith, in place of the default."""

    def value(self, variable: str | None) -> str | None:
        """Return the value of one of a provider's variables, or None if it is unset."""
        return getattr(self, variable.lower()) if variable else None

    def with_options(self, **changes: Any) -> "Settings":
        """Return a copy with some options changed. The values must be valid already."""
        return self.model_copy(update={"options": self.options.model_copy(update=changes)})

    @property
    def secrets(self) -> list[str]:
        """Return the keys and passwords, which must never reach a journal, a log or a span."""
        values = (getattr(self, name) for name in _SECRET_FIELDS)
        return [value for value in values if value and len(value) >= MIN_SECRET_CHARS]


_SECRET_FIELDS = [name for name, field in Settings.model_fields.items() if not field.repr]
