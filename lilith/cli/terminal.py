"""Printing, and the frame in which every command runs."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from lilith.core.errors import LilithError, UsageError

if TYPE_CHECKING:
    from lilith.agent import Agent
    from lilith.settings import Settings

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_shown_at_start: set[str] = set()  # warnings about the settings, which each run repeats


def harmless(text: str) -> str:
    """Without the characters by which a page or a model could steer the terminal."""
    return _CONTROL.sub("", text)


def one_line(text: str, width: int) -> str:
    text = " ".join(harmless(text[: 20 * width]).split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


def out(text: str) -> None:
    """The result, on standard output."""
    sys.stdout.write(f"{harmless(text) if sys.stdout.isatty() else text}\n")
    sys.stdout.flush()


def out_json(value: object) -> None:
    out(json.dumps(value, indent=2))


def out_json_failure(error: str) -> None:
    """The object of `--json`, where no run began."""
    usage = {"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0}
    no_run = {"run_id": None, "journal": None, "usage": usage, "cost_usd": 0.0}
    empty: dict[str, object] = {name: [] for name in ("citations", "audit", "pending", "files")}
    empty |= {"waiting": [], "votes": {}, "warnings": []}
    out_json({"answer": "", "status": "failed", "error": error, **no_run, **empty})


def note(text: str, **style: Any) -> None:
    """Anything else, on standard error."""
    typer.secho(harmless(text), err=True, **style)


def alert(kind: str, text: str) -> str | None:
    """What to show of an event that the user must see, unless it has been shown."""
    start = {"warning": "Warning: ", "injection": "Warning: the model reports "}.get(kind)
    return None if start is None or start + text in _shown_at_start else start + text


@contextmanager
def expected_failures(as_json: bool = False) -> Iterator[None]:
    """Turn Lilith's own errors into one message and an exit code."""
    try:
        yield
    except LilithError as error:
        note(f"Error: {error}", fg="red")
        if as_json:
            out_json_failure(str(error))
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None


def read_settings(**flags: Any) -> "Settings":
    """The settings, with the current folder's `.env`. Also opens the log file."""
    from lilith.run.storage import open_log_file
    from lilith.settings import load_settings

    settings = load_settings(_env_file(), **flags)
    for text in filter(None, (alert("warning", warning) for warning in settings.warnings)):
        note(text, fg="yellow")
        _shown_at_start.add(text)
    open_log_file(settings)
    return settings


def read_agent(**keywords: Any) -> "Agent":
    """A command's agent, which reads the current folder's `.env`. Wrong options are raised here."""
    from lilith.agent import Agent
    from lilith.run.configuration import settings_of, with_implied_options

    read_settings()
    agent = Agent(env_file=_env_file(), **keywords)
    with_implied_options(settings_of(agent), agent)
    return agent


def _env_file() -> str | None:
    return ".env" if Path(".env").is_file() else None
