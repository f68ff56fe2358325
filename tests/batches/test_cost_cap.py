"""A batch passes its cap by one call at the most, however many questions run at once."""

import asyncio
import threading
from dataclasses import replace

import pytest

import lilith
from lilith.batches.score import score_batch
from tests.support.batches import Solver, entry, note_first, questions, results, right
from tests.support.provider import Say, call

PRICED = "anthropic:claude-haiku-4-5"
CALL_USD = 0.0024  # of 2,000 tokens in and 80 out
WHERE = pytest.mark.parametrize("cluster", [None, "local"])


def spent(out):
    return score_batch(out).cost_usd


@pytest.fixture
def run(provider, out):
    def run(count, cluster, **arguments):
        if cluster:
            pytest.importorskip("distributed")
        return lilith.gaia.run(
            questions(count), model=PRICED, out=out, cluster=cluster, concurrency=count, **arguments
        )

    return run


@WHERE
def test_the_cap_holds_from_the_first_call(run, provider, out, cluster):
    def script(seen):
        said = Say(right(entry(seen.text))) if seen.results else call("read_file", path="a")
        return replace(said, tokens=(2000, 0, 80), delay=0.02)

    provider.script = script
    with pytest.warns(match="cost cap of"):
        run(32, cluster, max_cost=0.05)
    assert 0.05 <= spent(out) < 0.05 + CALL_USD
    assert len(provider.requests) == 21


@WHERE
def test_far_from_the_cap_even_the_first_calls_go_together(run, provider, cluster):
    together = threading.Barrier(6, timeout=60)

    def script(seen):
        together.wait()
        return Say(right(entry(seen.text)))

    provider.script = script
    assert all(row["correct"] for row in run(6, cluster, max_cost=5))


@pytest.mark.parametrize("options", [{}, {"votes": 3}])
def test_the_cap_holds_for_a_model_with_no_list_price(batch, out, options):
    with pytest.warns(match="cost cap of"):
        batch(16, Solver(note_first()), concurrency=16, max_cost=0.045, **options)
    assert spent(out) == pytest.approx(0.05)


class ByLength(Solver):
    """A call costs a cent for every 10,000 characters of its prompt and results."""

    async def complete(self, request):
        reply = await super().complete(request)
        await asyncio.sleep(0.2 if results(request) else 0)  # so that the dear calls overlap
        sent = len(request.system + request.messages[0].text + "".join(results(request)))
        return replace(reply, cost_usd=sent / 1e6)


@pytest.mark.parametrize("capped", ["batch", "votes"])
@pytest.mark.filterwarnings("ignore:.*cost cap of")
def test_room_is_kept_for_calls_that_grow(batch, out, capped):
    @lilith.tool(read_only=True)
    async def ledger() -> str:
        """Read the ledger."""
        return "entry " * 2500

    def script(n, request):
        return right(n) if results(request) else lilith.ToolCall("ledger", {}, "call_1")

    given = {"tools": [ledger], "builtin_tools": [], "system_prompt": "Read the ledger."}
    if capped == "batch":
        batch(16, ByLength(script), concurrency=16, max_cost=0.06, **given)
    else:
        batch(1, ByLength(script), votes=8, max_task_cost=0.06, **given)
    past_the_cap = 1 if capped == "batch" else 2  # a run gets a last call, for its answer
    assert 0.06 <= spent(out) < 0.06 + past_the_cap * 0.02


@pytest.mark.parametrize("price", [0, None])
@pytest.mark.filterwarnings("ignore:.*cannot be enforced")
def test_calls_that_cost_nothing_known_do_not_wait_for_each_other(batch, price):
    async def script(n, request):
        await asyncio.wait_for(together.wait(), 60)
        return right(n)

    together = asyncio.Barrier(4)
    rows = batch(4, Solver(note_first(script), price=price), concurrency=4, max_cost=0.01)
    assert all(row["correct"] for row in rows)
