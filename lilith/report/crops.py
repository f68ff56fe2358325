"""The pictures of a run's evidence: the crops that it kept, and the whole pages behind them."""

from lilith.core.journal import Journal
from lilith.core.messages import Image
from lilith.core.records import Citation, Finding


def crop_of(journal: Journal, evidence: Citation | Finding) -> Image | None:
    """Return the kept crop of a citation, a finding or a finding's term, if it has one.

    Figures of one table may share a crop, and then get equal bytes.
    """
    return None


def whole_page(journal: Journal, evidence: Citation | Finding) -> Image | None:
    """Return the whole page with the crop's marks, if its file is unchanged. This blocks."""
    return None
