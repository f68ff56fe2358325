"""Entering tasks in a batch folder, so that answers to different things never mix unnoticed."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lilith.api.setup import Setup
from lilith.core.errors import UsageError
from lilith.core.journal import NAME, read_header
from lilith.core.scope import digest
from lilith.gaia.folder import Folder, is_batch, writing
from lilith.gaia.order import Order, for_task, recorded_options, task_digest
from lilith.gaia.questions import Task, some
from lilith.gaia.records import Manifest, Record, Run, differences

_WAYS_OUT = "Choose another folder with --out, or redo the selection with --force."


@dataclass(frozen=True)
class Admission:
    """The caller holds the folder's lock."""

    folder: Folder
    order: Order
    setup: Setup
    say: Callable[[str], None]

    def admit(self, source: Sequence[Task], chosen: Sequence[Task]) -> dict[str, Record]:
        """The records of all the batch's tasks. Nothing is written if the command is refused."""
        before = self.folder.manifest() if is_batch(self.folder.path) else None
        options = recorded_options(self.order, self.setup)
        wanted = {task.task_id: _blank(task, options) for task in chosen}
        found = self._read(before, source)
        command = digest([options, [[r.task_id, r.digest] for r in wanted.values()]])
        if not self.order.force:
            _refuse_mixing(self.folder, found, wanted, source)
        # A forced command that was cut off goes on, and does not begin again.
        redo = self.order.force and not (before and before.forcing == command)
        records = {}
        for task in source:
            old, new = found.get(task.task_id), wanted.get(task.task_id)
            if task.task_id in found and not old:
                old = self._mend(task, new) if new else None
            if record := _merged(old, new, redo):
                records[task.task_id] = record = _relabelled(record, task)
                if record != found.get(task.task_id):
                    self.folder.save(record)
        manifest = Manifest(
            split=self.order.gaia_split,
            levels={task.task_id: task.level for task in source},
            selected=tuple(t.task_id for t in source if t.task_id in records or t.task_id in found),
            forcing=command if self.order.force else None,
        )
        self.folder.save(manifest)
        return records

    def _read(self, before: Manifest | None, source: Sequence[Task]) -> dict[str, Record | None]:
        # A record may be there unlisted: records are written before the manifest.
        present = (t.task_id for t in source if os.path.exists(self.folder.record_file(t.task_id)))
        ids = dict.fromkeys([*(before.selected if before else ()), *present])
        found = {task_id: self.folder.record(task_id) for task_id in ids}
        for task_id in (task_id for task_id, record in found.items() if not record):
            self.say(f"The record {self.folder.record_file(task_id)} is damaged or missing.")
        return found

    def _mend(self, task: Task, blank: Record) -> Record:
        """Set a damaged record aside, and take up the last journal of the same question."""
        file = self.folder.record_file(task.task_id)
        with writing(file), suppress(FileNotFoundError):
            file.replace(file.with_suffix(".damaged"))
        options = for_task(self.order, self.setup, task).settings.options.model_dump(mode="json")
        fitting = []
        for journal in self.folder.runs(task.task_id).glob(f"*/{NAME}"):
            with suppress(UsageError, OSError):
                header = read_header(journal)
                if header.question == task.question and not differences(header.options, options):
                    fitting.append((header.time, journal.parent.name))
        if not fitting:
            self.say(f"Task {task.task_id} has no journal that fits, and starts anew.")
            return blank
        self.say(f"The record of task {task.task_id} was made again from its journal.")
        return self.folder.caught_up(replace(blank, runs=(Run(run_id=max(fitting)[1]),)))


def _blank(task: Task, options: dict[str, Any]) -> Record:
    return Record(
        task_id=task.task_id,
        question=task.question,
        level=task.level,
        gold=task.gold,
        digest=task_digest(task),
        options=options,
    )


def _merged(old: Record | None, new: Record | None, redo: bool) -> Record | None:
    if not (old and new):
        return old or new
    if redo or old.digest != new.digest or differences(old.options, new.options):
        return replace(new, replaces=old.standing if old.standing.answered else None)
    return old


def _relabelled(record: Record, task: Task) -> Record:
    """A corrected gold answer or level needs no new run, as the model saw neither."""
    if record.question != task.question:
        return record
    replaces = record.replaces and _relabelled(record.replaces, task)
    return replace(record, gold=task.gold, level=task.level, replaces=replaces)


def _refuse_mixing(
    folder: Folder,
    found: dict[str, Record | None],
    wanted: dict[str, Record],
    source: Sequence[Task],
) -> None:
    """What has cost nothing, such as a try with a misspelt model, binds to nothing."""
    paid = [record for record in found.values() if record and (record.paid or record.replaces)]
    known = {task.task_id for task in source}
    if gone := [record.task_id for record in paid if record.task_id not in known]:
        raise UsageError(
            f"{folder.path} holds tasks that are not among these questions ({some(gone)}): a "
            "question with no task_id gets a new id when it is changed. Choose another folder "
            "with --out, or drop them from the score and redo the selection with --force."
        )
    again = [record for record in paid if record.task_id in wanted]
    if changed := [r.task_id for r in again if r.digest != wanted[r.task_id].digest]:
        raise UsageError(
            f"The question or its attachment has changed since {folder.path} ran it: "
            f"{some(changed)}. {_WAYS_OUT}"
        )
    options = next(iter(wanted.values())).options
    others = [r for r in paid if differences(r.options, options)]
    # Options that --force has brought into the batch may go on, with the tasks that have them.
    clash = others if len(others) == len(paid) else [r for r in others if r.task_id in wanted]
    if clash:
        old = clash[0].options
        changes = (f"{n} was {old[n]!r}, and is {options[n]!r}" for n in differences(old, options))
        raise UsageError(
            f"{folder.path} was run with other options: {'; '.join(changes)}. {_WAYS_OUT}"
        )
