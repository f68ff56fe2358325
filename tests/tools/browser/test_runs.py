"""Whole scripted runs that operate a real browser."""

from itertools import count

import pytest

import lilith
from lilith import ModelError, ScriptedModel
from tests.support.scripts import last_told, results, run, use

BROWSER = ["browse", "browser_action"]
FORM = "<form action=/order><label>Fathoms <input name=n></label><button>Order</button></form>"
ORDER = use("browser_action", action="click", target="Order", fields={"Fathoms": "12"})


@pytest.fixture(autouse=True)
def shop(needs_chromium, site, leftovers):
    site.pages.update({"/": FORM, "/order": "<p>Your rope is on its way."})
    yield
    assert not leftovers()


def orders(site):
    return [hit for hit in site.hits if hit.startswith("/order")]


def test_a_held_form_is_sent_once_when_approved_and_not_by_a_replay(site):
    script = [use("browse", url=site.url), ORDER]
    waiting, _ = run(script, builtin_tools=BROWSER, confirm=["browser_action"])
    assert waiting.status == "awaiting_approval" and not orders(site)
    assert [call.arguments["fields"] for call in waiting.pending] == [{"Fathoms": "12"}]
    answer = f'It is on its way [1].\n[1] {site.url}/order?n=12 "Your rope is on its way."'
    result = lilith.approve(waiting, model=ScriptedModel([answer]))
    assert result.status == "answered" and result.citations[0].verified
    assert lilith.replay(result).answer == result.answer
    assert orders(site) == ["/order?n=12"]


def test_a_click_at_a_point_waits_for_approval_as_any_other(site):
    site.pages["/"] = """<canvas onclick="fetch(`/order?n=${event.clientX}`)"></canvas>"""
    click = use("browser_action", action="click", target="x=40,y=50")
    script = [use("browse", url=site.url, screenshot=True), click]
    waiting, _ = run(script, builtin_tools=BROWSER, confirm=["browser_action"])
    assert waiting.status == "awaiting_approval" and not orders(site)
    assert lilith.approve(waiting, model=ScriptedModel(["Done.", "Done."])).status == "answered"
    assert orders(site) == ["/order?n=40"]


def test_a_rejected_action_is_not_done(site):
    script = [use("browse", url=site.url), ORDER]
    waiting, _ = run(script, builtin_tools=BROWSER, confirm=["browser_action"])
    model = ScriptedModel(["Nothing was ordered."])
    assert lilith.reject(waiting, "We have rope.", model=model).status == "answered"
    assert "We have rope." in results(model.requests[-1])[-1] and not orders(site)


def test_an_action_waits_for_the_plans_approval(site):
    script = [[use("browse", url=site.url), ORDER], use("write_todos", todos=["Order the rope"])]
    tools = [*BROWSER, "write_todos"]
    waiting, _ = run(script, builtin_tools=tools, mode="plan", review_plan=True)
    assert waiting.status == "awaiting_approval" and not orders(site)
    model = ScriptedModel([[use("browse", url=site.url), ORDER], "Ordered.", "Ordered."])
    assert lilith.approve(waiting, model=model).status == "answered"
    assert orders(site) == ["/order?n=12"]


@pytest.mark.parametrize(
    ("last_line", "limits", "status"),
    [(ModelError("Down."), {}, "failed"), ("Ordered.", {"max_tool_calls": 2}, "limit")],
)
def test_a_resume_says_that_the_page_is_lost_and_repeats_nothing(site, last_line, limits, status):
    script = [use("browse", url=site.url), ORDER, last_line]
    stopped, _ = run(script, builtin_tools=BROWSER, **limits)
    assert stopped.status == status
    model = ScriptedModel([use("browser_action", action="back"), "Ordered."])
    assert lilith.resume(stopped, model=model, max_tool_calls=9).status == "answered"
    assert "page was lost" in last_told(model.requests[0])
    assert "Nothing was done" in results(model.requests[1])[-1]
    assert orders(site) == ["/order?n=12"]


def test_votes_share_no_page_or_cookie(site):
    site.pages["/"] = """<input title=Name onchange="document.cookie = this.value + '=1'">
        <button onclick="this.after(' Jar: ' + document.cookie + '.')">Show</button>"""
    numbers = count(1)

    def script(request):
        if done := results(request):
            return f"FINAL ANSWER: {done[-1].partition('Jar: ')[2].partition('.')[0]}"
        name = {"Name": "Auk" if next(numbers) == 1 else "Tern"}
        show = use("browser_action", action="click", target="Show", fields=name)
        return [use("browse", url=site.url), show]

    result, _ = run(script, builtin_tools=BROWSER, votes=2)
    assert result.votes == {"Auk=1": 1, "Tern=1": 1}
