"""What the built-in tools need from the run that they work in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from lilith.core.model import Model
from lilith.core.tool import Context, Resources
from lilith.settings import Settings

PAGE_CHARS = 12_000


@dataclass(frozen=True)
class Services:
    """The settings, models and resources that a run gives to its built-in tools."""

    settings: Settings
    own: Resources  # one loop's, until its run ends: the browser
    shared: Resources  # by the loops of one question: breakers, caches
    sees_images: bool = False  # whether the loop's own model does
    vision_models: Callable[[], Sequence[Model]] = tuple  # in the order in which to try them
    thread: Resources | None = None  # the main loop's, from one question to the next
    page_chars: int = PAGE_CHARS  # how much of a long text one result shows
    main_model: Callable[[], Model] | None = None  # whose provider searches the web natively

    @property
    def lasting(self) -> Resources:
        """Return the longest-lived resources of this loop, which hold the Python kernel."""
        return self.thread or self.own

    @property
    def as_of(self) -> date | None:
        return self.settings.options.as_of


Ctx = Context[Services]
