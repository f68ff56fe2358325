"""Going past a limit at a resume, and keeping many loops under one cost cap."""

import asyncio

import pytest

import lilith
from lilith import Model, ScriptedModel, UsageError
from tests.support.scripts import journal, priced, results, run, told, use


@pytest.fixture
def read():
    return []


@pytest.fixture
def page(read):
    @lilith.tool(read_only=True)
    def page(n: int) -> str:
        read.append(n)
        return f"ledger {n}"

    return page


def reader(pages):
    def script(request):
        done = sum("ledger" in text for text in results(request))
        more = done < pages and request.may_call
        return priced(use("page", n=done) if more else f"FINAL ANSWER: {done}")

    return ScriptedModel(script)


@pytest.mark.parametrize("votes", [1, 2])
@pytest.mark.parametrize(
    ("first", "second"),
    [({"max_tool_calls": 3}, {"max_tool_calls": 10}), ({"max_cost": 0.03}, {"max_cost": 1})],
)
def test_a_larger_limit_takes_a_run_further_and_pays_for_nothing_twice(
    page, read, votes, first, second
):
    stopped, before = run(reader(6), tools=[page], votes=votes, **first)
    result = lilith.resume(stopped, tools=[page], model=(after := reader(6)), **second)
    assert (stopped.status, result.status, result.run_id) == ("limit", "answered", stopped.run_id)
    assert result.answer.endswith("6") and sorted(read) == sorted([*range(6)] * votes)
    assert "can call no more" not in told(after.requests[-1]) and "new limits" in told(
        after.requests[0]
    )
    assert result.cost_usd == pytest.approx(0.01 * len(before.requests + after.requests))
    assert lilith.replay(result).to_dict() == result.to_dict()


def test_a_raised_limit_holds_at_the_next_resume_and_can_be_raised_again(page, read):
    stopped, _ = run(reader(9), tools=[page], max_tool_calls=2)
    lilith.resume(stopped, tools=[page], model=ScriptedModel([]), max_tool_calls=5)
    again = lilith.resume(stopped, tools=[page], model=reader(9))
    assert (again.status, len(read)) == ("limit", 5)
    assert (
        lilith.resume(stopped, tools=[page], model=reader(9), max_tool_calls=99).answer[-1] == "9"
    )


def test_the_next_question_of_a_thread_meets_no_withdrawn_step(page):
    stopped, _ = run(reader(4), tools=[page], max_tool_calls=2, thread="t")
    lilith.resume(stopped, tools=[page], model=reader(4), max_tool_calls=9)
    _, model = run(["Yes."], tools=[page], thread="t")
    assert (
        "can call no more" not in told(model.requests[0]) and len(results(model.requests[0])) == 4
    )


@pytest.mark.parametrize(
    ("changes", "message"), [({"max_tool_calls": 3}, "larger limit"), ({"votes": 3}, "votes")]
)
def test_a_resume_that_could_change_nothing_is_refused_unpaid(page, changes, message):
    stopped, _ = run(reader(6), tools=[page], max_tool_calls=3)
    before = journal(stopped).path.read_bytes()
    with pytest.raises(UsageError, match=message):
        lilith.resume(stopped, tools=[page], model=reader(6), **changes)
    assert journal(stopped).path.read_bytes() == before


def test_turns_follow_the_number_of_calls_unless_they_are_set(page):
    assert run(reader(80), tools=[page], max_tool_calls=100)[0].status == "answered"
    assert "10 turns" in run(reader(80), tools=[page], max_tool_calls=100, max_turns=10)[0].error


def test_todos_cost_no_call():
    script = [*(use("write_todos", todos=[f"[x] step {n}", "next"]) for n in range(4)), "Done."]
    result, model = run(script, builtin_tools=["write_todos"], max_tool_calls=1)
    assert result.status == "answered" and results(model.requests[-1])[-1].startswith(
        "1. [x] step 3"
    )


class Endless(Model):
    """Each call costs a cent and takes a moment, so that the loops overlap."""

    async def complete(self, request):
        await asyncio.sleep(0.001)
        if not request.may_call:
            return priced("FINAL ANSWER: 4")
        if any(spec.name == "delegate" for spec in request.tools) and not results(request):
            return priced(use("delegate", questions=[f"Kiln {n}?" for n in range(8)]))
        return priced(use("page", n=len(request.messages)))


@pytest.mark.parametrize("options", [{"votes": 8}, {"mode": "team"}, {"mode": "team", "votes": 3}])
@pytest.mark.parametrize("cap", [0.001, 0.05, 0.3])
def test_many_loops_pass_the_cost_cap_by_no_more_than_one_loop_would(page, options, cap):
    result, _ = run(Endless(), tools=[page], max_cost=cap, **options)
    assert result.status == "limit" and result.answer.endswith("4")
    assert cap <= result.cost_usd <= cap + 0.02 + 1e-9
    assert lilith.replay(result).to_dict() == result.to_dict()
