"""What shapes a run. An option is one field of Options.

Its keyword in the library and its entry in the journal's header have the field's name. Its flag
and its variable, where it has them, are that name as `--max-cost` and `LILITH_MAX_COST`.
"""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasGenerator, BaseModel, BeforeValidator, ConfigDict, Field

# MERGED fields: What the fields of Options and Settings are made of.


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _split(value: object) -> object:
    return (
        value.replace(";", ",").replace(",", " ").lower().split()
        if isinstance(value, str)
        else value
    )


def _commas(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [item.strip() for item in value.replace(";", ",").split(",") if item.strip()]


def env(name: str, default: Any = None) -> Any:
    return Field(default, validation_alias=name)


Lower = BeforeValidator(_lower)
Split = BeforeValidator(_split)
Commas = BeforeValidator(_commas)  # for names whose case matters
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)


def variables(model: type[BaseModel]) -> dict[str, str]:
    """The field that each variable sets."""
    fields = model.model_fields.items()
    return {str(field.validation_alias): name for name, field in fields if field.validation_alias}


# MERGED options: What shapes a run. An option is one field of Options.
#
# Its keyword in the library and its entry in the journal's header have the field's name. Its flag
# and its variable, where it has them, are that name as `--max-cost` and `LILITH_MAX_COST`.

SEARCH_TOOLS = ("web_search", "arxiv_search", "crossref_search")


@dataclass(frozen=True)
class Flag:
    """The option's flag. Without a metavar it is a switch, which turns the default over."""

    metavar: str | None
    help: str
    spellings: tuple[str, ...] = ()  # in place of the one that the field's name gives
    repeats: bool = False


VARIABLE = "variable"  # the environment and a `.env` can set it
KEPT = "kept"  # `-c` takes it from the run that it continues
INTERNAL = "internal"  # Lilith sets it, and it is no keyword


def _variable(name: str) -> str:
    return f"LILITH_{name.upper()}"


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


def _several(value: object) -> object:
    given = [value] if isinstance(value, str | Path) else value
    if isinstance(given, list | tuple) and "" in given:  # it would mean the current folder
        raise ValueError("a folder's name is empty")
    return given


Natural = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(gt=0, le=1)]
Effort = Literal["low", "medium", "high"]
Web = Literal["guarded", "open", "off"]
Style = Literal["off", "lite", "full", "ultra"]


