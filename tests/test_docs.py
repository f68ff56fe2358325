"""The manual against the code."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from lilith.cli import app
from lilith.core.journal import Journal
from lilith.settings import aliases, load_settings
from lilith.settings.load import OPTION_VARIABLES, VARIABLES
from tests.support.provider import Provider

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "sandbox/README.md"]
SETTINGS, OTHER_NAMES = (ROOT / "docs/settings.md").read_text().split("## Other names")
FENCED = r"^```{}\n(.*?)^```"


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(FENCED.format(language), page.read_text(), re.M | re.S), 1
        )
        if "lilith" in block
    ]


def command_lines():
    scripts = "".join(block.values[0] for block in blocks("sh")).replace("\\\n", " ")
    return re.findall(r"(?:^|run |\| |=\S+ )lilith (.*)", scripts, re.M)


def rows(text):
    """Of each table row, the variables that its first cell names, and its second cell."""
    for names, second in re.findall(r"^\| (`.*?) \|(.*?)\|", text, re.M):
        yield re.findall(r"`(\w+)`", names), second.strip(" `")


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs_and_none_of_its_runs_fails(code, monkeypatch, tmp_path, home):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(code)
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
    prose = re.sub(FENCED.format(r"\w*"), "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert all(f"(docs/{page.name})" in readme for page in ROOT.glob("docs/*.md"))


def test_the_settings_table_has_each_variable_once():
    assert sorted(name for names, _ in rows(SETTINGS) for name in names) == sorted(VARIABLES)


def test_the_settings_table_has_the_true_defaults(monkeypatch):
    def value(name):
        settings = load_settings()
        return getattr(settings.options if name in OPTION_VARIABLES else settings, VARIABLES[name])

    for names, default in rows(SETTINGS):
        for name in set(names) - {"LILITH_HOME"}:
            unset = value(name)
            assert bool(default) == (unset not in (None, ())), name
            monkeypatch.setenv(name, default)
            assert value(name) == unset, name


def test_the_table_of_other_names_is_the_codes():
    listed = {names[0]: meaning for names, meaning in rows(OTHER_NAMES) if meaning in VARIABLES}
    pairs = {f"GAIA_{name}_PROVIDER": meaning for name, meaning in aliases.MODEL_PAIRS.items()}
    assert listed == aliases.ALIASES | pairs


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
