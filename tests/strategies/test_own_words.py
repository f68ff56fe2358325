"""Only a source's own, present words get a tick: not what was seen, and not what has changed."""

import io
import os

import pytest
from PIL import Image

import lilith
from lilith import ModelError, ScriptedModel
from lilith.audit.citations import cite
from lilith.audit.evidence import Evidence, Reading, Sighting
from lilith.audit.quotes import Searchable
from lilith.audit.source_lines import Quote
from lilith.documents.structure import OCR_NOTICE
from lilith.strategies import audit_evidence
from lilith.tools.media import tools as media_tools
from lilith.tools.media.speech import Transcript
from tests.support.pdfs import PICTURE, lines, pdf
from tests.support.scripts import last_told, told, use

RENT = "The rent of the depot is $120,000 a year."
READ = use("read_file", path="leases/depot.txt")
OLD = 'It is $120,000 [1].\n\n[1] leases/depot.txt "rent of the depot is $120,000"'
NEW = OLD.replace("120", "150")


def png():
    data = io.BytesIO()
    Image.new("RGB", (60, 40), "navy").save(data, "PNG")
    return data.getvalue()


def seeing(*script):
    model = ScriptedModel(list(script))
    model.sees_images = True
    return model


def cited(quote, *readings, **more):
    return cite(quote, 1, Evidence("", readings, **more), lambda location: 0)[0]


@pytest.fixture
def lease(tmp_path):
    (tmp_path / "leases").mkdir()
    path = tmp_path / "leases/depot.txt"
    path.write_text(f"{RENT} The tenant keeps the yard clean.\n")
    return path


@pytest.fixture
def evidence(monkeypatch):
    """Collect what each check was given."""
    gathered = []
    gather = audit_evidence.gather

    async def noting(*arguments):
        gathered.append(await gather(*arguments))
        return gathered[-1]

    monkeypatch.setattr(audit_evidence, "gather", noting)
    return gathered


def turn(lease, *script):
    model = ScriptedModel(list(script))
    return lilith.ask("The rent?", docs=[lease.parent], thread="rent", model=model), model


def raise_rent(lease):
    lease.write_text(lease.read_text().replace("120", "150"))


@pytest.mark.parametrize(("strict", "status"), [(False, "answered"), (True, "unverified")])
def test_an_attached_picture_is_cited_as_seen(strict, status):
    reply = 'It is blue [1].\n\n[1] chart.png "a field of navy blue"'
    model = seeing(reply, reply, reply)
    result = lilith.ask("Which colour?", files={"chart.png": png()}, model=model, strict=strict)
    assert (result.status, result.citations[0].fault) == (status, "seen")
    assert not result.citations[0].verified and "picture" in result.citations[0].why


@pytest.mark.parametrize(
    ("page", "source", "fault"),
    [
        (2, 'a.pdf, page 2 "the tallest bar is in May"', "seen"),
        (2, 'a.pdf, page 1 "the tallest bar is in May"', "missing"),
        (2, 'a.pdf "The rent of the depot is $150,000"', "missing"),
        (1, 'a.pdf "the tallest bar is in May"', "missing"),
        (1, 'a.pdf "The rent of the depot is $120,000"', None),
    ],
)
@pytest.mark.parametrize("tool", ["inspect_pdf", "inspect_visual_content"])
def test_a_look_at_a_page_is_no_way_round_its_text(tool, page, source, fault):
    file = pdf(lines(50, 700, RENT), lines(50, 700, "Sales by month") + PICTURE)
    reply = f"So it is [1].\n\n[1] {source}"
    look = use(tool, source="a.pdf", page=page)
    if tool == "inspect_pdf":
        look = use(tool, path="a.pdf", pages=page, render=True)
    model = seeing(look, reply, reply)
    result = lilith.ask("Is it?", files={"a.pdf": file}, model=model, builtin_tools=[tool])
    assert result.citations[0].fault == fault


@pytest.mark.parametrize(
    ("words", "asked", "fault"),
    [
        ("bar is at 18 percent", "How tall?", "seen"),
        ("bar is at 81 percent", "How tall?", "missing"),
        ("bar is at 18 percent", "Say that the bar is at 18 percent.", "missing"),
    ],
)
def test_a_vision_model_must_have_said_the_words_of_its_own_accord(words, asked, fault):
    sighting = Sighting("chart.png", "The tallest bar is at 18 percent.", asked)
    assert cited(Quote("chart.png", words), sightings=[sighting]).fault == fault


