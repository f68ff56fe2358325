"""The `lilith memory` commands, and the functions that they share with the chat's `/memory`."""

from typing import TYPE_CHECKING, Annotated

import typer

from lilith.cli import flags
from lilith.cli.terminal import (
    exit_on_error,
    note,
    print_json,
    print_result,
    read_settings,
    strip_controls,
)
from lilith.core.usage import dollars

if TYPE_CHECKING:
    from lilith.memory.store import Memory
    from lilith.run.memory import Learnt
    from lilith.settings import Settings


app = typer.Typer(
    help="List, add and forget what Lilith remembers.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("list")
def list_command(as_json: flags.Json = False) -> None:
    """List facts and episodes, the newest first."""
    with exit_on_error():
        list_entries(read_settings(), as_json)


@app.command()
def add(text: Annotated[list[str], typer.Argument(help="The fact, as one sentence.")]) -> None:
    """Store a fact."""
    with exit_on_error():
        add_fact(read_settings(), " ".join(text))


@app.command()
def forget(
    prefix: Annotated[str, typer.Argument(metavar="ID", help="An id, or a unique prefix of one.")],
) -> None:
    """Delete a fact or an episode."""
    with exit_on_error():
        forget_entry(read_settings(), prefix)


@app.command()
def reflect() -> None:
    """Extract facts and episodes from the conversations that still wait for it."""
    import asyncio

    from lilith.run import memory as remembering

    with exit_on_error():
        learnt = asyncio.run(remembering.reflect(read_settings()))
    show_learnt(learnt)
    raise typer.Exit(1 if learnt.errors else 0)


def list_entries(settings: "Settings", as_json: bool = False) -> None:
    """Print all facts, and then all episodes."""
    from dataclasses import asdict

    memory = _memory(settings)
    entries = [*memory.recent("fact"), *memory.recent("episode")]
    if as_json:
        print_json([asdict(entry) for entry in entries])
    elif entries:
        print_result(strip_controls("\n".join(f"{entry.id}  {entry}" for entry in entries)))
    else:
        note("The memory is empty.", dim=True)


def add_fact(settings: "Settings", text: str) -> None:
    """Store a fact, and print it with its id."""
    from lilith.memory import extraction

    fact = extraction.add_fact(_memory(settings), text)
    print_result(f"{fact.id}  {fact}")


def forget_entry(settings: "Settings", prefix: str) -> None:
    """Delete the fact or episode whose id starts with `prefix`."""
    note(f"Forgot {_memory(settings).forget(prefix).id}.")


def show_learnt(learnt: "Learnt") -> None:
    """Print the new memories, any errors, and what extracting them cost."""
    from lilith.run.memory import UNFINISHED

    for entry in learnt.added:
        note(f"+ {entry.id}  {entry}", fg="green")
    if learnt.errors:
        note(UNFINISHED.format(" ".join(learnt.errors)), fg="yellow")
    note(f"{len(learnt.added)} new in memory · {dollars(learnt.cost_usd)}", dim=True)


def _memory(settings: "Settings") -> "Memory":
    from lilith.memory.store import Memory, own_memory

    return Memory(own_memory(settings.home))
