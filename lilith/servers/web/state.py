"""What a page asks for again and again: how its chat stands."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from lilith.core.concurrency import in_thread
from lilith.servers.web import history
from lilith.servers.web.chat import Chat
from lilith.servers.web.turn import Turn
from lilith.servers.web.views import render


async def state_of(chat: Chat, since: str = "", known: str = "") -> dict[str, Any]:
    """`since` is the last run that the page shows, and `known` the version that it last got.

    The turns are drawn only for a new version, so a quiet chat costs no reading of its journals.
    """
    latest, running, error = chat.latest, chat.running, chat.error
    state: dict[str, Any] = {
        "version": _version(latest, running),
        "running": running,
        "status": chat.live.status if chat.busy else "Running in another Lilith",
        "streamed": chat.live.streamed if chat.busy else "",
    }
    if state["version"] != known:
        state["shown"] = await in_thread(lambda: _shown(latest, since, running, error))
    return state


def _version(latest: Path | None, running: bool) -> str:
    """A journal only grows, so its size tells whether anything has happened."""
    if latest:
        with suppress(OSError):
            return f"{latest.parent.name}-{latest.stat().st_size}-{running}"
    return "none"


def _shown(latest: Path | None, since: str, running: bool, error: str) -> dict[str, Any]:
    journals = history.journals_since(latest, since)
    if not journals:
        return {"turns": []}
    last, first = Turn(journals[-1], running), journals[0].header
    turns = [*(Turn(journal, is_last=False) for journal in journals[:-1]), last]
    return {
        "turns": [
            {"run": turn.journal.header.run_id, "html": render("turn.html", turn=turn, error=error)}
            for turn in turns
        ],
        "waiting": [proposed.id for proposed in last.waiting],
        "cost": last.cost,
        "resume": _resume_label(last),
        "title": None if first.parent else history.title(first),
    }


def _resume_label(turn: Turn) -> str | None:
    if not turn.can_resume:
        return None
    return "Go on with more steps" if turn.status == "limit" else "Resume"
