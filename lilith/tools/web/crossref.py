"""Crossref's API, and the count_journal_articles tool, which also asks nature.com.

nature.com's own search tells research from news and editorials, which Crossref cannot.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from lilith.core.concurrency import together
from lilith.core.errors import ServiceError, ToolError
from lilith.core.tool import Output, Source, tool
from lilith.tools.dates import Period, period
from lilith.tools.http.cache import cached
from lilith.tools.http.client import Service, request
from lilith.tools.services import Ctx

API = "https://api.crossref.org"
PUBLIC = Service("Crossref", interval=0.2, concurrency=1)
POLITE = Service("Crossref's polite pool", interval=0.1, concurrency=3)
_ISSN = re.compile(r"(?:[ep]-?)?(?:issn:? ?)?([0-9]{4})[-–— ]?([0-9]{3}[0-9x])", re.IGNORECASE)

# A visitor with no cookie is sent to idp.nature.com for one, and back.
NATURE = Service("nature.com", interval=1, concurrency=1, domain="nature.com")
# The search's code for each journal, with its title and ISSNs.
JOURNALS = {
    "nature": ("Nature", "0028-0836", "1476-4687"),
    "natastron": ("Nature Astronomy", "2397-3366"),
    "nbt": ("Nature Biotechnology", "1087-0156", "1546-1696"),
    "ncb": ("Nature Cell Biology", "1465-7392", "1476-4679"),
    "nchembio": ("Nature Chemical Biology", "1552-4450", "1552-4469"),
    "nchem": ("Nature Chemistry", "1755-4330", "1755-4349"),
    "nclimate": ("Nature Climate Change", "1758-678X", "1758-6798"),
    "ncomms": ("Nature Communications", "2041-1723"),
    "natecolevol": ("Nature Ecology & Evolution", "2397-334X"),
    "nenergy": ("Nature Energy", "2058-7546"),
    "ng": ("Nature Genetics", "1061-4036", "1546-1718"),
    "ngeo": ("Nature Geoscience", "1752-0894", "1752-0908"),
    "nathumbehav": ("Nature Human Behaviour", "2397-3374"),
    "ni": ("Nature Immunology", "1529-2908", "1529-2916"),
    "natmachintell": ("Nature Machine Intelligence", "2522-5839"),
    "nmat": ("Nature Materials", "1476-1122", "1476-4660"),
    "nm": ("Nature Medicine", "1078-8956", "1546-170X"),
    "nmeth": ("Nature Methods", "1548-7091", "1548-7105"),
    "nmicrobiol": ("Nature Microbiology", "2058-5276"),
    "nnano": ("Nature Nanotechnology", "1748-3387", "1748-3395"),
    "neuro": ("Nature Neuroscience", "1097-6256", "1546-1726"),
    "nphoton": ("Nature Photonics", "1749-4885", "1749-4893"),
    "nphys": ("Nature Physics", "1745-2473", "1745-2481"),
    "nplants": ("Nature Plants", "2055-0278"),
    "natsustain": ("Nature Sustainability", "2398-9629"),
    "sdata": ("Scientific Data", "2052-4463"),
    "srep": ("Scientific Reports", "2045-2322"),
}

CANDIDATES = 50
CROSSREF_COUNTS = (
    "Crossref's type journal-article, which includes editorials, news, letters and corrections, "
    "by first publication (online or print), as registered today"
)
NATURE_COUNTS = "what the publisher classes as research, without news, editorials or reviews"

_Count = dict[str, Any]  # a source with its `count`, or else its `error`


@dataclass(frozen=True)
class Periodical:
    """A journal's title and ISSNs, with its code at nature.com if it has one."""

    title: str
    issns: Sequence[str]
    nature_code: str = ""


