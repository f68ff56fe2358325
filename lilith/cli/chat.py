"""`lilith chat`."""

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, read_settings


def chat(
    files: o.Files = None,
    model: o.Model = None,
    go_on: o.Continue = False,
    thread: o.Thread = None,
    effort: o.Effort = None,
    max_cost: o.MaxCost = None,
    max_time: o.MaxTime = None,
    as_of: o.AsOf = None,
    mode: o.Mode = None,
    review_plan: o.ReviewPlan = False,
    critic: o.Critic = False,
    votes: o.Votes = None,
    caveman: o.Caveman = None,
    builtin_tools: o.BuiltinTools = None,
    mcp_config: o.McpConfig = None,
    no_memory: o.NoMemory = False,
) -> None:
    """Open the interactive prompt. Budgets apply to each question."""
    flags = o.run_flags(locals())
    from lilith.api import runs
    from lilith.cli.prompt.loop import converse

    with expected_failures():
        settings = read_settings(**flags)
        parent = None
        if go_on and not thread:
            parent, thread = runs.last_conversation(settings.home)
        converse(settings, thread, parent, files or [])
