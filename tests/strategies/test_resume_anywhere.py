"""Cut a journal at any line, resume under another schedule, and pay for no step twice."""

import asyncio
import random
import shutil
from pathlib import Path

import pytest

import lilith
from lilith.core.history_compaction import SUMMARISER
from lilith.core.journal import Journal
from lilith.strategies.critic import CRITIC
from tests.support.scripts import journal, last_told, results, run, told, use

MODES = {
    "react": {},
    "plan": {"mode": "plan"},
    "team": {"mode": "team"},
    "critic": {"critic": True},
    "votes": {"votes": 3, "max_cost": 5},
    "voting planners": {"votes": 2, "mode": "plan", "critic": True},
    "voting teams": {"votes": 2, "mode": "team"},
    "reviewed plans": {"votes": 2, "review_plan": True},
    "typed votes": {"votes": 2, "output_type": list[int]},
    "compacting": {"votes": 2},
    "compacting planners": {"mode": "plan", "critic": True},
    "compacting teams": {"mode": "team", "critic": True},
}


class World(lilith.ScriptedModel):
    """A model and tools whose outcomes depend on the request alone, and whose timing on a seed."""

    def __init__(self, seed, cramped):
        super().__init__(self.script)
        self.random, self.cramped, self.acts = random.Random(seed), cramped, 0
        self.tools = [lilith.tool(read_only=True)(self.look), lilith.tool(self.save)]

    async def act(self):
        self.acts += 1
        for _ in range(self.random.randrange(30)):
            await asyncio.sleep(0)

    async def look(self, n: int) -> str:
        await self.act()
        return f"the gauge reads {n}"

    async def save(self) -> None:
        await self.act()

    async def complete(self, request):
        await self.act()
        return await super().complete(request)

    def script(self, request):
        said, seen = last_told(request), "".join(results(request))
        if request.system == CRITIC:
            return f'{{"approved": {"true" if "rechecked" in said else "false"}}}'
        if request.system == SUMMARISER or not request.tools:
            return "number"
        if "Plan before" in said:
            return use("write_todos", todos=["Look", "Add"])
        if "You lead" in said and not seen:
            return use("delegate", questions=["left", "right"])
        if "gauge" not in seen and "context was full" not in told(request):
            return [
                use("look", n=1),
                use("look", n=2),
                use("look", n=1),
                use("save"),
                use("look", n=3),
            ]
        if self.cramped and "context was full" not in told(request):
            return lilith.ModelError("Too long.", "overflow")
        if "fits this schema" in told(request):
            return "[6]" if "did not pass" in said else "six"
        return f'{"rechecked" * ("critic" in said)}\n[1] look "the gauge reads 2"\nFINAL ANSWER: 6'


def acts_in(steps):
    return sum(
        s.kind == "model"
        or (s.value["fate"] == "ok" and s.value["call"]["name"] in ("look", "save"))
        for s in steps
        if s.kind in ("model", "tool")
    )


def approved(result, **arguments):
    waits = result.status == "awaiting_approval"
    return lilith.approve(result, **arguments) if waits else result


@pytest.mark.parametrize("mode", MODES)
def test_a_run_cut_anywhere_resumes_to_the_same_answer(mode, tmp_path):
    world = World(0, cramped="compacting" in mode)
    whole, _ = run(world, "How many?", tools=world.tools, **MODES[mode])
    typed = {"output_type": MODES[mode].get("output_type")}
    whole = approved(whole, model=world, tools=world.tools)
    lines = Path(whole.journal).read_bytes().splitlines(keepends=True)
    assert whole.status == "answered"
    for cut in random.Random(mode).sample(range(1, len(lines)), 8):
        path = shutil.copytree(Path(whole.journal).parent, tmp_path / str(cut)) / "journal.jsonl"
        path.write_bytes(b"".join(lines[:cut]) + lines[cut][:20])
        kept = Journal.read(path).steps
        world = World(cut, world.cramped)
        again = {"model": world, "tools": world.tools, **typed}
        result = approved(lilith.resume(path, **again), **again)
        after = journal(result)
        keys = [record.key for record in after.records if record.type == "step"]
        assert (result.status, result.answer) == (whole.status, whole.answer)
        assert (result.output, result.votes) == (whole.output, whole.votes)
        assert len(keys) == len(set(keys))
        assert world.acts == acts_in(step for key, step in after.steps.items() if key not in kept)
        assert lilith.replay(path).answer == whole.answer
