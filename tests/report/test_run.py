import asyncio
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from selectolax.lexbor import LexborHTMLParser

import lilith
from lilith import Deny, ModelError, ScriptedModel, Thinking
from lilith.core.journal import Journal, JournalWriter
from lilith.core.records import Step
from lilith.report import answer as pictures
from lilith.report import run_report, templating
from lilith.report.markdown import Prose, markdown
from lilith.report.run_report import RunView
from tests.support import runs, scripts
from tests.support.command import Command
from tests.support.runs import MARKUP, billed, run
from tests.support.scripts import use


def page_of(journal):
    return LexborHTMLParser(run_report.run_report(journal))


def words(node):
    return " ".join(node.text(separator=" ").split())


def section(page, title):
    return next(words(s) for s in page.css("section") if s.css_first("h2").text() == title)


def titles(page):
    return [node.text() for node in page.css(".what b")]


def test_the_question_answer_and_cost_lead_the_page():
    page = page_of(runs.research())
    assert page.css_first("h1").text() == "How hot was the kiln?"
    assert page.css_first(".prose strong").text() == "1,260†"
    assert "Unverified" in section(page, "Answer")
    figures = words(page.css_first(".figures"))
    assert "Cost $0.0200 Tokens 2,100 Cache share 75% Model calls 4 Tool calls 5" in figures
    assert "scripted 2,000 75% 100 $0.0200" in section(page, "Tokens and cost")


def test_an_unknown_price_is_not_shown_as_zero():
    assert "Cost unknown" in words(page_of(run([billed("Hot.", cost=None)])).css_first(".figures"))


def test_each_quote_has_its_verdict_and_its_passage():
    true, false = page_of(runs.research()).css(".source")
    assert "Quote verified" in true.text() and "It cooled for a week" in true.text()
    assert true.css_first("mark").text() == "reached 1,260 degrees"
    assert "Not verified" in false.text() and "it melted" in false.text()


def test_every_step_is_there_and_folded():
    journal = runs.research()
    page = page_of(journal)
    shown = {f"step-{key}" for key, step in journal.steps.items() if step.kind != "nudge"}
    assert {node.id for node in page.css(".unfolded")} == shown
    assert not page.css("details[open]")


def test_calls_that_ran_together_overlap():
    rows = [row for row in RunView(runs.research()).rows if row.node.key.startswith("turn.")]
    model, first, second, after, *_ = rows
    assert model.start + model.seconds <= first.start <= second.start < first.start + first.seconds
    assert second.start + second.seconds <= after.start


def test_images_are_embedded_while_there_is_room(monkeypatch):
    journal = runs.research()
    sources = [image.attributes["src"] for image in page_of(journal).css("img")]
    assert sources and all(source.startswith("data:image/") for source in sources)
    monkeypatch.setattr(pictures, "MAX_IMAGE_BYTES", 10)
    assert not page_of(journal).css("img") and "left out" in run_report.run_report(journal)


def test_a_figure_that_the_run_made_is_shown():
    code = "from PIL import Image; Image.new('RGB', (9, 9)).save('plot.png')"
    page = page_of(run([use("run_python", code=code), "Drawn."]))
    assert page.css_first(".chart img").attributes["alt"] == "The image plot.png"


def test_a_journal_copied_alone_says_that_its_images_are_missing(tmp_path):
    page = page_of(Journal.read(shutil.copy(runs.research().path, tmp_path / "copy.jsonl")))
    assert not page.css("img") and "image is missing" in section(page, "Timeline")
    assert "It cooled for a week" in section(page, "Answer")


def test_plans_show_their_decisions_and_the_wait_is_off_the_timeline(monkeypatch):
    plans = [use("write_todos", todos=[step]) for step in ("Guess", "Measure")]
    model = ScriptedModel([*plans, "Measured.", "1,260"])
    waiting = lilith.ask("How hot?", model=model, mode="plan", review_plan=True)
    assert "Awaiting approval Guess" in section(page_of(scripts.journal(waiting)), "Plan")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    waiting = lilith.reject(waiting, "No guessing", model=model)
    journal = scripts.journal(lilith.approve(waiting, model=model))
    shown = section(page_of(journal), "Plans")
    assert (
        "Rejected Guess Reason: No guessing" in shown and "Approved ✓ Carried out Measure" in shown
    )
    assert RunView(journal).seconds == pytest.approx(journal.seconds, abs=1)


