import pypdfium2 as pdfium
import pytest

import lilith
from lilith.batches.score import score_batch
from lilith.batches.scorers import ModelJudge
from lilith.report.run_report import batch_report
from lilith.settings import Settings
from tests.support import runs
from tests.support.batches import Solver, questions, right

expect = pytest.importorskip("playwright.sync_api", reason="needs the browser extra").expect

SHOWN = "#tasks tbody tr:visible"


def test_wrong_lists_the_unanswered_too_and_each_has_its_gold_answer(opened, tmp_path):
    with opened(batch_report(runs.batch(tmp_path / "batch"))) as page:
        page.locator("#result").select_option("Wrong")
        expect(page.locator(SHOWN)).to_contain_text(["wrong one", "dear one", "refused one"])
        expect(page.locator(f"{SHOWN} .gold")).to_have_text(["Expected: 4"] * 3)
        expect(page.locator("#failures li")).to_contain_text(["Expected: 4"] * 3)
        page.locator("#result").select_option("No answer")
        page.locator(f"{SHOWN} button").click()
        expect(page.locator("#opened")).to_have_text(
            "Task refused · No answer · Expected: 4 · A refused or unusable reply"
        )
        expect(page.locator('[data-task="dear"] .cause')).to_have_text("Wrong, with no sign of why")
        expect(page.locator('[data-task="right"] .cause')).to_have_count(0)


def test_back_closes_an_open_task_and_stays_in_the_report(opened, tmp_path):
    with opened(batch_report(runs.batch(tmp_path / "batch"))) as page:
        task, opener = page.locator("dialog"), page.locator('[data-task="leaked"] button')
        opener.click()
        task.locator('a[href^="#step"]').first.click()
        expect(task.locator(":target")).to_be_in_viewport()
        page.go_back()
        expect(task).to_be_hidden()
        expect(opener).to_be_focused()
        page.go_forward()
        expect(task).to_contain_text("The leaked one")
        with page.expect_event("framenavigated"):
            page.get_by_role("button", name="Close").click()
        page.go_back()
        assert page.url == "about:blank"


def printed(page):
    pages = pdfium.PdfDocument(page.pdf(format="A6"))
    return " ".join(" ".join(p.get_textpage().get_text_range() for p in pages).split())


def test_the_misses_print_unfolded_and_an_open_task_prints_whole(opened, tmp_path):
    with opened(batch_report(runs.batch(tmp_path / "batch"))) as page:
        assert "Answer: 5" in printed(page)
        page.locator('[data-task="leaked"] button').click()
        expect(page.locator("dialog")).to_be_visible()
        text = printed(page)
        assert "The leaked one" in text and "Tokens and cost" in text
        assert "Why it missed" not in text


def test_the_filter_and_the_rows_agree_after_back(browser, tmp_path):
    (report := tmp_path / "report.html").write_text(
        batch_report(runs.batch(tmp_path / "batch")), encoding="utf-8"
    )
    (other := tmp_path / "other.html").write_text("<p>Elsewhere")
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(report.as_uri())
        page.locator("#result").select_option("Wrong")
        page.locator("#level").select_option("2")
        page.get_by_label("Search").fill("dear")
        page.goto(other.as_uri())
        page.go_back()
        expect(page.locator("#result")).to_have_value("Wrong")
        expect(page.locator(SHOWN)).to_contain_text(["The dear one"])
        expect(page.locator("#count")).to_have_text("1 of 5")


def test_epochs_columns_and_a_judge_fit_a_phone(opened, tmp_path):
    rows = questions(2)
    rows[0]["topic"], rows[1]["topic"] = "<b id=planted>mills", "w" * 90
    model = Solver(lambda n, _: right(n * model.asked.count(n)))
    lilith.gaia.run(rows, model=model, out=tmp_path / "b", epochs=2, concurrency=1)
    judge = Solver(lambda n, _: "GRADE: CORRECT" if n == 1 else "Hm.", name="umpire")
    score = score_batch(tmp_path / "b", ModelJudge(Settings(), judge))
    with opened(batch_report(score.to_dict()), viewport={"width": 360, "height": 700}) as page:
        expect(page.locator(".card").first).to_contain_text("Model-judged by umpire")
        expect(page.get_by_role("heading", name="By topic")).to_be_visible()
        expect(page.locator(SHOWN)).to_contain_text(["Correct", "Correct", "Unscored", "Unscored"])
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert not page.locator("#planted").count()
        page.locator("#tasks td button").nth(1).click()
        expect(page.locator("#opened")).to_contain_text("t1, epoch 2")
        expect(page.locator("dialog article")).to_contain_text("15838")
