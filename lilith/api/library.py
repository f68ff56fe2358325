"""Functions for a single use of an `Agent`. They take its keywords."""

from typing import Any

from lilith.api.agent import Agent
from lilith.api.result import Result
from lilith.api.resuming import Only
from lilith.api.run import RunName


def ask(question: str, **keywords: Any) -> Result:
    """Research a question, as `Agent(**keywords).run(question)` does."""
    return Agent(**keywords).run(question)


async def ask_async(question: str, **keywords: Any) -> Result:
    """`ask`, on the running event loop."""
    return await Agent(**keywords).run_async(question)


def resume(run: RunName, **keywords: Any) -> Result:
    """As `Agent.resume`. Give it again the run's tools, guards, filters and output type."""
    return Agent().resume(run, **keywords)


def approve(run: RunName, *, only: Only = None, **keywords: Any) -> Result:
    """Approve the plan or the calls that a Result shows, as `Agent.approve` does."""
    return Agent().approve(run, only=only, **keywords)


def reject(run: RunName, reason: str, *, only: Only = None, **keywords: Any) -> Result:
    """Refuse the plan or the calls that a Result shows, as `Agent.reject` does."""
    return Agent().reject(run, reason, only=only, **keywords)


def replay(run: RunName, **keywords: Any) -> Result:
    """Run it again from its journal alone. If it diverges it fails, and `error` names the step."""
    return Agent(**keywords).replay(run)
