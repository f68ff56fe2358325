import base64
import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser
from typer.testing import CliRunner

import lilith
from lilith.batches.score import score_batch
from lilith.cli import app
from lilith.report import templating
from lilith.report.run_report import batch_report
from tests.support import runs
from tests.support.command import Command


def words(node):
    return " ".join(node.text(separator=" ").split())


def test_the_score_failures_and_flags(tmp_path):
    page = LexborHTMLParser(batch_report(runs.batch(tmp_path)))
    assert "40.0% 2 of 5 correct (95% interval: 12% to 77%)" in words(page.css_first(".card"))
    assert [words(row) for row in page.css(".groups tbody tr")] == [
        "1 2 of 2 100% 34% to 100% $2.50",
        "2 0 of 2 0% 0% to 66% $19.00",
        "3 0 of 1 0% 0% to 79% $0.00",
    ]
    causes = [words(summary) for summary in page.css("#failures summary")]
    assert causes == ["Wrong, with no sign of why 2", "A refused or unusable reply 1"]
    assert "Blocked by a filter." in words(page.css_first("#failures"))
    assert [button.text() for button in page.css("#flagged button")] == ["The leaked one"]
    assert page.css_first(".bars div").attributes["title"] == "$0.00 to $1.00: 2, of which 1 failed"
    assert len(page.css("script")) == 1 and not page.css("#planted")


def test_a_batch_without_gold_answers_or_levels_claims_no_score(tmp_path):
    model = lilith.ScriptedModel(["FINAL ANSWER: 4"])
    lilith.gaia.run([{"Question": "How many?"}], model=model, out=tmp_path)
    page = LexborHTMLParser(batch_report(score_batch(tmp_path).to_dict()))
    assert "1 of 1 answered. There are no gold answers" in words(page.css_first(".card"))
    assert not page.css("#failures, .groups") and "Nothing to plot" in words(page.body)


def test_damage_to_one_task_spares_the_report(tmp_path):
    tasks = runs.batch(tmp_path)["tasks"]
    Path(tasks[0]["journal"]).write_text("garbage\n")
    Path(tasks[1]["journal"]).unlink()
    next(tmp_path.glob("tasks/dear*")).write_text("{")
    page = LexborHTMLParser(batch_report(score_batch(tmp_path).to_dict()))
    damaged, missing, *_ = page.css("#tasks tbody tr")
    assert b"not a Lilith journal" in gzip.decompress(base64.b64decode(damaged.attrs["data-run"]))
    assert not missing.css("button") and "Damaged record 1" in words(page.css_first("#failures"))


@given(st.lists(st.floats(1e-9, 1e6) | st.just(0.0), min_size=1).filter(any))
def test_a_histogram_counts_every_task_in_few_bins(values):
    bins = templating.histogram([{"run_id": "a", "answer": "", "cost": v} for v in values], "cost")
    assert sum(b.total for b in bins) == len(values) and bins[-1].total
    assert len(bins) <= templating.MAX_BINS


def test_the_command_reports_a_batch_or_the_last_run(tmp_path):
    runs.batch(tmp_path / "pots")
    assert Command(tmp_path).run("report", "pots/", "-o", "new/a.html")[0] == "new/a.html\n"
    assert "2 of 5 correct" in (tmp_path / "new/a.html").read_text("utf-8")
    name = f"lilith-{runs.run(['Très chaud.']).header.run_id}.html"
    assert Command(tmp_path).run("report")[0] == f"{name}\n"
    assert "Très chaud." in (tmp_path / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "There is no run 'nothing'"),
        (["last", "-o", "."], "Cannot write ."),
        (["last", "-o", "journal.jsonl"], "Name a .html file"),
    ],
)
def test_the_command_explains_wrong_usage(tmp_path, arguments, message):
    runs.run(["Hot."])
    (tmp_path / "journal.jsonl").write_text("kept")
    assert message in Command(tmp_path).run("report", *arguments, code=2)[1]
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_a_full_disk_leaves_the_older_report(tmp_path, monkeypatch):
    def fill(path, data):
        path.open("wb").close()
        raise OSError(28, "No space left on device")

    runs.run(["Hot."])
    (older := tmp_path / "report.html").write_text("older")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Path, "write_bytes", fill)
    assert (
        "No space left" in CliRunner().invoke(app, ["report", "--force", "-o", str(older)]).output
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]
