import pytest

from lilith.report.run_report import batch_report, run_report
from tests.report.test_evidence import mill
from tests.support import runs
from tests.support.runs import MARKUP
from tests.support.scripts import use

expect = pytest.importorskip("playwright.sync_api", reason="needs the browser extra").expect
PHONE = {"width": 375, "height": 700}
OVERFLOW = "element => element.scrollWidth - element.clientWidth"


def listed(page):
    return page.locator("#tasks tbody tr:visible").evaluate_all(
        "rows => rows.map(row => row.dataset.task.split(' ')[0])"
    )


def test_a_run_opens_by_keyboard_and_shows_its_image(opened):
    with opened(run_report(runs.research())) as page:
        expect(page.locator("pre:visible")).to_have_count(0)
        page.locator(".lilith-answer a:visible").last.focus()
        page.keyboard.press("Tab")
        expect(page.locator("summary:focus")).to_have_css("outline-style", "solid")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("pre:visible").last).to_contain_text("Opened in May.")
        page.locator("summary", has_text="kiln.png").last.click()
        assert page.locator("img:visible").last.evaluate("image => image.naturalWidth") == 60


def test_a_link_unfolds_its_step(opened):
    journal = runs.run([use("look_up", word="ash")] * 2 + ["Ash."])
    with opened(run_report(journal)) as page:
        page.get_by_role("link", name="by dedup").click()
        expect(page.locator("details[open]")).to_contain_text("turn.2/tool.1")


def test_hostile_and_unbroken_text_loads_nothing_and_fits_a_phone(opened):
    wide = f"|{'column|' * 30}\n|{'-|' * 30}\n\n![a](http://localhost/a.png) {MARKUP} {'w' * 300}"
    journal = runs.run([use("look_up", word=wide), wide], wide)
    with opened(run_report(journal), viewport=PHONE) as page:
        page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        assert page.title() != "planted" and page.locator("html").evaluate(OVERFLOW) == 0


def test_the_policy_lets_nothing_load(browser):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_content(run_report(runs.run(["Hot."])))
        blocked = page.evaluate("""() => new Promise(done => {
            document.addEventListener("securitypolicyviolation", e => done(e.effectiveDirective));
            new Image().src = URL.createObjectURL(new Blob());
            setTimeout(done, 5000);
        })""")
        assert blocked == "img-src"


@pytest.mark.parametrize(("scheme", "ink"), [("light", "31, 29, 34"), ("dark", "235, 233, 238")])
def test_the_colours_follow_the_system(opened, scheme, ink):
    with opened(run_report(runs.run(["Hot."])), color_scheme=scheme) as page:
        expect(page.locator("h1")).to_have_css("color", f"rgb({ink})")


def test_a_batchs_table_sorts_and_filters(opened, tmp_path):
    with opened(batch_report(runs.batch(tmp_path / "batch"))) as page:
        page.get_by_role("button", name="Cost").press("Enter")
        assert listed(page) == ["refused", "right", "leaked", "wrong", "dear"]
        page.keyboard.press("Enter")
        assert listed(page) == ["dear", "wrong", "leaked", "right", "refused"]
        page.locator("#result").select_option("Correct")
        assert listed(page) == ["leaked", "right"]
        page.get_by_label("Search").fill("ONE flagged")
        assert listed(page) == ["leaked"]
        page.locator("#level").select_option("2")
        expect(page.locator("#count")).to_have_text("0 of 5")


def test_a_batch_opens_each_run_by_keyboard_on_a_phone(opened, tmp_path):
    score = runs.batch(tmp_path / "batch")
    with opened(batch_report(score), viewport=PHONE) as page:
        assert page.locator("html").evaluate(OVERFLOW) == 0
        for button, task in zip(
            page.locator("#tasks td button").all(), score["tasks"], strict=True
        ):
            button.press("Enter")
            expect(page.locator("dialog[open] h1")).to_have_text(task["question"])
            assert page.locator("dialog").evaluate(OVERFLOW) == 0
            assert page.locator("#planted").count() == 0
            page.keyboard.press("Escape")
            expect(button).to_be_focused()


def test_a_figure_leads_to_its_evidence_and_back_with_no_script(opened):
    with opened(run_report(mill()), viewport=PHONE, java_script_enabled=False) as page:
        for figure in page.locator(".prose .finding, .sums [id^=figure]").all():
            figure.click()
            expect(page.locator(".evidence :target")).to_be_in_viewport()
            page.locator(":target").click()
            expect(page.locator(":target")).to_have_id(figure.get_attribute("id"))
            expect(figure).to_be_in_viewport()


@pytest.mark.parametrize("media", ["screen", "print"])
def test_a_price_in_a_narrow_table_stays_on_one_line(opened, media):
    table = f"|{'Price|' * 6}\n|{'-|' * 6}\n|{'**€1,219,300**|' * 6}"
    with opened(run_report(runs.run([table])), viewport=PHONE) as page:
        page.emulate_media(media=media)
        prices = page.locator(".prose td strong")
        assert prices.evaluate_all("all => all.map(one => one.getClientRects().length)") == [1] * 6
