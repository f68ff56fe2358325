import os

import pytest
from typer.testing import CliRunner

from lilith.cli import app, checkup
from lilith.cli.checkup import SandboxHealth, self_test
from lilith.cli.utility_commands import _wrapped
from lilith.core import errors
from tests.support.provider import KEY, Fail, Provider


@pytest.fixture
def doctor(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkup, "self_test", lambda *_: SandboxHealth("native", True, "Confined."))

    def run(*arguments, code, **environment):
        done = CliRunner().invoke(app, ["doctor", *arguments], env=environment)
        assert done.exit_code == code and not isinstance(done.exception, Exception), done.output
        return done.output

    return run


def test_it_shows_origins_and_no_credentials(doctor, tmp_path):
    (tmp_path / ".env").write_text("LILITH_CHEAP_MODEL=ollama:small\nTAVILY_API_KEY=tiny\n")
    shown = doctor(
        code=0,
        ANTHROPIC_API_KEY=KEY,
        SEARXNG_URL="http://me:hush/hush@localhost:1/find?token=hush",
        OTEL_EXPORTER_OTLP_ENDPOINT="http://me:hush?@localhost:1",
    )
    assert "ollama:small (LILITH_CHEAP_MODEL, from .env)" in shown
    assert "http://localhost:1/find (from environment)" in shown
    assert shown.index("tavily") < shown.index("searxng") < shown.index("ddgs")
    assert not [secret for secret in (KEY, "tiny", "hush") if secret in shown]


def test_it_shows_the_way_to_the_web_and_to_the_model(doctor):
    proxy = "http://me:hush@proxy.example:3128"
    shown = " ".join(doctor("-m", "ollama:small", code=0, HTTPS_PROXY=proxy).split())
    assert "https through http://proxy.example:3128" in shown and "main model direct" in shown
    assert "hush" not in shown and "LILITH_PRICES=ollama:small=" in shown


def test_it_says_that_a_cloud_login_is_used_without_looking_for_one(doctor):
    assert "gcloud auth" in doctor("-m", "vertex", code=0)


@pytest.mark.parametrize(
    ("environment", "remedy"),
    [
        ({"ANTHROPIC_API_KEY": ""}, "Set one of ANTHROPIC_API_KEY"),
        ({"LILITH_MAX_TURNS": "many"}, "LILITH_MAX_TURNS (from environment) is not valid"),
        ({"LILITH_HOME": f"{os.devnull}/lilith"}, "Set LILITH_HOME to a writable folder"),
        ({"LILITH_SEARCH": "native", "LILITH_MODEL": "ollama:small"}, "cannot search"),
        ({"LILITH_MODEL": "azure:mine"}, "Set AZURE_OPENAI_ENDPOINT"),
        ({"HTTPS_PROXY": "ftp://proxy.example"}, "HTTPS_PROXY is not a usable proxy"),
        ({"SSL_CERT_FILE": "gone.pem"}, "SSL_CERT_FILE names gone.pem"),
        ({"LILITH_SEARCH": "brave"}, "Set BRAVE_API_KEY"),
        ({"LILITH_CHEAP_MODEL": "openai:small"}, "Set OPENAI_API_KEY"),
    ],
)
def test_a_problem_has_a_remedy_and_the_other_checks_go_on(doctor, environment, remedy):
    shown = doctor(code=1, **{"ANTHROPIC_API_KEY": KEY} | environment)
    assert remedy in shown and "Confined." in shown and "1 problem found" in shown


def test_the_sandbox_is_really_tried(doctor, monkeypatch):
    monkeypatch.setattr(checkup, "self_test", self_test)
    shown = doctor(code=1, ANTHROPIC_API_KEY=KEY, LILITH_SANDBOX="process")
    assert "Code can read outside files" in shown


def test_a_model_is_called_only_when_asked(doctor):
    with Provider() as provider:
        doctor(code=0, **provider.environment())
        assert not provider.requests
        assert "answered in" in doctor("--call", code=0, **provider.environment())
        provider.play(Fail(401, f"bad key {KEY}"))
        assert KEY not in doctor("--call", code=1, **provider.environment())
        assert len(provider.requests) == 2


def test_collectors_are_listed_and_a_missing_extra_is_a_problem(doctor, monkeypatch):
    assert "No collector is set" in doctor(code=0, ANTHROPIC_API_KEY=KEY)
    old_names = {"LANGCHAIN_TRACING_V2": "true", "LANGCHAIN_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    monkeypatch.setitem(errors.MODULES, "tracing", "os")
    assert "LangSmith  https://api.smith.langchain.com/otel/v1/traces" in doctor(
        code=0, **old_names
    )
    monkeypatch.setitem(errors.MODULES, "tracing", "not_installed")
    assert "LangSmith  It needs the tracing extra" in doctor(code=1, **old_names)


def test_a_damaged_memory_is_a_problem(doctor, home):
    (home / "memory.sqlite").write_text("This is no database at all.")
    assert "move it away" in doctor(code=1, ANTHROPIC_API_KEY=KEY)


def test_a_long_remedy_is_wrapped_under_its_first_line(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    wrapped = _wrapped("main  ", "Set a key, or name a local model.")
    assert wrapped == "main  Set a key, or name a\n          local model."
