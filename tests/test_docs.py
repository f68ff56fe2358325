"""The manual against the code."""

import re
import runpy
import shlex
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from lilith.cli import app
from lilith.core.errors import MODULES as EXTRAS
from lilith.core.journal import Journal
from lilith.core.records import EventKind
from lilith.settings import load, load_settings
from lilith.settings.load import OPTION_VARIABLES, VARIABLES
from lilith.settings.providers import PROVIDERS
from lilith.tools import registry
from tests.support.provider import Provider

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "sandbox/README.md"]
FENCED = r"^```{}\n(.*?)^```"
FLAGS_OF_OTHER_PROGRAMS = {
    *("--compile-bytecode", "--with", "--wheel"),  # uv
    *("--jinja", "--enable-auto-tool-choice", "--tool-call-parser"),  # model servers
}


def doc(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(FENCED.format(language), page.read_text(encoding="utf-8"), re.M | re.S)


def prose(page):
    return re.sub(FENCED.format(r"\w*"), "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def programs():
    """The Python blocks of one page are one program."""
    joined = {page.stem: "\n".join(blocks(page, "python")) for page in PAGES}
    return [pytest.param(code, id=name) for name, code in joined.items() if "lilith" in code]


def command_lines():
    scripts = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"(?:^|run |\| |=\S+ )lilith (.*)", scripts, re.M)


def flags_of(command):
    own = {flag for parameter in command.params for flag in parameter.opts}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def rows(text):
    """Of each table row, the variables that its first cell names, and its second cell."""
    for names, second in re.findall(r"^\| (`.*?) \|(.*?)\|", text, re.M):
        yield re.findall(r"`(\w+)`", names), second.strip(" `")


@pytest.mark.parametrize("code", programs())
def test_a_python_example_runs_and_none_of_its_runs_fails(code, monkeypatch, tmp_path, home):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    with Provider() as provider:
        for name, value in provider.environment().items():
            monkeypatch.setenv(name, value)
        runpy.run_path("example.py", run_name="__main__")
    journals = [*home.rglob("journal.jsonl"), *tmp_path.rglob("journal.jsonl")]
    assert "failed" not in [Journal.read(path).outcome.status for path in journals]


@pytest.mark.parametrize("line", command_lines())
def test_a_command_in_a_shell_example_parses(line):
    command, words = get_command(app), shlex.split(re.split(r" [|>&]", line)[0], comments=True)
    if not words or words[0].startswith("-"):
        words.insert(0, "chat")
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert not command.make_context(line, words).args


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert all(f"(docs/{page.name})" in readme for page in ROOT.glob("docs/*.md"))


def test_the_settings_table_has_each_variable_once():
    assert sorted(name for names, _ in rows(doc("settings")) for name in names) == sorted(VARIABLES)


def test_the_settings_table_has_the_true_defaults(monkeypatch):
    def value(name):
        settings = load_settings()
        return getattr(settings.options if name in OPTION_VARIABLES else settings, VARIABLES[name])

    for names, default in rows(doc("settings")):
        for name in set(names) - {"LILITH_HOME"}:
            unset = value(name)
            assert bool(default) == (unset not in (None, (), {})), name
            monkeypatch.setenv(name, default)
            assert value(name) == unset, name


def test_the_flags_and_variables_that_the_prose_names_exist():
    text = "\n".join(prose(page) for page in PAGES if page.stem != "CONTRIBUTING")
    code = " ".join(re.findall(r"`([^`]*)`", re.sub(r"`(debootstrap|tar) [^`]*`", "", text)))
    flags = set(re.findall(r"--[a-z][\w-]+", code)) - FLAGS_OF_OTHER_PROGRAMS
    assert flags <= {*flags_of(get_command(app)), "--help"}
    assert set(re.findall(r"LILITH_\w+", code)) <= {*VARIABLES, *load.ALIASES}


@pytest.mark.parametrize(
    ("page", "names"),
    [("tools", registry.MODULES), ("usage", EXTRAS), ("formats", get_args(EventKind))],
)
def test_a_page_names_every_tool_extra_or_event(page, names):
    assert [name for name in names if f"`{name}`" not in doc(page)] == []


def test_the_starred_tools_are_those_of_a_small_model():
    assert set(re.findall(r"`(\w+)`\\\*", doc("tools"))) == registry.SHORT_TOOLSET


def test_the_table_of_tiers_is_the_codes():
    tiers = re.findall(r"^\| `(\w+)` \| `(\S+)` \| `(\S+)` \| `(\S+)` \|", doc("models"), re.M)
    assert tiers
    for name, *models in tiers:
        defaults = PROVIDERS[name].defaults
        assert models == [defaults[tier] for tier in ("cheap", "strong", "extra-strong")]


def test_the_modules_that_the_architecture_names_exist():
    paths = re.findall(r"`(\w+/\w+\.py)`", doc("architecture"))
    assert paths and [path for path in paths if not (ROOT / "lilith" / path).exists()] == []


def test_the_demo_prints_the_lines_that_the_guide_shows(home):
    (shown,) = blocks(ROOT / "docs/briefing.md", "text")
    assert shown in CliRunner().invoke(app, ["demo"]).stderr


def test_the_example_env_file_sets_nothing_and_its_comments_are_valid_settings(tmp_path):
    example = ROOT / ".env.example"
    assert load_settings(example) == load_settings()
    lines = re.findall(r"^(?:# )?((\w+)=(.*))", example.read_text(), re.M)
    (tmp_path / ".env").write_text("\n".join(line for line, _, _ in lines))
    assert {name for _, name, _ in lines} <= VARIABLES.keys()
    origins = load_settings(tmp_path / ".env").origins
    assert origins.keys() - {"LILITH_HOME"} == {name for _, name, value in lines if value}


def test_the_example_agent_orders_what_its_guard_allows(capsys):
    runpy.run_path(str(ROOT / "examples/own_agent.py"), run_name="__main__")
    assert capsys.readouterr().out == "I ordered 100 nuts. [('nut', 100)]\n"
