import shutil
from contextlib import ExitStack

import pytest

pytest.importorskip("uvicorn")
pytest.importorskip("playwright")

from playwright.sync_api import expect, sync_playwright

from lilith.servers.web import app as routes
from lilith.servers.web import chat as chats
from tests.report.conftest import OFFLINE
from tests.support import pdfs
from tests.support.provider import Say, call
from tests.support.webapp import Held

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
LOOPBACK_ONLY = [*OFFLINE[:-1], f"{OFFLINE[-1]}, EXCLUDE 127.0.0.1"]
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="20"><circle r="9"/></svg>'
KILN = "The kiln was fired eleven times."


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=LOOPBACK_ONLY)


@pytest.fixture
def visit(browser, app):
    """Opens the app as a new visitor. No script may fail, and no request may go elsewhere."""
    errors, requests = [], []

    def open_(**options):
        context = contexts.enter_context(browser.new_context(**options))
        context.set_default_timeout(60_000)
        context.on("weberror", lambda raised: errors.append(raised.error))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto(app.url)
        return page

    with ExitStack() as contexts:
        yield open_
    assert not errors
    assert all(url.startswith(f"{app.url}/") for url in requests)


def box(page):
    return page.get_by_role("textbox", name="Question")


def ask(page, question):
    box(page).fill(question)
    box(page).press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def attach(page, files):
    listed = [{"name": n, "mimeType": "text/plain", "buffer": t.encode()} for n, t in files.items()]
    page.locator("input[type=file]").set_input_files(listed)


def test_an_answer_shows_its_audit_and_keeps_its_own_files(app, visit):
    answer = (
        "## Firings\n\nIt was fired eleven times [1], at 1,260 degrees: $x^2$. "
        "<img id=planted src=x> ![far](http://127.0.0.1:1/a.png)\n\n> So they say.\n\n"
        f'![The chart](chart.svg) [The chart to keep](chart.svg)\n\n[1] notes.txt "{KILN}"'
    )
    charts = [call("write_file", path="chart.svg", content=SVG.format(n)) for n in (40, 90)]
    app.start().play(call("read_file", path="notes.txt"), charts[0], Say(answer))
    page = visit(color_scheme="dark")
    attach(page, {"notes.txt": KILN})
    ask(page, "How often was the kiln fired?")
    expect(page.locator(".verdict")).to_have_text("✓ Quote verified")
    expect(page.locator(".doubts")).to_contain_text("1,260")
    expect(page.get_by_role("status")).to_contain_text("It was fired eleven times")
    for part in ("h2", "math", "blockquote", "img"):
        expect(page.locator(f".prose {part}")).to_have_count(1)
    expect(page.locator(".prose img")).to_have_css("background-color", "rgb(255, 255, 255)")

    app.play(charts[1], Say("Redrawn."))
    ask(page, "Draw it wider.")
    expect(page.locator(".prose").last).to_have_text("Redrawn.")
    page.reload()
    for picture, width in zip(range(2), (40, 90), strict=True):
        expect(page.locator("article img").nth(picture)).to_have_js_property("naturalWidth", width)
    with page.expect_download() as downloading:
        page.get_by_role("link", name="The chart to keep").click()
    assert downloading.value.path().read_text() == SVG.format(40)
    with page.expect_download() as downloading:
        page.get_by_role("link", name="briefing as HTML").first.click()
    assert KILN in downloading.value.path().read_text()


def test_a_crop_shows_and_opens_its_whole_page_for_its_own_visitor(app, visit, home):
    answer = f'It was fired eleven times [1].\n\n[1] log.pdf "{KILN}"'
    app.start().play(call("read_file", path="log.pdf"), Say(answer))
    page = visit()
    log = pdfs.pdf(pdfs.lines(72, 700, "The log of the pottery, kept through the winter.", KILN))
    file = {"name": "log.pdf", "mimeType": "application/pdf", "buffer": log}
    page.locator("input[type=file]").set_input_files(file)
    ask(page, "How often was the kiln fired?")
    crop = page.locator(".crop img")
    expect(crop).not_to_have_js_property("naturalWidth", 0)
    with page.expect_popup() as opening:
        crop.click()
    whole = opening.value
    expect(whole.get_by_role("heading")).to_have_text("log.pdf, page 1")
    shape = whole.locator("img").evaluate("i => i.decode().then(() => i.height / i.width)")
    assert shape == pytest.approx(792 / 612, abs=0.01)
    assert visit().request.get(whole.url).status == 404
    next(home.glob("visitors/*/runs/*/workspace/log.pdf")).unlink()
    whole.reload()
    expect(whole.locator("main")).to_contain_text("changed or gone")


