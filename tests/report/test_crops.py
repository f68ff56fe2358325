"""The crops that a run keeps of its evidence, and the whole pages behind them."""

import io
import shutil
import zipfile

import pytest
from PIL import Image

import lilith
from lilith.core.journal import Journal
from lilith.documents import evidence_crops
from lilith.report.crops import crop_of, whole_page
from tests.support import runs
from tests.support.pdfs import grid, lines, pdf, text
from tests.support.scripts import use
from tests.support.site import Page, Site

ROWS = [
    ("Item", "2023", "2022"),
    ("Revenue", "48,250", "41,900"),
    ("Wages", "17,430", "16,115"),
    ("Net income", "6,120", "5,475"),
]
ACCOUNTS = pdf(text(72, 700, "Annual report"), text(72, 720, "(In thousands)") + grid(ROWS))


def reply(name="deals/accounts.pdf", claim="Revenue was 48,250 thousand in 2023 [1]."):
    return f'{claim}\n\n[1] {name} "Revenue 48,250 41,900"'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "deals").mkdir()
    (tmp_path / "deals/accounts.pdf").write_bytes(ACCOUNTS)
    return tmp_path / "deals"


def run(folder, *replies, path="deals/accounts.pdf", **options):
    replies = replies or [reply()]
    script = [use("read_file", path=path), *replies, replies[-1]]
    return runs.run(script, "What was the revenue?", docs=[folder], **options)


def size(image):
    return Image.open(io.BytesIO(image.data)).size


def kept(journal):
    return [step.value.get("crops") for step in journal.steps.values() if step.kind == "check"]


def test_a_quote_and_its_figure_share_a_crop_that_outlives_the_folder(folder):
    journal = run(folder, reply("accounts.pdf"))
    shutil.rmtree(folder)
    journal = Journal.read(journal.path)
    [citation] = journal.outcome.citations
    crop = crop_of(journal, citation)
    assert crop.media_type == "image/png"
    assert size(crop)[0] >= 500 > size(crop)[1]
    assert crop_of(journal, journal.outcome.audit[0]) == crop
    assert whole_page(journal, citation) is None
    assert lilith.replay(journal.path).answer == journal.outcome.answer


def test_the_whole_page_opens_until_the_file_changes(folder):
    journal = run(folder)
    [citation] = journal.outcome.citations
    assert size(whole_page(journal, citation))[1] == 2000
    (folder / "accounts.pdf").write_bytes(ACCOUNTS.replace(b"48,250", b"99,999"))
    assert whole_page(journal, citation) is None


def test_a_contradicting_cell_has_its_own_crop_and_a_draft_has_none(folder):
    journal = run(folder, reply(claim="Revenue was 41,900 thousand in 2023 [1]."))
    figure = journal.outcome.audit[0]
    assert figure.verdict == "failed"
    assert crop_of(journal, figure) not in (None, crop_of(journal, journal.outcome.citations[0]))
    draft, final = kept(journal)
    assert draft is None
    assert [mark["kind"] for mark in final[1]["marks"]] == ["contradiction"]


def test_each_term_of_a_sum_has_a_crop(folder):
    answer = reply(claim="Revenue rose by 6,350 thousand [1].") + "\n[=] 48,250 - 41,900 = 6,350"
    journal = run(folder, answer)
    terms = journal.outcome.audit[0].terms
    assert len(terms) == 2
    assert all(crop_of(journal, term) for term in terms)


def test_a_member_of_an_archive_is_cropped(folder):
    with zipfile.ZipFile(folder / "old.zip", "w") as archive:
        archive.writestr("2023/report.pdf", ACCOUNTS)
    journal = run(folder, reply("deals/old.zip"), path="deals/old.zip")
    [citation] = journal.outcome.citations
    assert crop_of(journal, citation)
    assert whole_page(journal, citation)


def test_an_attachment_is_cropped(folder):
    journal = runs.run([reply("accounts.pdf")], files=[folder / "accounts.pdf"])
    assert crop_of(journal, journal.outcome.citations[0])


def test_a_fetched_pdf_is_cropped(monkeypatch):
    with Site() as site:
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        site.pages["/a.pdf"] = Page(ACCOUNTS, content_type="application/pdf")
        url = f"{site.url}/a.pdf"
        journal = runs.run([use("fetch_url", url=url), reply(url)])
    [citation] = journal.outcome.citations
    assert crop_of(journal, citation) == crop_of(journal, journal.outcome.audit[0]) is not None
    assert whole_page(journal, citation) is None


def test_a_run_with_filters_keeps_no_crop(folder):
    journal = run(folder, filters=[lambda call, text: text.replace("17,430", "[hidden]")])
    assert journal.outcome.citations[0].verified
    assert kept(journal) == [None]


def test_a_short_answer_keeps_no_crop(folder):
    journal = run(folder, f"{reply()}\nFINAL ANSWER: 48250", votes=2)
    assert not any(kept(journal))


def test_a_crop_that_would_show_a_key_is_not_kept(folder, monkeypatch):
    key = "sk-ant-0123456789abcdefghij"
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    sentence = "The kiln was rebuilt in the spring."
    (folder / "accounts.pdf").write_bytes(pdf(lines(72, 700, sentence, f"Our key is {key}")))
    journal = run(folder, f'It was rebuilt [1].\n\n[1] deals/accounts.pdf "{sentence}"')
    assert journal.outcome.citations[0].verified
    assert kept(journal) == [None]


def test_a_failure_to_draw_does_not_fail_the_run(folder, monkeypatch):
    async def broken(*arguments):
        raise MemoryError

    monkeypatch.setattr(evidence_crops, "_crops_of_page", broken)
    journal = run(folder)
    assert (journal.outcome.status, kept(journal)) == ("answered", [None])


def test_the_number_of_crops_is_capped(folder, monkeypatch):
    monkeypatch.setattr(evidence_crops, "MAX_CROPS", 2)
    said = [f"The {colour} kiln was rebuilt in the spring." for colour in ("red", "blue", "grey")]
    (folder / "accounts.pdf").write_bytes(pdf(*(text(72, 700, each) for each in said)))
    sources = [f'[{n}] deals/accounts.pdf "{each}"' for n, each in enumerate(said, 1)]
    journal = run(folder, "\n".join(["All were rebuilt [1][2][3].", "", *sources]))
    has_crop = [bool(crop_of(journal, citation)) for citation in journal.outcome.citations]
    assert has_crop == [True, True, False]


def test_a_journal_that_was_copied_alone_has_no_crop(folder, tmp_path):
    journal = Journal.read(shutil.copyfile(run(folder).path, tmp_path / "journal.jsonl"))
    assert crop_of(journal, journal.outcome.citations[0]) is None
    assert whole_page(journal, journal.outcome.citations[0]) is None