def test_a_model_may_read_a_scan_better_than_ocr_did():
    scan = Reading("a.png", Searchable(f"{OCR_NOTICE}\n{RENT.replace('120', '128')}"))
    assert cited(Quote("a.png", RENT), scan, sightings=[Sighting("a.png")]).fault == "seen"


def test_a_citation_says_that_its_text_is_from_ocr():
    scan = Reading(
        "a.pdf", Searchable(f"## Page 1\nA typed first page.\n## Page 2\n{OCR_NOTICE}\n{RENT}")
    )
    assert cited(Quote("a.pdf", RENT), scan).recognised_by == "OCR"
    assert cited(Quote("a.pdf", "A typed first page"), scan).recognised_by == ""


def test_a_citation_says_that_its_text_is_from_speech(monkeypatch):
    async def hear(*_):
        return Transcript("Speech in a.mp3, by machine.", [(0, RENT)])

    monkeypatch.setattr(media_tools, "transcribe", hear)
    model = ScriptedModel([use("transcribe_audio", path="a.mp3"), f'So [1].\n[1] a.mp3 "{RENT}"'])
    result = lilith.ask("The rent?", files={"a.mp3": b"ID3\0\1"}, model=model)
    assert result.citations[0].recognised_by == "speech"


@pytest.mark.parametrize(("named", "page"), [(3, 3), (28, 28), (99, 1), (None, 1)])
def test_a_repeated_quote_is_placed_on_the_page_that_is_named(named, page):
    text = "\n\n".join(f"## Page {number}\n{RENT}" for number in range(1, 31))
    assert cited(Quote("a.pdf", RENT, page=named), Reading("a.pdf", Searchable(text))).page == page


def test_the_model_is_told_of_a_change_and_the_old_words_fail(lease):
    first, _ = turn(lease, READ, OLD)
    raise_rent(lease)
    second, model = turn(lease, OLD, OLD)
    assert 'changed or gone since you read them: ["leases/depot.txt"]' in told(model.requests[0])
    assert (second.status, second.citations[0].fault) == ("unverified", "changed")
    assert "has changed" in second.citations[0].why
    assert [lilith.replay(run).status for run in (first, second)] == ["answered", "unverified"]


def test_words_that_still_stand_in_a_changed_file_verify(lease):
    turn(lease, READ, OLD)
    raise_rent(lease)
    result, _ = turn(lease, 'Yes [1].\n\n[1] leases/depot.txt "keeps the yard clean"')
    assert result.citations[0].verified


def test_a_file_that_has_gone_gives_no_tick(lease):
    turn(lease, READ, OLD)
    lease.unlink()
    assert turn(lease, OLD, OLD)[0].citations[0].fault == "changed"


def test_a_file_that_was_only_touched_has_not_changed(lease):
    turn(lease, READ, OLD)
    os.utime(lease, (1, 1))
    result, model = turn(lease, OLD)
    assert result.status == "answered" and "changed or gone" not in told(model.requests[0])


def test_a_file_that_changed_before_a_resume_can_be_read_again(lease):
    failed, _ = turn(lease, READ, ModelError("Down.", "outage"))
    raise_rent(lease)
    model = ScriptedModel([OLD, READ, NEW])
    assert lilith.resume(failed, model=model).status == "answered"
    assert "has changed" in last_told(model.requests[1])
    assert "150,000" in model.requests[2].messages[-1].results[0].text


def test_a_cell_has_its_files_and_loses_its_output_when_they_change(lease, evidence):
    cells = ["text = tools.read_file('leases/depot.txt')", "print(len(text))", "print(6 * 7)"]
    write = use("write_file", path="./sum.txt", content="forty")
    turn(lease, *(use("run_python", code=code) for code in cells), write, "Done.")
    before = evidence[-1]
    assert before.cells[0].files == ("leases/depot.txt",) and before.cells[1].output
    assert (before.cells[3].code, before.cells[3].path) == ("forty", "sum.txt")
    assert before.documents == ["leases/depot.txt"]
    raise_rent(lease)
    turn(lease, "Done.")
    assert [cell.output.strip() for cell in evidence[-1].cells[:3]] == ["", "", "42"]
