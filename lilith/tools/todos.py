"""The tools with which an agent keeps its plan.

The list is rebuilt from the calls made so far, so resuming a run restores it.
"""

import re
from functools import partial

from lilith.core.errors import ToolError
from lilith.core.guards import CallLog
from lilith.core.tool import make_tool
from lilith.tools.services import Ctx

MAX_TODOS = 40
notes_tool = partial(make_tool, effect="notes")


@notes_tool
def write_todos(todos: list[str]) -> str:
    """Keep your plan and findings, a line each; it replaces the last list. Begin a step that \
is done with [x]."""
    if not 0 < len(todos) <= MAX_TODOS or not all(todo.strip() for todo in todos):
        raise ToolError(f"Give 1 to {MAX_TODOS} steps, none of them empty.")
    return _checklist(todos, set())


@notes_tool
def mark_todo_done(ctx: Ctx, number: int) -> str:
    """Tick off a step of your plan, counted from 1."""
    todos, done = _current(ctx.log)
    if not 1 <= number <= len(todos):
        raise ToolError(f"There is no step {number}: the list has {len(todos)}.")
    return _checklist(todos, done | {number})


def _current(log: CallLog) -> tuple[list[str], set[int]]:
    """Return the last list that was written, and the numbers of the steps ticked off since."""
    done: set[int] = set()
    for past in reversed(log.calls):
        if past.fate != "ok":
            continue
        call = past.call
        if call.name == "write_todos":
            return call.arguments["todos"], done
        if call.name == "mark_todo_done":
            done.add(int(float(call.arguments["number"])))
    return [], done


def _checklist(todos: list[str], done: set[int]) -> str:
    """Return the steps as numbered lines with check boxes."""
    lines = []
    for number, todo in enumerate(todos, 1):
        is_done = number in done or todo.lower().startswith("[x]")
        text = re.sub(r"^\[[ xX]\]\s*", "", todo)
        lines.append(f"{number}. [{'x' if is_done else ' '}] {text}")
    return "\n".join(lines)
