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

from lilith.cli import agent_commands, check, demo, gaia, memory, runs, table, utility_commands
from lilith.cli.terminal import interrupt, print_json_failure, print_result

HELP = ["-h", "--help"]


class _Commands(TyperGroup):
    """The group of all commands. With --json, it prints a wrong flag's error as JSON too."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:  # a wrong flag, which the parser goes on to report
            if "--json" in sys.argv:
                print_json_failure(error.format_message())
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
    agent_commands.ask,
    agent_commands.chat,
    check.check,
    table.table,
    demo.demo,
    agent_commands.resume,
    agent_commands.approve,
    agent_commands.reject,
    agent_commands.replay,
    utility_commands.index,
    runs.report,
    utility_commands.tool,
    utility_commands.doctor,
    agent_commands.web,
    agent_commands.mcp,
):
    app.command()(command)
app.add_typer(runs.app, name="runs")
app.add_typer(memory.app, name="memory")
app.add_typer(gaia.app, name="gaia")


def _names_no_command(arguments: list[str]) -> bool:
    """Return whether there is no argument, or the first is a flag other than --help."""
    if not arguments:
        return True
    return arguments[0].startswith("-") and arguments[0] not in HELP


def main() -> None:
    """Run the command in `sys.argv`, or open the chat if there is none."""
    atexit.register(gc.freeze)  # collecting an SDK's classes would delay the exit
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, interrupt)  # so that the run can be resumed
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        from importlib.metadata import version

        print_result(f"lilith {version('lilith-agent')}")
        return
    if _names_no_command(arguments):
        arguments.insert(0, "chat")
    if not {*HELP} & {*arguments}:
        from lilith.core.network import standard_variables

        os.environ.update(standard_variables())  # for libraries that read it themselves
    app(arguments, prog_name="lilith")
