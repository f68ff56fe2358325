import shutil
from pathlib import Path

import pytest
from selectolax.lexbor import LexborHTMLParser

import lilith
from lilith import ModelError
from lilith.core.journal import Journal
from lilith.report import templating
from lilith.report.run_report import RunView, next_steps, run_report
from tests.support import runs, scripts
from tests.support.runs import billed, run
from tests.support.scripts import use

LOOK = use("look_up", word="ash")


def commands(journal):
    steps = next_steps(journal)
    return [step.command.replace(journal.header.run_id, "RUN") for step in steps if step.command]


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        (["Hot."], {}, []),
        ([ModelError("Down.", "outage")], {}, ["lilith resume RUN"]),
        ([ModelError("Blocked.")], {}, ["lilith resume RUN -m PROVIDER:MODEL"]),
        ([LOOK, "Hot."], {"max_tool_calls": 1}, ["lilith resume RUN --max-tool-calls 2"]),
        ([billed(LOOK, cost=1), "Hot."], {"max_cost": 0.5}, ["lilith resume RUN --max-cost 2"]),
        (
            [use("write_todos", todos=["Look"])],
            {"mode": "plan", "review_plan": True},
            ["lilith approve RUN", 'lilith reject RUN "REASON"'],
        ),
    ],
)
def test_a_run_that_has_not_ended_well_names_the_next_command(script, options, expected):
    journal = run(script, **options)
    assert commands(journal) == expected
    assert len(LexborHTMLParser(run_report(journal)).css(".advice pre")) == len(expected)


def test_a_run_with_its_own_code_is_told_to_go_on_from_python():
    assert "model=..." in next_steps(run([ModelError("Down.", "outage")]))[-1].words


def test_a_copied_journal_goes_by_its_path_and_a_batchs_task_by_its_batch(tmp_path):
    failed = run([ModelError("Down.", "outage")])
    copy = shutil.copy(failed.path, tmp_path / "a copy.jsonl")
    assert commands(Journal.read(copy)) == [f"lilith resume '{copy}'"]
    score = runs.batch(tmp_path / "batch")
    (task,) = (task for task in score["tasks"] if task["task_id"] == "refused")
    journal = Journal.read(Path(task["journal"]))
    assert commands(journal) == [f"lilith gaia run --out {tmp_path / 'batch'}"]


def test_a_plan_that_failed_says_why_and_the_next_shows_its_outcome():
    first, second = (use("write_todos", todos=[step]) for step in ("Guess", "Measure"))
    journal = run([first, "STEP FAILED: no data", second, "Measured.", "Hot."], mode="plan")
    assert [(plan.states, plan.reason) for plan in RunView(journal).plans] == [
        (["replaced"], "STEP FAILED: no data"),
        (["carried_out"], ""),
    ]


def test_attempts_show_their_status_and_a_tie_its_reason():
    journal = run(["FINAL ANSWER: 7", "FINAL ANSWER: 9", ModelError("No."), "7"], votes=3)
    endings = sorted((agent.status, agent.reason) for agent in RunView(journal).agents)
    assert endings == [("answered", ""), ("answered", ""), ("failed", "No.")]
    assert LexborHTMLParser(run_report(journal)).css_first("table + .reason").text()


def test_a_held_call_is_shown_while_it_waits_and_with_its_decision():
    @lilith.tool(confirm=True)
    def fire(heat: int) -> str:
        """Fire the kiln."""
        return "Fired."

    model = lilith.ScriptedModel([use("fire", heat=900), "Left cold."])
    waiting = lilith.ask("Fire it.", model=model, tools=[fire])
    (held,) = RunView(scripts.journal(waiting)).held_calls
    assert (held.title, held.lines, held.states) == ("fire", ["heat: 900"], ["awaiting_approval"])
    done = lilith.reject(waiting, "Too hot", model=model, tools=[fire])
    assert "Reason: Too hot" in run_report(scripts.journal(done))


async def test_steering_is_shown_and_is_not_taken_for_the_question():
    agent = lilith.Agent(model=lilith.ScriptedModel([LOOK, "Hot.", "Hot."]), tools=[runs.look_up])
    async with agent.stream("How hot?") as running:
        async for event in running:
            if event.kind == "tool_call":
                running.steer("Use kelvins.")
    view = RunView(scripts.journal(running.result))
    assert [event.text for event in view.steering] == ["Use kelvins."]
    assert [row.shown.gist for row in view.rows if row.shown.title == "Steering"] == [
        "Use kelvins."
    ]


def test_a_long_text_is_cut_between_words():
    assert templating.line("It cost 1,234,567 pounds", 14) == "It cost…"
    assert templating.cut("It cost 1,234,567 pounds", 12).startswith("It cost\n[… 17 more")


def test_printing_unfolds_every_step_and_cuts_no_table(opened):
    row = "|" + " a_long_word_in_a_cell |" * 12
    answer = f"{row}\n{'|---' * 12}|\n{row}"
    journal = run([use("look_up", word="ash\n" * 200), answer])
    with opened(run_report(journal), viewport={"width": 700, "height": 900}) as page:
        page.emulate_media(media="print")
        assert page.evaluate("""() => [...document.querySelectorAll("pre, table, .what")].every(
            (part) => part.checkVisibility() && part.scrollHeight <= part.clientHeight + 1
                && part.getBoundingClientRect().right <= 700)""")
