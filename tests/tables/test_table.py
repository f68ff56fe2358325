"""`lilith.table` and its command, with a scripted model. The leases are invented."""

import json
import re
import shutil
from datetime import date
from pathlib import Path

import pytest
from typer.testing import CliRunner

import lilith
from lilith.cli import app
from lilith.core.scope import digest
from lilith.settings import load_settings
from tests.support.provider import Provider, Say

COLUMNS = {"Rent (number)": "What is the rent?", "Ends (date)": "When does it end?"}
FACTS = {
    "Rent": r"rent is (€[\d,]+\d)",
    "Ends": r"ends on (\d+ May 2027)",
    "Keys": r"by (Ann Brask)",
}
SAMPLE = Path(__file__).parents[2] / "fixtures" / "table-1"


def lease(number, rent=None):
    ending = f"It ends on {number + 1} May 2027. " if number else ""
    return f"The rent is €{rent or 41_000 + number:,}. {ending}The keys are held by Ann Brask.\n"


def reply_to(system, shown):
    """Answer the columns that the prompt lists, from the text that was shown."""
    document = re.search(r"From (\S+), give", shown)[1]
    lines, sources = [], []
    for number, name in enumerate(re.findall(r"^(\w+) \(\w+\): \w+.*\?$", system, re.M), 1):
        found = re.search(FACTS[name], shown)
        lines.append(f"{name}: {found[1]} [{number}]" if found else f"{name}: not stated")
        sources += [f'[{number}] {document} "{found[0]}"'] if found else []
    return "\n".join([*lines, "", *sources])


def lease_count() -> int:
    """Count the leases."""
    return 3


def reader(request):
    return reply_to(request.system, request.messages[0].text)


@pytest.fixture
def leases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "leases"
    folder.mkdir()
    for number in range(3):
        (folder / f"depot{number}.txt").write_text(lease(number))
    return folder


def fill(folder, columns=COLUMNS, script=reader, agent=None, **more):
    model = lilith.ScriptedModel(script)
    table = lilith.table(folder, columns, agent=lilith.Agent(model=model, **agent or {}), **more)
    return table, model.requests


def test_a_short_document_costs_one_call_and_sees_only_itself(leases):
    table, requests = fill(leases, agent={"tools": [lease_count], "docs": leases})
    assert len(requests) == 3 and len({request.system for request in requests}) == 1
    assert [tool.name for tool in requests[0].tools] == [
        "read_file",
        "search_files",
        "inspect_visual_content",
    ]
    assert all(request.messages[0].text.count("The rent is") == 1 for request in requests)
    rent, ends = table.rows[1].cells.values()
    assert (rent.value, rent.unit, rent.verdict, rent.quote) == (
        41_001,
        "€",
        "ok",
        "rent is €41,001",
    )
    assert ends.value == date(2027, 5, 2)
    missing = table.rows[0].cells["Ends"]
    assert (missing.value, missing.verdict, missing.seen) == (None, "not_stated", 1)
    assert lilith.replay(rent.journal).status == "answered"


def test_only_new_cells_are_paid_for(leases):
    first, _ = fill(leases)
    again, requests = fill(leases)
    assert again.rows == first.rows and not requests
    (leases / "depot1.txt").write_text(lease(1, rent=55_000))
    changed, requests = fill(leases)
    assert (changed.rows[1].cells["Rent"].value, len(requests)) == (55_000, 1)
    _, requests = fill(leases, {**COLUMNS, "Ends (date)": "On which day does it end?"})
    assert len(requests) == 3 and "What is the rent?" not in requests[0].system
    assert not fill(leases, {"Rent (number)": "What is the rent?"})[1]
    assert len(fill(leases, agent={"instructions": "Be brief."})[1]) == 3


def test_a_wrong_cell_goes_back_once_and_is_marked_alone(leases):
    table, requests = fill(leases, script=lambda r: reader(r).replace("€41,001 [", "€39,000 ["))
    rent, ends = table.rows[1].cells.values()
    assert (rent.verdict, ends.verdict, len(requests)) == ("failed", "ok", 4)
    assert "41,001" in rent.why and table.rows[1].error is None


