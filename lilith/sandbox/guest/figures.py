"""A matplotlib backend on which showing a figure saves it as a PNG file."""

import itertools
import os
import sys
from types import ModuleType
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg

WORKSPACE = os.path.expandvars("$PWD")


class FigureCanvas(FigureCanvasAgg):
    """A canvas that remembers whether the cell has saved its figure as a PNG file."""

    saved = False

    def print_figure(self, filename: Any, *args: Any, **kwargs: Any) -> Any:
        self.saved |= str(filename).lower().endswith(".png")
        return super().print_figure(filename, *args, **kwargs)


def show(*_: object, **__: object) -> None:
    """Save the open figures. `pyplot.show` calls this."""
    save_all(sys.modules["matplotlib.pyplot"])


def save_all(pyplot: ModuleType) -> None:
    """Close every open figure, and save those that the cell has not saved itself."""
    paths = (f"{WORKSPACE}/figure-{number}.png" for number in itertools.count(1))
    free = (path for path in paths if not os.path.lexists(path))
    try:
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            if figure.axes and not getattr(figure.canvas, "saved", False):
                figure.savefig(next(free), bbox_inches="tight")
    finally:
        pyplot.close("all")
