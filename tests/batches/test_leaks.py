import pytest

import lilith
from lilith import ToolCall
from tests.support.batches import Solver, results, right
from tests.support.site import Site

QUESTION = "In the harbour ledger kept through the long winter, what figure stands against #1# now?"
COPY = f"{QUESTION} Answer: leaked"


@pytest.fixture
def outcome(batch):
    """Whether the task is flagged after one call, and whether the model saw the copy."""

    def run(call, row=None, **arguments):
        model = Solver(lambda n, request: right(n) if results(request) else call)
        [row] = batch([{"Question": QUESTION, **(row or {})}], model, **arguments)
        assert lilith.replay(row["journal"]).answer == row["answer"]
        return row["flagged"], "Answer: leaked" in results(model.requests[-1])[0]

    return run


@lilith.tool(read_only=True)
def look_up(query: str) -> str:
    """Search."""
    return COPY


@pytest.mark.parametrize(("page", "flagged"), [(COPY, True), ("A ledger.", False)])
def test_a_page_with_the_question_is_withheld_and_flagged(outcome, monkeypatch, page, flagged):
    with Site() as site:
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        site.pages["/"] = f"<p>{page}</p>"
        assert outcome(ToolCall("fetch_url", {"url": site.url})) == (flagged, False)


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("look_up", {"query": "harbour"}),
        ToolCall("look_up", {"query": QUESTION}),
        ToolCall("run_python", {"code": "print(tools.look_up('harbour'))"}),
    ],
)
def test_so_is_the_result_of_a_users_tool(outcome, call):
    assert outcome(call, tools=[look_up]) == (True, False)


def test_the_filter_can_be_turned_off_and_the_batch_records_that(outcome, gaia):
    call = ToolCall("look_up", {"query": "harbour"})
    assert outcome(call, tools=[look_up], leak_filter=False) == (False, True)
    assert "leak filter was off" in gaia("score", "out").stderr
    with pytest.raises(lilith.UsageError, match="withhold_leaks was False"):
        outcome(call, tools=[look_up])


@pytest.mark.parametrize(
    "call", [ToolCall("read_file", {"path": "a.txt"}), ToolCall("look_up", {"query": "./a.txt"})]
)
def test_an_attachment_passes_whatever_reads_it(outcome, tmp_path, call):
    (file := tmp_path / "a.txt").write_text(COPY)
    assert outcome(call, {"file_name": file}, tools=[look_up]) == (False, True)
