"""The commands that use one part of Lilith without a question: tool, index and doctor."""

import json
import shutil
import sys
import textwrap
from typing import Annotated, Any

import typer

from lilith.cli import flags
from lilith.cli.terminal import (
    draw_progress,
    exit_on_error,
    note,
    one_line,
    print_json,
    print_result,
    read_settings,
    strip_controls,
)
from lilith.core.errors import UsageError

MAX_NAMED = 20  # of the entries that are left out for one reason

MARGIN = 4  # the mark, with the spaces around it
MARKS = {"fine": ("✓", "green"), "note": ("·", None), "problem": ("✗", "red")}


@flags.with_flags("docs", "as_of", "web_cache")
def tool(
    options: dict[str, Any],
    name: Annotated[str | None, typer.Argument(help="With none, the tools are listed.")] = None,
    arguments: Annotated[str, typer.Argument(help="A JSON object.")] = "{}",
    files: flags.Files = None,
    save: flags.Save = None,
) -> None:
    """Run one tool, and print what the model would get."""
    import asyncio

    from lilith.cli.running import show_alerts
    from lilith.core import lending
    from lilith.core.messages import ToolCall
    from lilith.run.single_tool import offered_tools, run_tool

    with exit_on_error():
        settings = read_settings(**options)
        settings = settings.with_options(docs=lending.check_folders(settings.options.docs))
        if name is None:
            for offered in offered_tools(settings):
                spec = offered.spec
                parameters = ", ".join(spec.parameters["properties"])
                print_result(f"{spec.name}({parameters})\n    {one_line(spec.description, 400)}")
            return
        result = asyncio.run(
            run_tool(settings, ToolCall(name, _parse(arguments)), files, save, show_alerts)
        )
    print_result(result.text)
    raise typer.Exit(int(result.is_error))


def index(
    folder: Annotated[str | None, typer.Argument(help="A folder to lend with --docs.")] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete its index instead; with no folder, every one.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Read a folder ahead of the first question."""
    import asyncio

    from lilith.core import lending
    from lilith.run.single_tool import clear_index, index_folder

    with exit_on_error(as_json):
        home = read_settings().home
        if clear:
            freed = clear_index(home, folder)
            if as_json:
                print_json({"freed_bytes": freed})
            else:
                print_result(f"Freed {freed / 1e6:,.1f} MB.")
            return
        if folder is None:
            raise UsageError("Name the folder to read: lilith index FOLDER.")
        try:
            report = asyncio.run(index_folder(home, folder, draw_progress))
        except KeyboardInterrupt:
            note("\nStopped. What was read is kept, and the same command goes on.")
            raise typer.Exit(130) from None
    reasons = report.problems | {path: f"it is {why}" for path, why in report.left_out.items()}
    if as_json:
        unreadable = [{"path": path, "reason": why} for path, why in sorted(reasons.items())]
        counts = {"files": report.files, "read": report.read}
        print_json({**counts, "unreadable": unreadable, "hidden": sorted(report.hidden)})
        return
    for path, why in report.problems.items():
        note(f"Not read in full: {path}: {why}.", fg="yellow")
    for line in lending.left_out_lines(report.left_out, MAX_NAMED):
        note(line, fg="yellow")
    if report.hidden:
        note(f"Hidden, and so not lent: {lending.first_paths(report.hidden, 3)}.", dim=True)
    if len(report.left_out) > MAX_NAMED:
        note("--json names them all.", dim=True)
    print_result(
        f"Files: {report.files:,}. Read now: {report.read:,}. Unreadable: {len(reasons):,}."
    )


def doctor(
    model: flags.Model = None,
    call: Annotated[
        bool, typer.Option("--call", help="Also make one small, paid call to the main model.")
    ] = False,
) -> None:
    """Check the models, keys, proxy, search, sandbox, extras and data folder."""
    from lilith.cli.checkup import examine

    problems = 0
    for title, findings in examine(model, call):
        typer.secho(title, bold=True)
        width = max(len(finding.name) for finding in findings)
        for finding in findings:
            mark, colour = MARKS[finding.state]
            text = _wrapped(
                strip_controls(f"{finding.name:{width}}  "), strip_controls(finding.text)
            )
            typer.echo(f"  {typer.style(mark, fg=colour)} {text}")
            problems += finding.state == "problem"
        print_result("")
    counted = {0: "No problem", 1: "1 problem"}.get(problems, f"{problems} problems")
    print_result(f"{counted} found.")
    raise typer.Exit(1 if problems else 0)


def _parse(arguments: str) -> dict[str, object]:
    """Parse a tool's arguments, or raise a UsageError if they are not a JSON object."""
    example = """Give a JSON object, such as '{"query": "kilns"}'."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The arguments are not JSON ({error}). {example}") from error
    if not isinstance(parsed, dict):
        raise UsageError(example)
    return parsed


def _wrapped(label: str, text: str) -> str:
    """Join a label and its text. At a terminal, wrap the text without breaking paths."""
    if not sys.stdout.isatty():
        return label + text
    room = max(20, shutil.get_terminal_size().columns - MARGIN - len(label))
    lines = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
    return label + f"\n{' ' * (MARGIN + len(label))}".join(lines)
