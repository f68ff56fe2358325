"""State that tools keep between calls, made on first use and closed with its owner."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self, TypeVar, cast

T = TypeVar("T")


class Resources:
    """One object of each class. Those that have a `close` method are closed at the end."""

    def __init__(self) -> None:
        self._items: dict[type, Any] = {}
        self._stack = ExitStack()

    def __contains__(self, kind: type) -> bool:
        return kind in self._items

    def get(self, kind: type[T], make: Callable[[], T] | None = None) -> T:
        if kind not in self._items:
            item = self._items[kind] = (make or kind)()
            if close := getattr(item, "close", None):
                self._stack.callback(close)
        return cast(T, self._items[kind])

    def close(self) -> None:
        self._items.clear()
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