def test_each_tab_keeps_its_chat_and_the_list_finds_and_deletes_them(app, visit, home):
    app.start().play(held := Held(Say("Many firings.")))
    first = visit()
    ask(first, "About the kiln")
    expect(button(first, "Stop")).to_be_visible()
    second = first.context.new_page()
    second.goto(first.url)
    first.get_by_role("link", name="New chat").click()
    expect(first.locator("#list li")).to_contain_text(["working"])
    held.release()
    expect(second.locator(".prose")).to_have_text("Many firings.")

    app.start().play(Say("Tin."))
    ask(first, "About the glaze")
    expect(first.locator(".prose")).to_have_text("Tin.")
    assert "kiln" not in app.provider.requests[-1].text
    ask(second, "And before?")
    expect(second.locator(".asked:visible")).to_have_text(["About the kiln", "And before?"])
    expect(second.locator(".prose")).to_have_count(2)
    assert "glaze" not in app.provider.requests[-1].text

    first.get_by_role("searchbox").fill("FIRINGS")
    expect(first.locator("#list a")).to_have_text(["About the kiln"])
    first.on("dialog", lambda dialog: dialog.accept())
    button(first, "Delete the chat: About the kiln").click()
    expect(second.get_by_role("alert")).to_contain_text("deleted", use_inner_text=True)
    expect(first.locator("#list")).to_have_text("No chat has those words.")
    assert [len(list(home.glob(f"visitors/*/{p}"))) for p in ("runs/*", "threads/*.json")] == [1, 1]


def test_a_plan_and_a_call_are_decided_across_a_reload_and_a_restart(app, visit):
    plans = [call("write_todos", todos=[step]) for step in ("Guess", "Count the firings")]
    write = call("write_file", path="tally.csv", content="firings,11")
    app.start(confirm=["write_file"]).play(*plans, write, Say("Counted."))
    page = visit()
    page.get_by_label("Let me approve a plan").check()
    page.reload()
    ask(page, "How often was the kiln fired?")
    expect(page.locator(".waiting")).to_contain_text("Guess")
    page.get_by_label("what to change").fill("Do not guess")
    button(page, "Send back").click()
    expect(page.locator(".waiting")).to_contain_text("Count the firings")
    assert "Do not guess" in app.provider.requests[-1].text

    expect(page.get_by_label("what to change")).to_be_empty()
    page.get_by_label("what to change").fill("Leave out test firings")
    app.start(confirm=["write_file"])
    button(page, "Approve").dblclick()
    expect(page.locator(".waiting")).to_contain_text("firings,11")
    assert "Leave out test firings" in app.provider.requests[-1].text
    button(page, "Approve").click()
    expect(page.locator(".prose")).to_have_text("Counted.")
    page.reload()
    expect(page.locator(".proposal .badge")).to_have_text(["Sent back", "Approved", "Approved"])
    expect(page.locator("p.asked:visible")).to_have_text(["Do not guess", "Leave out test firings"])
    expect(page.get_by_role("link", name="tally.csv")).to_be_visible()


def test_a_run_is_steered_stopped_and_resumed_and_outlasts_a_cut(app, visit):
    app.start().play(stopped := Held(Say("Never heard.")))
    page = visit()
    box(page).press_sequentially("Price it\nIn euros")
    expect(button(page, "Stop")).to_be_visible()
    expect(box(page)).to_have_value("In euros")
    box(page).press("Enter")
    expect(page.locator("article .asked")).to_have_text(["Price it", "In euros"])
    button(page, "Stop").click()
    expect(button(page, "Resume")).to_be_visible()
    stopped.release()
    app.play(held := Held(Say("A few euros.")))
    button(page, "Resume").click()
    expect(page.locator("#status")).to_be_visible()

    box(page).fill("A draft")
    page.context.set_offline(True)
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    held.release()
    page.context.set_offline(False)
    expect(page.locator(".prose")).to_have_text("A few euros.")
    expect(page.get_by_text("The connection is lost")).to_be_hidden()
    assert "In euros" in app.provider.requests[-1].text
    page.reload()
    expect(box(page)).to_have_value("A draft")


