"""What a caller gives the entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from lilith.api.attachments import Files
from lilith.core.guards import Guard
from lilith.core.model import Model
from lilith.core.records import Listener
from lilith.core.resources import Resources
from lilith.core.tool import Tool
from lilith.settings import Settings
from lilith.strategies.job import Approver


@dataclass(frozen=True)
class Question:
    text: str
    files: Files = None
    piped: str = ""  # data that came with it, and is not the user's own words
    thread: str | None = None  # the thread to continue, or to begin
    parent: Path | None = None  # the journal to continue, where no thread names it
    journal: Path | None = None  # where to write; by default in a new folder under LILITH_HOME


@dataclass(frozen=True)
class Setup:
    """What no journal can hold, and a resume must be given again."""

    settings: Settings
    model: Model | None = None  # in place of the one that the options name
    tools: Sequence[Tool] = ()
    guards: Sequence[Guard] = ()
    output: TypeAdapter[Any] | None = None
    approver: Approver | None = None
    listeners: Sequence[Listener] = ()
    resources: Resources | None = None  # a chat's, so that its kernel lasts from run to run
    lent_memory: Path | None = None  # read in place of the user's own memory, and never written
    task_id: str | None = None  # in a batch, so that a task gets no lesson learnt from itself

    @property
    def given(self) -> tuple[str, ...]:
        """The library's arguments that hold code here. Tools are told by their names instead."""
        code = {"model": self.model, "guards": self.guards, "output_type": self.output}
        return tuple(name for name, value in code.items() if value)
