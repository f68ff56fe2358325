"""The arguments and flags that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Argument, BadParameter, Option

from lilith.settings.options import FLAGS, Options

Command = Callable[..., None]

RunName = Annotated[
    str, Argument(help="A run's id, a unique prefix of it, `last`, or a journal's path.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, also on failure.")]
Save = Annotated[
    Path | None,
    Option("--save", metavar="DIR", file_okay=False, help="Copy out the files that were made."),
]
Force = Annotated[
    bool,
    Option("--force", help="Let -o replace an edited or foreign file, but never an input."),
]
Template = Annotated[
    Path | None,
    Option("--template", metavar="FILE.docx", help="Give a Word briefing this file's styles."),
]
Concurrency = Annotated[int | None, Option(metavar="N", help="Runs at a time. Default: 4.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS|local", help="Run on Dask workers.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the likely cost, and run nothing.")]
Continue = Annotated[bool, Option("-c", "--continue", help="Continue the last conversation.")]
Thread = Annotated[
    str | None, Option("--thread", metavar="ID", help="Continue or begin this conversation.")
]

Model = Annotated[  # for a command that starts no run
    str | None, Option("-m", "--model", metavar="MODEL", help=FLAGS["model"].help)
]


def _named_path(text: str) -> Path:
    """Return the text as a path, or raise BadParameter if it is empty."""
    if not text:  # as from an unset shell variable; it would mean the whole current folder
        raise BadParameter("the name is empty")
    return Path(text)


Files = Annotated[
    list[Path] | None,
    Option(
        "-f",
        "--file",
        parser=_named_path,
        metavar="PATH",
        help="Attach a file or folder; may be repeated.",
    ),
]


def with_flags(*only: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Return a decorator that adds the flags of `Options` to a command: all, or those named.

    The command's parameter `options` receives the flags that were given, as keywords for an Agent.
    An option is skipped if the command has its own parameter of that name.
    """

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own["options"]
        names = [name for name in only or FLAGS if name not in (*without, *own)]

        @wraps(command)
        def flagged(**arguments: Any) -> None:
            options = {}
            for name in names:
                given = arguments.pop(name)
                if given not in (None, False):
                    options[name] = _checked_value(name, given)
            command(**arguments, options=options)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [*(p.replace(kind=keyword) for p in own.values()), *map(_parameter, names)]
        flagged.__annotations__ = {p.name: p.annotation for p in parameters}
        flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return flagged

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    """Build an option's parameter. Values pass as text, so that `Options` validates them."""
    flag = FLAGS[name]
    option = Option(*_spellings(name), metavar=flag.metavar, help=flag.help)
    kind: object
    if not flag.metavar:
        kind = bool
    elif flag.repeats:
        kind = list[str] | None
    else:
        kind = str | None
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if flag.metavar else False,
        annotation=Annotated[kind, option],
    )


def _checked_value(name: str, given: object) -> object:
    """Return a given flag's value, or raise BadParameter. A switch inverts its default."""
    if not FLAGS[name].metavar:
        return not Options.model_fields[name].default
    try:
        Options.model_validate({name: given})
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise BadParameter(why, param_hint=_spellings(name)[0]) from None
    return given


def _spellings(name: str) -> tuple[str, ...]:
    """Return the names of an option's flag, such as `-m` and `--model`."""
    return FLAGS[name].spellings or (f"--{name.replace('_', '-')}",)
