"""The extraction that is still to be done: a small file for each job, so that a kill loses none."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lilith.core.files import storing, write_atomically
from lilith.memory.entries import Kind

KINDS: tuple[Kind, ...] = ("fact", "episode")
MAX_BAD_REPLIES = 3


@dataclass(frozen=True)
class Chore:
    memory: Path
    kind: Kind
    journal: Path
    bad_replies: int = 0

    @property
    def file(self) -> Path:
        return _folder(self.memory) / f"{self.journal.parent.name}.{self.kind}"

    def save(self) -> None:
        folder = self.file.parent
        held = {"journal": os.path.relpath(self.journal, folder), "bad_replies": self.bad_replies}
        with storing(self.file):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self.file, json.dumps(held).encode())

    def finish(self) -> None:
        with storing(self.file):
            self.file.unlink(missing_ok=True)

    def count_bad_reply(self) -> None:
        """A model that never replies in form is not paid for ever."""
        if self.bad_replies + 1 < MAX_BAD_REPLIES:
            replace(self, bad_replies=self.bad_replies + 1).save()
        else:
            self.finish()


def _folder(memory: Path) -> Path:
    return memory.with_suffix(".pending")


def note(memory: Path, journal: Path) -> None:
    for kind in KINDS:
        Chore(memory, kind, journal).save()


def chores(memory: Path) -> list[Chore]:
    found = []
    for kind in KINDS:
        for file in _folder(memory).glob(f"*.{kind}"):
            with suppress(OSError, ValueError, KeyError, TypeError):  # finished just now, or junk
                held = json.loads(file.read_bytes())
                journal = Path(os.path.normpath(file.parent / held["journal"]))
                found.append(Chore(memory, kind, journal, int(held["bad_replies"])))
    return found
