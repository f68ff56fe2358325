"""Attachments in the first message, the nudge, and the request that a small model gets."""

import io
import json

import pytest
from PIL import Image

import lilith
from lilith import Deny, ScriptedModel
from lilith.run import prompts
from tests.support.scripts import journal, last_told, run, told, use

NOTE = "The yard ran eleven kilns in 1931."
FILLER = "The tide came in and went out again, as it does. " * 150
LOG = "".join(f"## {name}\n\n{FILLER}\n\n" for name in ("Moorings", "Pilots", "Wrecks")) + NOTE
READS = {"builtin_tools": ["read_file"]}


def test_a_small_attachment_is_shown_whole_and_can_be_cited_with_no_call():
    answer = 'Eleven [1].\n\n[1] note.txt "ran eleven kilns in 1931"'
    result, model = run([answer], files={"note.txt": NOTE})
    assert f"<tool_output>\n{NOTE}" in told(model.requests[0]) and len(model.requests) == 1
    assert result.status == "answered" and result.citations[0].verified
    assert lilith.replay(result).to_dict() == result.to_dict()


def test_a_large_one_shows_its_outline_and_opening_and_ignoring_it_gets_one_nudge():
    result, model = run(
        ["I cannot reach log.md.", "I still cannot."], files={"log.md": LOG}, **READS
    )
    first = told(model.requests[0])
    assert "Wrecks" in first and NOTE not in first and len(first) < 10_000
    assert "without opening" in last_told(model.requests[1])
    assert (result.status, result.answer) == ("answered", "I still cannot.")
    assert lilith.replay(result).answer == result.answer


@pytest.mark.parametrize(
    "script",
    [
        [use("read_file", path="log.md", query="kilns"), "Eleven."],
        ['It does [1].\n\n[1] log.md "The tide came in and went out again"'],
    ],
)
def test_an_attachment_that_was_read_or_cited_gets_no_nudge(script):
    result, model = run(script, files={"log.md": LOG}, **READS)
    assert result.status == "answered" and len(model.requests) == len(script)


def test_opening_attachments_costs_no_call_and_hides_no_later_read():
    script = [use("read_file", path="note.txt"), "Eleven."]
    result, model = run(script, files={"note.txt": NOTE}, max_tool_calls=2, **READS)
    assert result.status == "answered" and NOTE in model.requests[1].messages[-1].results[0].text


@pytest.mark.parametrize(
    "safeguard",
    [
        {"guards": [lambda call, log: Deny("No.")]},
        {"filters": [lambda call, text: text.replace("eleven", "some")]},
        {"confirm": ["read_file"]},
    ],
)
def test_what_guards_the_reading_of_a_file_guards_its_opening_too(safeguard):
    result, model = run(["No idea.", "No idea."], files={"note.txt": NOTE}, **READS, **safeguard)
    assert "eleven" not in told(model.requests[0]) + journal(result).path.read_text()


def test_many_attachments_share_one_page():
    _, model = run(["?", "?"], files={f"{n}.md": LOG for n in range(30)}, **READS)
    assert len(told(model.requests[0])) < 12_000


@pytest.mark.parametrize("window", [4096, 8192, 16_384])
def test_a_small_model_gets_a_request_and_results_that_fit(window):
    def long() -> str:
        return "word " * 10_000

    model = ScriptedModel([[use("read_file", path="log.md"), use("long")], "Eleven."])
    model.context_window = window
    run(model, files={"log.md": LOG}, builtin_tools=None, tools=[long])
    first, last = model.requests
    schemas = json.dumps([(spec.name, spec.description, spec.parameters) for spec in first.tools])
    assert len(first.system + schemas + told(first)) / 4 < max(1800, window / 4)
    assert all(len(result.text) / 4 < window / 5 for result in last.messages[-1].results)


def test_the_model_knows_its_budget_from_the_start():
    _, model = run(["Done."], max_tool_calls=7, builtin_tools=["ls"])
    assert "7 tool calls" in told(model.requests[0])


def test_a_model_that_writes_code_for_the_attachment_is_told_to_run_it():
    script = ["```python\nprint(len(open('log.md').read()))\n```", "Long."]
    _, model = run(script, files={"log.md": LOG}, builtin_tools=["run_python"])
    assert "Call the tool run_python" in last_told(model.requests[1])


def test_the_overview_of_a_long_table_is_not_the_whole_of_it():
    table = "month,euros\n" + "May,1200\n" * 5000
    _, model = run(["I cannot count.", "Many."], files={"sales.csv": table}, **READS)
    assert "without opening" in last_told(model.requests[1])


def test_a_source_on_the_line_of_its_sentence_is_read():
    result, _ = run(['Eleven kilns. [1] note.txt "ran eleven kilns"'], files={"note.txt": NOTE})
    assert (result.answer, result.citations[0].verified) == ("Eleven kilns.", True)


def test_an_attached_picture_is_decoded_once(monkeypatch):
    decoded = []
    prepare = prompts.prepare
    monkeypatch.setattr(prompts, "prepare", lambda data: decoded.append(data) or prepare(data))
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    model = ScriptedModel(["Black."])
    model.sees_images = True
    lilith.ask("What colour?", model=model, files={"dot.png": picture.getvalue()}, **READS)
    assert decoded == [picture.getvalue()]
    assert "The images that follow" in told(model.requests[0])
