"""`lilith tool`."""

import json
import sys
from typing import Annotated, Any

import typer

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, note, one_line, out, out_json, read_settings
from lilith.core.errors import UsageError

# MERGED tool: `lilith tool`.


@o.with_flags("docs", "as_of", "web_cache")
def tool(
    options: dict[str, Any],
    name: Annotated[str | None, typer.Argument(help="With none, the tools are listed.")] = None,
    arguments: Annotated[str, typer.Argument(help="A JSON object.")] = "{}",
    files: o.Files = None,
    save: o.Save = None,
) -> None:
    """Run one tool, and print what the model would get."""
    import asyncio

    from lilith.cli.running import alerts
    from lilith.core import lending
    from lilith.core.messages import ToolCall
    from lilith.run.single_tool import offered_tools, run_tool

    with expected_failures():
        settings = read_settings(**options)
        settings = settings.with_options(docs=lending.checked(settings.options.docs))
        if name is None:
            for spec in (offered.spec for offered in offered_tools(settings)):
                parameters = ", ".join(spec.parameters["properties"])
                out(f"{spec.name}({parameters})\n    {one_line(spec.description, 400)}")
            return
        result = asyncio.run(
            run_tool(settings, ToolCall(name, _parse(arguments)), files, save, alerts)
        )
    out(result.text)
    raise typer.Exit(int(result.is_error))


def _parse(arguments: str) -> dict[str, object]:
    example = """Give a JSON object, such as '{"query": "kilns"}'."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The arguments are not JSON ({error}). {example}") from error
    if not isinstance(parsed, dict):
        raise UsageError(example)
    return parsed


# MERGED index: `lilith index`.

MAX_NAMED = 20  # of the entries that are left out for one reason


def index(
    folder: Annotated[str | None, typer.Argument(help="A folder to lend with --docs.")] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete its index instead; with no folder, every one.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Read a folder ahead of the first question."""
    import asyncio

    from lilith.core import lending
    from lilith.run.single_tool import clear_index, index_folder

    with expected_failures(as_json):
        home = read_settings().home
        if clear:
            freed = clear_index(home, folder)
            out_json({"freed_bytes": freed}) if as_json else out(f"Freed {freed / 1e6:,.1f} MB.")
            return
        if folder is None:
            raise UsageError("Name the folder to read: lilith index FOLDER.")
        try:
            report = asyncio.run(index_folder(home, folder, _draw))
        except KeyboardInterrupt:
            note("\nStopped. What was read is kept, and the same command goes on.")
            raise typer.Exit(130) from None
    reasons = report.problems | {path: f"it is {why}" for path, why in report.left_out.items()}
    if as_json:
        unreadable = [{"path": path, "reason": why} for path, why in sorted(reasons.items())]
        counts = {"files": report.files, "read": report.read}
        out_json({**counts, "unreadable": unreadable, "hidden": sorted(report.hidden)})
        return
    for path, why in report.problems.items():
        note(f"Not read in full: {path}: {why}.", fg="yellow")
    for line in lending.summary(report.left_out, MAX_NAMED):
        note(line, fg="yellow")
    if report.hidden:
        note(f"Hidden, and so not lent: {lending.some(report.hidden, 3)}.", dim=True)
    if len(report.left_out) > MAX_NAMED:
        note("--json names them all.", dim=True)
    out(f"Files: {report.files:,}. Read now: {report.read:,}. Unreadable: {len(reasons):,}.")


def _draw(line: str) -> None:
    """Redraw the terminal's last line. An empty one wipes it."""
    if sys.stderr.isatty():
        typer.echo(f"\r{one_line(line, 79)}\x1b[K", err=True, nl=False)
