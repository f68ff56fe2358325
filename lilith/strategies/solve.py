"""Putting the strategies together as the options ask."""

from dataclasses import replace

from lilith.core.records import Outcome
from lilith.strategies.checks import checks_for
from lilith.strategies.critic import name_shape
from lilith.strategies.job import Job, react
from lilith.strategies.plan import plan
from lilith.strategies.review import review
from lilith.strategies.team import team
from lilith.strategies.vote import vote


async def solve(job: Job) -> Outcome:
    options = job.options
    if options.critic and options.short_answer:
        job = replace(job, expected_shape=await name_shape(job))
    solver = {"react": react, "plan": plan, "team": team}[options.mode]
    checked = review(solver, checks_for(job))
    return await (vote(checked, options.votes) if options.votes > 1 else checked)(job)
