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


def _named_path(text: str) -> Path:
    if not text:  # as from an unset shell variable; it would mean the whole current folder
        raise BadParameter("the name is empty")
    return Path(text)


Run = Annotated[
    str, Argument(help="A run's id, a unique prefix of it, `last`, or a journal's path.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, also on failure.")]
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
Save = Annotated[
    Path | None,
    Option("--save", metavar="DIR", file_okay=False, help="Copy out the files that were made."),
]
Force = Annotated[
    bool, Option("--force", help="Let -o replace an edited or foreign file, but never an input.")
]
Continue = Annotated[bool, Option("-c", "--continue", help="Continue the last conversation.")]
Thread = Annotated[
    str | None, Option("--thread", metavar="ID", help="Continue or begin this conversation.")
]

Model = Annotated[  # for a command that starts no run
    str | None, Option("-m", "--model", metavar="MODEL", help=FLAGS["model"].help)
]


def with_flags(*only: str, but: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command the flags of Options: all, or those named.

    Its parameter `options` gets the ones that were given, as keywords for an Agent. Where the
    command has a parameter of an option's name, that one stands.
    """

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own["options"]
        names = [name for name in only or FLAGS if name not in (*but, *own)]

        @wraps(command)
        def flagged(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in names}
            options = {name: _value(name, v) for name, v in given.items() if v not in (None, False)}
            command(**arguments, options=options)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [*(p.replace(kind=keyword) for p in own.values()), *map(_parameter, names)]
        flagged.__annotations__ = {p.name: p.annotation for p in parameters}
        flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return flagged

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    """Values pass as text, so that Options alone decides what is valid."""
    flag = FLAGS[name]
    option = Option(*_spellings(name), metavar=flag.metavar, help=flag.help)
    kind = bool if not flag.metavar else list[str] | None if flag.repeats else str | None
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if flag.metavar else False,
        annotation=Annotated[kind, option],
    )


def _value(name: str, given: object) -> object:
    if not FLAGS[name].metavar:
        return not Options.model_fields[name].default
    try:
        Options.model_validate({name: given})
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise BadParameter(why, param_hint=_spellings(name)[0]) from None
    return given


def _spellings(name: str) -> tuple[str, ...]:
    return FLAGS[name].spellings or (f"--{name.replace('_', '-')}",)
