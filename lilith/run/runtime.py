"""An agent's models and tools while it runs, and the loops that are made of them."""

import atexit
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from lilith.core.approval import Approver, Confirmation
from lilith.core.budget import Budget, Role, RunSpending
from lilith.core.guards import call_budget, cooldown, dedup, near_duplicates, same_url
from lilith.core.history_compaction import Compactor
from lilith.core.journal import Journal
from lilith.core.loop import Loop, Steering
from lilith.core.messages import ToolCall
from lilith.core.model import Model, ScriptedModel, ToolSpec
from lilith.core.provenance import Provenance
from lilith.core.records import Header
from lilith.core.scope import Scope
from lilith.core.tool import MAX_RESULT_CHARS, Resources, Tool, filter_text
from lilith.core.tool_dispatch import Dispatcher
from lilith.core.workspace import Workspace
from lilith.memory import threads
from lilith.providers.registry import Models
from lilith.run import toolset
from lilith.run.configuration import AgentConfig
from lilith.run.memory import RunMemory
from lilith.settings import Settings
from lilith.strategies.job import Job
from lilith.tools.reading import file_text
from lilith.tools.services import PAGE_CHARS, Services
from lilith.tools.web_guard import WebGuard

PAGE_CHARS_PER_TOKEN = 0.45  # a page of about four characters a token takes a ninth of the context
MIN_PAGE_CHARS = 1_600
MAX_IDLE_KERNELS = 16  # each is a process. The model is told where its kernel is gone.

# The Python kernels that threads keep between questions, by sandbox and by the last run's journal.
# With that key, a question that another process answered leaves no stale variables here.
_idle: dict[tuple[str, Path], Resources] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Runtime:
    """The models, tools and memory of an agent while it runs. It builds the agent's loops."""

    agent: AgentConfig
    settings: Settings
    models: Models
    memory: RunMemory
    tools: dict[str, Tool]
    specs: tuple[ToolSpec, ...]  # what the model is offered, which is fixed for a run
    context_window: int | None
    is_offline: bool = False  # every reply comes from the journal
    system: str | None = None  # a sub-agent's; the run's own is in its header
    approver: Approver | None = None
    can_ask: bool = False  # a person is there, who can allow what the web guard holds back
    earlier: Sequence[Journal] = ()  # the runs that this one continues
    steering: Steering | None = None
    spending: RunSpending = field(default_factory=RunSpending)
    wrap: Callable[[Tool], Tool] = lambda tool: tool  # `verify` puts itself around every tool

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        agent: AgentConfig,
        settings: Settings,
        memory: RunMemory,
        *,
        has_files: bool = False,
        header: Header | None = None,
        stand_in: Model | None = None,
    ) -> AsyncIterator["Runtime"]:
        """Set up the models and tools for a new run, or for the stored one with this header.

        Raises UsageError if a key is missing.
        `stand_in` takes the place of every model, where all replies come from a journal.
        """
        own_model = agent.model if isinstance(agent.model, Model) else None
        models = Models(settings, stand_in or own_model)
        if not stand_in:
            _require_voters(settings)
        window = await models.main().find_context_window()
        if header:
            window = header.context_window
        async with AsyncExitStack() as stack:
            chooser = toolset.Toolset(agent, settings, memory, bool(models.vision()))
            tools = await chooser.tools(
                stack, header, has_files=has_files, short=toolset.is_small(window)
            )
            specs = header.tools if header else chooser.specs(tools)
            yield cls(
                agent, settings, models, memory, tools, specs, window, is_offline=bool(stand_in)
            )

    @classmethod
    def for_replay(cls, agent: AgentConfig, settings: Settings, header: Header) -> "Runtime":
        """Return a runtime with no tools and no real model, since a replay calls neither."""
        models = Models(settings, ScriptedModel([]))
        return cls(
            agent,
            settings,
            models,
            RunMemory(),
            tools={},
            specs=header.tools,
            context_window=header.context_window,
            is_offline=True,
        )

    @property
    def model(self) -> Model:
        return self.models.main()

    @property
    def page_chars(self) -> int:
        """Return how many characters a page of a tool result holds, given the context window."""
        if not self.context_window:
            return PAGE_CHARS
        fitting = PAGE_CHARS_PER_TOKEN * self.context_window
        return max(MIN_PAGE_CHARS, min(PAGE_CHARS, round(fitting / 100) * 100))

    @asynccontextmanager
    async def job(
        self,
        scope: Scope,
        workspace: Workspace,
        question: str,
        kernel: Resources | None = None,
        role: Role = "lead",
    ) -> AsyncIterator[Job]:
        """Yield what a strategy needs: a loop for the question, and a way to start more loops.

        `kernel` holds a thread's Python kernel, which outlasts the run.
        """
        output_type = self.agent.output_type
        async with Resources() as shared:
            spawn = partial(self._loop, shared)
            async with spawn(scope, workspace, role, kernel=kernel) as loop:
                yield Job(
                    question=question,
                    loop=loop,
                    options=self.settings.options,
                    spawn=spawn,
                    cheap_model=partial(self.models.tier, "cheap"),
                    strong_model=partial(self.models.tier, "strong"),
                    file_text=self._file_text,
                    fetched=partial(_fetched, shared),
                    approver=self.approver,
                    output=None if output_type is None else TypeAdapter(output_type),
                )

    @asynccontextmanager
    async def _loop(
        self,
        shared: Resources,
        scope: Scope,
        workspace: Workspace,
        role: Role,
        model_name: str | None = None,
        kernel: Resources | None = None,
    ) -> AsyncIterator[Loop]:
        """Yield an agent loop with its own budget and tool resources, which close after it."""
        options = self.settings.options
        model = self.model
        if model_name and not self.is_offline:
            model = _model_named(self.settings, model_name)
            await model.find_context_window()
        limits = options.model_dump(include={*Budget.__dataclass_fields__})
        budget = Budget(**limits, role=role, spending=self.spending)
        compactor = Compactor(
            partial(self.models.tier, "cheap") if options.compact_summarize else None,
            options.compact_threshold,
            options.compact_keep,
            options.compact_cut_chars,
        )
        async with Resources() as own:
            own.get(Runtime, lambda: self)  # for an agent that this loop calls as a tool
            services = Services(
                self.settings,
                own=own,
                shared=shared,
                thread=kernel,
                sees_images=model.sees_images,
                vision_models=self.models.vision,
                main_model=self.models.main,
                page_chars=self.page_chars,
            )
            dispatcher = self._dispatcher(scope, workspace, services, budget)
            reminders = toolset.reminders(self.specs, services)
            yield Loop(
                scope,
                model,
                scope.journal.header.system if self.system is None else self.system,
                dispatcher,
                budget,
                compactor,
                reminders=[*reminders, budget.raised_reminder(scope, dispatcher.log)],
                steering=None if role == "member" else self.steering,
            )

    def _dispatcher(
        self, scope: Scope, workspace: Workspace, services: Services, budget: Budget
    ) -> Dispatcher:
        """Build a loop's tool dispatcher, with its guards, filters and approvals."""
        options = self.settings.options
        header = scope.journal.header
        tools = {name: self.wrap(tool) for name, tool in self.tools.items()}
        withheld = None
        if options.withhold_leaks:
            # Imported here because it loads part of the audit, and only batches need it.
            from lilith.tools.leak_filter import is_withheld, with_leak_filter

            withheld = partial(is_withheld, header)
            tools = {name: with_leak_filter(header, tool) for name, tool in tools.items()}
        builtin_guards = [dedup, same_url, near_duplicates(options.dedup_threshold), cooldown]
        held = {*options.confirm, *(name for name, tool in tools.items() if tool.confirm)}
        return Dispatcher(
            specs=self.specs,
            tools=tools,
            workspace=workspace,
            services=services,
            guards=[*self.agent.guards, *builtin_guards, call_budget(options.max_tool_calls)],
            code_guards=self.agent.guards,
            withheld=withheld,
            seconds_left=partial(budget.seconds_left, scope),
            filters=self.agent.filters,
            confirmation=Confirmation(held, self.approver, self._web_guard(scope), self.can_ask),
            max_result_chars=MAX_RESULT_CHARS * self.page_chars // PAGE_CHARS,
        )

    def _web_guard(self, scope: Scope) -> WebGuard | None:
        """Return the guard that keeps private text off the web, or None if the web is open."""
        options = self.settings.options
        if options.web == "open":
            return None
        instructions = f"{options.instructions}\n{options.system_prompt or ''}"
        provenance = Provenance([*self.earlier, scope.journal], instructions)
        tools = self.tools.items()
        builtin = {name for name, tool in tools if not (tool._is_private or tool._is_nested)}
        return WebGuard(provenance, builtin, is_off=options.web == "off")

    async def _file_text(self, workspace: Workspace, path: str) -> str:
        """Return a workspace file's text, passed through the agent's filters."""
        text = await file_text(workspace, path)
        return await filter_text(ToolCall("read_file", {"path": path}), text, self.agent.filters)