@tool(read_only=True)
async def count_journal_articles(ctx: Ctx, journal: str, since: str, until: str = "") -> Output:
    """Count a journal's articles in a period, from Crossref.

    Args:
        journal: Exact title or ISSN.
        since: Year, month or day. Alone, it is the whole period.
    """
    days = period(since, until or since, ctx.services.as_of)
    first = days.start
    last = days.end
    if not (first and last and journal.strip()):
        raise ToolError("Give a journal and a period, such as since=2020.")
    found = await find_journal(ctx, journal)
    counters = [_crossref_figure]
    if found.nature_code:
        counters.append(_nature_figure)
    figures = await together(partial(count, ctx, found, first, last) for count in counters)
    counted = [figure for figure in figures if "count" in figure]
    if not counted:
        raise ServiceError(" ".join(figure["error"] for figure in figures))
    report = {
        "journal": found.title,
        "issn": found.issns,
        "from": str(first.date()),
        "until": str(last.date()),
        "figures": figures,
        "note": _note(figures),
    }
    text = json.dumps(report, ensure_ascii=False, indent=1)
    # Each source holds its own figure alone, so that one cannot be cited for the other's.
    sources = (Source(each["url"], json.dumps(each, ensure_ascii=False)) for each in counted)
    return Output(text, sources=tuple(sources))


