"""The options of a run: one field of `Options` for each, with its flag and its variable.

An option's keyword in the library and its entry in the journal's header have the field's name.
Its flag and its variable, where it has them, spell that name as `--max-cost` and `LILITH_MAX_COST`.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from pydantic import AliasGenerator, BaseModel, BeforeValidator, ConfigDict, Field

SEARCH_TOOLS = ("web_search", "arxiv_search", "crossref_search")
DEDUP_THRESHOLD = 0.85

# Marks that a field of Options may carry in its annotation.
VARIABLE = "variable"  # the environment and a `.env` can set it
KEPT = "kept"  # `-c` takes it from the run that it continues
INTERNAL = "internal"  # Lilith sets it, and it is no keyword


@dataclass(frozen=True)
class Flag:
    """An option's command-line flag. With no metavar it is a switch, which inverts the default."""

    metavar: str | None
    help: str
    spellings: tuple[str, ...] = ()  # in place of the one that the field's name gives
    repeats: bool = False


class FrozenModel(BaseModel):
    """An immutable pydantic model that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)


# Parsers for values that arrive as text, from a flag or a variable.


def _lower(value: object) -> object:
    if isinstance(value, str):
        return value.strip().lower()
    return value


def _split_words(value: object) -> object:
    """Split text into lower-case words at commas, semicolons and spaces."""
    if isinstance(value, str):
        return value.replace(";", ",").replace(",", " ").lower().split()
    return value


def _split_items(value: object) -> object:
    """Split text at commas and semicolons, keeping each item's letter case."""
    if isinstance(value, str):
        return _items(value)
    return value


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.replace(";", ",").split(",") if item.strip()]


def _parse_thresholds(value: object) -> object:
    """Return a threshold for each search tool, from one number or from `tool=number` pairs."""
    if isinstance(value, str) and "=" in value:
        pairs = (item.partition("=") for item in _items(value))
        value = {name.strip(): number.strip() for name, _, number in pairs}
    if isinstance(value, dict):
        return dict.fromkeys(SEARCH_TOOLS, DEDUP_THRESHOLD) | value
    return dict.fromkeys(SEARCH_TOOLS, value)


def _parse_style(value: object) -> object:
    """Return the name of a caveman style, reading yes as `full` and no as `off`."""
    word = str(value).strip().lower()
    if word in ("on", "true", "yes", "1"):
        return "full"
    if word in ("false", "no", "0"):
        return "off"
    return word


def _parse_folders(value: object) -> object:
    """Wrap a single folder in a list. Refuse an empty name, which would mean the current folder."""
    if isinstance(value, str | Path):
        value = [value]
    if isinstance(value, list | tuple) and "" in value:
        raise ValueError("a folder's name is empty")
    return value


def _variable_name(option: str) -> str:
    return f"LILITH_{option.upper()}"


Lower = BeforeValidator(_lower)
Split = BeforeValidator(_split_words)
Commas = BeforeValidator(_split_items)
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]
Effort = Literal["low", "medium", "high"]
Web = Literal["guarded", "open", "off"]
Style = Literal["off", "lite", "full", "ultra"]


