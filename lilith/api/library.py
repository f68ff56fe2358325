"""The functions that `import lilith` gives."""

from collections.abc import Mapping
from typing import Any, Unpack

from lilith.api import entry, runs
from lilith.api.arguments import AskArguments, ResumeArguments, make_setup
from lilith.api.attachments import Files, PathLike
from lilith.api.blocking import block_on
from lilith.api.result import Result
from lilith.api.setup import Question
from lilith.strategies.job import Decision

Run = PathLike | Result


async def ask_async(
    question: str,
    *,
    files: Files = None,
    thread: str | None = None,
    **arguments: Unpack[AskArguments],
) -> Result:
    """`ask`, on the running event loop. Calls that run together share clients and rate limits."""
    return await entry.start(Question(question, files, thread=thread), make_setup(arguments))


def ask(
    question: str,
    *,
    files: Files = None,
    thread: str | None = None,
    **arguments: Unpack[AskArguments],
) -> Result:
    """Research a question. A run that fails returns a Result too: only wrong usage raises.

    Args:
        files: Paths of files or folders, or a mapping of names to DataFrames, bytes or text.
        thread: The name of a conversation to continue, or to begin.
        model: `provider:model`, a tier's name, or a `lilith.Model`.
        tools: Your own tools, beside the built-in ones.
        builtin_tools: The names of the built-in tools to offer; by default all.
        guards: Functions that may deny a tool call, or answer it from an earlier one.
        instructions: Added to the system prompt.
        output_type: A type that pydantic validates; `result.output` is then of that type.
        env_file: A `.env` file to read as well as the environment.

    The other arguments are the options of `lilith ask`.
    """
    return block_on(ask_async(question, files=files, thread=thread, **arguments))


def resume(run: Run, **arguments: Unpack[ResumeArguments]) -> Result:
    """Go on with an interrupted or failed run, paying for no finished step again.

    `run` is an id, a unique prefix of one, "last", a journal's path or a Result. The run keeps its
    options, unless `model` names another model. Give it again the tools, guards, output type and
    model object that it had.
    """
    return _resume(run, arguments, None)


def approve(run: Run, **arguments: Unpack[ResumeArguments]) -> Result:
    """Approve the plan that a run waits with, and go on as `resume` does."""
    return _resume(run, arguments, Decision(True))


def reject(run: Run, reason: str, **arguments: Unpack[ResumeArguments]) -> Result:
    """Send the waiting plan back with a reason. The new plan needs approval again."""
    return _resume(run, arguments, Decision(False, reason))


def replay(run: Run, **arguments: Unpack[ResumeArguments]) -> Result:
    """Run it again from its journal alone. If it diverges it fails, and `error` names the step."""
    setup = make_setup(arguments, ResumeArguments)
    return block_on(entry.replay(runs.find(setup.settings.home, _name(run)), setup))


def _resume(run: Run, arguments: Mapping[str, Any], decision: Decision | None) -> Result:
    setup = make_setup(arguments, ResumeArguments)
    model = named if isinstance(named := arguments.get("model"), str) else None
    path = runs.find(setup.settings.home, _name(run))
    return block_on(entry.resume(path, setup, decision, model))


def _name(run: Run) -> PathLike:
    return run.journal if isinstance(run, Result) else run
