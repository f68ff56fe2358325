"""Holding a stored answer against its files as they are today, to find what has gone stale."""

import hashlib
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from lilith.audit.answer import audit
from lilith.audit.evidence import Evidence, Reading, matching_names, readings_of
from lilith.audit.memo import check_text
from lilith.audit.source_lines import split_sources, split_working
from lilith.audit.statements import Statement, read_statements
from lilith.checked import Checked
from lilith.checking.sources import is_briefing
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError, UsageError
from lilith.core.journal import Journal
from lilith.core.lending import first_paths
from lilith.core.provenance import Provenance, original_paths
from lilith.core.records import Citation, Finding, Step
from lilith.core.tool_dispatch import ToolStep
from lilith.core.urls import is_web
from lilith.core.workspace import Workspace
from lilith.documents import formats
from lilith.index.indexing import IndexedFolder
from lilith.memory import threads
from lilith.result import read_by_run
from lilith.run.single_tool import FETCH_TOOL, page_text
from lilith.settings import Settings
from lilith.strategies.audit_evidence import ToolResults, document_names
from lilith.strategies.audit_pictures import cited_sightings
from lilith.strategies.review import SHORT_ANSWER_FOLLOWS
from lilith.tools.loading import is_received, naming_unreadable
from lilith.tools.reading import file_text, parse_document

MAX_NAMED_FILES = 5


async def check_run(path: Path, settings: Settings, *, fetch: bool = False) -> Checked:
    """Audit the answer in a journal again, with each of its files as it is today.

    With `fetch`, the cited web pages are read again too.
    Raises a UsageError if the run has no answer.
    """
    if fetch and settings.options.web == "off":
        raise UsageError("--fetch needs the web, which is switched off (LILITH_WEB).")
    journal = Journal.read(path)
    outcome = journal.outcome
    if not outcome or not outcome.reply.strip():
        raise UsageError(f"Run {journal.header.run_id} has no answer to check.")
    runs = [journal]
    with suppress(UsageError):  # an earlier run has been pruned
        runs = threads.lineage(path)
    text = split_sources(outcome.reply.partition(SHORT_ANSWER_FOLLOWS)[0])[0]
    quotes = split_sources(outcome.reply)[1]
    cited = [quote.source for quote in quotes]
    cited += [finding.source for finding in outcome.audit if finding.source]
    warnings: list[str] = []
    cited = list(dict.fromkeys(cited))
    pages = await _pages_today(runs, cited, settings, warnings) if fetch else {}
    evidence = await _evidence_today(runs, cited, pages, settings.home, warnings)
    today = await in_thread(partial(audit, text, quotes, evidence, split_working(outcome.reply)[1]))
    verified = {(each.source, each.quote) for each in outcome.citations if each.verified}
    lost = [c for c in today.citations if not c.verified and (c.source, c.quote) in verified]
    statements = read_statements(text, [each.number or 0 for each in today.citations])
    findings = [each for each in today.findings if each.kind in ("figure", "quotation")]
    if lost:
        findings = await in_thread(
            partial(_with_new_values, findings, text, statements, lost, evidence)
        )
    findings = await in_thread(partial(_with_old_values, findings, outcome.audit, evidence))
    findings += list(_unsupported(statements, lost, findings))
    findings.sort(key=lambda finding: finding.start or 0)
    if recorded := [url for url in cited if is_web(url) and not matching_names(url, list(pages))]:
        listed = first_paths(recorded, MAX_NAMED_FILES)
        warnings.append(f"Not fetched again, and so checked against the recorded text: {listed}.")
    name = f"run {journal.header.run_id}"
    return Checked(text, name, tuple(findings), None, tuple(warnings), _sources=read_by_run(path))


# The evidence as it is today


