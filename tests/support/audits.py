"""Auditing an answer over one source, with no run."""

from lilith.audit.answer import audit
from lilith.audit.evidence import CodeRun, Evidence, readings_of
from lilith.audit.source_lines import Quote

FILLER = "\n\n".join(["Clay came by barge from the estuary, and lay in long sheds."] * 30)


def audited(
    answer, source, quote, *, name="notes.md", cited=None, question="", cells=(), working=()
):
    readings = list(readings_of(name, source, "2024-05-06"))
    evidence = Evidence(question, readings, [CodeRun(*cell) for cell in cells], files=["chart.png"])
    quotes = [quote] if isinstance(quote, str) else quote or []
    listed = [
        Quote(cited or name, words, number) for number, words in enumerate(quotes, 1) if words
    ]
    return audit(answer, listed, evidence, working)


def citation(source, quote, **names):
    return audited("It is so [1].", source, quote, **names).citations[0]


def verdicts(answer, source, quote, **more):
    result = audited(answer, source, quote, **more)
    assert all(cited.verified for cited in result.citations)
    assert all(answer.startswith(finding.text, finding.start) for finding in result.findings)
    return {finding.text: finding.verdict for finding in result.findings}


def failed(answer, source, quote, **more):
    findings = audited(answer, source, quote, **more).findings
    return [finding for finding in findings if finding.verdict == "failed"]
