"""Checking a text, or a stored answer, against files and folders."""

import json
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

import lilith
from lilith.cli import app
from lilith.core import seals
from lilith.core.journal import Journal
from tests.support.command import Command
from tests.support.provider import Provider, Say
from tests.support.site import Site

ACCOUNTS = """# Tarn Looms annual report

| $ million | 2024 | 2023 |
|---|---|---|
| Revenue | 3,917 | 3,406 |
| Net income | 523 | 451 |

The board has approved a second mill at Skelby.
"""
RIGHT = "Tarn Looms had revenue of $3,917 million in 2024."
WRONG = "Tarn Looms had net income of $451 million in 2024."
UNKNOWN = "Tarn Looms has 27,350 customers."
QUOTE = '\n\n[1] {} "Revenue | 3,917 | 3,406"'


@pytest.fixture
def reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/tarn.md").write_text(ACCOUNTS)
    return tmp_path / "reports"


def amounts(checked):
    return [finding for finding in checked.audit if finding.text != "2024"]


def verdicts(checked):
    return [finding.verdict for finding in amounts(checked)]


def command(*arguments, code):
    result = CliRunner().invoke(app, ["check", *arguments])
    assert result.exit_code == code, result.output
    return result


def problems(code):
    audit = json.loads(command("last", "--json", code=code).stdout)["audit"]
    return [finding for finding in audit if finding["verdict"] != "ok"]


def answer(text, source="reports/tarn.md", **sources):
    script = [lilith.ToolCall("read_file", {"path": source}), text]
    result = lilith.ask("How is Tarn?", model=lilith.ScriptedModel(script), **sources)
    assert result.status == "answered"


@pytest.mark.parametrize("sources", [{"docs": "reports"}, {"files": "reports/tarn.md"}])
def test_each_figure_gets_its_verdict(reports, sources):
    checked = lilith.check(f"{RIGHT} {WRONG} {UNKNOWN}", **sources)
    assert verdicts(checked) == ["ok", "failed", "untraced"]
    assert "523" in amounts(checked)[1].why
    assert all(checked.text.startswith(each.text, each.start) for each in checked.audit)


async def test_it_works_inside_a_running_loop(reports):
    assert verdicts(lilith.check(RIGHT, docs=reports)) == ["ok"]


def test_a_member_of_an_archive_is_a_source(reports):
    with zipfile.ZipFile(reports / "all.zip", "w") as archive:
        archive.write(reports / "tarn.md", "tarn.md")
    (reports / "tarn.md").unlink()
    (finding,) = amounts(lilith.check(RIGHT, docs=reports))
    assert (finding.verdict, finding.source) == ("ok", "reports/all.zip/tarn.md")


@pytest.mark.parametrize("keyword", ["docs", "files"])
def test_the_text_its_copies_and_briefings_are_no_sources(reports, keyword):
    (reports / "memo.md").write_text(UNKNOWN)
    (reports / "copy.txt").write_text(f"{UNKNOWN}\n\n")
    (reports / "brief.md").write_bytes(seals.sealed(f"# Tarn\n{UNKNOWN}".encode(), "briefing"))
    (reports / ".hidden.md").write_text(f"Notes. {UNKNOWN}")
    with zipfile.ZipFile(reports / "sent.zip", "w") as archive:
        archive.writestr("memo.md", UNKNOWN)
    for memo in (reports / "memo.md", UNKNOWN):
        assert verdicts(lilith.check(memo, **{keyword: reports})) == ["untraced"]
    (reports / "sales.md").write_text(f"# Sales\n\n{UNKNOWN} Most are weavers.")
    assert verdicts(lilith.check(UNKNOWN, **{keyword: reports})) == ["ok"]


@pytest.mark.parametrize(
    ("memo", "sources", "error"),
    [
        (RIGHT, {}, "nothing to check against"),
        (" ", {"docs": "reports"}, "is empty"),
        pytest.param("a" * 2_000_001, {"docs": "reports"}, "in parts", id="long"),
        (Path("absent.md"), {"docs": "reports"}, "no such file"),
        (Path("broken.pdf"), {"docs": "reports"}, "Cannot read broken.pdf"),
        (RIGHT, {"files": "broken.pdf"}, "Cannot read broken.pdf"),
    ],
)
def test_bad_input_gets_a_clear_error(reports, memo, sources, error):
    Path("broken.pdf").write_bytes(b"%PDF-1.4\n\0\0")
    with pytest.raises(lilith.UsageError, match=error):
        lilith.check(memo, **sources)


def test_force_never_replaces_a_source(reports):
    with pytest.raises(lilith.UsageError):
        lilith.check(RIGHT, docs=reports).save(reports / "tarn.md", force=True)
    assert (reports / "tarn.md").read_text() == ACCOUNTS


def test_the_command_lists_problems_with_their_places(reports):
    piped = f"{RIGHT}\n\n{WRONG} [red]\x1b[2J"
    out, _ = Command(reports.parent).run("check", "-", "--docs", "reports", piped=piped, code=1)
    problem, context, summary = out.splitlines()
    assert problem.startswith("stdin:3:30: failed: $451 million: ") and "523" in problem
    assert "[red]" in context and "\x1b" not in out
    assert summary.startswith("1 failed, 0 untraced, ")
    assert summary.endswith("Only figures and quotations were checked.")