def test_a_send_back_names_the_value_and_the_sentence_that_has_it(leases):
    replies = ['Keys: Ann Brask [1]\n\n[1] depot0.txt "The rent is €41,000"'] * 2
    _, requests = fill(leases, ["Keys: By whom are the keys held?"], replies, files="depot0.txt")
    advice = requests[1].messages[-1].text
    assert '"The keys are held by Ann Brask."' in advice and "keep Ann Brask and" in advice


@pytest.mark.parametrize("other_line", ["", "Ends: not stated\n", "Ends: 2 May 2027\n"])
def test_mending_one_cell_does_not_lose_a_sound_one(leases, other_line):
    def script(request):
        if len(request.messages) == 1:
            return reader(request).replace("€41,001 [", "€39,000 [")
        return f'Rent: €41,001 [1]\n{other_line}\n[1] leases/depot1.txt "rent is €41,001"'

    table, _ = fill(leases, script=script, files="depot1.txt")
    cells = [(cell.value, cell.verdict) for cell in table.rows[0].cells.values()]
    assert cells == [(41_001, "ok"), (date(2027, 5, 2), "ok")]


@pytest.mark.parametrize(
    ("first", "kept"),
    [
        ('Ann Brask [1]\n\n[1] depot0.txt "The rent is €41,000"', ("Ann Brask", "untraced")),
        ('Ann Brask [1]\n\n[1] depot0.txt "she has them all"', ("Ann Brask", "failed")),
        ("Ann Brask", ("Ann Brask", "untraced")),
        ("Bo Lund", (None, "not_stated")),
    ],
)
def test_a_value_that_is_taken_back_stays_only_if_the_document_has_it(leases, first, kept):
    replies = [f"Keys: {first}", "Keys: not stated"]
    table, _ = fill(leases, ["Keys: By whom are the keys held?"], replies, files="depot0.txt")
    cell = table.rows[0].cells["Keys"]
    assert (cell.value, cell.verdict) == kept


def test_a_missing_line_is_an_error_and_is_asked_for_again(leases):
    table, _ = fill(leases, script=lambda r: reader(r).replace("Ends:", "Finish:"))
    assert "no line for Ends" in table.rows[0].error and list(table.rows[0].cells) == ["Rent"]
    table, requests = fill(leases)
    assert not table.rows[0].error and "What is the rent?" not in requests[0].system


def test_a_long_document_comes_with_its_best_passages(leases):
    filler = "".join(f"Clause {n}. The tenant sweeps the yard daily.\n\n" for n in range(5000))
    (leases / "depot0.txt").write_text(filler + lease(0))
    table, requests = fill(leases, files="depot0.*")
    rent, ends = table.rows[0].cells.values()
    assert (rent.verdict, ends.verdict, len(requests)) == ("ok", "not_stated", 1)
    assert 0 < ends.seen < 0.2 and "at most" in ends.why
    assert len(requests[0].messages[0].text) < 30_000


def test_an_unreadable_document_keeps_its_row_and_costs_nothing(leases):
    (leases / "torn.pdf").write_bytes(b"%PDF-1.7\n" + bytes(range(200)))
    (leases / "void.txt").touch()
    table, requests = fill(leases)
    assert "cannot be read" in table.rows[3].error and "empty" in table.rows[4].error
    assert len(requests) == 3


def test_neither_its_own_output_nor_its_questions_get_a_row(leases):
    (leases / "ask.txt").write_text("Rent (number): What is the rent?\n")
    table, _ = fill(leases, leases / "ask.txt")
    table.save(leases / "out.csv")
    table.save(leases / "out.xlsx")
    assert len(fill(leases, leases / "ask.txt")[0].rows) == 3


def test_in_strict_mode_the_judge_may_take_a_tick_away(leases):
    def script(request):
        is_judge = request.system.startswith("You check")
        return "1: UNSUPPORTED, it is the deposit\n2: SUPPORTED" if is_judge else reader(request)

    table, _ = fill(leases, script=script, agent={"strict": True}, files="depot1.txt")
    assert [cell.verdict for cell in table.rows[0].cells.values()] == ["failed", "ok"]


