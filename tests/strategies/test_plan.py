import pytest

import lilith
from lilith import ScriptedModel
from lilith.agent import Agent
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import load_settings
from tests.support.scripts import journal, last_told, results, run, use

WRITE = use("write_file", path="tally.txt", content="3")


def todos(*steps):
    return use("write_todos", todos=list(steps))


def plan(script, **options):
    return run(script, mode="plan", builtin_tools=["write_file", "ls"], **options)


def test_the_agent_reads_plans_is_led_through_the_steps_and_verifies():
    early = use("write_file", path="early.txt", content="x")
    result, model = plan(
        [[use("ls"), early], [todos("Count", "Save"), early], "Counted.", WRITE, "Saved.", "3"]
    )
    assert (result.status, result.answer, [p.name for p in result.files]) == (
        "answered",
        "3",
        ["tally.txt"],
    )
    assert "Step 1 of 2: Count" in last_told(model.requests[2])
    assert "Verify" in last_told(model.requests[-1])


@pytest.mark.parametrize(
    "failing", [["**STEP FAILED:** closed"], ["Done.", "VERIFICATION FAILED: closed"]]
)
def test_a_failure_leads_to_a_new_plan_from_which_the_answer_is_built(failing):
    result, model = plan(
        [todos("Ask the library"), *failing, todos("Ask the archive"), "Done.", "3"]
    )
    assert (result.status, result.answer) == ("answered", "3")
    assert "closed" in last_told(model.requests[len(failing) + 1])
    assert "archive" in last_told(model.requests[-1]) and "library" not in last_told(
        model.requests[-1]
    )


def test_a_plan_that_keeps_failing_is_reported_as_failed():
    result, model = plan([todos("Try"), "STEP FAILED: closed"] * 3)
    assert (result.status, result.answer, len(model.requests)) == ("failed", "", 6)
    assert "closed" in result.error and lilith.replay(result).error == result.error


def test_an_answer_in_place_of_a_new_plan_does_not_hide_the_failure():
    assert (
        plan([todos("Try"), "STEP FAILED: closed", "All is well.", "All is well."])[0].status
        == "failed"
    )


def test_an_answer_with_no_plan_is_not_passed_off_as_planned():
    result, _ = plan(["3", "3"])
    assert (result.status, result.answer) == ("unverified", "3") and "plan" in result.error


def test_each_phase_has_its_own_budget(monkeypatch):
    for phase, turns in {"PLANNING": 3, "EXECUTION": 2, "REFLECTION": 1, "VERIFICATION": 4}.items():
        monkeypatch.setenv(f"LILITH_{phase}_TURNS", str(turns))
    phases = []

    def dawdle(request):
        phases.append(said := last_told(request))
        if "plan now" in said:
            return todos("Easy" if any("failed" in earlier for earlier in phases) else "Endless")
        done = not request.may_call or "of 1: Easy" in said
        return "3" if done else use("ls")

    result, _ = plan(dawdle)
    counts = [
        sum(mark in said for said in phases)
        for mark in ("Plan before", "1: Endless", "Reflect", "Verify")
    ]
    assert counts == [3, 2, 1, 4]
    assert (result.status, result.error) == ("unverified", "Verification ran out of turns.")


def test_verification_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("LILITH_VERIFICATION_TURNS", "0")
    result, model = plan([todos("Count"), "Counted.", "3"])
    assert result.status == "answered" and "Verify" not in last_told(model.requests[-1])


def test_an_approved_plan_cannot_be_rewritten():
    _, model = plan([todos("Count"), todos("Delete all"), "Counted.", "3"])
    assert "The plan stands" in results(model.requests[-1])[1]


def test_each_new_plan_waits_for_its_own_approval():
    waiting, _ = plan([todos("Guess")], review_plan=True)
    assert waiting.status == "awaiting_approval" and "1. Guess" in waiting.error
    assert lilith.resume(waiting, model=ScriptedModel([])).status == "awaiting_approval"
    assert lilith.replay(waiting).status == "awaiting_approval"

    model = ScriptedModel(
        [todos("Count"), "STEP FAILED: lost", todos("Recount"), WRITE, "Saved.", "3"]
    )
    second = lilith.reject(waiting, "Do count.", model=model)
    with pytest.raises(lilith.UsageError, match="does not wait"):
        lilith.approve(waiting, model=model)
    assert "Do count." in last_told(model.requests[0])
    third = lilith.approve(second, model=model)
    assert "1. Recount" in third.error
    done = lilith.approve(third, model=model)
    assert done.answer == lilith.replay(done).answer == "3" and done.files
    with pytest.raises(lilith.UsageError, match="nothing that waits"):
        lilith.approve(done)


async def test_silence_never_approves_and_is_journalled():
    async def nobody(key, plan):
        raise TimeoutError

    use_of_agent = Run(
        Agent(model=ScriptedModel([todos("Save")])),
        load_settings(review_plan=True),
        approver=nobody,
    )
    result = await use_of_agent.start(Question("Go on."))
    assert result.status == "awaiting_approval"
    assert "No reply came in time" in journal(result).events[-1].text


@pytest.mark.parametrize("rejected", [False, True])
def test_a_checks_retry_does_not_open_the_writes_of_a_run_with_no_approved_plan(rejected):
    misquoted = '3\n[1] a.txt "three"'
    script = [misquoted, misquoted, WRITE, "3"]
    result, model = plan([todos("Save"), *script] if rejected else script, review_plan=True)
    if rejected:
        result = lilith.reject(result, "Save nothing.", model=model)
    assert (result.status, result.answer, result.files) == ("unverified", "3", [])
    assert "Not run" in results(model.requests[-1])[-1]


def test_a_failure_admitted_in_a_retry_is_no_success():
    result, _ = plan([todos("Count"), "Done.", '3\n[1] a.txt "three"', "VERIFICATION FAILED: lost"])
    assert result.status == "unverified" and "plan failed" in result.error


@pytest.mark.parametrize(
    ("reply", "failed"),
    [
        ("The log says:\n- Step failed: lint", False),
        ("Step failed: no log", True),
        ("I looked.\nSTEP FAILED: no log", True),
    ],
)
def test_a_failure_is_told_from_a_finding_about_one(reply, failed):
    _, model = plan([todos("Read the log"), reply, "lint"])
    assert ("The plan failed" in last_told(model.requests[2])) == failed