async def get_message(ctx: Ctx, path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `message` of Crossref's reply for a path, or {} if there is no such record."""

    async def exists(message: dict[str, Any]) -> bool:
        return bool(message)

    ask = partial(_ask, ctx, path, params)
    return await cached(ctx, ("crossref", path, params), dict[str, Any], ask, exists)


async def fetch_works(ctx: Ctx, params: Mapping[str, Any]) -> tuple[int, list[dict[str, Any]]]:
    """Return the number of works that match, and those on this page."""
    message = await get_message(ctx, "/works", params)
    if not isinstance(total := message.get("total-results"), int):
        raise ServiceError("Crossref's reply has no number of results.")
    return total, message.get("items") or []


def read_issn(text: str) -> str | None:
    """Return a text as an ISSN in its standard form, or None if it is not one."""
    found = _ISSN.fullmatch(text.strip())
    if found:
        return f"{found[1]}-{found[2].upper()}"
    return None


def filter_text(pairs: list[tuple[str, str]], days: Period) -> str:
    """Return Crossref's `filter` parameter, or raise ToolError for one that it cannot express.

    Filters of one name are alternatives. The syntax has no way to escape a comma.
    """
    for name, value in pairs:
        if not re.fullmatch(r"[a-z][a-z.-]*", name) or "," in value or not value:
            raise ToolError(
                f"Crossref cannot take the filter {name!r}: {value!r}. Give one name, such as "
                "type, and a value with no comma."
            )
    ends = (("from-pub-date", days.start), ("until-pub-date", days.end))
    dates = [(name, moment.date()) for name, moment in ends if moment]
    return ",".join(f"{name}:{value}" for name, value in [*pairs, *dates])


def search_url(code: str, first_year: int, last_year: int) -> str:
    """Return the URL of nature.com's search for a journal's research articles in some years."""
    query = {"journal": code, "article_type": "research", "date_range": f"{first_year}-{last_year}"}
    return f"https://www.nature.com/search?{urlencode(query)}"


async def find_journal(ctx: Ctx, journal: str) -> Periodical:
    """Return the journal with exactly this title or ISSN, or raise a ToolError with near ones."""
    return _at_nature(journal) or await _at_crossref(ctx, journal.strip())


async def _ask(ctx: Ctx, path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Send a request to Crossref, in its faster polite pool if the user gave a contact address."""
    email = ctx.services.settings.contact_email
    sent = {
        name: value for name, value in {**params, "mailto": email}.items() if value or value == 0
    }
    response = await request(ctx, POLITE if email else PUBLIC, "GET", API + path, params=sent)
    if response.status_code == 404:
        return {}
    try:
        message = response.json()["message"]
        if response.status_code == 400:
            problems = " ".join(problem["message"].strip() for problem in message)
            raise ToolError(f"Crossref refused the request: {problems[:2000]}")
    except (ValueError, LookupError, TypeError):
        message = None
    if not (response.is_success and isinstance(message, dict)):
        raise ServiceError(f"Crossref's reply could not be read (HTTP {response.status_code}).")
    return message


async def _count_at_nature(ctx: Ctx, url: str) -> int:
    return await cached(ctx, ("nature", url), int, partial(_count, ctx, url))


async def _count(ctx: Ctx, url: str) -> int:
    """Return the number of results on a nature.com search page.

    A page without one raises ServiceError rather than counting as zero: it may be a bot check or a
    redesign.
    """
    from selectolax.lexbor import LexborHTMLParser

    response = await request(ctx, NATURE, "GET", url)
    label = LexborHTMLParser(response.text).css_first('[data-test="results-data"]')
    found = label and re.search(r"(\d[\d,]{0,12})\s+results?\b", label.text(separator=" "))
    if not (response.is_success and found):
        raise ServiceError(f"nature.com's page (HTTP {response.status_code}) shows no count.")
    return int(found[1].replace(",", ""))


def _fold(title: str) -> str:
    """Normalise a journal's title for comparison."""
    words = re.findall(r"\w+", title.casefold())
    return " ".join(word for word in words if word not in ("the", "and"))


def _at_nature(journal: str) -> Periodical | None:
    """Return a Nature journal from the built-in table, which works when Crossref is down."""
    for code, (title, *issns) in JOURNALS.items():
        if _fold(journal) == _fold(title) or read_issn(journal) in issns:
            return Periodical(title, issns, code)
    return None


async def _at_crossref(ctx: Ctx, journal: str) -> Periodical:
    """Look a journal up at Crossref by its ISSN or its exact title."""
    if issn := read_issn(journal):
        record = await get_message(ctx, f"/journals/{issn}", {})
        if not record:
            raise ToolError(f"Crossref has no journal with the ISSN {issn}.")
        return Periodical(record.get("title", issn), record.get("ISSN") or [issn])
    message = await get_message(ctx, "/journals", {"query": journal, "rows": CANDIDATES})
    near = [record for record in message.get("items") or [] if record.get("ISSN")]
    exact = [record for record in near if _fold(record.get("title", "")) == _fold(journal)]
    if len({frozenset(record["ISSN"]) for record in exact}) == 1:
        return Periodical(exact[0]["title"], exact[0]["ISSN"])
    choices = ""
    for record in (exact or near)[:10]:
        issns = ", ".join(record["ISSN"])
        choices += f"\n{record.get('title')} ({record.get('publisher')}): {issns}"
    problem = "Several journals have" if exact else "Crossref's search found no journal with"
    raise ToolError(f"{problem} the title {journal!r}. Give its ISSN.{choices}")


async def _crossref_figure(
    ctx: Ctx, journal: Periodical, first: datetime, last: datetime
) -> _Count:
    """Return Crossref's count of a journal's articles, or the error that prevented it."""
    pairs = [*(("issn", issn) for issn in journal.issns), ("type", "journal-article")]
    limits = filter_text(pairs, Period(first, last))
    try:
        total, _ = await fetch_works(ctx, {"filter": limits, "rows": 0})
    except ToolError as error:
        return {"source": "Crossref", "error": str(error)}
    return {
        "source": "Crossref",
        "count": total,
        "counts": CROSSREF_COUNTS,
        "filter": limits,
        "url": f"{API}/works?filter={limits}&rows=0",
    }


async def _nature_figure(ctx: Ctx, journal: Periodical, first: datetime, last: datetime) -> _Count:
    """Return nature.com's count of a journal's research, or the error that prevented it."""
    if (first.month, first.day, last.month, last.day) != (1, 1, 12, 31):
        return {"source": "nature.com", "error": "nature.com counts whole years only."}
    url = search_url(journal.nature_code, first.year, last.year)
    try:
        total = await _count_at_nature(ctx, url)
    except ToolError as error:
        return {"source": "nature.com", "error": str(error), "url": url}
    return {"source": "nature.com", "count": total, "counts": NATURE_COUNTS, "url": url}


def _note(figures: Sequence[_Count]) -> str:
    """Return a sentence that says how the figures compare, or why there is only one."""
    crossref, *others = (figure.get("count") for figure in figures)
    publisher = others[0] if others else None
    if crossref is None:
        return "Crossref failed. The only figure is nature.com's, which counts fewer kinds of item."
    if publisher is None:
        doubt = "" if crossref else " Zero may only mean that these years are not registered."
        return f"The only figure is Crossref's.{doubt}"
    if crossref == publisher:
        return "The two sources agree."
    return "The sources differ. Choose by what the question counts, and say which you used."
