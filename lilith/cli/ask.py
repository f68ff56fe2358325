"""The commands that run one question."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, note, read_settings


def ask(
    question: Annotated[
        str, typer.Argument(help="The question, or - to read it from standard input.")
    ],
    files: o.Files = None,
    model: o.Model = None,
    as_json: o.Json = False,
    go_on: o.Continue = False,
    thread: o.Thread = None,
    save: o.Save = None,
    no_stdin: Annotated[
        bool, typer.Option("--no-stdin", help="Leave standard input unread.")
    ] = False,
    effort: o.Effort = None,
    max_cost: o.MaxCost = None,
    max_time: o.MaxTime = None,
    as_of: o.AsOf = None,
    mode: o.Mode = None,
    review_plan: o.ReviewPlan = False,
    critic: o.Critic = False,
    votes: o.Votes = None,
    caveman: o.Caveman = None,
    builtin_tools: o.BuiltinTools = None,
    mcp_config: o.McpConfig = None,
    remember: o.Remember = False,
    no_memory: o.NoMemory = False,
) -> None:
    """Research a question, and print the answer."""
    flags = o.run_flags(locals())
    from lilith.api import entry, runs
    from lilith.api.setup import Question, Setup
    from lilith.cli.running import see_through
    from lilith.cli.stdin import read_stdin

    with expected_failures(as_json):
        settings = read_settings(**flags)
        parent = None
        if go_on and not thread:
            parent, thread = runs.last_conversation(settings.home)
        piped = (
            ""
            if no_stdin or question == "-" or not sys.stdin or sys.stdin.isatty()
            else read_stdin()
        )
        journal = runs.new_journal(settings.home / "runs")
        asked = Question(
            read_stdin() if question == "-" else question, files, piped, thread, parent, journal
        )
        see_through(partial(entry.start, asked), Setup(settings), journal, as_json, save)


def demo(as_json: o.Json = False) -> None:
    """Watch a whole run with a scripted model: no key, no network."""
    from lilith.api import demo, entry, runs
    from lilith.api.setup import Question, Setup
    from lilith.cli.running import see_through
    from lilith.core.scripted import ScriptedModel
    from lilith.settings import Options

    with expected_failures(as_json):
        settings = read_settings().model_copy(update={"options": Options(memory=False)})
        note(
            "The model in this demo is scripted. The loop, the tools and the quote check are real."
        )
        note(f"Question: {demo.QUESTION}", bold=True)
        journal = runs.new_journal(settings.home / "runs")
        asked = Question(demo.QUESTION, demo.FILES, journal=journal)
        see_through(
            partial(entry.start, asked),
            Setup(settings, ScriptedModel(demo.script)),
            journal,
            as_json,
        )


def resume(run: o.Run, as_json: o.Json = False, save: o.Save = None, model: o.Model = None) -> None:
    """Go on with an interrupted or failed run."""
    _go_on(run, as_json, save, model=model)


def approve(run: o.Run, as_json: o.Json = False, save: o.Save = None) -> None:
    """Approve the plan that a run waits with, and go on."""
    _go_on(run, as_json, save, approved=True)


def reject(
    run: o.Run,
    reason: Annotated[str, typer.Argument(help="What the planner should change.")],
    as_json: o.Json = False,
) -> None:
    """Send the waiting plan back with a reason."""
    _go_on(run, as_json, None, approved=False, reason=reason)


def _go_on(
    run: str,
    as_json: bool,
    save: Path | None,
    approved: bool | None = None,
    reason: str = "",
    model: str | None = None,
) -> None:
    from lilith.api import entry, runs
    from lilith.api.setup import Setup
    from lilith.cli.running import see_through
    from lilith.strategies.job import Decision

    with expected_failures(as_json):
        settings = read_settings()
        journal = runs.find(settings.home, run)
        decision = None if approved is None else Decision(approved, reason)
        see_through(
            partial(entry.resume, journal, decision=decision, model=model),
            Setup(settings),
            journal,
            as_json,
            save,
        )


def replay(run: o.Run, as_json: o.Json = False) -> None:
    """Run it again from its journal alone: no key, no network."""
    from lilith.api import entry, runs
    from lilith.api.setup import Setup
    from lilith.cli.running import see_through

    with expected_failures(as_json):
        settings = read_settings()
        journal = runs.find(settings.home, run)
        see_through(partial(entry.replay, journal), Setup(settings), journal, as_json)
