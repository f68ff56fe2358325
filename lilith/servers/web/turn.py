"""One question of a chat, and what has come of it so far."""

from dataclasses import dataclass, field
from pathlib import Path

from lilith.api.result import Result, result_of
from lilith.core.delimiters import undelimit
from lilith.core.journal import Journal
from lilith.core.records import Event, Header, Progress, Record, Step
from lilith.core.usage import Ledger
from lilith.report.outline import is_from_code
from lilith.report.steps import brief


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    fate: str = "running"
    problem: str = ""


@dataclass
class Turn:
    question: str
    journal: Path
    files: tuple[str, ...] = ()
    calls: dict[str, Call] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    streamed: str = ""
    retry: str = ""
    result: Result | None = None
    error: str = ""  # why it could not start
    _speaker: str = ""  # of several agents at once, one is shown

    @classmethod
    def of(cls, journal: Journal) -> "Turn":
        turn = cls(journal.header.question, journal.path, result=result_of(journal))
        for record in journal.records:
            turn.listen(record)
        return turn

    @property
    def resumable(self) -> bool:
        unfinished = ("interrupted", "failed", "awaiting_approval")
        return self.result is not None and self.result.status in unfinished

    def listen(self, news: Record | Progress) -> None:
        if isinstance(news, Step | Event) and news.charge:
            self.ledger.add(news.charge)
        match news:
            case Header():
                self.files = news.files
            case Progress(kind="model"):
                self._speaker, self.streamed, self.retry = news.key, "", ""
            case Progress(kind="text") if news.key == self._speaker:
                self.streamed, self.retry = self.streamed + news.text, ""
            case Progress(kind="tool", call=call) if call and not is_from_code(news.key):
                self.calls[news.key] = Call(call.name, brief(call.arguments))
            case Step(kind="tool", value=step) if not is_from_code(news.key):
                name, arguments = step["call"]["name"], step["call"].get("arguments", {})
                problem = "" if step["fate"] == "ok" else undelimit(step["result"]["text"])
                self.calls[news.key] = Call(name, brief(arguments), step["fate"], problem)
            case Event(kind="retry"):
                self.streamed, self.retry = "", news.text
