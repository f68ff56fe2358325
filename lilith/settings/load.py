"""Loading the settings from flags, the environment and a `.env` file, which is trusted less."""

import io
import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.settings.options import OPTION_VARIABLES, Options
from lilith.settings.providers import ROWS
from lilith.settings.schema import Settings

# Other names for Lilith's variables, most of them from the earlier Lilith.
ALIASES = {
    "GEMINI_API_KEY": "GOOGLE_API_KEY",
    "LANGCHAIN_TRACING_V2": "LANGSMITH_TRACING",
    "LANGCHAIN_API_KEY": "LANGSMITH_API_KEY",
    "LANGCHAIN_PROJECT": "LANGSMITH_PROJECT",
    "LANGCHAIN_ENDPOINT": "LANGSMITH_ENDPOINT",
    "GAIA_ANTHROPIC_API_KEY": "ANTHROPIC_API_KEY",
    "GAIA_GOOGLE_API_KEY": "GOOGLE_API_KEY",
    "GAIA_TAVILY_API_KEY": "TAVILY_API_KEY",
    "GAIA_FAL_VISION_API_KEY": "FAL_KEY",
    "GAIA_HUGGINGFACE_API_KEY": "HF_TOKEN",
    "GAIA_AGENT_MODEL_TIER": "LILITH_MODEL",
    "GAIA_DEEPSEEK_BASE_URL": "DEEPSEEK_BASE_URL",
    "GAIA_LMSTUDIO_BASE_URL": "LMSTUDIO_BASE_URL",
    "GAIA_CAVEMAN": "LILITH_CAVEMAN",
    "GAIA_RECURSION_LIMIT": "LILITH_MAX_TURNS",
    "GAIA_BUDGET_HARD_CAP": "LILITH_MAX_TOOL_CALLS",
    "GAIA_BUDGET_WARN_AT": "LILITH_WARN_TOOL_CALLS",
    "GAIA_SEMANTIC_DEDUP_THRESHOLD": "LILITH_DEDUP_THRESHOLD",
    "GAIA_MAX_TOKENS": "LILITH_MAX_TOKENS",
    "GAIA_COMPACT_SUMMARIZE": "LILITH_COMPACT_SUMMARIZE",
    "GAIA_CONTACT_EMAIL": "LILITH_CONTACT_EMAIL",
    "GAIA_CHECKPOINT_DIR": "LILITH_BATCH_DIR",
    "GAIA_WHISPER_MODEL": "LILITH_WHISPER_MODEL",
}
# GAIA_<NAME>_PROVIDER and GAIA_<NAME>_MODEL together make one variable.
MODEL_PAIRS = {
    "AGENT": "LILITH_MODEL",
    "CHEAP": "LILITH_CHEAP_MODEL",
    "STRONG": "LILITH_STRONG_MODEL",
    "EXTRA_STRONG": "LILITH_EXTRA_STRONG_MODEL",
    "VISION": "LILITH_VISION_MODEL",
}


M = TypeVar("M", bound=BaseModel)
# The field of Settings that each variable sets.
SETTING_VARIABLES = {
    str(field.validation_alias): name
    for name, field in Settings.model_fields.items()
    if field.validation_alias
}
VARIABLES = OPTION_VARIABLES | SETTING_VARIABLES

# A `.env` may have come with a cloned folder, so it cannot weaken a guard or name a program.
ENVIRONMENT_ONLY = (
    "LILITH_ALLOW_HOSTS",
    "LILITH_LLAMA_SERVER",
    "LILITH_BROWSER",
    "LILITH_SANDBOX_IMAGE",
)
UNSAFE_VALUES = {"LILITH_SANDBOX": "process", "LILITH_WEB": "open"}
_OTLP_HEADERS = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")
# For each variable that holds an address, the variables whose secrets are sent there.
KEYS_SENT_TO = {
    **{row.url_variable: row.secret_variables for row in ROWS if row.url_variable},
    "OTEL_EXPORTER_OTLP_ENDPOINT": _OTLP_HEADERS,
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": _OTLP_HEADERS,
    "ARIZE_COLLECTOR_ENDPOINT": ("ARIZE_API_KEY",),
    "LANGSMITH_ENDPOINT": ("LANGSMITH_API_KEY",),
}


