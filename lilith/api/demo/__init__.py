"""A whole run with no key: the real loop and tools over sample files, and a scripted model."""

from pathlib import Path

from lilith.core.delimiters import undelimit
from lilith.core.messages import ToolCall
from lilith.core.model import Request
from lilith.core.scripted import Line

QUESTION = "How many passengers sailed past the lighthouse?"
FILES = [Path(__file__).with_name(name) for name in ("harbour-notes.txt", "ferry-log.csv")]
CODE = """\
import pandas as pd
log = pd.read_csv("ferry-log.csv", sep=";", skiprows=2)
int(log.query("boat == 'Tern' and status == 'sailed'").passengers.sum())"""
SOURCES = """\
[1] harbour-notes.txt "Only the Tern calls at the lighthouse"
[2] harbour-notes.txt "a cancelled crossing still shows its passengers"
"""


def script(request: Request) -> Line:
    results = [result for message in request.messages for result in message.results]
    if not results:
        return [ToolCall("read_file", {"path": file.name}) for file in FILES]
    if len(results) == len(FILES):
        return ToolCall("run_python", {"code": CODE})
    total = undelimit(results[-1].text).strip()
    if results[-1].is_error:
        return f"The sum could not be computed here. {total}"
    return (
        f"{total} passengers. Only the Tern passes the lighthouse [1], and its cancelled "
        f"crossing does not count [2].\n\n{SOURCES}"
    )
