"""The loop of `lilith chat`: reading lines from the keyboard or a pipe, and acting on each."""

import asyncio
import os
import re
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TextIO

import anyio
import typer
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output

from lilith.cli.chat_commands import (
    COMMANDS,
    Conversation,
    is_command,
    is_exit_command,
    open_thread,
    run_command,
)
from lilith.cli.live_view import APPROVAL_PROMPT, describe_proposal, parse_decision
from lilith.cli.running import EXIT_CODES, MAX_PIPED_BYTES
from lilith.cli.terminal import interrupt, note
from lilith.core.approval import Decision, Proposal
from lilith.core.concurrency import in_thread
from lilith.core.errors import LilithError, UsageError
from lilith.core.files import storing
from lilith.memory import threads
from lilith.memory.extraction import holds_secret
from lilith.run.lifecycle import Run
from lilith.run.storage import logger

NOT_TEXT = re.compile("[\0\udc80-\udcff]")

LOGO = """\
╷  ╷╷  ╷╶┬╴╷ ╷
│  ││  │ │ ├─┤
└─╴╵└─╴╵ ╵ ╵ ╵"""

PROMPT = [("bold ansimagenta", "lilith"), ("", " 🦋 > ")]


class PipedInput:
    """Reads a chat from a pipe or a file, one line for each turn."""

    def __init__(self) -> None:
        # Not sys.stdin itself, whose lock a thread still waiting for a line would hold at exit.
        self._file: TextIO = open(  # noqa: SIM115
            sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=False
        )
        self._unread = ""
        self._asking = anyio.Lock()

    def read(self) -> str:
        """Return the next line. Raise EOFError at the end, or UsageError if it is not text."""
        line = self._unread or self._file.readline(MAX_PIPED_BYTES)
        self._unread = ""
        if not line:
            raise EOFError
        if not _is_text(line):
            raise UsageError(
                "A chat's input is UTF-8 text, a question a line. Attach files with -f."
            )
        return line

    async def approve(self, key: str, proposal: Proposal) -> Decision | None:
        """Read the next line as the decision on a proposal.

        If the line is a command or `exit`, return None and keep the line for `read`.
        """
        async with self._asking:
            note(f"{describe_proposal(proposal)}\n{APPROVAL_PROMPT}")
            line = self._unread or await in_thread(lambda: self._file.readline(MAX_PIPED_BYTES))
        if is_command(line.strip()) or not _is_text(line):
            self._unread = line
            return None
        return parse_decision(line)


def run_chat(run: Run, thread: str | None, parent: Path | None, files: list[Path]) -> None:
    """Hold a chat with the run's agent, at the keyboard or from piped lines, until it ends."""
    pipe = None if sys.stdin.isatty() else PipedInput()
    approver = pipe.approve if pipe else None
    with asyncio.Runner() as runner, closing(Conversation(run, runner, approver)) as chat:
        note(LOGO, fg="magenta")
        note(f"model    {chat.model}\ncaveman  {chat.settings.options.caveman}", dim=True)
        open_thread(chat, thread, parent)
        chat.attach(files)
        note("/help lists the commands.\n", dim=True)
        try:
            read = pipe.read if pipe else _keyboard_reader(chat)
            _take_turns(chat, read, piped=bool(pipe))
        except KeyboardInterrupt:
            raise typer.Exit(EXIT_CODES["interrupted"]) from None
        _leave(chat)


class _History(FileHistory):
    """The prompt's history file, which leaves out lines that hold a secret."""

    def store_string(self, string: str) -> None:
        if not holds_secret(string):
            with suppress(OSError):  # a full disk is reported by the journal
                super().store_string(string.encode(errors="replace").decode())


class Completions(Completer):
    """Completes slash commands, their arguments, and file paths."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        name, space, rest = document.text_before_cursor.partition(" ")
        paths = PathCompleter(expanduser=True)
        matching = [command for command in COMMANDS if command.startswith(name)]
        if name and matching and not space:
            for command in matching:
                yield Completion(command, -len(name), display_meta=COMMANDS[command].help)
        elif name == "/attach":
            yield from paths.get_completions(Document(rest), event)
        elif name in COMMANDS:
            choices = threads.names(self._home) if name == "/threads" else COMMANDS[name].choices
            for choice in choices:
                if choice.startswith(rest):
                    yield Completion(choice, -len(rest))
        elif event.completion_requested:
            word = document.get_word_before_cursor(WORD=True)
            yield from paths.get_completions(Document(word), event)


def _is_text(line: str) -> bool:
    return len(line) < MAX_PIPED_BYTES and not NOT_TEXT.search(line)


def _keyboard_reader(chat: Conversation) -> Callable[[], str]:
    """Return a function that gives the next line: one typed ahead, or else a new one."""

    prompt = _make_prompt(chat.settings.home)

    def read() -> str:
        if chat.typed_ahead:
            return chat.typed_ahead.popleft()
        draft = chat.draft
        chat.draft = ""
        return prompt(draft)

    return read


def _take_turns(chat: Conversation, read: Callable[[], str], *, piped: bool) -> None:
    """Read and handle lines until the user leaves.

    Ctrl-C at a keyboard stops one turn. With piped input it ends the chat, as SIGTERM does.
    """
    terminated = threading.Event()

    def terminate(*_: object) -> None:
        terminated.set()
        interrupt()

    signal.signal(signal.SIGTERM, terminate)
    while True:
        try:
            line = read().strip()
            if is_exit_command(line):
                return
            _take_turn(chat, line)
        except EOFError:
            return
        except KeyboardInterrupt:
            if piped or terminated.is_set():
                raise


def _take_turn(chat: Conversation, line: str) -> None:
    """Run a line as a command or ask it as a question. An error is printed, not raised."""
    try:
        if line and not run_command(chat, line):
            chat.ask(line)
    except LilithError as error:
        note(f"Error: {error}", fg="red")
    except BrokenPipeError:  # nobody reads the answers any more
        raise
    except Exception as error:
        logger.exception("A turn of the chat raised")
        note(f"Error: {error!r}. {chat.settings.home / 'lilith.log'} has the details.", fg="red")


def _leave(chat: Conversation) -> None:
    """Update the memory, and print the command that continues this thread."""
    if chat.settings.options.memory:
        try:
            with suppress(KeyboardInterrupt):
                chat.reflect(leaving=True)
        except LilithError as error:
            note(f"Memory was not updated. {error}", fg="yellow")
    if threads.latest_run(chat.settings.home, chat.thread):
        note(f"Go on with `lilith --thread {shlex.quote(chat.thread)}`.", dim=True)


def _make_prompt(home: Path) -> Callable[[str], str]:
    """Return a function that prompts for a line, given a draft. Ctrl-D raises EOFError."""
    history = home / "chat-history"
    with storing(history):
        os.close(os.open(history, os.O_CREAT | os.O_WRONLY, 0o600))
    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
    session: PromptSession[str] = PromptSession(
        [*PROMPT],
        history=_History(history),
        completer=Completions(home),
        key_bindings=keys,
        reserve_space_for_menu=5,
        output=create_output(always_prefer_tty=True),
    )
    return lambda draft: session.prompt(default=draft)
