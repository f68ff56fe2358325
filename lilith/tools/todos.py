"""The agent's own list of steps. It is read off the calls made, so a resume restores it."""

from functools import partial

from lilith.core.errors import ToolError
from lilith.core.guards import CallLog
from lilith.core.tool import make_tool
from lilith.tools.services import Ctx

MAX_TODOS = 20
notes_tool = partial(make_tool, effect="notes")


@notes_tool
def write_todos(todos: list[str]) -> str:
    """Write your plan for a task of several steps. It replaces the earlier list."""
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
    done: set[int] = set()
    for call in (past.call for past in reversed(log.calls) if past.fate == "ok"):
        if call.name == "write_todos":
            return call.arguments["todos"], done
        if call.name == "mark_todo_done":
            done.add(int(float(call.arguments["number"])))
    return [], done


def _checklist(todos: list[str], done: set[int]) -> str:
    return "\n".join(f"{n}. [{'x' if n in done else ' '}] {t}" for n, t in enumerate(todos, 1))
