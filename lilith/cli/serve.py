"""`lilith web`."""

import signal
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, note, read_agent
from lilith.core.errors import require

# MERGED web: `lilith web`.


@o.with_flags()
def web(
    options: dict[str, Any],
    host: Annotated[
        str, Option(help="The address. Any but loopback needs LILITH_WEB_PASSWORD.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
) -> None:
    """Chat in a browser."""
    with expected_failures(), suppress(KeyboardInterrupt):
        require("web", "`lilith web`")
        from lilith.providers.registry import Models
        from lilith.run.configuration import settings_of
        from lilith.servers.web.app import listen, make_app, serve

        agent = read_agent(**options)
        settings = settings_of(agent)
        with listen(settings, host, port) as listener:
            name, app = Models(settings).main().name, make_app(agent)
            address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            note(f"Lilith, on {name}, is at http://{address}/ (Ctrl-C ends it)")
            serve(app, listener)


# MERGED mcp: `lilith mcp`.


@o.with_flags(but=("review_plan", "confirm"))
def mcp(
    options: dict[str, Any],
) -> None:
    """Serve research to an MCP client, over standard input and output."""
    with expected_failures():
        require("mcp", "`lilith mcp`")
        agent = read_agent(**options)
    from lilith.servers.mcp import make_server

    # The SDK's read of standard input cannot be cancelled. A killed run can be resumed too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    make_server(agent).run()
