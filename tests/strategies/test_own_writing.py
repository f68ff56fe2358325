"""A briefing that Lilith wrote can be read, but gives no tick."""

import io
import re
import zipfile

import pytest

from lilith.report.briefing import write_briefing
from tests.support import runs
from tests.support.scripts import use

CLAIM = "The Arlen lease costs 48,250 euros a year."
FILLER = "\n\nThe kilns were rebuilt that spring, and the yard was paved. " * 120


def briefing(folder, suffix):
    """Return a briefing that has since been renamed, and has lost its last lines in an edit."""
    folder.mkdir(exist_ok=True)
    data = write_briefing(runs.run([CLAIM + FILLER]), folder.parent / f"b{suffix}").read_bytes()
    edited = folder / f"notes{suffix}"
    if suffix != ".docx":
        edited.write_bytes(re.sub(rb"Written by Lilith on.*", b"", data))
        return edited
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"Written by Lilith on", b"Checked on"))
    return edited


def outcome_of(calls, reply, **options):
    return runs.run([*calls, reply, reply], "What does the lease cost?", **options).outcome


def assert_no_tick(outcome):
    found = [*outcome.citations, *outcome.audit]
    assert not any(citation.verified for citation in outcome.citations)
    assert outcome.audit and "ok" not in [finding.verdict for finding in outcome.audit]
    assert all("Lilith wrote" in each.why for each in found), found


@pytest.mark.parametrize("suffix", [".md", ".docx", ".html"])
@pytest.mark.parametrize("way", ["read", "searched", "attached"])
def test_neither_quotes_nor_figures_get_a_tick(tmp_path, suffix, way):
    file = briefing(tmp_path / "deals", suffix)
    name = file.name if way == "attached" else f"deals/{file.name}"
    given = {"files": [file]} if way == "attached" else {"docs": [file.parent]}
    call = use("search_files", query="Arlen") if way == "searched" else use("read_file", path=name)
    reply = f'It is 48,250 euros [1]. It says "the Arlen lease costs".\n\n[1] {name} "{CLAIM}"'
    outcome = outcome_of([call], reply, **given)
    assert_no_tick(outcome)
    assert (outcome.status, len(outcome.audit)) == ("unverified", 2)


READ = "text = open('deals/notes.md').read()"
NUMBER = "text.split('costs ')[1].split()[0].rstrip('†')"


@pytest.mark.parametrize(
    ("cells", "figure"),
    [
        ([f"{READ}; print(int({NUMBER}.replace(',', '')) * 2)"], "96,500"),
        ([READ, f"print({NUMBER})"], "48,250"),
        ([f"{READ}; 1 / 0", f"print({NUMBER})"], "48,250"),
        ([f"text = tools.read_file('deals/notes.md'); print({NUMBER})"], "48,250"),
    ],
    ids=["worked out", "in a later cell", "after a failure", "through a tool"],
)
def test_code_that_opens_it_computes_nothing(tmp_path, cells, figure):
    calls = [use("run_python", code=code) for code in cells]
    folder = briefing(tmp_path / "deals", ".md").parent
    assert_no_tick(outcome_of(calls, f"It is {figure} euros.", docs=[folder]))


def test_one_in_an_archive_or_with_only_its_last_lines_gives_none_either(tmp_path):
    with zipfile.ZipFile(packed := tmp_path / "old.zip", "w") as archive:
        archive.write(briefing(tmp_path / "deals", ".md"), "notes.md")
    older = f"{CLAIM}\n\nWritten by Lilith on 2026-01-05, in run 0123456789ab."
    for name in ("old.zip/notes.md", "older.txt"):
        reply = f'It is 48,250 euros [1].\n\n[1] {name} "{CLAIM}"'
        files = {"old.zip": packed, "older.txt": older}
        assert_no_tick(outcome_of([use("search_files", query="Arlen")], reply, files=files))


def test_the_original_beside_it_still_gives_its_tick(tmp_path):
    folder = briefing(tmp_path / "deals", ".md").parent
    (folder / "lease.txt").write_text(f"Written by Lilith Brask. {CLAIM}")
    reply = f'It is 48,250 euros [1].\n\n[1] deals/lease.txt "{CLAIM}"'
    outcome = outcome_of([use("search_files", query="Arlen")], reply, docs=[folder])
    assert (outcome.status, [finding.verdict for finding in outcome.audit]) == ("answered", ["ok"])