def _fetched(shared: Resources, url: str) -> bytes:
    """Return the bytes of a page that the question fetched lately, or none."""
    from lilith.tools.web.page_view import recent_bytes

    return recent_bytes(shared, url)


def _require_voters(settings: Settings) -> None:
    """Raise UsageError if a voting model has no key, before any attempt is paid for."""
    for name in settings.options.vote_models:
        _model_named(settings, name)


def _model_named(settings: Settings, model: str) -> Model:
    return Models(settings.with_options(model=model)).main()


@contextmanager
def thread_kernel(journal: Journal, settings: Settings) -> Iterator[Resources | None]:
    """Yield the Python kernel of the run's thread, and keep it afterwards for the next question.

    Yields None for a run outside a thread, whose kernel ends with it.
    """
    if not journal.header.thread:
        yield None
        return
    key = (settings.sandbox, journal.path)
    parent = threads.parent_of(journal.path, journal.header)
    with _lock:
        kept = _idle.pop(key, None)
        if not kept and parent:
            kept = _idle.pop((settings.sandbox, parent), None)
    kernel = kept or Resources()
    try:
        yield kernel
    finally:
        with _lock:
            if not kernel.is_empty:
                _idle[key] = kernel
            surplus = [_idle.pop(oldest) for oldest in list(_idle)[:-MAX_IDLE_KERNELS]]
        for resources in surplus:
            resources.close()


@atexit.register
def release(latest: Path | None = None) -> None:
    """End the idle kernel that the run with this journal left, or by default every idle kernel."""
    with _lock:
        ended = [_idle.pop(key) for key in list(_idle) if latest in (None, key[1])]
    for resources in ended:
        resources.close()
