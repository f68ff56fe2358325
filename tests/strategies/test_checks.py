import asyncio

import pytest
from pydantic import BaseModel

import lilith
from lilith import ModelError, ScriptedModel
from lilith.strategies.critic import CRITIC
from tests.support.scripts import last_told, priced, run, told, use
from tests.support.site import Site

NOTES = {"notes.txt": "The pottery ran eleven kilns until 1904."}
READ = use("read_file", path="notes.txt")
RIGHT = 'Eleven [1].\n\n[1] notes.txt "ran  eleven kilns"'
WRONG = 'Twelve [1].\n\n[1] notes.txt "ran twelve kilns"'
APPROVED, OBJECTION = (
    '{"approved": true}',
    '```json\n{"approved": false, "reflection": "Wrong unit."}\n```',
)


def cite(*script, tools=("read_file", "write_file"), **options):
    return run(script, files=NOTES, builtin_tools=tools, **options)


def test_a_true_quote_is_verified_with_no_further_call():
    result, model = cite(READ, RIGHT)
    (citation,) = result.citations
    assert (result.status, result.answer, len(model.requests)) == ("answered", "Eleven [1].", 2)
    assert citation.verified and "until 1904" in citation.passage


def test_a_wrong_quote_goes_back_and_is_put_right_with_tools():
    result, model = cite(WRONG, READ, RIGHT)
    assert (result.status, result.answer) == ("answered", "Eleven [1].")
    assert "ran twelve kilns" in last_told(model.requests[1])


def test_a_quote_that_stays_wrong_is_unverified_after_one_retry():
    result, model = cite(READ, WRONG, WRONG)
    assert (result.status, result.answer, len(model.requests)) == ("unverified", "Twelve [1].", 3)
    assert "citation" in result.error and not result.citations[0].verified
    assert lilith.replay(result).to_dict() == result.to_dict()


def test_a_source_that_was_not_read_does_not_count():
    elsewhere = RIGHT.replace("notes.txt", "https://harbour.example/notes")
    assert cite(elsewhere, elsewhere)[0].status == "unverified"


def test_what_the_model_wrote_is_no_source():
    forge = use("write_file", path="notes.txt", content="It ran twelve kilns.")
    assert cite(forge, READ, WRONG, WRONG)[0].status == "unverified"


def test_a_users_tool_is_a_source_but_its_echo_of_the_model_is_not():
    def lookup(url: str, note: str) -> str:
        return f"You said: {note}. The kiln is hot."

    call = use("lookup", url="https://intranet.example/a", note="the kiln is very cold indeed")
    reply = 'Hot.\n[1] https://intranet.example/a "The kiln is hot"\n[2] lookup "kiln is very cold"'
    result, _ = run([call, reply, reply], tools=[lookup])
    assert [citation.verified for citation in result.citations] == [True, False]


def test_a_quote_may_come_from_beyond_the_first_page_or_from_code(monkeypatch):
    with Site() as site:
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        site.pages["/a"] = "<p>filler words" * 5000 + "<p>The well is nine metres deep."
        site.pages["/b"] = "<p>The tower has forty steps."
        code = f"tools.fetch_url(url='{site.url}/b'); open('notes.txt').read(); None"
        reply = f'{RIGHT}\n[2] {site.url}/a "nine metres deep"\n[3] {site.url}/b "forty steps"'
        calls = [use("fetch_url", url=f"{site.url}/a"), use("run_python", code=code)]
        result, _ = cite(calls, reply, tools=["fetch_url", "run_python"], web="open")
    assert [citation.verified for citation in result.citations] == [True] * 3


def test_a_stopped_run_has_its_quotes_checked_but_gets_no_retry():
    result, _ = cite(READ, WRONG, max_tool_calls=1)
    assert (result.status, result.citations[0].verified) == ("limit", False)


class Kiln(BaseModel):
    name: str
    count: int


