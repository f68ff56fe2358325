from dataclasses import replace

import pytest

import lilith
from lilith import Message, ModelError, Reply, ScriptedModel
from lilith.core.history_compaction import CUT_MARK, CUT_MARK_OF_EFFECT, SUMMARISER, size
from lilith.core.messages import Native
from tests.support.scripts import journal, results, run, told, use

QUESTION = "How does the saga end, word for word?"
FULL = ModelError("prompt is too long", "overflow")


@lilith.tool(read_only=True)
def chapter(n: int) -> str:
    return f"chapter {n}: " + "words " * 600


def reader(room=10**9, summary="Chapters so far; figure 41."):
    read = []

    def script(request):
        if request.system == SUMMARISER:
            return summary
        if sum(map(size, request.messages)) > room:
            return FULL
        if len(read) == 20:
            return "the end"
        read.append(call := replace(use("chapter", n=len(read)), id=f"c{len(read)}"))
        return Reply(Message("assistant", (call,), Native("scripted", "signature")), cost_usd=0)

    return ScriptedModel(script)


def after_compactions(model):
    asked = [request for request in model.requests if request.system != SUMMARISER]
    sizes = [sum(map(size, request.messages)) for request in asked]
    return [asked[n] for n in range(1, len(asked)) if sizes[n] < sizes[n - 1]]


def assert_sound(request):
    assert QUESTION in request.messages[0].text
    assert not any(message.native for message in request.messages)
    calls = [call.id for message in request.messages for call in message.calls]
    assert calls == [result.call_id for message in request.messages for result in message.results]


def test_an_overflow_is_summarised_rarely_and_the_journal_keeps_the_originals():
    result, model = run(reader(room=40_000), QUESTION, tools=[chapter])
    compacted = after_compactions(model)
    assert result.answer == lilith.replay(result).answer == "the end" and len(compacted) == 2
    for request in compacted:
        assert_sound(request)
        assert "figure 41" in told(request) and request.messages[-1].results
    assert QUESTION in told(next(r for r in model.requests if r.system == SUMMARISER))
    assert "chapter 0: words" in journal(result).path.read_text()


def test_compaction_comes_before_the_limit_where_the_window_is_known():
    model = reader()
    model.context_window = 12_000
    result, _ = run(model, QUESTION, tools=[chapter])
    assert result.answer == "the end" and 1 <= len(after_compactions(model)) <= 2
    assert max(sum(map(size, r.messages)) for r in model.requests) < 4 * 12_000


@pytest.mark.parametrize("summarise", ["true", "false"])
def test_old_results_are_cut_where_there_is_no_summary(monkeypatch, summarise):
    monkeypatch.setenv("LILITH_COMPACT_SUMMARIZE", summarise)
    monkeypatch.setenv("LILITH_COMPACT_KEEP", "2")
    monkeypatch.setenv("LILITH_COMPACT_CUT_CHARS", "50")
    result, model = run(reader(40_000, ModelError("Down.", "outage")), QUESTION, tools=[chapter])
    request = after_compactions(model)[0]
    assert_sound(request)
    *old, one, two = [result.text for message in request.messages for result in message.results]
    assert all(CUT_MARK in text and len(text) < 200 for text in old) and CUT_MARK not in one + two
    assert (result.answer, bool(result.warnings)) == ("the end", summarise == "true")


def test_a_prompt_that_never_fits_fails_after_bounded_tries():
    result, model = run(lambda request: FULL)
    assert (result.status, len(model.requests)) == ("failed", 3) and "too long" in result.error


def test_the_model_is_not_told_to_repeat_a_call_with_effects(monkeypatch):
    monkeypatch.setenv("LILITH_COMPACT_SUMMARIZE", "false")
    _, model = run(reader(40_000), QUESTION, tools=[chapter.function])
    oldest = results(after_compactions(model)[0])[0]
    assert CUT_MARK_OF_EFFECT in oldest and CUT_MARK not in oldest


def test_a_history_with_no_result_to_cut_loses_whole_turns_but_not_on_every_turn(monkeypatch):
    monkeypatch.setenv("LILITH_COMPACT_SUMMARIZE", "false")
    monkeypatch.setenv("LILITH_COMPACT_THRESHOLD", "3000")

    def tick() -> None: ...

    result, _ = run([*[["musing " * 300, use("tick")]] * 10, "the end"], tools=[tick])
    assert result.answer == "the end"
    assert 0 < [step.kind for step in journal(result).steps.values()].count("compaction") <= 5
