"""Calling tools as the loop does, without a model."""

import itertools
import time

from lilith.core.journal import NAME, JournalWriter
from lilith.core.messages import ToolCall, undelimit
from lilith.core.records import Header
from lilith.core.scope import Recorder, Scope
from lilith.core.tool import Resources
from lilith.core.tool_dispatch import Dispatcher
from lilith.core.workspace import Workspace
from lilith.settings import load_settings
from lilith.tools.services import Services


class Bench:
    """`with Bench(tmp_path, read_file) as bench: await bench.text("read_file", path="a.txt")`"""

    numbers = itertools.count()

    def __init__(self, folder, *tools, sees_images=False, vision_models=(), **options):
        folder = folder / f"bench-{next(self.numbers)}"
        (folder / "workspace").mkdir(parents=True)
        specs = tuple(tool.spec for tool in tools)
        header = Header(
            run_id="bench",
            time=time.time(),
            date="",
            question="",
            options={},
            system="",
            tools=specs,
        )
        self.journal = JournalWriter.create(folder / NAME, header)
        self.scope = Scope(Recorder(self.journal))
        self.workspace = Workspace(folder / "workspace")
        self.services = Services(
            load_settings(**options), Resources(), Resources(), sees_images, lambda: vision_models
        )
        named = {tool.spec.name: tool for tool in tools}
        self.dispatcher = Dispatcher(specs, named, self.workspace, self.services)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.services.own.close()
        self.services.shared.close()
        self.journal.close()

    def attach(self, name, data):
        self.workspace.write(name, data.encode() if isinstance(data, str) else data)
        self.workspace.receive(name, "attached")

    async def step(self, name, /, **arguments):
        """The journalled ToolStep: `.result`, `.fate`, `.sources`."""
        (step,) = await self.dispatcher.run(self.scope.next("turn"), [ToolCall(name, arguments)])
        return step

    async def text(self, name, /, **arguments):
        step = await self.step(name, **arguments)
        assert step.fate == "ok", step.result.text
        return undelimit(step.result.text)

    async def error(self, name, /, **arguments):
        step = await self.step(name, **arguments)
        assert step.result.is_error, step.result.text
        return undelimit(step.result.text)