def test_typed_output_is_validated_and_put_right():
    result, model = run(
        ['{"name": "Arlen"}', 'Here:\n```json\n{"name": "Arlen", "count": 11}\n```'],
        output_type=Kiln,
    )
    assert (result.status, result.output) == ("answered", Kiln(name="Arlen", count=11))
    assert '"count"' in told(model.requests[0]) and "count: Field required" in last_told(
        model.requests[1]
    )
    assert lilith.replay(result, output_type=Kiln).output == result.output


def test_typed_output_that_never_fits_is_unverified():
    result, model = run(lambda request: "many", output_type=list[int])
    assert (result.status, result.output, len(model.requests)) == ("unverified", None, 3)


def test_the_critics_reflection_goes_back_and_its_calls_are_billed():
    script = [READ, "11 t", OBJECTION, "11 kg", APPROVED]
    result, model = cite(*map(priced, script), critic=True)
    assert (result.status, result.answer, result.cost_usd) == (
        "answered",
        "11 kg",
        pytest.approx(0.05),
    )
    critic = model.requests[2]
    assert (critic.system, len(critic.messages), critic.tools) == (CRITIC, 1, ())
    assert "eleven kilns" in told(critic) and "Wrong unit." in last_told(model.requests[3])


@pytest.mark.parametrize(
    "verdict", [OBJECTION, "Looks fine!", '{"approved": "yes"}', ModelError("Blocked.")]
)
def test_without_an_approval_the_answer_is_unverified_after_two_retries(verdict):
    result, model = run(lambda request: verdict if request.system == CRITIC else "11", critic=True)
    assert (result.status, result.answer, len(model.requests)) == ("unverified", "11", 6)


def test_a_critic_that_is_down_is_asked_again_at_the_resume():
    failed, _ = run(["11", ModelError("Down.", "outage")], critic=True)
    assert failed.status == lilith.replay(failed).status == "failed"
    assert lilith.resume(failed, model=ScriptedModel([APPROVED])).answer == "11"


def test_the_critic_sees_the_date_and_a_quoted_passage_that_the_evidence_lacks():
    notes = "filler words\n" * 5000 + NOTES["notes.txt"]
    options = {"files": {"notes.txt": notes}, "builtin_tools": ["read_file"], "as_of": "2021-03-04"}
    _, model = run([READ, RIGHT, APPROVED], critic=True, **options)
    assert "until 1904" in told(model.requests[2])
    assert "<date>\n2021-03-04" in told(model.requests[2])


def test_a_critic_that_stalls_is_given_up_at_the_time_cap():
    class Stalling(ScriptedModel):
        async def complete(self, request):
            if request.system == CRITIC:
                await asyncio.Event().wait()
            return await super().complete(request)

    result, _ = run(Stalling(["11", "11"]), critic=True, max_time=1)
    assert result.answer == "11" and result.status != "answered" and "time cap" in result.error


@pytest.mark.parametrize("retry", [[ModelError("Blocked.")], ["", "", ""]])
def test_a_retry_that_is_refused_does_not_lose_the_answer(retry):
    result, _ = cite(READ, WRONG, *retry)
    assert (result.status, result.answer) == ("unverified", "Twelve [1].")
    assert "citation" in result.error and "The retry failed" in result.error
    assert lilith.replay(result).to_dict() == result.to_dict()


def test_a_retry_that_meets_an_outage_goes_on_at_the_resume():
    failed, _ = cite(READ, WRONG, ModelError("Down.", "outage"))
    assert failed.status == "failed"
    assert lilith.resume(failed, model=ScriptedModel([RIGHT])).status == "answered"


@pytest.mark.parametrize(
    ("reply", "shape", "output"),
    [
        ("[1]", list[int], [1]),
        ("```JSON\n[3, 4]\n```", list[int], [3, 4]),
        ("As in [1], they are:\n[3,\n 4]\nSee [2].", list[int], [3, 4]),
        ("I could not find them [1].", list[int], None),
        ('It is {"a": [3, 4]}, as the ledger says [1].', dict[str, list[int]], {"a": [3, 4]}),
    ],
)
def test_json_is_found_in_a_reply_and_a_sources_number_is_none(reply, shape, output):
    assert run(lambda request: reply, output_type=shape)[0].output == output