def test_a_stored_table_serves_its_cells():
    leases = SAMPLE / "leases"
    home = load_settings().home
    shutil.copytree(SAMPLE / "stored", home / "tables" / digest(str(leases.resolve())))
    table, requests = fill(leases)
    assert [row.cells["Rent"].value for row in table.rows] == [41_000, 41_001] and not requests


@pytest.fixture
def provider(leases, monkeypatch):
    with Provider() as provider:
        for name, value in (
            provider.environment() | {"LILITH_MODEL": "deepseek", "LILITH_MAX_RETRIES": "0"}
        ).items():
            monkeypatch.setenv(name, value)
        provider.script = lambda seen: Say(reply_to(seen.text, seen.text))
        yield provider


def command(*flags, code=0):
    arguments = ["table", "leases", "--ask", "Rent (number): What is the rent?", *flags]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_the_estimate_follows_the_documents_sizes_and_calls_nothing(provider, leases):
    before = json.loads(command("--dry-run", "--json").stdout)
    (leases / "depot0.txt").write_text(lease(0) * 400)
    after = json.loads(command("--dry-run", "--json").stdout)
    assert after["likely_usd"] > 2 * before["likely_usd"] > 0 and not provider.requests


def test_the_cost_cap_holds_and_the_same_command_goes_on(provider):
    stopped = command("--max-cost", "0.0000001", code=1)
    assert len(provider.requests) == 1 and "cost cap" in stopped.stderr
    assert "✓ €41,002" in command().stdout and len(provider.requests) == 3


def test_an_output_that_may_not_be_replaced_is_refused_before_any_call(provider):
    Path("mine.csv").write_text("my work")
    assert "--force" in command("-o", "mine.csv", code=2).stderr and not provider.requests


def test_rows_run_on_a_local_cluster(provider):
    rows = json.loads(command("--cluster", "local", "--concurrency", "1", "--json").stdout)["rows"]
    assert [row["cells"]["Rent"]["verdict"] for row in rows] == ["ok"] * 3


@pytest.mark.parametrize(
    ("job", "shown"), [("table", "✗ €3,690"), ("check", '"Lighthouse · May" is €15')]
)
def test_the_demo_needs_no_key_and_shows_a_mistake_being_caught(job, shown):
    result = CliRunner().invoke(app, ["demo", job], catch_exceptions=False)
    assert result.exit_code == 0 and shown in result.stdout


@pytest.mark.parametrize(
    ("written", "value", "verdict"),
    [
        ('Ann Brask (from "held by Ann Brask")', "Ann Brask", "ok"),
        ('Ann Brask [1] "held by Ann Brask"', "Ann Brask", "ok"),
        ("Ann Brask — “held by Ann Brask” [1].", "Ann Brask", "ok"),
        ('Ann Brask [1]\n\n[1] page 1: "held by Ann Brask"', "Ann Brask", "ok"),
        ('Ann Brask [1]\n\n[1] "held by Ann Brask"', "Ann Brask", "ok"),
        ('Ann Brask [1]\n\n[1] bridge.pdf "held by Ann Brask"', "Ann Brask", "ok"),
        ('"held by Ann Brask"', "held by Ann Brask", "ok"),
        ('Ann Brask (from "she has the keys")', "Ann Brask", "failed"),
        ('Bo Lund (from "held by Ann Brask")', "Bo Lund", "untraced"),
        ('Ann "Keys" Brask', 'Ann "Keys" Brask', "untraced"),
        ('holder("Ann Brask")', 'holder("Ann Brask")', "untraced"),
        ('The firm "Ann Brask"', 'The firm "Ann Brask"', "untraced"),
    ],
)
def test_a_quote_is_checked_against_the_document_however_it_is_cited(
    leases, written, value, verdict
):
    table, _ = fill(leases, ["Keys: Who?"], lambda _: f"Keys: {written}", files="depot0.txt")
    cell = table.rows[0].cells["Keys"]
    assert (cell.value, cell.verdict) == (value, verdict)
