"""The `lilith` command. Commands import what they need when they run, so --help is quick."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from lilith.cli import ask, doctor, gaia, memory, runs, serve, tool
from lilith.cli.terminal import out, out_json_failure

HELP = ["-h", "--help"]


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:  # a wrong flag, which the parser goes on to report
            if "--json" in sys.argv:
                out_json_failure(error.format_message())
            raise


app = typer.Typer(
    cls=_Commands,
    help="Lilith, a research agent. With no command, it opens the interactive prompt.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": HELP},
)
for command in (
    *(ask.ask, ask.chat, ask.demo, ask.resume, ask.approve, ask.reject, ask.replay),
    *(tool.index, runs.report, tool.tool, doctor.doctor, serve.web, serve.mcp),
):
    app.command()(command)
app.add_typer(runs.app, name="runs")
app.add_typer(memory.app, name="memory")
app.add_typer(gaia.app, name="gaia")


def main() -> None:
    atexit.register(gc.freeze)  # collecting an SDK's classes would delay the exit
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Ending the process politely is the same as Ctrl-C: the run can be resumed.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    arguments = _with_caveman_levels(sys.argv[1:])
    if arguments == ["--version"]:
        from importlib.metadata import version

        out(f"lilith {version('lilith-agent')}")
        return
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in HELP):
        arguments.insert(0, "chat")
    if not {*HELP} & {*arguments}:
        from lilith.core.network import standard_variables

        os.environ.update(standard_variables())  # for libraries that read it themselves
    app(arguments, prog_name="lilith")


def _with_caveman_levels(arguments: list[str]) -> list[str]:
    """In the earlier Lilith `--caveman` was a switch, so without a level it means full."""
    levels = ("off", "on", "lite", "full", "ultra")
    return [
        "--caveman=full"
        if word in ("--caveman", "--cavemen") and after.lower() not in levels
        else word
        for word, after in zip(arguments, [*arguments[1:], ""], strict=False)
    ]
