"""What a run does, from its question to its outcome."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from lilith.api.crew import Crew
from lilith.api.equipment import Equipment
from lilith.api.prompts import question_message
from lilith.api.setup import Setup
from lilith.core.errors import HaltError, ToolError
from lilith.core.history import History
from lilith.core.journal import Journal
from lilith.core.messages import Message
from lilith.core.records import Outcome, Status
from lilith.core.resources import Resources
from lilith.core.scope import Scope
from lilith.memory import threads
from lilith.strategies.job import Job
from lilith.strategies.solve import solve
from lilith.tools.reading import file_text

CLOCK_SLACK = 0.02  # file times lag the clock by up to a tick


async def program(
    scope: Scope, earlier: list[Journal], setup: Setup, equipment: Equipment
) -> Outcome:
    journal = scope.journal
    lasting = nullcontext(setup.resources) if setup.resources else Resources()
    with Resources() as shared, lasting as own:
        crew = Crew(setup, equipment, shared)
        agent = crew.agent(scope, journal.workspace, own)
        agent.history = History(threads.history(earlier, journal.header))
        job = Job(
            question=journal.header.question,
            agent=agent,
            options=setup.settings.options,
            spawn=crew.spawn,
            cheap_model=partial(equipment.models.tier, "cheap"),
            file_text=file_text,
            earlier=earlier,
            approver=setup.approver,
            output=setup.output,
        )
        try:
            await _put_question(job)
            outcome = await solve(job)
        except HaltError as halt:
            status: Status = "awaiting_approval" if halt.cause == "approval" else "failed"
            outcome = Outcome(status, error=str(halt), cause=halt.cause)
    return replace(outcome, files=_made(journal))


async def _put_question(job: Job) -> None:
    agent = job.agent
    header = agent.scope.journal.header
    word = partial(
        question_message,
        header,
        job.earlier[-1].header if job.earlier else None,
        agent.dispatcher.workspace,
        schema=job.output.json_schema() if job.output else None,
        sees_images=agent.model.sees_images,
    )
    asked = [header.question, header.system, [spec.name for spec in header.tools]]
    agent.history.instruct(await agent.scope.next("note").step("note", Message, word, asked=asked))


def _made(journal: Journal) -> tuple[str, ...]:
    """The files new or changed since the run began. A thread's workspace has older ones too."""
    workspace, made = journal.workspace, []
    since = journal.header.time - CLOCK_SLACK if journal.header.parent else 0
    for path in workspace.files():
        with suppress(OSError, ToolError):
            if (workspace.root / path).lstat().st_mtime >= since and workspace.origin(
                path
            ) != "attached":
                made.append(path)
    return tuple(made)