async def _evidence_today(
    runs: Sequence[Journal],
    cited: Sequence[str],
    pages: Mapping[str, str],
    home: Path,
    warnings: list[str],
) -> Evidence:
    """Return what the runs read and computed, with today's text of each changed, cited file.

    `pages` are today's texts of web sources, by their addresses.
    """
    workspace = runs[-1].workspace
    edited = await in_thread(partial(_edited_attachments, runs, warnings))
    results = ToolResults(workspace, [*edited, *pages])
    await in_thread(partial(results.add_all, _tool_steps(runs)))
    changed = list(dict.fromkeys([*results.changed, *edited]))
    readings: list[Reading] = []
    for (name, text), day in results.texts.items():
        if text:
            readings += readings_of(name, text, day, is_speech=(name, text) in results.speech)
    for url, text in pages.items():
        readings += readings_of(url, text, date.today().isoformat())
    # What code opened, and standard input, have no text on record.
    unread = [name for name, text in results.texts if text is None]
    unread += [run.header.piped for run in runs if run.header.piped]
    unread += [seen.name for seen in results.sightings if seen.name.lower().endswith(".pdf")]
    for name in dict.fromkeys([*changed, *unread]):
        if is_web(name) or not _is_cited(name, cited) or _is_member(name, edited):
            continue
        try:
            readings += readings_of(name, await _text_today(workspace, name, edited, home))
        except ToolError as error:
            warnings.append(str(error))
    return Evidence(
        question=f"{Provenance(runs).user_words()}\n{runs[-1].header.date}",
        readings=await in_thread(partial(_without_briefings, workspace, readings)),
        cells=results.cells,
        documents=await in_thread(partial(document_names, workspace, runs)),
        sightings=await cited_sightings(workspace, runs, results.sightings, cited),
        changed=changed,
    )


def _tool_steps(runs: Sequence[Journal]) -> list[tuple[Journal, Step]]:
    """Return every tool call of the runs, each with its journal."""
    return [(run, step) for run in runs for step in run.steps.values() if step.kind == "tool"]


async def _pages_today(
    runs: Sequence[Journal], cited: Sequence[str], settings: Settings, warnings: list[str]
) -> dict[str, str]:
    """Fetch each cited page again, and return its text under each address that it had in the run.

    Only what `fetch_url` read is fetched. Another tool, such as the browser, gives other words for
    the same page, which would then seem to have changed.
    """
    names_by_url: dict[str, list[str]] = {}
    for run, step in _tool_steps(runs):
        done = run.value(step, ToolStep)
        is_cited = any(matching_names(source, done.sources) for source in cited)
        if done.call.name == FETCH_TOOL and not done.private and is_cited:
            names_by_url[str(done.call.arguments["url"])] = list(done.sources)
    pages: dict[str, str] = {}
    for url, names in names_by_url.items():
        try:
            pages |= dict.fromkeys(names, await page_text(settings, url))
        except ToolError as error:
            warnings.append(f"Cannot fetch {url}: {error}")
    return pages


def _is_cited(name: str, cited: Sequence[str]) -> bool:
    """Return whether a file is cited, itself or by a member of it."""
    return any(matching_names(source, [name]) or _is_member(source, [name]) for source in cited)


def _is_member(name: str, files: Sequence[str] | Mapping[str, Path]) -> bool:
    """Return whether a name leads into one of these files, as into an archive."""
    return any(name.startswith(f"{file}/") for file in files)


def _without_briefings(workspace: Workspace, readings: Sequence[Reading]) -> list[Reading]:
    """Return the readings that Lilith did not write."""
    own = {each.name for each in readings if is_briefing(workspace, each.name, each.text.raw)}
    return [reading for reading in readings if reading.name not in own]


async def _text_today(
    workspace: Workspace, name: str, edited: Mapping[str, Path], home: Path
) -> str:
    """Return a file's present text, or "" if the model wrote it. Raise ToolError if unreadable."""
    if name in edited:
        try:
            with naming_unreadable(name):
                formats.require_size(edited[name].stat().st_size)
            data = await in_thread(edited[name].read_bytes)
        except OSError as error:
            raise ToolError(f"Cannot read {edited[name]}: {error.strerror}.") from error
        return (await parse_document(data, name)).text
    if lender := workspace.lender(name):
        index = IndexedFolder(workspace, home, lender)
        return await in_thread(partial(index.stored_text, name)) or await file_text(workspace, name)
    if await is_received(workspace, name):
        return await file_text(workspace, name)
    return ""


def _edited_attachments(runs: Sequence[Journal], warnings: list[str]) -> dict[str, Path]:
    """Return the originals that have changed since they were attached, by the copies' names.

    Where an original is unknown or gone, the run's own copy counts, and a warning says so.
    """
    workspace = runs[-1].workspace
    names = [name for run in runs for name in run.header.files if name != run.header.piped]
    originals = _originals(names, original_paths(workspace))
    receipts = workspace.receipts.read_text() if workspace.receipts.exists() else ""
    edited = {}
    kept = []
    for name in names:
        digest = _digest(originals[name]) if name in originals else None
        if not digest:
            kept.append(name)
        elif f"{digest} attached" not in receipts:
            edited[name] = originals[name]
    if kept:
        listed = first_paths(kept, MAX_NAMED_FILES)
        warnings.append(f"No original was found of {listed}. The run's own copy counts.")
    return edited