class Options(FrozenModel):
    """The choices that shape one run. They are stored in its journal, and a resume reuses them."""

    model_config = ConfigDict(alias_generator=AliasGenerator(validation_alias=_variable_name))

    model: Annotated[
        str | None,
        Flag("MODEL", "provider:model, or a tier's name.", ("-m", "--model")),
        VARIABLE,
        KEPT,
    ] = None
    """The main model. Unset, it comes from the first provider that has a key."""
    cheap_model: Annotated[str | None, VARIABLE] = None
    """The model for side jobs, such as summaries and memory extraction."""
    strong_model: Annotated[str | None, VARIABLE] = None
    """The model of the `strong` tier, which also decides between voters that differ."""
    extra_strong_model: Annotated[str | None, VARIABLE] = None
    """The model of the `extra-strong` tier."""
    vision_model: Annotated[str | None, VARIABLE] = None
    """The model that answers questions about pictures."""
    effort: Annotated[
        Effort | None, Lower, Flag("low|medium|high", "Reasoning effort."), VARIABLE, KEPT
    ] = None
    """How much the model reasons before it replies."""
    max_tokens: Annotated[Count | None, VARIABLE] = None
    """The most tokens in one reply."""

    max_cost: Annotated[Amount | None, Flag("USD", "Stop at this cost."), VARIABLE, KEPT] = None
    """The most dollars that the whole run may spend."""
    max_time: Annotated[Amount | None, Flag("SECONDS", "Stop after so long."), VARIABLE, KEPT] = (
        None
    )
    """The most seconds that the whole run may take."""
    max_tool_calls: Annotated[Natural, Flag("N", "Stop after so many calls."), VARIABLE, KEPT] = 25
    """The most tool calls that one agent may make."""
    warn_tool_calls: Annotated[Count, VARIABLE] = 15
    """The number of calls after which the model is warned. Unset, it grows with the budget."""
    max_turns: Annotated[Count, VARIABLE] = 50
    """The most model turns that one agent may take. Unset, it grows with the budget."""
    dedup_threshold: Annotated[dict[str, Share], BeforeValidator(_parse_thresholds), VARIABLE] = (
        Field(default_factory=lambda: dict.fromkeys(SEARCH_TOOLS, DEDUP_THRESHOLD))
    )
    """For each search tool, the similarity at which a query counts as a repeat."""

    compact_summarize: Annotated[bool, VARIABLE] = True
    """Whether compaction summarises old tool results. If not, it only cuts them."""
    compact_threshold: Annotated[Amount, VARIABLE] = 0.8
    """When to compact the history: a share of the context window, or a number of tokens."""
    compact_keep: Annotated[Natural, VARIABLE] = 4
    """How many recent tool results compaction leaves whole."""
    compact_cut_chars: Annotated[Natural, VARIABLE] = 500
    """How many characters are left of a result that compaction cuts."""

    mode: Annotated[str, Lower, Flag("react|plan|team", "How to go about it.")] = "react"
    """The strategy: one tool loop (`react`), a plan and its steps, or a lead with a team."""
    review_plan: Annotated[bool, Flag(None, "Have the plan approved before any write.")] = False
    """Whether the plan waits for the user's approval. It implies plan mode."""
    planning_turns: Annotated[Count, VARIABLE] = 8
    """The most turns for writing a plan."""
    execution_turns: Annotated[Count, VARIABLE] = 10
    """The most turns for each step of a plan."""
    verification_turns: Annotated[Natural, VARIABLE] = 4
    """The most turns for verifying a plan's work. 0 skips verification."""
    reflection_turns: Annotated[Count, VARIABLE] = 4
    """The most turns for planning again."""
    votes: Annotated[int, Field(ge=1, le=32), Flag("N", "Take the commonest of N attempts.")] = 1
    """The number of independent attempts, of which the commonest answer wins."""
    vote_models: Annotated[
        tuple[str, ...],
        Commas,
        Field(max_length=32),
        Flag("A,B,C", "An attempt by each model. Where they differ, the strong model decides."),
    ] = ()
    """The models that make the attempts of a vote."""
    critic: Annotated[bool, Flag(None, "Have a fresh context check the answer.")] = False
    """Whether a model with a fresh context checks the answer."""
    check_citations: Annotated[bool, VARIABLE] = True
    """Whether the audit can fail an answer."""
    strict: Annotated[bool, Flag(None, "Fail untraced figures, and judge each claim.")] = False
    """Whether the audit also fails figures with no source, and has a model judge each claim."""

    docs: Annotated[
        tuple[Path, ...],
        BeforeValidator(_parse_folders),
        Flag("FOLDER", "Lend a folder, read-only; may be repeated.", repeats=True),
        KEPT,
    ] = ()
    """The folders that are lent to the run, which it can read and search but not change."""
    builtin_tools: Annotated[
        tuple[str, ...] | None,
        Split,
        Flag("NAME,NAME", "Offer only these built-in tools.", ("--tools",)),
        KEPT,
    ] = None
    """The names of the built-in tools to offer. None offers the default set."""
    mcp_config: Annotated[Path | None, Flag("FILE", "Add the tools of MCP servers."), KEPT] = None
    """A file that lists MCP servers, whose tools are offered too."""
    confirm: Annotated[
        tuple[str, ...], Commas, Flag("NAME,NAME", "Hold these tools' calls for approval."), KEPT
    ] = ()
    """The names of the tools whose calls wait for the user's approval."""
    web: Annotated[
        Web,
        Lower,
        Flag("guarded|open|off", "What a run that holds private text may send to the web."),
        VARIABLE,
        KEPT,
    ] = "guarded"
    """What a run that holds private text may send to the web."""
    web_cache: Annotated[
        Path | None, Flag("DIR", "Keep searches and pages here, and read them from here."), KEPT
    ] = None
    """A folder in which searches and pages are stored, and from which they are reused."""

    system_prompt: Annotated[str | None, KEPT] = None
    """A system prompt to use in place of the research prompt."""
    instructions: Annotated[str, Flag("TEXT", "Add to the system prompt."), KEPT] = ""
    """Text to add to the system prompt."""
    as_of: Annotated[date | None, Flag("YYYY-MM-DD", "Research as of this date.")] = None
    """The date to answer as of. The model is told that later events do not count."""
    caveman: Annotated[
        Style,
        BeforeValidator(_parse_style),
        Flag("off|lite|full|ultra", "Terse replies."),
        VARIABLE,
    ] = "off"
    """How terse the replies are."""
    remember: Annotated[bool, Flag(None, "Keep facts and lessons from this run.")] = False
    """Whether facts and lessons from this run are stored in memory."""
    memory: Annotated[
        bool, Flag(None, "Neither recall nor store anything.", ("--no-memory",)), VARIABLE
    ] = True
    """Whether the run uses memory at all, to recall or to store."""

    short_answer: Annotated[bool, INTERNAL] = False
    """Whether the reply must end in a `FINAL ANSWER:` line, as votes and batches need."""
    columns: Annotated[tuple[str, ...], INTERNAL] = ()
    """The columns of a table, if the run fills in one row from its one attachment."""
    revises_document: Annotated[bool, INTERNAL] = False
    """Whether a follow-up's answer is written to a file, and so must be the whole document."""
    withhold_leaks: Annotated[bool, INTERNAL] = False
    """Whether tool results that leak a benchmark's answers are withheld from the model."""


