"""Watching a run while it goes."""

import asyncio
import re
import threading
from collections import deque
from dataclasses import dataclass, replace
from typing import Generic, Literal, Self

import anyio

from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.messages import ToolCall, undelimit
from lilith.core.records import Event, Progress, Record, Step
from lilith.result import OutputT, Result, result_of
from lilith.run import storage
from lilith.run.lifecycle import Run
from lilith.run.question import Question

CATCH_UP_SECONDS = 1.0  # how long a turn waits for its watcher, who may want to steer it
# The key of one of the agent's own turns: not a summary's, a vote's, a member's or a sub-agent's.
_OWN_TURN = re.compile(r"turn\.\d+/model")


@dataclass(frozen=True)
class StreamEvent:
    """Something that happened in a run.

    `turn`: the model is asked, so text that came before is finished, or was cut off.
    `text`: a piece of its reply. `tool_call`, `tool_result`: `call` starts, and gives `text`.
    `notice`: a warning, a retry, or an answer that its checks sent back.

    Turns and text are the agent's own. Calls are also those of its votes, members and sub-agents.
    """

    kind: Literal["turn", "text", "tool_call", "tool_result", "notice"]
    text: str = ""
    call: ToolCall | None = None
    is_error: bool = False
    key: str = ""  # its place in the run, which tells votes and sub-agents apart


class Stream(Generic[OutputT]):
    """A run whose events can be watched, and which can be steered.

    Enter it with `async with`, and iterate it. Leaving early leaves a run that can be resumed.
    """

    def __init__(self, run: Run, question: Question) -> None:
        self._run = replace(run, listeners=[self._listen])
        self._run.steering.pause = self._let_watcher_catch_up
        self._journal = storage.new_journal(run.settings.home / "runs")
        self._question = replace(question, journal=self._journal)
        self._events: deque[StreamEvent] = deque()
        self._calls: dict[str, ToolCall] = {}
        self._has_news = asyncio.Event()
        self._is_idle = asyncio.Event()  # the watcher has read every event, and waits for more
        self._is_watched = False
        self._task: asyncio.Task[Result] | None = None
        self._thread = 0  # that of the run's event loop, which alone may write the journal

    @property
    def run_id(self) -> str:
        return self._journal.parent.name

    @property
    def result(self) -> Result[OutputT]:
        """Return how the run ended, or how it stands while it is still going."""
        if not self._task:
            raise UsageError("The run has not begun: enter the stream with `async with`.")
        if self._task.done() and not self._task.cancelled():
            return self._task.result()
        return result_of(Journal.read(self._journal))

    def steer(self, text: str) -> bool:
        """Send the model a message, for its next turn. False if the run has ended.

        It may be called from any thread.
        """
        if not self._task or self._task.done() or self._thread == threading.get_ident():
            return self._run.steer(text)

        async def send() -> bool:
            return self._run.steer(text)

        return asyncio.run_coroutine_threadsafe(send(), self._task.get_loop()).result()

    async def __aenter__(self) -> Self:
        if self._task:
            raise UsageError("A stream runs once. Call stream() again for another run.")
        self._thread = threading.get_ident()
        self._task = asyncio.create_task(self._run.start(self._question))
        self._task.add_done_callback(lambda task: self._has_news.set())
        try:
            await self._has_news.wait()  # the header, so that wrong usage is raised here
        except BaseException:
            await self.__aexit__()
            raise
        if self._task.done():
            self._task.result()
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._task
        self._task.cancel()
        with anyio.CancelScope(shield=True):  # a server cancels the handler whose client has left
            await asyncio.wait([self._task])

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> StreamEvent:
        self._is_watched = True
        while not self._events:
            if not self._task or self._task.done():
                _ = self.result  # raises what the run raised
                raise StopAsyncIteration
            self._is_idle.set()
            self._has_news.clear()
            await self._has_news.wait()
        self._is_idle.clear()
        return self._events.popleft()

    async def _let_watcher_catch_up(self) -> None:
        """Wait briefly until the watcher has read every event, so that it can steer in time."""
        await asyncio.sleep(0)  # a watcher that has just entered asks for its first event
        if self._is_watched:
            with anyio.move_on_after(CATCH_UP_SECONDS):
                await self._is_idle.wait()

    def _listen(self, news: Record | Progress) -> None:
        """Queue the events for a record or a progress report, and wake the watcher."""
        if events := self._events_for(news):
            self._events.extend(events)
            self._is_idle.clear()
        self._has_news.set()

    def _events_for(self, news: Record | Progress) -> list[StreamEvent]:
        """Return the stream events for a record or a progress report. Most have none."""
        match news:
            case Progress(kind="model" | "text") if not _OWN_TURN.fullmatch(news.key):
                return []
            case Progress(kind="model"):
                return [StreamEvent("turn", key=news.key)]
            case Progress(kind="text") if news.text:
                return [StreamEvent("text", news.text, key=news.key)]
            case Progress(kind="tool", call=call) if call:
                self._calls[news.key] = call
                return [StreamEvent("tool_call", call=call, key=news.key)]
            case Step(kind="tool", value=value):
                started = self._calls.pop(news.key, None)  # a refused call never starts
                call = started or ToolCall(**value["call"])
                text = undelimit(value["result"]["text"])
                is_error = value["result"]["is_error"]
                asked = [] if started else [StreamEvent("tool_call", call=call, key=news.key)]
                return [*asked, StreamEvent("tool_result", text, call, is_error, news.key)]
            case Step(kind="check", value=value) if value["retry"]:
                complaints = " ".join(value["complaints"].values())
                return [StreamEvent("notice", f"Sent back: {complaints}", key=news.key)]
            case Event(kind="retry") if _OWN_TURN.fullmatch(news.key):
                return [
                    StreamEvent("notice", news.text, key=news.key),
                    StreamEvent("turn", key=news.key),
                ]
            case Event(kind="retry" | "warning" | "injection"):
                return [StreamEvent("notice", news.text, key=news.key)]
        return []
