"""What users' programs may rely on: today's names are pinned, and every released one stays."""

import dataclasses
import inspect
import typing
from pathlib import Path

from typer.main import get_command

import lilith
from lilith.agent import AgentKeywords, ResumeKeywords
from lilith.cli import app
from lilith.run.configuration import ATTRIBUTES, AgentConfig
from lilith.run.lifecycle import LIMITS
from lilith.settings.options import KEYWORDS

PINNED = Path(__file__).parents[1] / "fixtures/public.txt"
REMOVED_FLAGS = {"--cavemen", "--caveman-mode", "--checkpoint-dir"}  # never in the manual


def arguments(function):
    for parameter in inspect.signature(function).parameters.values():
        yield parameter.name


def members(value):
    if inspect.isfunction(value):
        return list(arguments(value))
    if value is lilith.Agent:
        methods = [name for name in (*vars(AgentConfig), *vars(value)) if name[0] != "_"]
        return [*list(arguments(value.__init__))[1:], *methods]
    if not inspect.isclass(value):
        return []
    fields = [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    return [name for name in dict.fromkeys([*fields, *vars(value)]) if not name.startswith("_")]


def commands(command, name):
    yield name, [option for parameter in command.params for option in parameter.opts]
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def surface():
    found = dict(commands(get_command(app), "lilith"))
    found["options"] = KEYWORDS
    for module in (lilith, lilith.gaia):
        for name in module.__all__:
            found[f"{module.__name__}.{name}"] = members(getattr(module, name))
    return [" ".join([f"{name}:", *parts]) for name, parts in sorted(found.items())]


def test_the_public_names_arguments_and_flags_are_the_pinned_ones():
    assert surface() == PINNED.read_text().splitlines()


def test_every_released_name_argument_and_flag_is_still_there():
    def table(lines):
        return {name: set(rest.split()) for name, _, rest in (li.partition(":") for li in lines)}

    today = table(surface())
    keywords = {*arguments(lilith.Agent.__init__), *KEYWORDS}
    today["lilith.gaia.run"] |= today["lilith.gaia.run_async"]
    for released in PINNED.parent.glob("public-*.txt"):
        for name, parts in table(released.read_text().splitlines()).items():
            assert parts - REMOVED_FLAGS <= today[name] | (
                keywords if "keywords" in today[name] else set()
            ), name


def test_the_typed_keywords_are_the_options_and_the_agents_own():
    assert {*AgentKeywords.__optional_keys__, "output_type"} == {*KEYWORDS, *ATTRIBUTES}
    assert ResumeKeywords.__optional_keys__ & set(KEYWORDS) == {"model", *LIMITS}


def test_every_entry_that_takes_keywords_types_them():
    entries = [getattr(lilith, name) for name in lilith.__all__] + list(vars(lilith.Agent).values())
    entries = [f for f in entries if inspect.isfunction(f) and not f.__name__.startswith("_")]
    entries = [f for f in entries if "keywords" in arguments(f)]
    assert lilith.ask in entries and lilith.Agent.run in entries
    typed = (typing.Unpack[AgentKeywords], typing.Unpack[ResumeKeywords])
    for entry in entries:
        forms = typing.get_overloads(entry)
        assert forms and all(form.__annotations__["keywords"] in typed for form in forms), entry


def test_results_agents_and_streams_take_their_output_type():
    for generic in (lilith.Result, lilith.Agent, lilith.Stream):
        assert typing.get_args(generic[int]) == (int,)
