"""The arguments and flags that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


def _named_path(text: str) -> Path:
    if not text:  # as from an unset shell variable; it would mean the whole current folder
        raise BadParameter("the name is empty")
    return Path(text)


Run = Annotated[
    str, Argument(help="A run's id, a unique prefix of it, `last`, or a journal's path.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, also on failure.")]
Files = Annotated[
    list[Path] | None,
    Option(
        "-f",
        "--file",
        parser=_named_path,
        metavar="PATH",
        help="Attach a file or folder; may be repeated.",
    ),
]
Save = Annotated[
    Path | None,
    Option("--save", metavar="DIR", file_okay=False, help="Copy out the files that were made."),
]
Continue = Annotated[bool, Option("-c", "--continue", help="Continue the last conversation.")]
Thread = Annotated[
    str | None, Option("--thread", metavar="ID", help="Continue or begin this conversation.")
]

# Each of these is named after the field of Options that it sets.
Model = Annotated[
    str | None, Option("-m", "--model", metavar="MODEL", help="provider:model, or a tier's name.")
]
Effort = Annotated[
    str | None, Option("--effort", metavar="low|medium|high", help="Reasoning effort.")
]
MaxCost = Annotated[float | None, Option("--max-cost", metavar="USD", help="Stop at this cost.")]
MaxTime = Annotated[
    float | None, Option("--max-time", metavar="SECONDS", help="Stop after this long.")
]
AsOf = Annotated[
    str | None, Option("--as-of", metavar="YYYY-MM-DD", help="Research as of this date.")
]
Mode = Annotated[
    str | None, Option("--mode", metavar="react|plan|team", help="How to go about it.")
]
ReviewPlan = Annotated[
    bool, Option("--review-plan", help="Have the plan approved before anything is written.")
]
Critic = Annotated[bool, Option("--critic", help="Have a fresh context check the answer.")]
Votes = Annotated[
    int | None, Option("--votes", metavar="N", help="Take the commonest of N attempts.")
]
Caveman = Annotated[
    str | None,
    Option(
        "--caveman",
        "--cavemen",
        "--caveman-mode",
        metavar="off|lite|full|ultra",
        help="Terse replies.",
    ),
]
BuiltinTools = Annotated[
    str | None, Option("--tools", metavar="NAME,NAME", help="Offer only these built-in tools.")
]
McpConfig = Annotated[
    Path | None, Option("--mcp-config", metavar="FILE", help="Add the tools of these MCP servers.")
]
Remember = Annotated[bool, Option("--remember", help="Keep facts and lessons from this run.")]
NoMemory = Annotated[bool, Option("--no-memory", help="Neither recall nor store anything.")]


def run_flags(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that set an option of the run."""
    from lilith.settings import Options

    flags = {name: value for name, value in arguments.items() if name in Options.model_fields}
    return flags | {"memory": False} if arguments.get("no_memory") else flags
