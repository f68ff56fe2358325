"""The `lilith` command. Commands import what they need when they run, so --help is quick."""

import io
import signal
import sys

import typer

from lilith.cli import ask, runs, tool

app = typer.Typer(
    help="Lilith, a research agent. With no command, it opens the interactive prompt.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (ask.ask, ask.demo, ask.resume, ask.approve, ask.reject, ask.replay, tool.tool):
    app.command()(command)
app.add_typer(runs.app, name="runs")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Ending the process politely is the same as Ctrl-C: the run can be resumed.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    app(_with_caveman_levels(sys.argv[1:]), prog_name="lilith")


def _with_caveman_levels(arguments: list[str]) -> list[str]:
    """In the earlier Lilith `--caveman` was a switch, so without a level it means full."""
    levels = ("off", "on", "lite", "full", "ultra")
    return [
        "--caveman=full"
        if word in ("--caveman", "--cavemen") and after.lower() not in levels
        else word
        for word, after in zip(arguments, [*arguments[1:], ""], strict=False)
    ]
