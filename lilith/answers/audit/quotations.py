"""Words that the body of an answer puts in quotation marks."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from lilith.answers.audit.cited import Site, unfair_ellipsis
from lilith.answers.audit.evidence import Evidence, only_in_own
from lilith.answers.audit.statements import LINK_TARGET, MARKER, Statement, without_code
from lilith.answers.negations import negation_in
from lilith.answers.passages import Surroundings, nearest_words
from lilith.answers.quotes import Searchable
from lilith.answers.words import UNSPACED, Span, blanked
from lilith.core.evidence import Finding

MIN_WORDS = 3  # fewer are a term or scare quotes, unless someone is said to have used them

_QUOTED = re.compile(
    r"""(?<![\w=])"(?=\S)([^"\n]{1,2000}+)(?<=\S)"(?![A-Za-z\d])
      | “([^“”\n]{1,2000}+)” | „([^„“”\n]{1,2000}+)[“”]
      | «([^«»\n]{1,2000}+)» | 「([^「」\n]{1,2000}+)」
      | (?<![^\s(])['‘](?=[^\W\d])((?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,2000}+)(?<=\S)['’](?!\w)
      | ^[ ]{0,3}>[ ]?(?![*_]{2}|\[!|[-—–]|.*["“])(\S.*+(?:\n>[ ]?(?![-—–])\S.*+)*+)""",
    re.X | re.M,
)
_ASCRIBED = re.compile(
    r"\b(?:sa(?:id|ys?)|call(?:ed|s)|wr(?:ote|ites)|state[ds]|describe[ds]|reads|told|note[ds]"
    r"|warn(?:ed|s)|put it|according to|in the words|quote[ds])\b",
    re.I,
)
# These introduce the writer's own words: a translation, an example or a search.
_MENTIONED = re.compile(
    r"\b(?:mean(?:s|ing)?|translat\w+|literally|such as|e\.g\.|i\.e\.|example|like|search\w*|query"
    r"|try|(?:could|might|can) \w+|no mention of|whether|question|think of|(?:kind|sort) of"
    r"|in other words|in effect|if you (?:see|get))\b[^\"“.]{0,24}$",
    re.I,
)
_INSERTION = re.compile(r"\b\w++\[\w{1,3}\]|\[[^\[\]]{2,60}\]")  # "make[s]", "[the firm]"
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|[^\s{UNSPACED}]*\w[^\s{UNSPACED}]*")


def audit_quotations(
    answer: str,
    statements: Sequence[Statement],
    sites: Mapping[int, Sequence[Site]],
    evidence: Evidence,
) -> Iterator[Finding]:
    prose = blanked(LINK_TARGET, without_code(answer))
    starts = [statement.start for statement in statements]
    question = Searchable(evidence.question)
    for quoted in _QUOTED.finditer(prose):
        start, end = _trimmed(prose, quoted.span(quoted.lastindex or 0))
        first, last = (max(0, bisect_right(starts, at) - 1) for at in (start, quoted.end() - 1))
        numbers = [n for statement in statements[first : last + 1] for n in statement.numbers]
        is_block = quoted[0].lstrip().startswith(">")
        if is_block and not numbers:
            numbers = _credited(
                statements[max(0, first - 1) : first], statements[last + 1 : last + 3]
            )
        before = prose[max(starts[first], quoted.start() - 80) : quoted.start()] if starts else ""
        ascribed = bool(_ASCRIBED.search(before) or _ASCRIBED.search(prose[end : end + 30]))
        if len(_WORD.findall(prose[start:end])) < (2 if ascribed and numbers else MIN_WORDS):
            continue
        text = answer[start:end]
        words = re.sub(r"\[(\w)\]", r"\1", _INSERTION.sub(_as_ellipsis, blanked(MARKER, text)))
        cited = [site for number in numbers or sites for site in sites.get(number, ())]
        if found := _found(text, words, start, cited, evidence):
            yield found
        elif not question.find(words) and not _MENTIONED.search(before):
            # A block that is credited to nobody may be the writer's own remark.
            claimed = (sites and not is_block) or (ascribed and evidence.readings)
            why = _missing(words, cited, evidence)
            yield Finding(
                "quotation", text, "failed" if numbers or claimed else "untraced", why, start
            )


def _credited(above: Sequence[Statement], below: Sequence[Statement]) -> list[int]:
    """The markers of a block quote's "She wrote [1]:" above it, or "— Dale [1]" below it."""
    credits = [line for line in above if line.text.rstrip().endswith(":")]
    credits += [line for line in below if line.text.lstrip("> ").startswith(("—", "–"))]
    return [number for line in credits for number in line.numbers]


def _as_ellipsis(insertion: re.Match[str]) -> str:
    """Return what to seek for a writer's insertion. An inserted "[not]" must be in the source."""
    return insertion[0] if negation_in(insertion[0]) else "…"


def _missing(words: str, cited: Sequence[Site], evidence: Evidence) -> str:
    if briefing := evidence.own_with(words):
        return only_in_own(briefing)
    matches = (match for reading in evidence.readings for match in reading.text.find(words))
    if close := next((match for match in matches if not match.scattered), None):
        return unfair_ellipsis(close)
    why = "It stands in nothing that the run read."
    nearest = nearest_words(words, cited[0].match.text) if cited else ""
    return f'{why} Nearest is: "{nearest}"' if nearest else why


def _trimmed(prose: str, span: Span) -> Span:
    """Without the markers and the punctuation that a writer puts inside the marks."""
    text = blanked(MARKER, prose[span[0] : span[1]])
    return span[0] + len(text) - len(text.lstrip(" *_")), span[0] + len(text.rstrip(" ,.;:*_"))


def _found(
    text: str, words: str, start: int, cited: Sequence[Site], evidence: Evidence
) -> Finding | None:
    numbers = {site.reading: site.number for site in reversed(cited)}
    for reading in dict.fromkeys([*reversed(numbers), *evidence.readings]):
        matches = reading.text.find(words)
        if matches and matches[0].is_fair:
            why, passage = f"It stands in {reading.name}.", Surroundings(matches[0]).passage()
            return Finding("quotation", text, "ok", why, start, numbers.get(reading), passage)
    return None
