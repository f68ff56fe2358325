"""The live view of a run in a terminal: its progress, its approval prompts and typed input."""

import asyncio
import json
import sys
import termios
import threading
import tty
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Self

import anyio
from markdown_it import MarkdownIt
from prompt_toolkit.input import create_input
from prompt_toolkit.keys import Keys
from rich.console import Console, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from lilith.cli.terminal import alert_text, one_line, strip_controls
from lilith.core.approval import Decision, Proposal, in_full, proposal_noun
from lilith.core.messages import ToolCall, undelimit
from lilith.core.records import Event, Progress, Record, Step
from lilith.core.usage import Ledger, dollars
from lilith.report.markdown import keep_literal
from lilith.report.steps import is_from_code

APPROVAL_PROMPT = "Approve? y, n to stop, or say what to change: "

APPROVAL_SECONDS = 600
REDRAW_SECONDS = 0.15
MAX_STREAMED_CHARS = 10_000

MAX_RENDERED_CHARS = 50_000


def describe_proposal(proposal: Proposal) -> str:
    """Return a plan or a call in full, for the person who is asked to approve it."""
    return f"The {proposal_noun(proposal)}:\n{in_full(proposal)}"


def parse_decision(reply: str) -> Decision | None:
    """Read a reply as an approval or as a rejection with a reason. None means to stop."""
    word = reply.strip().lower().rstrip(".!")
    if word in ("", "n", "no", "exit", "quit"):
        return None
    if word in ("y", "yes", "approve"):
        return Decision(True)
    return Decision(False, reply.strip())


class LiveView:
    """Shows a run's tool calls, streamed reply and cost on standard error while it goes."""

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
        self._drawing = threading.RLock()
        self._ended = threading.Event()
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
        text = self.text  # read once, since another thread changes it
        if text.strip():
            yield self._streamed(text)
        self._spinner.text = Text(f"{self._doing} · {dollars(self.ledger.cost_usd)}", "dim")
        yield self._spinner
        draft = strip_controls(self._typed.draft) if self._typed else ""
        if draft:
            yield Text(f"steer > {' '.join(draft.split())[9 - self.console.width :]}", "magenta")

    def _streamed(self, text: str) -> RenderableType:
        """Render the reply's last lines. A view taller than the screen cannot be erased."""

        height = max(1, self.console.height - 4)
        lines = render(self.console, text[-MAX_STREAMED_CHARS:])
        return SegmentLines(lines[-height:], new_lines=True)

    def listen(self, event: Record | Progress) -> None:
        """Update the view with one event of the run."""
        if isinstance(event, Step | Event) and event.charge:
            self.ledger.add(event.charge)
        match event:
            case Progress(kind="model") if "consult." in event.key:  # a side call, not the reply
                self._doing = "remembering" if event.key.startswith("remember") else "consulting"
            case Progress(kind="model"):
                self._speaker = event.key
                self._doing = "thinking"
                self.text = ""
            case Progress(kind="text") if event.key == self._speaker:
                self.text += event.text
            case Progress(kind="tool", call=call) if call:
                self._doing = one_line(call.name, 40)
                self.text = ""
                if not is_from_code(event.key):  # calls from code would flood the screen
                    self._print(f"→ {_describe(call, self.console.width - 3)}", "cyan")
            case Progress(kind="status"):
                self._doing = one_line(event.text, 70) or "working"
            case Step():
                self._show_step(event)
            case Event(kind="retry"):
                self.text = ""
                self._print(event.text, "yellow")
            case Event(kind="steer"):
                self._print(f"You add: {event.text}", "magenta")
            case Event():
                if text := alert_text(event.kind, event.text):
                    self._print(text, "yellow")

    def _show_step(self, step: Step) -> None:
        """Print a line for a finished step, if it is of a kind that the user should see."""
        value = step.value
        width = self.console.width - 5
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
            self.console.print(Text(strip_controls(text), style))

    async def approve(self, key: str, proposal: Proposal) -> Decision | None:
        """Pause the view, show a proposal, and read the user's decision."""
        async with self._asking:
            self.text = ""
            with self._drawing:
                self._live.stop()
            try:
                with self._typed.paused() if self._typed else nullcontext():
                    _drop_typed_ahead()
                    self._print(describe_proposal(proposal))
                    self.console.print(APPROVAL_PROMPT, style="bold", end="")
                    with anyio.fail_after(APPROVAL_SECONDS):
                        await anyio.wait_readable(sys.stdin.fileno())
                    return parse_decision(sys.stdin.readline())
            finally:
                with self._drawing:
                    self._live.start()


class TypedLines:
    """Collects what the user types during a run, and calls `on_line` with each line.

    The terminal's echo is off meanwhile, so the live view shows the unfinished line, `draft`.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, on_line: Callable[[str], None]) -> None:
        self.draft = ""
        self._loop = loop
        self._on_line = on_line
        self._input = create_input(sys.stdin)
        self._echoing = termios.tcgetattr(sys.stdin)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Read keys for the length of the block."""
        self._start()
        try:
            yield
        finally:
            self._stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop reading keys for the block, so that a prompt can read the terminal itself."""
        self._stop()
        try:
            yield
        finally:
            self._start()

    def _start(self) -> None:
        tty.setcbreak(sys.stdin, termios.TCSANOW)  # Ctrl-C stays a signal
        self._loop.add_reader(sys.stdin, self._read)

    def _stop(self) -> None:
        self._loop.remove_reader(sys.stdin)
        termios.tcsetattr(sys.stdin, termios.TCSANOW, self._echoing)

    def _read(self) -> None:
        for press in self._input.read_keys():
            if press.key in (Keys.Enter, Keys.ControlJ):
                line = self.draft.strip()
                self.draft = ""
                if line:
                    self._on_line(line)
            elif press.key == Keys.Backspace:
                self.draft = self.draft[:-1]
            elif press.key == Keys.ControlU:
                self.draft = ""
            elif press.key == Keys.BracketedPaste or not isinstance(press.key, Keys):
                self.draft += press.data
        if self._input.closed:
            self._loop.remove_reader(sys.stdin)


def render(console: Console, text: str) -> list[list[Segment]]:
    """Render Markdown as terminal lines, or as plain text if rendering would lose a letter.

    A narrow table or a renumbered list can lose one.
    """
    text = strip_controls(text).strip("\n")
    if len(text) <= MAX_RENDERED_CHARS:
        markdown = Markdown("", code_theme="ansi_dark")
        markdown.parsed = tokens = _parser().parse(text)
        for token in tokens:
            keep_literal(token.children or [])
        lines = console.render_lines(markdown, pad=False)
        shown = "".join(segment.text for line in lines for segment in line)
        languages = "".join(token.info for token in tokens if token.type == "fence")
        if _letters(text) <= _letters(shown + languages):
            return lines
    return console.render_lines(Text(text), pad=False)


def _drop_typed_ahead() -> None:
    """Discard unread input: a `y` that was typed before a call was shown is no answer to it."""
    with suppress(termios.error):
        termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


def _describe(call: ToolCall, width: int) -> str:
    """Return a call's name and arguments on one line."""
    words = [call.name]
    for value in call.arguments.values():
        words.append(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return one_line(" ".join(words), width)


@cache
def _parser() -> MarkdownIt:
    # Tags, entities and addresses stay as they were written, where Markdown would hide them.
    hiding = ["html_block", "html_inline", "entity", "link", "image", "reference", "autolink"]
    return MarkdownIt().enable("table").disable(hiding)


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))
