"""Making a recorded run again, in a temporary folder and with no key."""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lilith.api import kernels
from lilith.api.recalling import SEARCH_MEMORY, RunMemory
from lilith.api.result import Result, result_of
from lilith.api.run import Run, RunName
from lilith.api.runtime import Runtime
from lilith.api.verify import restoring
from lilith.api.verify.recording import Recording, is_outside
from lilith.core import lending
from lilith.core.errors import DivergenceError
from lilith.core.journal import Journal
from lilith.core.schema import problems
from lilith.core.tool import Tool
from lilith.settings import Settings
from lilith.settings.options import Options
from lilith.strategies.solve import strategy_for
from lilith.strategies.structured import parse_json
from lilith.tools.belt import MODULES

GIVEN_ANEW = ("docs", "mcp_config", "confirm")  # where the agent has them, they count


async def verify(run: Run, name: RunName) -> Result:
    """It works on a copy of the journal, without the tools' steps. The run stays as it is."""
    recorded = Journal.read(run.find(name))
    settings = _settings(run, recorded)
    _require_tools(run, recorded, settings)
    with (
        tempfile.TemporaryDirectory(prefix="lilith-") as folder,
        closing(restoring.copy_journal(recorded, Path(folder), settings.secrets)) as journal,
    ):
        try:
            await _run_again(run, Recording(recorded, journal), settings)
        finally:
            kernels.release(journal.path)
    result = result_of(recorded, output_type=run.agent.output_type)
    _require_output_type(result, run.agent.output_type)
    return result


async def _run_again(run: Run, recording: Recording, settings: Settings) -> None:
    recorded, journal = recording.then, recording.now
    header, workspace = recorded.header, journal.workspace
    workspace.root.mkdir()
    workspace.lend(lending.checked(settings.options.docs), private=[settings.home])
    workspace.withhold(recorded.workspace.withheld)
    earlier = restoring.earlier_runs(recorded)
    restoring.restore_earlier_files(earlier, workspace)
    async with Runtime.open(
        run.agent, settings, RunMemory(), header=header, stand_in=recording
    ) as runtime:
        # Also those that cannot work here, as for want of a key or a browser.
        played = {s.name: Tool(s, recording.play) for s in header.tools if is_outside(s.name)}
        runtime = replace(runtime, tools=played | runtime.tools, wrap=recording.offline)
        await restoring.restore_variables(earlier, journal, runtime)
        restoring.restore_attachments(recorded, run.agent.files, workspace)
        run = replace(run, listeners=[recording.watch], approver=recording.decide)
        result = await run.play(journal, earlier, replace(runtime, wrap=recording.as_allowed))
    if result._cause in ("diverged", "storage"):
        raise DivergenceError(result.error)
    recording.require_every_call(result)


def _settings(run: Run, recorded: Journal) -> Settings:
    keyless = {field: None for field in Options.model_fields if field.endswith("_model")}
    given = run.settings.options.model_dump(mode="json", include={*GIVEN_ANEW})
    own = {name: value for name, value in given.items() if name in run.agent.options}
    own["web"] = recorded.options.get("web", "open")  # older runs had no web guard
    return run.settings_for(recorded, **keyless, **own, max_time=None, web_cache=None)


def _require_tools(run: Run, recorded: Journal, settings: Settings) -> None:
    if settings.options.mcp_config:  # only its servers can tell their tools
        return
    specs = [
        *(tool.spec for tool in run.agent.tools),
        *strategy_for(settings.options.mode).brings(),
    ]
    known = {*MODULES, SEARCH_MEMORY, *(spec.name for spec in specs)}
    if missing := [spec.name for spec in recorded.header.tools if spec.name not in known]:
        raise DivergenceError(f"The run had tools that this agent lacks: {', '.join(missing)}.")


def _require_output_type(result: Result, output_type: Any) -> None:
    if output_type is None or result.status != "answered":
        return
    try:
        parse_json(TypeAdapter(output_type), result.answer)
    except ValidationError as error:
        raise DivergenceError(f"The answer does not fit output_type: {problems(error)}.") from error
