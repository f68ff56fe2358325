"""`lilith mcp`."""

import signal

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, read_settings
from lilith.core.extras import require


def mcp(
    model: o.Model = None,
    effort: o.Effort = None,
    max_cost: o.MaxCost = None,
    max_time: o.MaxTime = None,
    mode: o.Mode = None,
    critic: o.Critic = False,
    builtin_tools: o.BuiltinTools = None,
    no_memory: o.NoMemory = False,
) -> None:
    """Serve research to an MCP client, over standard input and output."""
    flags = o.run_flags(locals())
    with expected_failures():
        require("mcp", "`lilith mcp`")
        settings = read_settings(**flags)
    from lilith.servers.mcp import make_server

    # The SDK's read of standard input cannot be cancelled. A killed run can be resumed too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    make_server(settings).run()
