"""Searching files as the user's result filters leave them.

An index holds its files' own text, cut into passages. So it only picks the files: their whole
texts are filtered, and the hits come from a second search of those, in memory.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

from lilith.core.concurrency import in_thread
from lilith.core.outputs import ResultFilter
from lilith.index import entries
from lilith.index.database import Database
from lilith.index.ranking import Ranking, rank

WIDENING = 4  # so many times more passages are tried where the filters leave too few hits


async def rank_filtered(
    result_filter: ResultFilter,
    indexes: Mapping[str, Database],
    query: str,
    limit: int,
    wanted: Callable[[str], bool],
) -> Ranking:
    """Return the best passages of the filtered texts."""
    tried = limit
    with closing(Database(":memory:")) as filtered:
        while True:
            picked = await in_thread(partial(rank, indexes, query, tried, wanted))
            for path in dict.fromkeys(hit.path for hit in picked.hits):
                if not filtered.file(path):
                    text = await in_thread(partial(_stored_text, indexes, path))
                    text = await result_filter.apply(text)
                    await in_thread(partial(_put, filtered, path, text))
            ranking = await in_thread(partial(rank, {"": filtered}, query, limit))
            if tried >= picked.matching:
                break
            if len(ranking.hits) == limit:  # files that were not picked match too
                ranking = replace(ranking, matching=picked.matching)
                break
            tried *= WIDENING
    # No word is called absent: that one is not would confirm a guess at what was removed.
    return replace(ranking, rarity=dict.fromkeys(ranking.query.keywords, 0.0) | ranking.rarity)


def _stored_text(indexes: Mapping[str, Database], path: str) -> str:
    """Return a file's whole text, from the index whose prefix is the longest that fits."""
    prefix = max((prefix for prefix in indexes if path.startswith(prefix)), key=len)
    file = indexes[prefix].file(path.removeprefix(prefix))
    return indexes[prefix].text(file.id) if file else ""


def _put(index: Database, path: str, text: str) -> None:
    index.put(path, entries.of_text(text, path))