def test_words_reach_a_waiting_plan_and_a_run_once_and_focus_stays_at_the_end(app, visit):
    plans = [call("write_todos", todos=[step]) for step in ("Guess", "Count the firings")]
    write = call("write_file", path="tally.csv", content="firings,11")
    app.start().play(*plans, write, held := Held(Say("Never heard.")))
    page = visit()
    page.get_by_label("Let me approve a plan").check()
    ask(page, "How often was the kiln fired?")
    expect(page.locator(".waiting")).to_contain_text("Guess")
    ask(page, "Do not guess")
    expect(page.locator(".waiting")).to_contain_text("Count the firings")
    assert "Do not guess" in app.provider.requests[-1].text
    button(page, "Approve").click()
    expect(page.locator(".steps").last).to_contain_text("tally.csv")
    expect(box(page)).to_be_focused()

    page.route("**/state?*", lambda route: route.abort())
    page.route("**/steer", lambda route: (route.fetch(), route.abort()))  # only the reply is lost
    ask(page, "By month")
    expect(page.locator("#problem")).to_contain_text("may not have arrived")
    box(page).press("Enter")
    expect(page.locator("#problem")).to_contain_text("may not have arrived")
    page.unroute_all()
    expect(page.locator("article p.asked")).to_have_text(["Do not guess", "By month"])
    expect(box(page)).to_be_empty()
    expect(page.locator("#problem")).to_be_hidden()

    button(page, "Stop").click()
    expect(page.get_by_role("link", name="tally.csv")).to_be_visible()
    expect(box(page)).to_be_focused()
    held.release()


def test_a_question_waits_for_its_files_and_runs_once(app, visit, monkeypatch):
    monkeypatch.setattr(routes, "MAX_UPLOAD_BYTES", 40)
    app.start()
    page = visit()
    page.route("**/uploads?name=b.txt", lambda route: route.abort())
    attach(page, {"a.txt": KILN, "b.txt": KILN, "large.txt": KILN * 2})
    expect(page.locator("#problem")).to_contain_text("large.txt is too large")
    button(page, "Remove large.txt").press("Enter")
    ask(page, "Compare them.")
    expect(page.locator("#problem")).to_contain_text("Not sent. b.txt is not attached")
    expect(box(page)).to_have_value("Compare them.")
    assert not app.provider.requests

    page.unroute_all()
    page.route("**/ask", lambda route: (route.fetch(), route.abort()))  # only the reply is lost
    button(page, "Send").click()
    expect(page.locator(".prose")).to_have_text("done")
    expect(page.locator(".attached li")).to_have_text(["a.txt", "b.txt"])
    expect(box(page)).to_be_empty()
    expect(page.locator("#attachments li")).to_have_count(0)
    assert len(app.provider.requests) == 1


def test_on_a_phone_every_control_and_file_can_be_reached(app, visit):
    writes = [("write_file", {"path": f"part-{n:02}.txt", "content": str(n)}) for n in range(55)]
    long = "\n\n".join(f"Line {word}." for word in ["first", *["more"] * 60, "last"])
    app.start(max_tool_calls=60).play(Say(calls=writes), Say(long))
    page = visit(**PHONE)
    attach(page, {f"a long name for attachment {n} {'x' * 40}.txt": KILN for n in range(15)})
    page.get_by_role("button", name="Remove a long name for attachment 0").tap()
    expect(page.locator("#attachments li")).to_have_count(14)
    box(page).fill("Say much.")
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    button(page, "Send").tap()
    expect(page.locator(".prose").get_by_text("Line first.")).to_be_in_viewport()
    expect(page.locator(".prose").get_by_text("Line last.")).not_to_be_in_viewport()
    page.get_by_text("43 more files").tap()
    expect(page.get_by_role("link", name="part-54.txt")).to_be_visible()
    assert page.evaluate("[innerWidth, transcript.scrollWidth]") == [360, 360]
    button(page, "Chats").tap()
    expect(page.get_by_role("link", name="Say much.")).to_be_in_viewport()


def test_a_click_does_not_land_on_a_call_that_has_just_replaced_another(app, visit):
    writes = [call("write_file", path=name, content="x") for name in ("small.txt", "large.txt")]
    app.start(confirm=["write_file"]).play(*writes, Say("Written."))
    first = visit()
    ask(first, "Write them.")
    expect(first.locator(".waiting")).to_contain_text("small.txt")
    second = first.context.new_page()
    second.goto(first.url)
    expect(button(second, "Approve")).to_be_enabled()
    sent = []
    second.on("request", lambda request: sent.append(request.method))
    second.evaluate(
        """new MutationObserver(() => {
            if (turns.querySelector(".waiting")?.textContent.includes("large")) approve.click();
        }).observe(turns, {childList: true})"""
    )
    button(first, "Approve").click()
    expect(second.locator(".waiting")).to_contain_text("large.txt")
    expect(button(second, "Approve")).to_be_enabled()
    assert "POST" not in sent


