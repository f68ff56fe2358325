"""What every command needs: printing, exiting on an error, and loading the settings."""

import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from lilith.core.errors import LilithError, UsageError

if TYPE_CHECKING:
    from lilith.run.lifecycle import Run
    from lilith.settings import Settings


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ALERT_PREFIXES = {"warning": "Warning: ", "injection": "Warning: the model reports "}
_shown_at_start: set[str] = set()  # warnings about the settings, which each run repeats


def interrupt(*_: object) -> None:
    """Act as Ctrl-C does, even in a shell's background job, which ignores that signal."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        raise KeyboardInterrupt
    signal.raise_signal(signal.SIGINT)


def strip_controls(text: str) -> str:
    """Remove control characters, with which a page or a model could steer the terminal."""
    return _CONTROL.sub("", text)


def one_line(text: str, width: int) -> str:
    """Return the text on one line of at most `width` characters, without controls."""
    text = " ".join(strip_controls(text[: 20 * width]).split())
    if len(text) <= width:
        return text
    return f"{text[: width - 1]}…"


def print_result(text: str) -> None:
    """Print on standard output: unchanged for a program, without controls for a terminal."""
    if sys.stdout.isatty():
        text = strip_controls(text)
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


def print_json(value: object) -> None:
    print_result(json.dumps(value, indent=2))


def print_json_failure(error: str) -> None:
    """Print the object of `--json` for a failure that came before any run began."""
    usage = {"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0}
    no_run = {"run_id": None, "journal": None, "usage": usage, "cost_usd": 0.0}
    empty: dict[str, object] = {name: [] for name in ("citations", "audit", "pending", "files")}
    empty |= {"waiting": [], "votes": {}, "warnings": []}
    print_json({"answer": "", "status": "failed", "error": error, **no_run, **empty})


def note(text: str, **style: Any) -> None:
    """Print a message that is not the result, on standard error."""
    typer.secho(strip_controls(text), err=True, **style)


def draw_progress(line: str) -> None:
    """Redraw the terminal's last line. An empty one wipes it."""
    if sys.stderr.isatty():
        typer.echo(f"\r{one_line(line, 79)}\x1b[K", err=True, nl=False)


def alert_text(kind: str, text: str) -> str | None:
    """Return the line for a warning or injection event. None for others, or if already shown."""
    if kind not in _ALERT_PREFIXES:
        return None
    line = _ALERT_PREFIXES[kind] + text
    return None if line in _shown_at_start else line


def warn(text: str) -> None:
    """Print a warning on standard error."""
    note(f"Warning: {text}", fg="yellow")


@contextmanager
def exit_on_error(as_json: bool = False) -> Iterator[None]:
    """Turn Lilith's own errors into one message and an exit code."""
    try:
        yield
    except LilithError as error:
        note(f"Error: {error}", fg="red")
        if as_json:
            print_json_failure(str(error))
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None


def read_settings(**flags: Any) -> "Settings":
    """Load the settings with the current folder's `.env`, show their warnings and open the log."""
    from lilith.settings import load_settings

    settings = load_settings(env_file(), **flags)
    _warn_and_open_log(settings)
    return settings


def prepare_run(**keywords: Any) -> "Run":
    """Return a Run for an agent with these keywords, loading the settings once.

    Raises a UsageError if the options cannot go together.
    """
    from lilith.agent import Agent
    from lilith.run.configuration import settings_of, with_implied_options
    from lilith.run.lifecycle import Run

    agent = Agent(env_file=env_file(), **keywords)
    settings = settings_of(agent)
    _warn_and_open_log(settings)
    with_implied_options(settings, agent)
    return Run(agent, settings)


def env_file() -> str | None:
    """Return the current folder's `.env`, if it has one."""
    return ".env" if Path(".env").is_file() else None


def _warn_and_open_log(settings: "Settings") -> None:
    from lilith.run.storage import open_log_file

    for warning in settings.warnings:
        if text := alert_text("warning", warning):
            note(text, fg="yellow")
            _shown_at_start.add(text)
    open_log_file(settings)
