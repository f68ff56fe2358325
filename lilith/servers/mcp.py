"""The MCP server, which offers `research`, `resume` and `check` as tools."""

import asyncio
import itertools
import re
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel, Field

from lilith.checking.listing import problem_lines, summary_line
from lilith.checking.text import check_against
from lilith.core.errors import LilithError
from lilith.core.records import Citation, Event, Finding, Header, Progress, Record, Status
from lilith.core.usage import dollars
from lilith.report.plain_text import evidence_lines
from lilith.report.steps import brief_arguments, is_from_code
from lilith.result import Result
from lilith.run.configuration import AgentConfig, settings_of
from lilith.run.lifecycle import Run
from lilith.run.question import Question

QUIET_SECONDS = 15  # clients give up on a call that reports nothing for long


class Research(BaseModel):
    answer: str
    status: Status
    error: str | None
    run_id: str
    cost_usd: float | None = Field(description="Null where a price is unknown.")
    citations: list[Citation] = Field(
        description="Verified ones stand in the source. The fault `seen` marks what a model saw "
        "in a picture, which is unchecked."
    )
    audit: list[Finding] = Field(description="Whether each figure, quotation and link was traced.")
    files: list[str] = Field(description="The paths of the files that the run made: not audited.")
    warnings: list[str]


class Check(BaseModel):
    audit: list[Finding] = Field(
        description="Each figure and quotation: ok, failed (a source differs) or untraced."
    )
    warnings: list[str]


def make_server(agent: AgentConfig) -> MCPServer[Any]:
    """Return an MCP server whose tools run this agent."""
    server: MCPServer[Any] = MCPServer("lilith", version=version("lilith-agent"), log_level=None)

    @server.tool()
    async def research(
        question: str,
        context: Context[Any, Any],
        files: Annotated[tuple[str, ...], Field(description="Paths of files to attach.")] = (),
        thread: Annotated[str, Field(description="Calls with one name are a conversation.")] = "",
    ) -> Annotated[CallToolResult, Research]:
        """Research a question on the web, in files and with code. It may take minutes.

        Gives an answer whose quotes and figures have been checked against their sources.
        """
        asked = Question(question, files, thread=thread or None)
        return await _serve(lambda run: run.start(asked), agent, context)

    @server.tool()
    async def resume(
        run_id: Annotated[str, Field(description="A run's id, or `last`.")],
        context: Context[Any, Any],
    ) -> Annotated[CallToolResult, Research]:
        """Go on with research that was cancelled or failed. Its finished steps are kept."""
        if not re.fullmatch(r"\w+", run_id):  # a journal from elsewhere could name a program
            raise ToolError("Give a run's id, not a path.")
        return await _serve(lambda run: run.resume(run_id), agent, context)

    @server.tool()
    async def check(text: str, context: Context[Any, Any]) -> Annotated[CallToolResult, Check]:
        """Check a text's figures and quotations against this server's folders, with no model."""
        return await _check(text, agent, context)

    return server


async def _check(text: str, agent: AgentConfig, context: Context[Any, Any]) -> CallToolResult:
    """Check a text against the agent's folders, and return the tool's result."""
    heartbeat = asyncio.create_task(_report(asyncio.Queue(), context))
    try:
        settings = settings_of(agent)
        if not settings.options.docs:
            raise ToolError("This server has no folder to check against. Start it with --docs.")
        checked = await check_against(text, settings)
    except LilithError as error:
        raise ToolError(str(error)) from error
    finally:
        heartbeat.cancel()
    lines = [*problem_lines(checked), *checked.warnings, summary_line(checked)]
    return CallToolResult(
        content=[TextContent(text="\n".join(lines))],
        structured_content=Check.model_validate(checked.to_dict()).model_dump(),
    )


async def _serve(
    go: Callable[[Run], Awaitable[Result]], agent: AgentConfig, context: Context[Any, Any]
) -> CallToolResult:
    """Call `go` with a new Run, report its progress to the client, and return the tool's result."""
    messages: asyncio.Queue[str] = asyncio.Queue()

    def listen(event: Record | Progress) -> None:
        if message := _message(event):
            messages.put_nowait(message)

    reporter = asyncio.create_task(_report(messages, context))
    try:
        result = await go(Run.of(agent, [listen]))
    except LilithError as error:
        raise ToolError(str(error)) from error
    finally:
        reporter.cancel()
    return CallToolResult(
        content=[TextContent(text=_text(result))],
        structured_content=Research.model_validate(result.to_dict()).model_dump(),
        is_error=result.status == "failed",
    )


async def _report(messages: asyncio.Queue[str], context: Context[Any, Any]) -> None:
    """Send each progress message to the client, and a heartbeat when there is none."""
    for count in itertools.count(1):
        try:
            async with asyncio.timeout(QUIET_SECONDS):
                message = await messages.get()
        except TimeoutError:
            message = "still working"
        await context.report_progress(count, message=message)


def _message(event: Record | Progress) -> str | None:
    """Return the progress message for an event, or None if it needs none."""
    match event:
        case Header():
            return f"run {event.run_id}"
        case Progress(kind="model"):
            return "thinking"
        case Progress(kind="tool", call=call) if call and not is_from_code(event.key):
            return f"{call.name} {brief_arguments(call.arguments)}"
        case Event(kind="retry"):
            return event.text
    return None


def _text(result: Result) -> str:
    """Return the result as text, for clients that do not read structured content."""
    sources = evidence_lines(result.citations, result.audit)
    made = [f"Made {path}" for path in result.files]
    if made:
        made.append("Made files are not audited.")
    facts = f"run {result.run_id} · {result.status} · {dollars(result.cost_usd)}"
    notes = filter(
        None, [result._typed_note, *sources, *made, *result.warnings, result.error, facts]
    )
    return f"{result.answer}\n\n".lstrip() + "\n".join(notes)
