"""The live view of a run in a terminal: a line for each tool call, the streamed text, the cost."""

import json
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Self

import anyio
from rich.console import Console, RenderableType
from rich.live import Live
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from lilith.cli.approval import QUESTION, decision_in, shown
from lilith.cli.terminal import alert, harmless, one_line
from lilith.core.approval import Decision, Proposal
from lilith.core.delimiters import undelimit
from lilith.core.messages import ToolCall
from lilith.core.records import Event, Progress, Record, Step
from lilith.core.usage import Ledger, dollars
from lilith.report.outline import is_from_code

if TYPE_CHECKING:
    from lilith.cli.typed import TypedLines

APPROVAL_SECONDS = 600
REDRAW_SECONDS = 0.15
MAX_STREAMED_CHARS = 10_000


class LiveView:
    def __init__(self, console: Console | None = None, typed: "TypedLines | None" = None) -> None:
        self._typed = typed
        self.console = console or Console(stderr=True)
        self.ledger = Ledger()
        self.text = ""  # of the reply that is arriving
        self._speaker = ""  # of several agents at once, one is shown
        self._doing = "starting"
        self._spinner = Spinner("dots", style="magenta")
        self._live = Live(
            self, console=self.console, transient=True, redirect_stdout=False, auto_refresh=False
        )
        # rich's own refresh thread would erase by a height that a printed line is changing.
        self._drawing, self._ended = threading.RLock(), threading.Event()
        self._asking = anyio.Lock()

    def __enter__(self) -> Self:
        self._live.start()
        threading.Thread(target=self._redraw, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with self._drawing:
            self._live.stop()

    def _redraw(self) -> None:
        while not self._ended.wait(REDRAW_SECONDS):
            with self._drawing:
                if self._live.is_started:
                    self._live.refresh()

    def __rich_console__(self, *_: object) -> Iterator[RenderableType]:
        if (text := self.text).strip():
            yield self._streamed(text)
        self._spinner.text = Text(f"{self._doing} · {dollars(self.ledger.cost_usd)}", "dim")
        yield self._spinner
        if self._typed and (draft := harmless(self._typed.draft)):
            yield Text(f"steer > {' '.join(draft.split())[9 - self.console.width :]}", "magenta")

    def _streamed(self, text: str) -> RenderableType:
        """The end of the reply: a live view that is taller than the screen cannot be erased."""
        from lilith.cli.markdown import render

        height = max(1, self.console.height - 4)
        lines = render(self.console, text[-MAX_STREAMED_CHARS:])
        return SegmentLines(lines[-height:], new_lines=True)

    def listen(self, news: Record | Progress) -> None:
        if isinstance(news, Step | Event) and news.charge:
            self.ledger.add(news.charge)
        match news:
            case Progress(kind="model") if "consult." in news.key:  # a side call, not the reply
                self._doing = "remembering" if news.key.startswith("remember") else "consulting"
            case Progress(kind="model"):
                self._speaker, self._doing, self.text = news.key, "thinking", ""
            case Progress(kind="text") if news.key == self._speaker:
                self.text += news.text
            case Progress(kind="tool", call=call) if call:
                self._doing, self.text = one_line(call.name, 40), ""
                if not is_from_code(news.key):  # calls from code would flood the screen
                    self._print(f"→ {_describe(call, self.console.width - 3)}", "cyan")
            case Progress(kind="status"):
                self._doing = one_line(news.text, 70) or "working"
            case Step():
                self._show_step(news)
            case Event(kind="retry"):
                self.text = ""
                self._print(news.text, "yellow")
            case Event(kind="steer"):
                self._print(f"You add: {news.text}", "magenta")
            case Event() if text := alert(news.kind, news.text):
                self._print(text, "yellow")

    def _show_step(self, step: Step) -> None:
        value, width = step.value, self.console.width - 5
        if step.kind == "tool" and value["fate"] != "ok" and not is_from_code(step.key):
            said = f"{value['call']['name']}: {undelimit(value['result']['text'])}"
            self._print(f"  ↳ {one_line(said, width)}", "dim")
        elif step.kind == "check" and value["retry"]:
            self._print(f"↺ sent back by the {' and '.join(value['complaints'])} check", "yellow")
        elif step.kind == "recall" and value["ids"]:
            self._print(f"Recalled {len(value['ids'])} from memory.", "dim")
        elif step.kind == "remember":
            self._print(f"{len(value)} new in memory.", "dim")
        elif step.kind == "compaction":
            self._print("The context was full, and has been compacted.", "dim")

    def _print(self, text: str, style: str = "") -> None:
        with self._drawing:
            self.console.print(Text(harmless(text), style))

    async def approve(self, key: str, proposal: Proposal) -> Decision | None:
        async with self._asking:
            self.text = ""
            with self._drawing:
                self._live.stop()
            try:
                with self._typed.paused() if self._typed else nullcontext():
                    _drop_typed_ahead()
                    self._print(shown(proposal))
                    self.console.print(QUESTION, style="bold", end="")
                    with anyio.fail_after(APPROVAL_SECONDS):
                        await anyio.wait_readable(sys.stdin.fileno())
                    return decision_in(sys.stdin.readline())
            finally:
                with self._drawing:
                    self._live.start()


def _drop_typed_ahead() -> None:
    """Discard unread input: a `y` that was typed before a call was shown is no answer to it."""
    with suppress(termios.error):
        termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


def _describe(call: ToolCall, width: int) -> str:
    values = (
        v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)
        for v in call.arguments.values()
    )
    return one_line(" ".join([call.name, *values]), width)
