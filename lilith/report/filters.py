"""How the templates word numbers and outside text."""

import re
from datetime import UTC, datetime


def cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[… {len(text) - most:,} more characters are in the journal]"


def line(text: str, most: int = 160) -> str:
    text = " ".join(text[: 20 * most].split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def money(cost_usd: float | None) -> str:
    if cost_usd is None:
        return "unknown"
    return f"${cost_usd:.4f}" if 0 < cost_usd < 0.1 else f"${cost_usd:,.2f}"


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def around(passage: str, quote: str) -> tuple[str, str, str]:
    """The passage before the quote, the quote as it stands there, and the rest."""
    pattern = r"\s+".join(map(re.escape, quote.split()))
    if not (found := re.search(pattern, passage, re.IGNORECASE)):
        return passage, "", ""
    return passage[: found.start()], found[0], passage[found.end() :]
