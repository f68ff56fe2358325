"""Reasoning that a server leaves in the reply's text, between <think> tags."""

OPEN, CLOSE = "<think>", "</think>"


def split(content: str) -> tuple[str, str]:
    """The reasoning and the answer. A tag that an answer merely mentions stays in it."""
    thought, closed, answer = content.partition(CLOSE)
    if thought.lstrip().startswith(OPEN):
        return thought.replace(OPEN, "", 1).strip(), answer.lstrip()
    # Some chat templates write the opening tag themselves.
    if closed and OPEN not in thought and (thought.endswith("\n") or answer.startswith("\n")):
        return thought.strip(), answer.lstrip()
    return "", content


class Veil:
    """Passes a stream's text on, but for a leading <think> block, wherever the pieces are cut."""

    def __init__(self) -> None:
        self._state = "start"
        self._held = ""

    def show(self, piece: str) -> str:
        if self._state == "answer":
            return piece
        self._held += piece
        if self._state == "start":
            self._held = self._held.lstrip()
            if OPEN.startswith(self._held):
                return ""
            self._state = "thinking" if self._held.startswith(OPEN) else "after"
        if self._state == "thinking":
            _, closed, answer = self._held.partition(CLOSE)
            self._state, self._held = ("after", answer) if closed else ("thinking", self._tail())
        if self._state == "after" and (text := self._held.lstrip()):
            self._state = "answer"
            return text
        return ""

    def _tail(self) -> str:
        return self._held[-len(CLOSE) :]
