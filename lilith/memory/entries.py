"""What memory holds: facts about the user, and episodes with their lessons."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

Kind = Literal["fact", "episode"]

MAX_ENTRY_CHARS = 500
FAILURES = ("wrong", "failed", "failure", "limit", "unverified")


@dataclass(frozen=True)
class Entry:
    kind: Kind
    summary: str  # the fact, or the lesson
    task: str = ""  # the kind of question that it bears on
    outcome: str = ""
    tools: str = ""
    actor: str = "user"  # or the agent and its model
    origin: str = ""  # the id of the run that it came from; empty if it was added by hand
    task_id: str = ""  # the batch's task that taught it
    time: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: secrets.token_hex(5))

    @property
    def is_pitfall(self) -> bool:
        return self.outcome in FAILURES

    def __str__(self) -> str:
        """One line, for a model or a person."""
        marks = [self.kind, str(date.fromtimestamp(self.time)), self.actor]
        if self.kind == "episode":
            marks += [f"outcome: {self.outcome}", self.tools and f"tools: {self.tools}"]
        said = self.summary if self.kind == "fact" else f"{self.task}: {self.summary}"
        return " ".join(f"{said} ({'; '.join(filter(None, marks))})".split())
