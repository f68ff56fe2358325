"""The commands that run the agent: ask, chat, resume, approve, reject, replay, web, mcp."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lilith.cli import flags
from lilith.cli.terminal import exit_on_error, note, prepare_run, read_settings
from lilith.core.errors import require

if TYPE_CHECKING:
    from lilith.core.approval import Answer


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


@flags.with_flags()
def ask(
    question: Annotated[
        str, typer.Argument(help="The question, or - to read it from standard input.")
    ],
    options: dict[str, Any],
    files: flags.Files = None,
    output: Output = None,
    template: flags.Template = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    go_on: flags.Continue = False,
    thread: flags.Thread = None,
    save: flags.Save = None,
    no_stdin: Annotated[
        bool, typer.Option("--no-stdin", help="Leave standard input unread.")
    ] = False,
) -> None:
    """Research a question, and print the answer."""
    from dataclasses import replace

    from lilith.cli.running import Delivery, read_stdin, run_and_exit
    from lilith.report.output_file import NO_INPUTS
    from lilith.run import storage
    from lilith.run.question import Question
    from lilith.run.storage import read_by_question

    with exit_on_error(as_json):
        parent = None
        if go_on and not thread:
            parent, thread, kept = storage.last_conversation(read_settings())
            options = kept | options
        run = prepare_run(**options)
        if output and (parent or thread):
            revising = run.settings.options.model_copy(update={"revises_document": True})
            run = replace(run, settings=run.settings.model_copy(update={"options": revising}))
        is_piped = not no_stdin and question != "-" and sys.stdin and not sys.stdin.isatty()
        piped = read_stdin() if is_piped else ""
        text = read_stdin() if question == "-" else question
        journal = storage.new_journal(run.settings.home / "runs")
        asked = Question(text, files, thread, piped, parent=parent, journal=journal)
        inputs = read_by_question(asked, run.settings) if output else NO_INPUTS
        delivery = Delivery.checked(
            as_json, save, output, files or (), inputs, force=force, template=template
        )
        run_and_exit(run, lambda run: run.start(asked), journal, delivery)


@flags.with_flags("model", "max_tool_calls", "max_cost", "max_time")
def resume(
    run: flags.RunName,
    options: dict[str, Any],
    as_json: flags.Json = False,
    save: flags.Save = None,
    output: Output = None,
    template: flags.Template = None,
) -> None:
    """Go on with an interrupted or failed run, or past a limit with a larger one."""
    _resume_run(run, None, as_json, save, output, options, template)


def approve(
    run: flags.RunName,
    only: Only = None,
    as_json: flags.Json = False,
    save: flags.Save = None,
    output: Output = None,
    template: flags.Template = None,
) -> None:
    """Approve the plan or the calls that a run waits with, and go on."""
    _resume_run(run, _answer(True, "", only), as_json, save, output, {}, template)


def reject(
    run: flags.RunName,
    reason: Annotated[str, typer.Argument(help="What the model should do instead.")],
    only: Only = None,
    as_json: flags.Json = False,
) -> None:
    """Refuse the waiting plan or calls with a reason, and go on."""
    _resume_run(run, _answer(False, reason, only), as_json, None, None, {})


def replay(run: flags.RunName, as_json: flags.Json = False) -> None:
    """Run it again from its journal alone: no key, no network."""
    from lilith.cli.running import Delivery, run_and_exit
    from lilith.run import storage

    with exit_on_error(as_json):
        prepared = prepare_run()
        journal = storage.find(prepared.settings.home, run)
        run_and_exit(prepared, lambda run: run.replay(journal), journal, Delivery(as_json))


@flags.with_flags(without=("remember",))  # a chat remembers when it ends
def chat(
    options: dict[str, Any],
    files: flags.Files = None,
    go_on: flags.Continue = False,
    thread: flags.Thread = None,
) -> None:
    """Open the interactive prompt. Budgets apply to each question."""
    from lilith.cli.chat import run_chat
    from lilith.run import storage

    with exit_on_error():
        parent = None
        if go_on and not thread:
            parent, thread, kept = storage.last_conversation(read_settings())
            options = kept | options
        run_chat(prepare_run(**options), thread, parent, files or [])


@flags.with_flags()
def web(
    options: dict[str, Any],
    host: Annotated[
        str, typer.Option(help="The address. Any but loopback needs LILITH_WEB_PASSWORD.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
) -> None:
    """Chat in a browser."""
    with exit_on_error(), suppress(KeyboardInterrupt):
        require("web", "`lilith web`")
        from lilith.providers.registry import Models
        from lilith.servers.web.app import listen, make_app, serve

        run = prepare_run(**options)
        with listen(run.settings, host, port) as listener:
            name = Models(run.settings).main().name
            app = make_app(run.agent, run.settings)
            url_host = f"[{host}]" if ":" in host else host
            address = f"{url_host}:{listener.getsockname()[1]}"
            note(f"Lilith, on {name}, is at http://{address}/ (Ctrl-C ends it)")
            serve(app, listener)


@flags.with_flags(without=("review_plan", "confirm"))
def mcp(
    options: dict[str, Any],
) -> None:
    """Serve research to an MCP client, over standard input and output."""
    with exit_on_error():
        require("mcp", "`lilith mcp`")
        agent = prepare_run(**options).agent
    from lilith.servers.mcp import make_server

    # The SDK's read of standard input cannot be cancelled. A killed run can be resumed too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    make_server(agent).run()


def _answer(approved: bool, reason: str, only: list[str] | None) -> "Answer":
    """Return a decision with the ids of `--only`, which may be repeated or hold several."""
    from lilith.core.approval import Answer, Decision

    ids = " ".join(only).replace(",", " ").split() if only else None
    return Answer(Decision(approved, reason), ids)


def _resume_run(
    name: str,
    answer: "Answer | None",
    as_json: bool,
    save: Path | None,
    output: Path | None,
    changes: dict[str, Any],
    template: Path | None = None,
) -> None:
    """Resume the named run, with a decision or changed limits if given, and exit."""
    from lilith.cli.running import Delivery, run_and_exit
    from lilith.run import storage

    with exit_on_error(as_json):
        delivery = Delivery.checked(as_json, save, output, template=template)
        run = prepare_run()
        journal = storage.find(run.settings.home, name)
        run_and_exit(run, lambda run: run.resume(journal, answer, **changes), journal, delivery)
