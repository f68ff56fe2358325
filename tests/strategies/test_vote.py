import asyncio

import lilith
from lilith import ModelError, ScriptedModel
from tests.support.scripts import last_told, priced, results, run, use

DOWN = ModelError("Down.", "outage")


def final(answer):
    return f"FINAL ANSWER: {answer}"


def test_the_plurality_of_normal_forms_wins_and_all_attempts_are_billed():
    result, _ = run([priced(final(answer)) for answer in ("900", "1200", "1,200")], votes=3)
    assert (result.answer, result.votes, result.usage.output_tokens) == (
        "1200",
        {"1200": 2, "900": 1},
        30,
    )
    assert lilith.replay(result).to_dict() == result.to_dict()


def test_a_failed_attempt_has_no_vote_and_a_tie_goes_to_the_earliest():
    result, _ = run([DOWN, final("Lyon"), final("Nice")], votes=3)
    assert (result.answer, result.votes) == ("Lyon", {"Lyon": 1, "Nice": 1})
    assert lilith.replay(result).answer == "Lyon"


def test_a_tie_goes_to_the_answer_that_passed_its_checks():
    invented = f'[1] notes.txt "made up"\n{final("Lyon")}'
    first = iter([invented, final("Nice")])
    result, _ = run(lambda r: invented if "checks" in last_told(r) else next(first), votes=2)
    assert (result.status, result.answer) == ("answered", "Nice")


def test_with_no_answer_at_all_the_run_fails_and_can_be_resumed():
    failed, _ = run([DOWN, DOWN], votes=2)
    assert failed.status == "failed" and "Down." in failed.error
    assert lilith.resume(failed, model=ScriptedModel([final(1)] * 2)).votes == {"1": 2}


def test_attempts_run_together_each_with_its_own_workspace_and_kernel():
    meeting, numbers = asyncio.Barrier(3), iter([1, 2, 2])

    async def meet() -> None:
        await asyncio.wait_for(meeting.wait(), 60)

    def script(request):
        if done := results(request):
            return final(done[-1].strip().splitlines()[0])
        write = f"mine = {next(numbers)}; open('n.txt', 'a').write(str(mine))"
        read = "print(open('n.txt').read() + str(mine))"
        return [use("run_python", code=write), use("meet"), use("run_python", code=read)]

    result, _ = run(
        script, votes=3, tools=[meet], builtin_tools=["run_python"], files={"n.txt": "7"}
    )
    assert result.votes == {"722": 2, "711": 1}
    assert [path.read_text() for path in result.files] == ["72"]


def test_typed_answers_are_compared_by_their_values():
    replies = ['{"a": 9, "b": 2}', '{"a":1,"b":2}', '```json\n{"b": 2.0, "a": 1}\n```']
    result, _ = run(replies, votes=3, output_type=dict[str, int])
    assert (result.output, list(result.votes.values())) == ({"a": 1, "b": 2}, [2, 1])


def test_files_that_cannot_be_copied_back_do_not_cost_the_answer():
    swap = use("run_python", code="import os; os.remove('a'); os.mkdir('a'); open('a/b', 'w')")
    result, _ = run(
        lambda request: final(1) if results(request) else swap,
        votes=2,
        files={"a": "x"},
        builtin_tools=["run_python"],
    )
    assert result.answer == "1" and "vote.1" in result.warnings[0]


def test_one_approval_answers_the_plans_of_all_attempts():
    def script(request):
        return final(1) if results(request) else use("write_todos", todos=["Count"])

    waiting, model = run(script, votes=2, review_plan=True)
    assert waiting.status == "awaiting_approval" and "Attempt 2:" in waiting.error
    assert lilith.approve(waiting, model=model).votes == {"1": 2}