def test_an_untraced_figure_exits_0_and_an_unknown_name_2(reports):
    Path("memo.md").write_text(UNKNOWN)
    assert "memo.md:1:16: untraced" in command("memo.md", "--docs", "reports", code=0).stdout
    assert "no file" in command("absent.md", "--docs", "reports", code=2).stderr


@pytest.mark.parametrize(("old", "new"), [("523", "498"), ("3,917", "3,880")])
@pytest.mark.parametrize("is_lent", [True, False])
def test_a_stale_figure_is_named_with_both_values(reports, is_lent, old, new):
    source = "reports/tarn.md" if is_lent else "tarn.md"
    sources = {"docs": reports} if is_lent else {"files": reports / "tarn.md"}
    text = "Tarn's revenue was $3,917 million in 2024, and its net income $523 million [1]."
    answer(text + QUOTE.format(source), source, **sources)
    assert problems(0) == []
    (reports / "tarn.md").write_text(ACCOUNTS.replace(old, new))
    (stale,) = problems(1)
    assert old in stale["text"] and f"had {old}" in stale["why"] and new in stale["why"]


def test_a_stale_sum_names_the_term_that_has_changed(reports):
    text = "Tarn's net margin was 13.4% in 2024 [1]." + QUOTE.format("reports/tarn.md")
    answer(f"{text}\n[=] 523 / 3,917 = 13.4%", docs=reports)
    (reports / "tarn.md").write_text(ACCOUNTS.replace("523", "498"))
    (stale,) = problems(1)
    assert stale["text"] == "13.4%" and "had 523" in stale["why"] and "has 498" in stale["why"]


def test_a_statement_fails_when_its_quote_or_its_file_is_gone(reports):
    quote = '[1] reports/tarn.md "The board has approved a second mill at Skelby."'
    answer(f"A second mill will be built [1].\n\n{quote}", docs=reports)
    (reports / "tarn.md").write_text(ACCOUNTS.replace("approved", "rejected"))
    (stale,) = problems(1)
    assert "approved" in stale["why"] and "rejected" in stale["why"]
    (reports / "tarn.md").unlink()
    assert [stale["kind"] for stale in problems(1)] == ["claim"]


def test_web_sources_are_fetched_again_only_on_request(monkeypatch):
    page = "<h1>Tarn Looms</h1><p>Tarn Looms employs {} people at its mill in Skelby.</p>"
    with Site() as site:
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        site.pages["/tarn"] = page.format("1,284")
        url = f"{site.url}/tarn"
        text = (
            f'Tarn Looms employs 1,284 people [1].\n\n[1] {url} "employs 1,284 people at its mill"'
        )
        script = [lilith.ToolCall("fetch_url", {"url": url}), text]
        lilith.ask("How many work at Tarn?", model=lilith.ScriptedModel(script))
        command("last", "--fetch", code=0)
        site.pages["/tarn"] = page.format("1,391")
        hits = len(site.hits)
        assert "recorded text" in command("last", code=0).stderr and len(site.hits) == hits
        listed = command("last", "--fetch", code=1).stdout
        assert "1,284" in listed and "1,391" in listed
        del site.pages["/tarn"]
        assert "Cannot fetch" in command("last", "--fetch", code=0).stderr


@pytest.mark.parametrize("keyword", ["docs", "files"])
def test_a_strict_check_has_each_remaining_claim_judged(reports, keyword):
    memo = f"{RIGHT} {WRONG} The board rejected the mill. The mill is blue. Swifts fly high."
    judge = lilith.ScriptedModel(["1: SUPPORTED\n2: CONTRADICTED, it approved it"])
    checked = lilith.check(memo, strict=True, model=judge, **{keyword: reports})
    claims = [finding for finding in checked.audit if finding.kind == "claim"]
    assert [claim.verdict for claim in claims] == ["ok", "failed", "untraced", "untraced"]
    assert "it approved it" in claims[1].why
    assert len(Journal.read(Path(checked.journal)).steps) == 1


def test_a_strict_check_keeps_to_its_cost_cap(reports, monkeypatch):
    Path("memo.md").write_text("The board has approved a mill. " * 7)
    arguments = ("memo.md", "--docs", "reports", "--strict")
    assert "key" in command(*arguments, code=2).stderr.lower()
    with Provider() as provider:
        for name, value in provider.environment().items():
            monkeypatch.setenv(name, value)
        provider.play(Say("\n".join(f"{number}: SUPPORTED" for number in range(1, 7))))
        result = command(*arguments, "--max-cost", "0.000001", code=0)
    assert len(provider.requests) == 1 and "Skelby" in str(provider.requests[0])
    assert "cost cap" in result.stderr and "0 failed, 1 untraced, 6 ok. A model" in result.stdout


async def test_the_mcp_tool_checks_a_text_against_the_servers_folders_only(reports):
    mcp = pytest.importorskip("mcp")
    from lilith.servers.mcp import make_server

    async with mcp.Client(make_server(lilith.Agent(docs=reports))) as client:
        wrong = await client.call_tool("check", {"text": WRONG})
        path = await client.call_tool("check", {"text": "reports/tarn.md"})
    async with mcp.Client(make_server(lilith.Agent())) as client:
        without = await client.call_tool("check", {"text": WRONG})
    assert wrong.structured_content["audit"][0]["verdict"] == "failed" and not wrong.is_error
    assert "523" in wrong.content[0].text
    assert path.structured_content["audit"] == []
    assert without.is_error and "--docs" in without.content[0].text
