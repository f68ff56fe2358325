"""300 steps on a context of 32k tokens, with facts planted early. The models are scripted."""

import re

import pytest

import lilith
from lilith import Message, Model, ModelError, Reply, Text, ToolCall, Usage
from lilith.core.history_compaction import SUMMARISER, size
from tests.support.scripts import journal

WINDOW, STEPS = 32_000, 300
FACTS = {1: "The Petrel was launched in 1931.", 4: "Her master was paid 240 crowns."}
ANSWER = f'In 1931 [1], for 240 crowns [2].\n\n[1] page-1 "{FACTS[1]}"\n[2] page-4 "{FACTS[4]}"'


@lilith.tool(read_only=True)
def page(n: int) -> lilith.ToolOutput:
    if n == 2:
        raise lilith.ToolError("The register was burnt.")
    text = f"On page-{n}: {FACTS.get(n, 'Nothing.')} " + "The tide came in. " * 150
    return lilith.ToolOutput(text, sources={f"page-{n}": text})


class Researcher(Model):
    context_window = WINDOW

    def __init__(self, notes):
        self.notes, self.asked, self.steps = notes, [], 0

    async def complete(self, request):
        if (tokens := sum(map(size, request.messages)) // 4) > WINDOW:
            raise ModelError("The prompt is too long.", "overflow")
        if request.system == SUMMARISER:
            part = Text(self.notes(request.messages[0].text))
        else:
            self.asked.append(request.messages)
            self.steps += 1
            call = ToolCall("page", {"n": self.steps}, f"c{self.steps}")
            part = call if self.steps <= STEPS else Text(ANSWER)
        return Reply(Message("assistant", (part,)), Usage(input_tokens=tokens), 0.0)


def found_in(transcript):
    return re.findall(r"On page-\d+: [TH][^.]*\.|Calls that failed:\n.*", transcript)


def forgetful(transcript):
    """It keeps what a result shows, and nothing of any earlier notes."""
    return " ".join(re.findall(r"(?<=result of page: )On page-\d+: [TH][^.]*\.", transcript)) or "-"


def wordy(transcript):
    """Its notes outgrow their share, and must be rewritten."""
    return "\n".join([*found_in(transcript), "The tide, again. " * 500])


def research(notes):
    model = Researcher(notes)
    options = {"tools": [page], "builtin_tools": [], "max_tool_calls": 400}
    return lilith.ask("When was the Petrel launched?", model=model, **options), model


@pytest.mark.parametrize("notes", [forgetful, wordy])
def test_findings_sources_and_dead_ends_survive_every_compaction(notes):
    result, model = research(notes)
    assert [step.kind for step in journal(result).steps.values()].count("compaction") >= 5
    for messages in model.asked[10::10]:
        seen = "\n".join(
            [*(m.text for m in messages), *(r.text for m in messages for r in m.results)]
        )
        assert all(f"On page-{n}: {fact}" in seen for n, fact in FACTS.items())
        assert "The register was burnt." in seen
    assert result.status == "answered" and [c.verified for c in result.citations] == [True, True]


def test_most_of_a_long_runs_prompts_repeat_the_prompt_before():
    _, model = research(forgetful)
    repeated = sum(
        sum(map(size, before))
        for before, after in zip(model.asked, model.asked[1:], strict=False)
        if after[: len(before)] == before
    )
    assert repeated / sum(size(m) for messages in model.asked for m in messages) > 0.85


def test_without_summaries_a_long_run_still_fits(monkeypatch):
    monkeypatch.setenv("LILITH_COMPACT_SUMMARIZE", "false")
    result, _ = research(None)
    assert result.status == "answered" and all(c.verified for c in result.citations)
