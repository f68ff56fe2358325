"""Every setting, with its variable and its default."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from lilith.core.files import expanded

MIN_SECRET_CHARS = 12  # a shorter "key" is a placeholder such as `ollama`, and an ordinary word
SEARCH_TOOLS = ("web_search", "arxiv_search", "crossref_search")


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _split(value: object) -> object:
    return (
        value.replace(";", ",").replace(",", " ").lower().split()
        if isinstance(value, str)
        else value
    )


def _pairs(value: str) -> dict[str, str]:
    pairs = (item.partition("=") for item in value.replace(";", ",").split(",") if item.strip())
    return {name.strip(): number.strip() for name, _, number in pairs}


def _thresholds(value: object) -> object:
    given = _pairs(value) if isinstance(value, str) and "=" in value else value
    if isinstance(given, dict):
        return dict.fromkeys(SEARCH_TOOLS, 0.85) | given
    return dict.fromkeys(SEARCH_TOOLS, given)


def _style(value: object) -> object:
    word = str(value).strip().lower()
    switches = dict.fromkeys(("on", "true", "yes", "1"), "full")
    return (switches | dict.fromkeys(("false", "no", "0"), "off")).get(word, word)


def _web_address(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return url.rstrip("/")


def _header_safe(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ValueError("it holds a character that no key has; copy it again")
    return key


def _env(name: str, default: Any = None) -> Any:
    return Field(default, validation_alias=name)


Lower = BeforeValidator(_lower)
Split = BeforeValidator(_split)
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Url = Annotated[str, AfterValidator(_web_address)] | None
Key = Annotated[Annotated[str, AfterValidator(_header_safe)] | None, Field(repr=False)]
Effort = Literal["low", "medium", "high"]
Mode = Literal["react", "plan", "team"]
Style = Literal["off", "lite", "full", "ultra"]
Engine = Literal["tavily", "brave", "serper", "searxng", "ddgs"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)


class Options(_Frozen):
    """What shapes a run. The journal's header holds them, and a resume takes them from there."""

    model: str | None = _env("LILITH_MODEL")
    cheap_model: str | None = _env("LILITH_CHEAP_MODEL")
    strong_model: str | None = _env("LILITH_STRONG_MODEL")
    extra_strong_model: str | None = _env("LILITH_EXTRA_STRONG_MODEL")
    vision_model: str | None = _env("LILITH_VISION_MODEL")
    effort: Annotated[Effort | None, Lower] = _env("LILITH_EFFORT")
    max_tokens: Count | None = _env("LILITH_MAX_TOKENS")

    max_tool_calls: Annotated[int, Field(ge=0)] = _env("LILITH_MAX_TOOL_CALLS", 25)
    warn_tool_calls: Count = _env("LILITH_WARN_TOOL_CALLS", 15)
    max_turns: Count = _env("LILITH_MAX_TURNS", 50)
    max_cost: Amount | None = _env("LILITH_MAX_COST")
    max_time: Amount | None = _env("LILITH_MAX_TIME")
    dedup_threshold: Annotated[
        dict[str, Annotated[float, Field(gt=0, le=1)]], BeforeValidator(_thresholds)
    ] = _env("LILITH_DEDUP_THRESHOLD", _thresholds({}))

    compact_summarize: bool = _env("LILITH_COMPACT_SUMMARIZE", True)
    compact_threshold: Amount = _env("LILITH_COMPACT_THRESHOLD", 0.8)
    compact_keep: Annotated[int, Field(ge=0)] = _env("LILITH_COMPACT_KEEP", 4)
    compact_cut_chars: Annotated[int, Field(ge=0)] = _env("LILITH_COMPACT_CUT_CHARS", 500)

    mode: Annotated[Mode, Lower] = "react"
    review_plan: bool = False
    planning_turns: Count = _env("LILITH_PLANNING_TURNS", 8)
    execution_turns: Count = _env("LILITH_EXECUTION_TURNS", 10)
    verification_turns: Annotated[int, Field(ge=0)] = _env("LILITH_VERIFICATION_TURNS", 4)
    reflection_turns: Count = _env("LILITH_REFLECTION_TURNS", 4)
    critic: bool = False
    votes: Annotated[int, Field(ge=1, le=32)] = 1
    check_citations: bool = _env("LILITH_CHECK_CITATIONS", True)

    caveman: Annotated[Style, BeforeValidator(_style)] = _env("LILITH_CAVEMAN", "off")
    memory: bool = _env("LILITH_MEMORY", True)
    remember: bool = False
    as_of: date | None = None
    instructions: str = ""
    builtin_tools: Annotated[tuple[str, ...] | None, Split] = None
    mcp_config: Path | None = None
    short_answer: bool = False
    withhold_leaks: bool = False


