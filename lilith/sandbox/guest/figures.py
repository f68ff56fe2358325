"""A matplotlib backend on which showing a figure keeps it for the model and saves it as a PNG."""

import itertools
import os
import sys
from types import ModuleType
from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from lilith.sandbox.guest import pictures


class FigureManager(FigureManagerBase):
    """A figure's window, which `Figure.show` asks to appear."""

    def show(self) -> None:
        pictures.show(self.canvas.figure)


class FigureCanvas(FigureCanvasAgg):
    """A canvas that remembers whether the cell has saved its figure as a PNG file."""

    manager_class = FigureManager
    saved = False

    def print_figure(self, filename: Any, *args: Any, **kwargs: Any) -> Any:
        self.saved |= str(filename).lower().endswith(".png")
        return super().print_figure(filename, *args, **kwargs)


def show(*_: object, **__: object) -> None:
    """Show and save the open figures. `pyplot.show` calls this."""
    pyplot = sys.modules["matplotlib.pyplot"]
    for figure in map(pyplot.figure, pyplot.get_fignums()):
        if figure.axes or figure.images or figure.texts:
            pictures.show(figure)
    save_all(pyplot)


def save_all(pyplot: ModuleType) -> None:
    """Close every open figure, and save those that the cell has not saved itself."""
    paths = (f"{pictures.WORKSPACE}/figure-{number}.png" for number in itertools.count(1))
    free = (path for path in paths if not os.path.lexists(path))
    try:
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            if figure.axes and not getattr(figure.canvas, "saved", False):
                figure.savefig(next(free), bbox_inches="tight")
    finally:
        pyplot.close("all")