def test_any_one_of_several_waiting_calls_is_decided_alone(app, visit, monkeypatch):
    monkeypatch.setattr(chats, "APPROVAL_SECONDS", 0)
    writes = [("write_file", {"path": name, "content": "x"}) for name in ("a.txt", "b.txt")]
    app.start(confirm=["write_file"]).play(Say(calls=writes), Say("Written."))
    page = visit()
    ask(page, "Write them.")
    expect(page.locator(".facts")).to_be_visible()
    monkeypatch.setattr(chats, "APPROVAL_SECONDS", 60)
    page.get_by_label("Decide this one").last.check()
    button(page, "Approve").click()
    expect(page.locator(".proposal .badge")).to_have_text(["Waits for your approval", "Approved"])
    page.get_by_label("what to change").fill("Not that one")
    button(page, "Send back").click()
    expect(page.locator(".proposal .badge")).to_have_text(["Sent back", "Approved"])
    expect(page.locator(".outcome .files li")).to_contain_text(["b.txt"])


def sign_in(page):
    page.get_by_label("Password").fill("open sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#list li")).to_be_visible()


@pytest.fixture
def chatting(app, visit, monkeypatch):
    """A signed-in page, with a chat and a draft that both speak of a kiln."""
    monkeypatch.setenv("LILITH_WEB_PASSWORD", "open sesame")
    app.start()
    page = visit()
    sign_in(page)
    ask(page, "About the kiln")
    expect(page.locator(".prose")).to_have_text("done")
    box(page).fill("A draft on the kiln")
    return page


def another_tab(page, url):
    tab = page.context.new_page()
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.goto(url)
    return tab


def all_that_it_holds(page):
    fields = "Array.from(document.querySelectorAll('textarea, input'), field => field.value)"
    return page.content() + page.evaluate(
        f"JSON.stringify([sessionStorage, localStorage, {fields}])"
    )


@pytest.mark.parametrize("leaving", ["Sign out", "Erase all and sign out"])
def test_signing_out_empties_every_tab_and_erases_only_if_asked(app, chatting, leaving):
    address = chatting.get_by_role("link", name="Report").get_attribute("href")
    report, last = another_tab(chatting, app.url + address), another_tab(chatting, chatting.url)
    assert "kiln" in all_that_it_holds(report)
    box(last).fill("Another draft on the kiln")
    last.get_by_role("link", name="New chat").click()
    button(last, leaving).click()
    for tab in (chatting, report, last):
        expect(tab.get_by_label("Password")).to_be_visible()
        assert "kiln" not in all_that_it_holds(tab)
    last.go_back(wait_until="commit")
    expect(last.get_by_label("Password")).to_be_visible()
    assert "kiln" not in all_that_it_holds(last)

    last.goto(app.url)
    sign_in(last)
    expect(last.locator("#list a")).to_have_count(1 if leaving == "Sign out" else 0)
    chatting.reload()
    assert "draft on" not in all_that_it_holds(chatting)


@pytest.mark.parametrize("leaving", ["/sign-out", "/erase"])
def test_a_tab_that_missed_the_sign_out_keeps_nothing_for_the_next_person(app, chatting, leaving):
    away = another_tab(chatting, app.url)
    box(away).fill("Another draft on the kiln")
    away.goto("about:blank")
    held = []
    chatting.route("**/chats**", lambda route: held.append(route))  # as if the tab slept
    chatting.request.post(app.url + leaving)
    chatting.request.post(app.url, form={"password": "open sesame"})
    with chatting.expect_event("load"):
        chatting.unroute_all()
        chatting.evaluate("setTimeout(() => dispatchEvent(new Event('online')))")
    away.go_back()
    expect(box(away)).to_be_empty()
    assert "draft on" not in all_that_it_holds(chatting) + all_that_it_holds(away)
    if leaving == "/erase":
        assert "kiln" not in all_that_it_holds(chatting)


def test_a_restart_is_no_sign_out(app, chatting):
    app.start()
    chatting.reload()
    expect(chatting.locator(".prose")).to_have_text("done")
    expect(box(chatting)).to_have_value("A draft on the kiln")


def test_a_text_is_checked_on_a_phone_and_stays_in_the_box(app, visit):
    app.start()
    page = visit(**PHONE)
    memo = "Tarn Looms had revenue of 3,406 in 2024."
    box(page).fill(memo)
    button(page, "Check").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing to check against")
    accounts = "# Tarn Looms\n\n| Item | 2024 | 2023 |\n|---|---|---|\n| Revenue | 3,917 | 3,406 |"
    attach(page, {"tarn.md": accounts})
    button(page, "Check").click()
    expect(page.locator("#checked .doubts")).to_contain_text("3,917")
    expect(box(page)).to_have_value(memo)
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
