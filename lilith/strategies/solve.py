"""The table of strategies, and how they are put together around the loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lilith.core.errors import UsageError
from lilith.core.model import ToolSpec
from lilith.core.records import Outcome
from lilith.strategies.checks import checks_for, nudge
from lilith.strategies.critic import ask_answer_shape
from lilith.strategies.job import Job, Solver, react
from lilith.strategies.plan import PLAN_TOOL, plan
from lilith.strategies.review import review
from lilith.strategies.team import delegate_specs, team
from lilith.strategies.vote import vote


@dataclass(frozen=True)
class Strategy:
    """A solver that `mode` can choose, with the tools that it depends on."""

    solver: Solver
    needs: tuple[str, ...] = ()  # built-in tools that it cannot do without
    brings: Callable[[], tuple[ToolSpec, ...]] = tuple  # tools that the solver supplies itself


# By the name that `mode` takes. A new strategy is added here, and nowhere else.
STRATEGIES = {
    "react": Strategy(react),
    "plan": Strategy(plan, needs=(PLAN_TOOL,)),
    "team": Strategy(team, brings=delegate_specs),
}


def strategy_for(mode: str) -> Strategy:
    """Return the strategy of that name, or raise a UsageError."""
    if mode not in STRATEGIES:
        raise UsageError(f"mode is not valid: it is one of {', '.join(STRATEGIES)}.")
    return STRATEGIES[mode]


async def solve(job: Job) -> Outcome:
    """Answer the job with its mode's solver, wrapped in the checks and votes that it asks for."""
    options = job.options
    solver = strategy_for(options.mode).solver
    if options.critic and options.short_answer:
        job = replace(job, expected_shape=await ask_answer_shape(job))
    if job.openings:
        solver = nudge(solver)
    solver = review(solver, checks_for(job))
    if options.votes > 1:
        solver = vote(solver, options.votes)
    return await solver(job)
