"""The live view of a run in a terminal: a line for each tool call, the streamed text, the cost."""

import sys
from collections.abc import Iterator
from typing import Self

import anyio
from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from lilith.cli.progress import ALERTS, describe
from lilith.cli.terminal import harmless, one_line
from lilith.core.delimiters import undelimit
from lilith.core.records import Event, Progress, Record, Step
from lilith.core.usage import Ledger, dollars
from lilith.strategies.job import Decision, Plan

APPROVAL_SECONDS = 600
STREAMED_LINES = 6


class LiveView:
    def __init__(self, console: Console | None = None) -> None:
        self.console = console or Console(stderr=True)
        self.ledger = Ledger()
        self.text = ""  # of the reply that is arriving
        self._speaker = ""  # of several agents at once, one is shown
        self._doing = "starting"
        self._spinner = Spinner("dots", style="magenta")
        self._live = Live(self, console=self.console, transient=True, redirect_stdout=False)
        self._asking = anyio.Lock()

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __rich_console__(self, *_: object) -> Iterator[RenderableType]:
        if self.text.strip():
            yield self.streamed()
        self._spinner.text = Text(f"{self._doing} · {dollars(self.ledger.cost_usd)}", "dim")
        yield self._spinner

    def streamed(self) -> RenderableType:
        lines = Text(harmless(self.text[-2000:]).strip(), "dim").wrap(
            self.console, self.console.width
        )
        return Text("\n").join(lines[-STREAMED_LINES:])

    def listen(self, news: Record | Progress) -> None:
        if isinstance(news, Step | Event) and news.charge:
            self.ledger.add(news.charge)
        match news:
            case Progress(kind="model"):
                self._speaker, self._doing, self.text = news.key, "thinking", ""
            case Progress(kind="text") if news.key == self._speaker:
                self.text += news.text
            case Progress(kind="tool", call=call) if call:
                self._doing = call.name
                if "/call." not in news.key:  # calls from code would flood the screen
                    self._print(f"→ {describe(call, self.console.width - 3)}", "cyan")
            case Step():
                self._show_step(news)
            case Event(kind="retry"):
                self.text = ""
                self._print(news.text, "yellow")
            case Event() if news.kind in ALERTS:
                self._print(ALERTS[news.kind] + news.text, "yellow")

    def _show_step(self, step: Step) -> None:
        value, width = step.value, self.console.width - 5
        if step.kind == "tool" and value["fate"] != "ok" and "/call." not in step.key:
            said = f"{value['call']['name']}: {undelimit(value['result']['text'])}"
            self._print(f"  ↳ {one_line(said, width)}", "dim")
        elif step.kind == "check" and value["retry"]:
            self._print(f"↺ sent back by the {' and '.join(value['complaints'])} check", "yellow")
        elif step.kind == "compaction":
            self._print("The context was full, and has been compacted.", "dim")

    def _print(self, text: str, style: str = "") -> None:
        self.console.print(Text(harmless(text), style))

    async def approve(self, key: str, plan: Plan) -> Decision | None:
        async with self._asking:
            self._live.stop()
            try:
                self._print(f"The plan:\n{plan}")
                self.console.print("Approve? y, or say what to change: ", style="bold", end="")
                with anyio.fail_after(APPROVAL_SECONDS):
                    await anyio.wait_readable(sys.stdin.fileno())
                reply = sys.stdin.readline().strip()
            finally:
                self._live.start()
        if not reply:
            return None
        return Decision(True) if reply.lower() in ("y", "yes") else Decision(False, reply)
