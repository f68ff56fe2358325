import pytest
from typer.testing import CliRunner

import lilith
from lilith.cli import app
from tests.support.batches import Solver, entry, questions, right, write_questions
from tests.support.provider import Provider, Say


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "out"


@pytest.fixture
def batch(out):
    """Runs rows, or so many invented questions, into `out`."""

    def run(rows=3, model=None, **arguments):
        rows = questions(rows) if isinstance(rows, int) else rows
        return lilith.gaia.run(rows, model=model or Solver(), **{"out": out, **arguments})

    return run


@pytest.fixture
def provider(out, monkeypatch):
    """It answers rightly, and questions.jsonl has four questions for it."""
    write_questions(out.parent, questions(4))
    with Provider() as provider:
        for name, value in (provider.environment() | {"LILITH_MODEL": "deepseek"}).items():
            monkeypatch.setenv(name, value)
        provider.script = lambda seen: Say(right(entry(seen.text)))
        yield provider


@pytest.fixture
def gaia(out):
    """`lilith gaia`, in this process."""

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(app, ["gaia", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke
