"""The project's own recorded runs: as stored data, and as regression tests of tools and guards."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import lilith
from lilith.core.journal import NAME, Journal
from lilith.core.tool_dispatch import ToolStep
from lilith.run import runtime
from lilith.run.verify import is_outside
from lilith.tools import registry
from tests.support import samples
from tests.support.samples import FOLDER, VERIFIED

JOURNALS = [*sorted(FOLDER.parent.glob("journals/*.jsonl")), *sorted(FOLDER.glob(f"*/{NAME}"))]
LOCAL_TOOLS = [name for name in registry.MODULES if not is_outside(name)]
GUARDS = ["dedup", "same_url", "near_duplicates", "cooldown", "call_budget"]


def name_of(path):
    return path.parent.name if path.name == NAME else path.stem


def steps(kind):
    return Journal.read(VERIFIED[kind] / NAME).values("tool", ToolStep)


@pytest.mark.parametrize("kind", VERIFIED)
def test_the_tools_and_guards_do_as_they_did(kind):
    assert samples.agent().verify(VERIFIED[kind]).answer


def test_the_samples_exercise_every_local_tool_and_every_guard():
    assert {step.call.name for step in steps("files") if step.fate == "ok"} == {*LOCAL_TOOLS}
    assert [step.guard for step in steps("guards") if step.guard] == GUARDS


@pytest.mark.parametrize("name", ["ls", "grep", "search_files", "write_todos"])
def test_a_broken_tool_is_found(monkeypatch, name):
    def load(wanted, sound=registry._load):
        async def invoke(arguments, context):
            output = await tool.invoke(arguments, context)
            return replace(output, text=output.text[:-1])

        tool = sound(wanted)
        return replace(tool, invoke=invoke) if wanted == name else tool

    monkeypatch.setattr(registry, "_load", load)
    with pytest.raises(lilith.LilithError, match=rf"{name}\(.*\) differs"):
        samples.agent().verify(VERIFIED["files"])


@pytest.mark.parametrize("name", GUARDS)
def test_a_broken_guard_is_found(monkeypatch, name):
    def allow(call, log):
        return None

    is_made = name in ("near_duplicates", "call_budget")
    monkeypatch.setattr(runtime, name, (lambda setting: allow) if is_made else allow)
    with pytest.raises(lilith.LilithError, match=f"was refused by {name}"):
        samples.agent().verify(VERIFIED["guards"])


def test_a_stored_finding_keeps_where_its_figure_came_from():
    found = {finding.text: finding for finding in lilith.replay(VERIFIED["figures"] / NAME).audit}
    assert {finding.verdict for finding in found.values()} == {"ok"}
    assert (found["120"].source, found["120"].label) == ("firings.csv", "north · pots")
    assert "120 + 95" in found["215"].passage
    assert "print(sum(" in found["111"].code and found["111"].files == ("firings.csv",)


def test_the_samples_hold_no_absolute_path():
    for path in filter(Path.is_file, FOLDER.rglob("*")):
        assert not re.search(rb"/(tmp|home|root|Users|var)/", path.read_bytes()), path


@pytest.mark.parametrize("path", JOURNALS, ids=name_of)
def test_a_sample_replays(path):
    result, recorded = lilith.replay(path), Journal.read(path).outcome
    assert (result.status, result.answer) == (recorded.status, recorded.answer)


@pytest.mark.parametrize(
    ("name", "status", "words", "fates"),
    [
        ("quote", "answered", "Grey Heron", []),
        ("code", "answered", "44", ["error", "ok", "ok"]),
        ("sent-back", "unverified", "Grey Heron", []),
    ],
)
def test_a_real_models_run_replays_with_its_calls_and_tokens(name, status, words, fates):
    path = FOLDER.parent / f"journals/smollm3-{name}.jsonl"
    result = lilith.replay(path)
    assert result.status == status and words in result.answer and result.usage.input_tokens > 700
    assert [step.fate for step in Journal.read(path).values("tool", ToolStep)] == ["ok", *fates]


def carry_on(request):
    """A model that takes any of the samples to its end."""
    asked = request.messages[-1].text
    if "`delegate`" in asked:
        return lilith.ToolCall("delegate", {"questions": ["Which part?"]})
    if "write_todos" in asked:
        return lilith.ToolCall("write_todos", {"todos": ["Answer."]})
    return "FINAL ANSWER: done"


@pytest.mark.parametrize("path", [*JOURNALS[:3], VERIFIED["approval"] / NAME], ids=name_of)
def test_a_sample_that_is_cut_at_any_line_resumes_and_then_replays(path, tmp_path):
    lines = path.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        (cut := tmp_path / str(count) / NAME).with_name("workspace").mkdir(parents=True)
        cut.write_bytes(kept := b"".join(lines[:count]))
        agent = samples.agent(carry_on)
        result = agent.resume(cut)
        while result.status == "awaiting_approval":
            result = agent.approve(result)
        assert result.answer and result.status != "failed", (count, result.error)
        assert cut.read_bytes().startswith(kept)
        again = lilith.replay(cut)
        assert (again.status, again.answer) == (result.status, result.answer), (count, again.error)
