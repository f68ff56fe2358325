"""Other names for Lilith's variables, most of them from the earlier Lilith."""

from collections.abc import Mapping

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


def translate(given: Mapping[str, str]) -> dict[str, str]:
    """The values under today's names. A name of today beats its alias."""
    values = {ALIASES[old]: given[old] for old in reversed(ALIASES) if old in given}
    for name, variable in MODEL_PAIRS.items():
        provider = given.get(f"GAIA_{name}_PROVIDER", "").lower()
        model = given.get(f"GAIA_{name}_MODEL", "")
        if provider == "fal" and not model.startswith("fal-ai/"):
            model = ""  # such files name a Gemini model beside it
        if model or (provider and variable not in values):
            values[variable] = ":".join(filter(None, [provider, model]))
    switched_on = values.get("LILITH_CAVEMAN", "").lower() in ("1", "true", "yes", "on")
    if switched_on and "GAIA_CAVEMAN_MODE" in given:
        values["LILITH_CAVEMAN"] = given["GAIA_CAVEMAN_MODE"]
    return values | dict(given)