class Settings(_Frozen):
    """This machine's keys, endpoints and folders. They are never journalled."""

    options: Options = Options()
    origins: dict[str, str] = {}  # for each variable that is set, where it came from
    warnings: tuple[str, ...] = ()

    anthropic_api_key: Key = _env("ANTHROPIC_API_KEY")
    google_api_key: Key = _env("GOOGLE_API_KEY")
    openai_api_key: Key = _env("OPENAI_API_KEY")
    deepseek_api_key: Key = _env("DEEPSEEK_API_KEY")
    openrouter_api_key: Key = _env("OPENROUTER_API_KEY")
    compatible_api_key: Key = _env("COMPATIBLE_API_KEY")
    anthropic_base_url: Url = _env("ANTHROPIC_BASE_URL")
    google_base_url: Url = _env("GOOGLE_GEMINI_BASE_URL")
    openai_base_url: Url = _env("OPENAI_BASE_URL")
    deepseek_base_url: Url = _env("DEEPSEEK_BASE_URL")
    openrouter_base_url: Url = _env("OPENROUTER_BASE_URL")
    ollama_base_url: Url = _env("OLLAMA_BASE_URL")
    lmstudio_base_url: Url = _env("LMSTUDIO_BASE_URL")
    compatible_base_url: Url = _env("COMPATIBLE_BASE_URL")
    gemini_api_version: str | None = _env("LILITH_GEMINI_API_VERSION")
    llama_server: str | None = _env("LILITH_LLAMA_SERVER")
    max_retries: Annotated[int, Field(ge=0)] = _env("LILITH_MAX_RETRIES", 6)

    search: Annotated[tuple[Engine, ...], Split] = _env("LILITH_SEARCH", ())
    tavily_api_key: Key = _env("TAVILY_API_KEY")
    brave_api_key: Key = _env("BRAVE_API_KEY")
    serper_api_key: Key = _env("SERPER_API_KEY")
    searxng_url: Url = _env("SEARXNG_URL")
    fal_key: Key = _env("FAL_KEY")
    hf_token: Key = _env("HF_TOKEN")
    contact_email: Annotated[str, Field(pattern=r"^[!-?A-~]+@[A-Za-z0-9.-]+$")] | None = _env(
        "LILITH_CONTACT_EMAIL"
    )

    home: Annotated[Path, AfterValidator(lambda path: expanded(path).absolute())] = Field(
        default_factory=lambda: platformdirs.user_data_path("lilith"),
        validation_alias="LILITH_HOME",
    )
    batch_dir: Path | None = _env("LILITH_BATCH_DIR")
    allow_hosts: Annotated[tuple[str, ...], Split] = _env("LILITH_ALLOW_HOSTS", ())
    sandbox: Annotated[Literal["auto", "native", "docker", "process"], Lower] = _env(
        "LILITH_SANDBOX", "auto"
    )
    sandbox_image: str = _env("LILITH_SANDBOX_IMAGE", "lilith-sandbox")
    browser: str | None = _env("LILITH_BROWSER")
    whisper_model: str = _env("LILITH_WHISPER_MODEL", "base")
    web_password: Annotated[str | None, Field(repr=False)] = _env("LILITH_WEB_PASSWORD")

    otlp_endpoint: Url = _env("OTEL_EXPORTER_OTLP_ENDPOINT")
    otlp_traces_endpoint: Url = _env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    otlp_headers: Key = _env("OTEL_EXPORTER_OTLP_HEADERS")
    otlp_traces_headers: Key = _env("OTEL_EXPORTER_OTLP_TRACES_HEADERS")
    otel_service_name: str = _env("OTEL_SERVICE_NAME", "lilith")
    arize_space_id: str | None = _env("ARIZE_SPACE_ID")
    arize_api_key: Key = _env("ARIZE_API_KEY")
    arize_project: str = _env("ARIZE_PROJECT_NAME", "lilith")
    arize_endpoint: Url = _env("ARIZE_COLLECTOR_ENDPOINT")
    langsmith_tracing: bool = _env("LANGSMITH_TRACING", False)
    langsmith_api_key: Key = _env("LANGSMITH_API_KEY")
    langsmith_project: str = _env("LANGSMITH_PROJECT", "lilith")
    langsmith_endpoint: Url = _env("LANGSMITH_ENDPOINT")

    def with_options(self, **changes: Any) -> "Settings":
        """A copy with other options. The values must be valid already."""
        return self.model_copy(update={"options": self.options.model_copy(update=changes)})

    @property
    def secrets(self) -> list[str]:
        """What must never reach a journal, a log or a span."""
        values = (getattr(self, name) for name in _SECRET_FIELDS)
        return [value for value in values if value and len(value) >= MIN_SECRET_CHARS]


def variables(model: type[BaseModel]) -> dict[str, str]:
    """The field that each variable sets."""
    fields = model.model_fields.items()
    return {str(field.validation_alias): name for name, field in fields if field.validation_alias}


_SECRET_FIELDS = [name for name, field in Settings.model_fields.items() if not field.repr]