def test_votes_show_the_tally_and_each_attempt():
    lines = ["FINAL ANSWER: 7", "FINAL ANSWER: 7", "FINAL ANSWER: 9", ModelError("No.")]
    page = page_of(run(lines, votes=4))
    ballots = [[words(cell) for cell in row.css("td")] for row in page.css("tbody")[0].css("tr")]
    assert [(row[0], row[2]) for row in ballots] == [
        ("7 ✓ Chosen", "2"),
        ("9", "1"),
        ("No answer", "–"),
    ]
    assert {f"Attempt {number}" for number in range(1, 5)} <= set(titles(page))


def test_sub_agents_show_their_question_finding_and_cost():
    journal = runs.team()
    assert "Sub-agent 2 ✓ Answered $0.25 Which clay? Stoneware." in section(
        page_of(journal), "Agents"
    )
    depths = {row.shown.title: row.depth for row in RunView(journal).rows}
    assert [depths[title] for title in ("delegate", "Sub-agent 1", "look_up")] == [0, 1, 2]


def test_a_call_from_code_lies_under_the_code():
    rows = [(row.shown.title, row.depth) for row in RunView(runs.from_code()).rows]
    assert rows[2:4] == [("run_python", 0), ("look_up", 1)]


def test_the_critics_objection_is_shown():
    objection = '{"approved": false, "reflection": "Wrong unit."}'
    page = page_of(run(["2,300", objection, "1,260", '{"approved": true}'], critic=True))
    assert "sent back The critic objects: Wrong unit." in section(page, "Timeline")


def test_a_compaction_shows_its_summary():
    full = ModelError("Too long.", "overflow")
    reads = [use("look_up", word=letter * 500) for letter in "ab"]
    page = page_of(run([*reads, full, "Notes so far.", "Done."]))
    assert "Compaction" in titles(page) and "Notes so far." in section(page, "Timeline")


def test_guards_retries_and_injection_reports_link_to_their_steps():
    def no_lead(call, log):
        return Deny("Lead is not discussed.") if call.arguments["word"] == "lead" else None

    lines = iter([use("look_up", word="lead"), billed(Thinking("INJECTION_DETECTED here"), "No.")])

    def script(request):
        request.on_retry(ModelError("Overloaded.", "outage"), 2)
        return next(lines)

    page = page_of(run(script, guards=[no_lead]))
    shown = section(page, "Guards and warnings")
    assert "look_up denied by no_lead Lead is not discussed." in shown
    assert "Retry Overloaded." in shown and "injection reported INJECTION_DETECTED here" in shown
    targets = {link.attributes["href"][1:] for link in page.css("a")}
    assert targets and targets <= {node.id for node in page.css(".unfolded")}


def test_a_failed_run_says_why():
    page = page_of(run([ModelError("The key was refused.", "account")]))
    assert "Failed The key was refused." in section(page, "Answer")


def test_a_killed_run_shows_what_it_had_done():
    page = page_of(runs.cut_after(runs.from_code(), "turn.1/tool.1/call.1"))
    assert "Unfinished" in section(page, "Answer") and "lilith resume" in section(page, "Answer")
    assert "Tool ! unfinished" in section(page, "Timeline") and "look_up" in titles(page)
    assert 'run_python, which has no result { "code": "print(' in section(page, "Timeline")


def test_a_run_that_has_only_begun_has_a_report():
    path = run(["Hot."]).path
    path.write_text(path.read_text().partition("\n")[0])
    assert "No step has finished" in section(page_of(Journal.read(path)), "Timeline")


async def test_a_cancelled_run_is_interrupted(home):
    model = ScriptedModel(lambda request: task.cancel() and use("look_up", word="ash"))
    task = asyncio.create_task(lilith.ask_async("Hot?", model=model, tools=[runs.look_up]))
    await asyncio.wait([task])
    page = page_of(Journal.read(next(home.glob("runs/*/journal.jsonl"))))
    assert "Interrupted" in section(page, "Answer")


def test_what_was_recalled_and_remembered_is_shown(tmp_path):
    Command(tmp_path).run("memory", "add", "The kiln is wood-fired.")
    page = page_of(run(lambda request: "Hot.", remember=True))
    assert {"Recall", "Remember"} <= set(titles(page))
    assert "wood-fired" in page.css_first("#step-recall").text()
    assert "unfinished" not in section(page, "Timeline")


