"""What the missing cells of a table are likely to cost, from the sizes of their documents."""

from collections.abc import Sequence
from dataclasses import dataclass

from lilith.core.usage import Usage, dollars
from lilith.documents.document import counted
from lilith.providers import prices
from lilith.run.prompts import WHOLE_PAGES
from lilith.settings import Settings
from lilith.tools.services import PAGE_CHARS

CHARS_PER_TOKEN = 4
PROMPT_TOKENS = 1000  # the instructions and the tools
COLUMN_TOKENS = 30  # a question
CELL_TOKENS = 80  # a value with its quote
LONG_CALLS = 2  # as a long document is searched once more


@dataclass(frozen=True)
class Forecast:
    """The work that a table still needs. Dollars are None where the model's price is unknown."""

    model: str
    documents: int
    due: int  # the documents that lack a cell
    cells: int  # that they lack
    input_tokens: int
    likely_usd: float | None
    max_cost: float | None

    def __str__(self) -> str:
        if not self.due:
            return f"Documents: {self.documents:,}. None needs asking."
        cells = counted(self.cells, "cell")
        work = f"Documents: {self.documents:,}. To ask: {cells}, in {self.due:,} of them."
        size = f"about {self.input_tokens:,} tokens for {self.model}"
        if self.likely_usd is None:
            return f"{work} That is {size}, which has no price here."
        cap = f" It stops at ${self.max_cost:g}." if self.max_cost else ""
        likely = f"{work} That is {size}, or {dollars(self.likely_usd)}."
        return f"{likely} Reasoning and second tries add to that.{cap}"


def forecast(
    work: Sequence[tuple[int, int]], documents: int, settings: Settings, max_cost: float | None
) -> Forecast:
    """Estimate the cost of some rows, each given by its document's characters and its cells."""
    model = str(settings.options.model)
    usages = [usage for chars, cells in work for usage in _calls(chars, cells)]
    costs = [prices.cost_of(model, usage, settings) for usage in usages]
    return Forecast(
        model=model,
        documents=documents,
        due=len(work),
        cells=sum(cells for _, cells in work),
        input_tokens=sum(usage.input_tokens for usage in usages),
        likely_usd=None if None in costs else sum(filter(None, costs)),
        max_cost=max_cost,
    )


def _calls(chars: int, cells: int) -> list[Usage]:
    """Return the usage of each call that a row is likely to make, with nothing cached."""
    room = WHOLE_PAGES * PAGE_CHARS
    prompt = PROMPT_TOKENS + cells * COLUMN_TOKENS + min(chars, room) // CHARS_PER_TOKEN
    call = Usage(input_tokens=prompt, output_tokens=cells * CELL_TOKENS)
    return [call] * (1 if chars <= room else LONG_CALLS)
