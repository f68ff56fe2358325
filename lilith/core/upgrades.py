"""Reading the steps of older journals as today's. The files themselves are never rewritten."""

from typing import Any

from lilith.core.records import Step

# Format 1 told the end of a phase from the run's own limits by these words alone.
_PHASE_LIMIT = "the step budget of this phase"


def upgrade(step: Step, written_in: int) -> None:
    value = step.value if isinstance(step.value, dict) else {}
    if written_in == 1 and step.kind == "model" and value.get("limit") == _PHASE_LIMIT:
        value["phase_over"] = True
    if written_in <= 2 and step.kind == "tool" and _is_from_outside_tool(value):
        value["private"] = True


def _is_from_outside_tool(value: dict[str, Any]) -> bool:
    """Recognise the result of a user's or an MCP tool: it is a source under the tool's name."""
    call, sources = value.get("call"), value.get("sources")
    return isinstance(call, dict) and isinstance(sources, list) and call.get("name") in sources
