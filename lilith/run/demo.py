"""A whole run with no key: the real loop and tools over a sample folder, and a scripted model."""

from pathlib import Path

from lilith.core.messages import ToolCall, ToolResult, undelimit
from lilith.core.model import Request, ScriptedReply

QUESTION = "What did the lighthouse route earn in early May?"
FOLDER = Path(__file__).with_name("harbour")
CODE = """\
import pandas as pd
log = pd.read_csv("harbour/ferry-log.csv", sep=";", skiprows=2)
sailed = log.query("boat == 'Tern' and status == 'sailed'")
print(sailed.passengers.sum(), "passengers")"""
CALLS = (
    ToolCall("search_files", {"query": "lighthouse boat and fare"}),
    ToolCall("run_python", {"code": CODE}),
)
# No source has the last figure, so that the demo shows what the audit makes of one.
ANSWER = """\
Only the Tern calls at the lighthouse [1]. It carried {people} passengers at €15 in May [2].
So the route earned {people} × €15 = **€{euros:,}**. A boat of its kind seats about 180.

[1] harbour/harbour-notes.txt "Only the Tern calls at the lighthouse"
[2] harbour/fares.pdf "Lighthouse €12 €15"
"""


def script(request: Request) -> ScriptedReply:
    """Play the demo's model: make each call in turn, then answer with the computed figure."""
    results: list[ToolResult] = []
    for message in request.messages:
        results += message.results
    if len(results) < len(CALLS):
        return CALLS[len(results)]
    printed = undelimit(results[-1].text).strip()
    if results[-1].is_error:
        return f"The sum could not be computed here. {printed}"
    people = int(printed.split()[0])
    return ANSWER.format(people=people, euros=people * 15)