@pytest.mark.parametrize("value", [{"ids": [], "background": "Likes tea."}, "Likes tea."])
def test_a_step_of_an_unknown_kind_is_shown(value):
    journal = JournalWriter.reopen(run(["Hot."]).path)
    now = time.time()
    journal.append(Step(key="muse", kind="muse", digest="", started=now, time=now, value=value))
    journal.close()
    assert "Muse Likes tea." in section(page_of(journal), "Timeline")


def test_outside_text_stays_text_everywhere():
    script = [
        [use("write_todos", todos=[MARKUP]), use(MARKUP, **{MARKUP: MARKUP})],
        use("read_file", path="a.txt"),
        MARKUP,
        *[f'{MARKUP}\n[1] a.txt "planted"\n[2] javascript:go() "x y"'] * 2,
    ]
    page = page_of(run(script, MARKUP, files={"a.txt": MARKUP}, mode="plan"))
    assert not page.css("script, img, #planted")
    assert all(link.attributes["href"].startswith("#") for link in page.css("a"))
    assert all(MARKUP in section(page, title) for title in ("Answer", "Plan", "Timeline"))


class AllMet(Prose):
    def is_live(self, url):
        return True


def test_a_link_that_is_not_live_shows_its_address():
    page = LexborHTMLParser(markdown("See [this](https://example.org)."))
    assert [(node.tag, node.text()) for node in page.css("a, code")] == [
        ("code", "https://example.org")
    ]


@pytest.mark.parametrize(
    ("answer", "links"),
    [
        ("[a](https://example.org/a?b=1&c=2)", ["https://example.org/a?b=1&c=2"]),
        ("![a](http://example.org/a.png)", ["http://example.org/a.png"]),
        ("[a](javascript:go()) [b](JAVASCRIPT&#58;go()) <mailto:a@example.org>", []),
        ("[a](//example.org) [b](file:///a) [c](a.html) ![d](data:image/png;base64,AA)", []),
        ('[a][b]\n\n[b]: ftp://example.org\n\n<a href="https://example.org">a</a>', []),
    ],
)
def test_an_answer_links_only_to_the_web_and_loads_no_image(answer, links):
    page = LexborHTMLParser(markdown(answer, AllMet()))
    assert [link.attributes["href"] for link in page.css("a")] == links and not page.css("img")


@pytest.mark.parametrize("answer", ["1998.", "- 4", "# 12", "> 5", "2*3*4", "__init__"])
def test_a_short_answer_is_not_taken_for_markdown(answer):
    journal = run([f"FINAL ANSWER: {answer}"] * 2, votes=2)
    end = journal.records.pop()
    journal.records.append(replace(end, outcome=replace(end.outcome, answer=answer)))
    assert page_of(journal).css_first(".prose").text() == answer


@pytest.mark.parametrize(
    "answer", ["2*3*4 = 24", "Call __init__ first", "It is so [1].\n\n[1]: https://example.org/a"]
)
def test_markdown_hides_no_mark_that_means_something(answer):
    assert LexborHTMLParser(markdown(answer)).text().split() == answer.split()


def test_a_list_keeps_its_numbers_and_real_emphasis_stays():
    page = LexborHTMLParser(
        markdown("1998. **Opened**\n2004. Shut[here](https://example.org)", AllMet())
    )
    assert [item.attributes["value"] for item in page.css("li")] == ["1998", "2004"]
    assert [node.text() for node in page.css("strong, a")] == ["Opened", "here"]


def test_long_and_broken_text_is_cut_and_can_be_written():
    report = run_report.run_report(run([use("look_up", word="a" * 90_000), "Half \ud83d a pair"]))
    assert "70,000 more characters" in report and len(report.encode()) < 90_000


@pytest.mark.parametrize(
    ("seconds", "worded"),
    [(0.0123, "12 ms"), (0.9999, "1.0 s"), (59.99, "1 min 0 s"), (3725, "1 h 2 min")],
)
def test_durations(seconds, worded):
    assert templating.duration(seconds) == worded


def test_sub_agents_of_different_attempts_are_told_apart():
    sample = Path(__file__).parents[2] / "fixtures/journals/format-1-voting-teams.jsonl"
    names = [agent.name for agent in RunView(Journal.read(sample)).agents]
    assert names == ["Attempt 1", "Attempt 1, sub-agent 1", "Attempt 2", "Attempt 2, sub-agent 1"]
