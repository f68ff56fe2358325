"""The demos, which need no key: sample folders, and a scripted model for the real loop."""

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


# `lilith demo check` needs no model. The second fare is the one of April.

MEMO = """\
# Fares in May

The island fare was €9 in May. The lighthouse fare was €12 in May.
The harbour sold 2,300 season tickets.
"""

# `lilith demo table`

BERTHS = Path(__file__).with_name("berths")
COLUMNS = (
    "Fee (number): What is the yearly fee?",
    "Ends (date): When does the agreement end?",
    "Sublet (yes/no): May the holder sublet the berth?",
)
# The last fee has two digits swapped, so that the demo shows what the audit makes of that.
ROWS = {
    "north-quay.txt": (
        "Fee: €4,200 [1]\nEnds: 31 March 2028 [2]\nSublet: yes [3]",
        ("The fee is €4,200 a year", "ends on 31 March 2028", "The holder may sublet"),
    ),
    "old-slip.txt": (
        "Fee: €1,850 [1]\nEnds: not stated\nSublet: no [2]",
        ("The fee is €1,850 a year", "The holder may not sublet"),
    ),
    "south-quay.txt": (
        "Fee: €3,690 [1]\nEnds: 30 June 2027 [2]\nSublet: no [3]",
        ("The fee is €3,960 a year", "ends on 30 June 2027", "The holder may not sublet"),
    ),
}


def row_script(request: Request) -> ScriptedReply:
    """Play the model of the demo's table: give the row of the document that is attached."""
    (name,) = (name for name in ROWS if name in request.messages[0].text)
    cells, quotes = ROWS[name]
    sources = [f'[{n}] {BERTHS.name}/{name} "{quote}"' for n, quote in enumerate(quotes, 1)]
    return "\n".join([cells, "", *sources])
