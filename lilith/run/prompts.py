"""The system prompt, and what Lilith asks of an answer."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from lilith.core.records import Header
from lilith.settings import Options

SMALL_CONTEXT = 16_384  # tokens
SHORT_ANSWER = (
    "End your reply, after the sources, with the line `FINAL ANSWER: ...`: a number, as few words "
    "as possible, or a comma-separated list of those. Unless the question says otherwise, write "
    "numbers in digits with no thousands separator or unit, and use no articles or abbreviations."
)
TYPED = "Your answer, before any sources, must be only JSON that fits this schema: {}"
AS_OF = "Answer as of {}: what happened or was published later does not count."
UNTOUCHED = "Never alter quotes, source lines, code, numbers, names or a FINAL ANSWER line."
STYLES = {
    "off": "Caveman style is off: write normally again.",
    "lite": f"Style: terse. Keep whole sentences; cut filler and pleasantries. {UNTOUCHED}",
    "full": f"Style: caveman. Drop articles and filler; fragments are fine. {UNTOUCHED}",
    "ultra": f"Style: ultra caveman. Fragments, abbreviations, arrows (X → Y). {UNTOUCHED}",
}


def is_small(window: int | None) -> bool:
    """Whether a model with this context gets the short prompt and the short list of tools."""
    return window is not None and window <= SMALL_CONTEXT


@cache
def _template(name: str) -> str:
    return (Path(__file__).parent / "system_prompts" / f"{name}.md").read_text(encoding="utf-8")


def system_prompt(
    date: str, options: Options, window: int | None, parent: Header | None = None
) -> str:
    """A thread keeps its first prompt, so that caches and signatures hold."""
    if parent:
        before = parent.options.get("system_prompt"), parent.options.get("instructions", "")
        same_size = is_small(parent.context_window) == is_small(window)
        if before == (options.system_prompt, options.instructions) and same_size:
            return parent.system
    if options.system_prompt is not None:
        parts = [options.system_prompt.strip(), "", _template("marks")]
    else:
        parts = [_template("small" if is_small(window) else "research").format(date=date)]
    return "\n".join([*parts, options.instructions]).strip()


def requirements(
    options: Options, schema: dict[str, Any] | None, date: str, parent: Header | None = None
) -> list[str]:
    """What goes with each question, since it may differ from one to the next."""
    notes = []
    if parent and parent.date != date:
        notes.append(f"Today is now {date}.")
    if options.as_of:
        notes.append(AS_OF.format(date))
    if options.caveman != "off" or (parent and parent.options["caveman"] != "off"):
        notes.append(STYLES[options.caveman])
    if schema is not None:
        notes.append(TYPED.format(json.dumps(schema)))
    return [*notes, SHORT_ANSWER] if options.short_answer else notes