class OptionKeywords(TypedDict, total=False):
    """The options as keyword arguments, for type checkers. None means that one is not given.

    `model`, `memory`, `max_cost` and `max_time` are left to subclasses,
    because an agent and a batch give them different types or meanings.
    """

    cheap_model: str | None
    strong_model: str | None
    extra_strong_model: str | None
    vision_model: str | None
    effort: Effort | None
    max_tokens: int | None
    max_tool_calls: int | None
    warn_tool_calls: int | None
    max_turns: int | None
    dedup_threshold: float | Mapping[str, float] | str | None
    compact_summarize: bool | None
    compact_threshold: float | None
    compact_keep: int | None
    compact_cut_chars: int | None
    mode: Literal["react", "plan", "team"] | None
    review_plan: bool | None
    planning_turns: int | None
    execution_turns: int | None
    verification_turns: int | None
    reflection_turns: int | None
    votes: int | None
    vote_models: Iterable[str] | None
    critic: bool | None
    check_citations: bool | None
    strict: bool | None
    docs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
    builtin_tools: Iterable[str] | None
    mcp_config: str | os.PathLike[str] | None
    confirm: Iterable[str] | None
    web: Web | None
    web_cache: str | os.PathLike[str] | None
    system_prompt: str | None
    instructions: str | None
    as_of: date | str | None
    caveman: Style | bool | None
    remember: bool | None


def options_marked(mark: str) -> list[str]:
    """Return the names of the options that carry a mark: VARIABLE, KEPT or INTERNAL."""
    return [name for name, field in Options.model_fields.items() if mark in field.metadata]


def room_for(tool_calls: int) -> dict[str, Any]:
    """Return the defaults of `max_turns` and `warn_tool_calls` for a budget of tool calls."""
    return {
        "max_turns": max(50, 2 * tool_calls),
        "warn_tool_calls": max(15, tool_calls * 4 // 5 - 5),
    }


def _flags() -> dict[str, Flag]:
    flags = {}
    for name, field in Options.model_fields.items():
        for mark in field.metadata:
            if isinstance(mark, Flag):
                flags[name] = mark
    return flags


FLAGS = _flags()  # by the option's name
KEYWORDS = [name for name in Options.model_fields if name not in options_marked(INTERNAL)]
OPTION_VARIABLES = {_variable_name(name): name for name in options_marked(VARIABLE)}
