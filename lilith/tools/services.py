"""What the built-in tools need from the run that they work in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from lilith.core.model import Model
from lilith.core.resources import Resources
from lilith.core.tool import Context
from lilith.settings import Settings


@dataclass(frozen=True)
class Services:
    settings: Settings
    agent: Resources  # lasts as long as the agent, or its thread: the kernel
    question: Resources  # shared by the agents of one question: breakers, caches
    sees_images: bool = False  # whether the agent's own model does
    vision_models: Callable[[], Sequence[Model]] = tuple  # in the order in which to try them

    @property
    def as_of(self) -> date | None:
        return self.settings.options.as_of


Ctx = Context[Services]