def load_settings(env_file: str | os.PathLike[str] | None = None, **flags: Any) -> Settings:
    """Read and validate the settings. `flags` are fields of Options; None means not given."""
    warnings: list[str] = []
    environment = _known_variables(os.environ, warnings)
    from_file: dict[str, str] = {}
    if env_file is not None:
        from_file = _known_variables(_read_env_file(Path(env_file), warnings), warnings)
        _drop_untrusted(from_file, environment, str(env_file), warnings)
    values = from_file | environment
    origins = dict.fromkeys(from_file, str(env_file)) | dict.fromkeys(environment, "environment")

    flags = {name: value for name, value in flags.items() if value is not None}
    option_values = {}
    for variable, option in OPTION_VARIABLES.items():
        if option in flags:
            origins[variable] = "flag"
        elif variable in values:
            option_values[variable] = values[variable]
    options = _validate(Options, option_values | flags, origins)

    setting_values = {name: values[name] for name in SETTING_VARIABLES if name in values}
    loaded = {"options": options, "origins": origins, "warnings": warnings}
    return _validate(Settings, setting_values | loaded, origins)


def journalled_options(stored: Mapping[str, Any]) -> Options:
    """Return the Options in a journal's header, ignoring any that only a later release knows."""
    known = {name: value for name, value in stored.items() if name in Options.model_fields}
    return _validate(Options, known, {})


def _known_variables(given: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
    """Return the non-empty variables that Lilith reads, and warn of those that look misspelt."""
    filled = {name: value.strip() for name, value in given.items() if value.strip()}
    values = _resolve_aliases(filled)
    for name in sorted(values.keys() - VARIABLES.keys()):
        if not name.startswith("LILITH_"):
            continue
        meant = get_close_matches(name, VARIABLES, 1, 0.8)
        if meant:
            warnings.append(f"{name} is no setting, and is ignored. Did you mean {meant[0]}?")
    return {name: value for name, value in values.items() if name in VARIABLES}


def _resolve_aliases(given: Mapping[str, str]) -> dict[str, str]:
    """Add each alias's value under the variable's own name, unless that name is set too."""
    values = {ALIASES[alias]: given[alias] for alias in reversed(ALIASES) if alias in given}
    for name, variable in MODEL_PAIRS.items():
        provider = given.get(f"GAIA_{name}_PROVIDER", "").lower()
        model = given.get(f"GAIA_{name}_MODEL", "")
        if provider == "fal" and not model.startswith("fal-ai/"):
            model = ""  # such files name a Gemini model beside it
        if model:
            values[variable] = f"{provider}:{model}" if provider else model
        elif provider:
            values.setdefault(variable, provider)
    is_caveman = values.get("LILITH_CAVEMAN", "").lower() in ("1", "true", "yes", "on")
    if is_caveman and "GAIA_CAVEMAN_MODE" in given:
        values["LILITH_CAVEMAN"] = given["GAIA_CAVEMAN_MODE"]
    return values | dict(given)


def _read_env_file(path: Path, warnings: list[str]) -> dict[str, str]:
    """Return the variables in a `.env` file, and warn of each line that is not NAME=value."""
    # The parser alone, because it expands no ${VARIABLE}: that could copy a key into a URL.
    from dotenv.parser import parse_stream

    from lilith.documents.file_types import decode

    try:
        text = decode(expanded(path).read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    values = {}
    for line in parse_stream(io.StringIO(text, newline=None)):
        lacks_value = line.key and line.value is None
        if line.error or lacks_value:
            warnings.append(
                f"Line {line.original.line} of {path} is not NAME=value, and is ignored."
            )
        elif line.key and line.value:
            values[line.key.upper()] = line.value.strip("“”‘’")
    return values


def _drop_untrusted(
    file: dict[str, str], environment: dict[str, str], path: str, warnings: list[str]
) -> None:
    """Remove what a `.env` file may not set, and the environment's keys for addresses it names."""
    weakens = [name for name, value in UNSAFE_VALUES.items() if file.get(name, "").lower() == value]
    for name in (*ENVIRONMENT_ONLY, *weakens):
        if file.pop(name, None) and name not in environment:
            warnings.append(f"{name} in {path} is ignored: only the environment can set that.")
    for endpoint, keys in KEYS_SENT_TO.items():
        if endpoint not in file or endpoint in environment:
            continue
        for key in keys:
            was_set = environment.pop(key, None)
            if was_set and key not in file:
                warnings.append(
                    f"{key} from the environment is not sent to the {endpoint} that {path} "
                    "names. Set both in the same place."
                )


def _validate(model: type[M], values: dict[str, Any], origins: Mapping[str, str]) -> M:
    """Build the model, or raise UsageError naming the first bad value and where it was set."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise UsageError(f"There is no option {name!r}.") from None
        where = f" (from {origins[name]})" if name in origins else ""
        why = problem["msg"].removeprefix("Value error, ")
        raise UsageError(f"{name}{where} is not valid: {why}.") from None  # the value may be a key