class Options(Frozen):
    """The journal's header holds them, and a resume takes them from there."""

    model_config = ConfigDict(alias_generator=AliasGenerator(validation_alias=_variable))

    model: Annotated[
        str | None,
        Flag("MODEL", "provider:model, or a tier's name.", ("-m", "--model")),
        VARIABLE,
        KEPT,
    ] = None
    cheap_model: Annotated[str | None, VARIABLE] = None
    strong_model: Annotated[str | None, VARIABLE] = None
    extra_strong_model: Annotated[str | None, VARIABLE] = None
    vision_model: Annotated[str | None, VARIABLE] = None
    effort: Annotated[
        Effort | None, Lower, Flag("low|medium|high", "Reasoning effort."), VARIABLE, KEPT
    ] = None
    max_tokens: Annotated[Count | None, VARIABLE] = None

    max_cost: Annotated[Amount | None, Flag("USD", "Stop at this cost."), VARIABLE, KEPT] = None
    max_time: Annotated[Amount | None, Flag("SECONDS", "Stop after so long."), VARIABLE, KEPT] = (
        None
    )
    max_tool_calls: Annotated[Natural, Flag("N", "Stop after so many calls."), VARIABLE, KEPT] = 25
    warn_tool_calls: Annotated[Count, VARIABLE] = 15
    max_turns: Annotated[Count, VARIABLE] = 50
    dedup_threshold: Annotated[dict[str, Share], BeforeValidator(_thresholds), VARIABLE] = Field(
        default_factory=lambda: dict.fromkeys(SEARCH_TOOLS, 0.85)
    )

    compact_summarize: Annotated[bool, VARIABLE] = True
    compact_threshold: Annotated[Amount, VARIABLE] = 0.8
    compact_keep: Annotated[Natural, VARIABLE] = 4
    compact_cut_chars: Annotated[Natural, VARIABLE] = 500

    mode: Annotated[str, Lower, Flag("react|plan|team", "How to go about it.")] = "react"
    review_plan: Annotated[bool, Flag(None, "Have the plan approved before any write.")] = False
    planning_turns: Annotated[Count, VARIABLE] = 8
    execution_turns: Annotated[Count, VARIABLE] = 10
    verification_turns: Annotated[Natural, VARIABLE] = 4
    reflection_turns: Annotated[Count, VARIABLE] = 4
    votes: Annotated[int, Field(ge=1, le=32), Flag("N", "Take the commonest of N attempts.")] = 1
    vote_models: Annotated[
        tuple[str, ...],
        Commas,
        Field(max_length=32),
        Flag("A,B,C", "An attempt by each model. Where they differ, the strong model decides."),
    ] = ()
    critic: Annotated[bool, Flag(None, "Have a fresh context check the answer.")] = False
    check_citations: Annotated[bool, VARIABLE] = True
    strict: Annotated[bool, Flag(None, "Fail untraced figures, and judge each claim.")] = False

    docs: Annotated[
        tuple[Path, ...],
        BeforeValidator(_several),
        Flag("FOLDER", "Lend a folder, read-only; may be repeated.", repeats=True),
        KEPT,
    ] = ()
    builtin_tools: Annotated[
        tuple[str, ...] | None,
        Split,
        Flag("NAME,NAME", "Offer only these built-in tools.", ("--tools",)),
        KEPT,
    ] = None
    mcp_config: Annotated[Path | None, Flag("FILE", "Add the tools of MCP servers."), KEPT] = None
    confirm: Annotated[
        tuple[str, ...], Commas, Flag("NAME,NAME", "Hold these tools' calls for approval."), KEPT
    ] = ()
    web: Annotated[
        Web,
        Lower,
        Flag("guarded|open|off", "What a run that holds private text may send to the web."),
        VARIABLE,
        KEPT,
    ] = "guarded"
    web_cache: Annotated[
        Path | None, Flag("DIR", "Keep searches and pages here, and read them from here."), KEPT
    ] = None

    system_prompt: Annotated[str | None, KEPT] = None
    instructions: Annotated[str, Flag("TEXT", "Add to the system prompt."), KEPT] = ""
    as_of: Annotated[date | None, Flag("YYYY-MM-DD", "Research as of this date.")] = None
    caveman: Annotated[
        Style,
        BeforeValidator(_style),
        Flag("off|lite|full|ultra", "Terse replies.", ("--caveman", "--cavemen", "--caveman-mode")),
        VARIABLE,
    ] = "off"
    remember: Annotated[bool, Flag(None, "Keep facts and lessons from this run.")] = False
    memory: Annotated[
        bool, Flag(None, "Neither recall nor store anything.", ("--no-memory",)), VARIABLE
    ] = True

    short_answer: Annotated[bool, INTERNAL] = False
    withhold_leaks: Annotated[bool, INTERNAL] = False


def marked(mark: str) -> list[str]:
    return [name for name, field in Options.model_fields.items() if mark in field.metadata]


FLAGS = {
    name: mark
    for name, field in Options.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, Flag)
}
KEYWORDS = [name for name in Options.model_fields if name not in marked(INTERNAL)]
OPTION_VARIABLES = {_variable(name): name for name in marked(VARIABLE)}


def room_for(tool_calls: int) -> dict[str, Any]:
    """The turns and the warning that go with a number of calls, unless the user sets them."""
    return {
        "max_turns": max(50, 2 * tool_calls),
        "warn_tool_calls": max(15, tool_calls * 4 // 5 - 5),
    }
