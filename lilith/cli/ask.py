"""The commands that run one question."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, note, read_agent, read_settings

if TYPE_CHECKING:
    from lilith.core.approval import Answer


# MERGED ask: The commands that run one question.

Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write a briefing: .md, .docx or .html."),
]

Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ID,ID",
        help="Decide just these plans or calls. A run's second approval needs it.",
    ),
]


@o.with_flags()
def ask(
    question: Annotated[
        str, typer.Argument(help="The question, or - to read it from standard input.")
    ],
    options: dict[str, Any],
    files: o.Files = None,
    output: Output = None,
    force: o.Force = False,
    as_json: o.Json = False,
    go_on: o.Continue = False,
    thread: o.Thread = None,
    save: o.Save = None,
    no_stdin: Annotated[
        bool, typer.Option("--no-stdin", help="Leave standard input unread.")
    ] = False,
) -> None:
    """Research a question, and print the answer."""
    from lilith.cli.running import Delivery, read_stdin, see_through
    from lilith.report.output_file import NO_INPUTS
    from lilith.run import storage
    from lilith.run.configuration import settings_of
    from lilith.run.question import Question
    from lilith.run.storage import read_by_question

    with expected_failures(as_json):
        settings = read_settings()
        parent = None
        if go_on and not thread:
            parent, thread, kept = storage.last_conversation(settings)
            options = kept | options
        agent = read_agent(**options)
        is_piped = not no_stdin and question != "-" and sys.stdin and not sys.stdin.isatty()
        piped = read_stdin() if is_piped else ""
        text = read_stdin() if question == "-" else question
        journal = storage.new_journal(settings.home / "runs")
        asked = Question(text, files, thread, piped, parent=parent, journal=journal)
        inputs = read_by_question(asked, settings_of(agent)) if output else NO_INPUTS
        delivery = Delivery.checked(as_json, save, output, files or (), inputs, force=force)
        see_through(agent, lambda run: run.start(asked), journal, delivery)


def demo(output: Output = None, force: o.Force = False, as_json: o.Json = False) -> None:
    """Watch a whole run with a scripted model: no key, no network."""
    from dataclasses import replace

    from lilith.cli.running import Delivery, see_through
    from lilith.core.model import ScriptedModel
    from lilith.run import demo, storage
    from lilith.run.question import Question
    from lilith.settings import Options

    with expected_failures(as_json):
        delivery = Delivery.checked(as_json, None, output, [demo.FOLDER], force=force)
        options = Options(memory=False, docs=(demo.FOLDER,))
        plain = read_settings().model_copy(update={"options": options})
        note("The model in this demo is scripted. The loop, the tools and the audit are real.")
        note(f"Question: {demo.QUESTION}", bold=True)
        journal = storage.new_journal(plain.home / "runs")
        asked = Question(demo.QUESTION, journal=journal)
        agent = read_agent(model=ScriptedModel(demo.script))
        see_through(agent, lambda run: replace(run, settings=plain).start(asked), journal, delivery)


@o.with_flags("model", "max_tool_calls", "max_cost", "max_time")
def resume(
    run: o.Run,
    options: dict[str, Any],
    as_json: o.Json = False,
    save: o.Save = None,
    output: Output = None,
) -> None:
    """Go on with an interrupted or failed run, or past a limit with a larger one."""
    _go_on(run, None, as_json, save, output, options)


def approve(
    run: o.Run,
    only: Only = None,
    as_json: o.Json = False,
    save: o.Save = None,
    output: Output = None,
) -> None:
    """Approve the plan or the calls that a run waits with, and go on."""
    _go_on(run, _answer(True, "", only), as_json, save, output, {})


def reject(
    run: o.Run,
    reason: Annotated[str, typer.Argument(help="What the model should do instead.")],
    only: Only = None,
    as_json: o.Json = False,
) -> None:
    """Refuse the waiting plan or calls with a reason, and go on."""
    _go_on(run, _answer(False, reason, only), as_json, None, None, {})


def _answer(approved: bool, reason: str, only: list[str] | None) -> "Answer":
    """Return a decision with the ids of `--only`, which may be repeated or hold several."""
    from lilith.core.approval import Answer, Decision

    ids = " ".join(only).replace(",", " ").split() if only else None
    return Answer(Decision(approved, reason), ids)


def _go_on(
    name: str,
    answer: "Answer | None",
    as_json: bool,
    save: Path | None,
    output: Path | None,
    changes: dict[str, Any],
) -> None:
    from lilith.cli.running import Delivery, see_through
    from lilith.run import storage

    with expected_failures(as_json):
        delivery = Delivery.checked(as_json, save, output)
        journal = storage.find(read_settings().home, name)
        see_through(
            read_agent(), lambda run: run.resume(journal, answer, **changes), journal, delivery
        )


def replay(run: o.Run, as_json: o.Json = False) -> None:
    """Run it again from its journal alone: no key, no network."""
    from lilith.cli.running import Delivery, see_through
    from lilith.run import storage

    with expected_failures(as_json):
        journal = storage.find(read_settings().home, run)
        see_through(read_agent(), lambda run: run.replay(journal), journal, Delivery(as_json))


# MERGED chat: `lilith chat`.


@o.with_flags(but=("remember",))  # a chat remembers when it ends
def chat(
    options: dict[str, Any],
    files: o.Files = None,
    go_on: o.Continue = False,
    thread: o.Thread = None,
) -> None:
    """Open the interactive prompt. Budgets apply to each question."""
    from lilith.cli.chat import converse
    from lilith.run import storage

    with expected_failures():
        parent = None
        if go_on and not thread:
            parent, thread, kept = storage.last_conversation(read_settings())
            options = kept | options
        converse(read_agent(**options), thread, parent, files or [])