def _originals(names: Sequence[str], paths: Sequence[Path]) -> dict[str, Path]:
    """Pair each attachment with the file that it was copied from, as far as that is certain.

    Both are listed in one order, but an attachment that was given as a value has no file.
    """
    if len(names) == len(paths):
        return dict(zip(names, paths, strict=True))
    by_name = defaultdict(list)
    for path in paths:
        by_name[path.name].append(path)
    originals = {}
    for name in names:
        alike = [path for path in by_name[Path(name).name] if str(path).endswith(f"/{name}")]
        if len(alike) == 1:
            originals[name] = alike[0]
    return originals


def _digest(path: Path) -> str | None:
    """Return a file's SHA-256, or None if it is no ordinary file that can be read."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return None


# Comparing then and now


def _with_new_values(
    findings: Sequence[Finding],
    text: str,
    statements: Sequence[Statement],
    lost: Sequence[Citation],
    evidence: Evidence,
) -> list[Finding]:
    """Look up, anywhere in its file, each figure in doubt whose quote no longer stands there."""
    numbers_by_source = defaultdict(set)
    for citation in lost:
        numbers_by_source[citation.source].add(citation.number)
    found: dict[int | None, Finding] = {}
    for source, numbers in numbers_by_source.items():
        resting = [each for each in statements if numbers & {*each.numbers, *each.next_numbers}]
        for new in check_text(text, _of_one_source(evidence, source)):
            is_decided = new.kind == "figure" and new.verdict != "untraced"
            if is_decided and any(_holds(statement, new) for statement in resting):
                found.setdefault(new.start, new)
    return [
        found.get(each.start, each) if each.kind == "figure" and each.verdict != "ok" else each
        for each in findings
    ]


def _with_old_values(
    findings: Sequence[Finding], before: Sequence[Finding], evidence: Evidence
) -> list[Finding]:
    """Return the findings, saying of each that is no longer traced what it rested on then."""
    earlier: dict[tuple[str, str], deque[Finding]] = defaultdict(deque)
    for old in before:  # by their order, since those of a short answer have no `start`
        earlier[old.kind, old.text].append(old)
    explained = []
    for finding in findings:
        same = earlier[finding.kind, finding.text]
        then = same.popleft() if same else None
        if finding.verdict != "ok" and then and then.verdict == "ok":
            explained.append(replace(finding, why=f"{finding.why} {_history(then, evidence)}"))
        else:
            explained.append(finding)
    return explained


def _history(then: Finding, evidence: Evidence) -> str:
    """Return what a figure once rested on: the terms that have changed since, or its own value."""
    changes = [
        f'{term.source} had {term.value} as "{term.label}", and now has {new}'
        for term in then.terms
        if (new := _new_value(term, evidence))
    ]
    if changes:
        return f"When the answer was written, {'; '.join(changes)}."
    if then.source and then.value and not then.terms:
        return f"When the answer was written, {then.source} had {then.value}."
    return "It held when the answer was written."


def _new_value(term: Finding, evidence: Evidence) -> str:
    """Return the other value that a term's file now gives under the same label, or ""."""
    if not (term.source and term.label and term.value):
        return ""
    statement = f"{term.label.replace(' · ', ' in ')} was {term.value}."
    for new in check_text(statement, _of_one_source(evidence, term.source)):
        if new.verdict == "failed" and new.label == term.label and new.value != term.value:
            return new.value
    return ""


def _of_one_source(evidence: Evidence, source: str) -> Evidence:
    """Return evidence that holds nothing but today's text of one source."""
    return Evidence("", evidence.named(source), documents=evidence.documents)


def _unsupported(
    statements: Sequence[Statement], lost: Sequence[Citation], findings: Sequence[Finding]
) -> Iterator[Finding]:
    """Yield a finding for each statement that has lost a quote, unless a figure of it has failed.

    It fails, unless its figures still stand in the file. Then only its words are in doubt.
    """
    for statement in statements:
        citation = next((each for each in lost if each.number in statement.numbers), None)
        if not citation:
            continue
        verdicts = {finding.verdict for finding in findings if _holds(statement, finding)}
        if "failed" in verdicts:
            continue
        why = f'It rests on "{citation.quote}", which {citation.source} no longer has.'
        _, has_nearest, nearest = citation.why.partition(" Nearest is")
        yield Finding(
            "claim",
            statement.written,
            "untraced" if verdicts == {"ok"} else "failed",
            why + has_nearest + nearest,
            statement.start,
            source=citation.source,
        )


def _holds(statement: Statement, finding: Finding) -> bool:
    """Return whether a finding lies in a statement."""
    return 0 <= (finding.start or 0) - statement.start < len(statement.written)
