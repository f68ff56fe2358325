import io
import re
import secrets
import shutil
import time
import zipfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

pytest.importorskip("uvicorn")

import lilith
from lilith.core.errors import UsageError
from lilith.servers.web import chat as chats
from lilith.servers.web import guesses, visitors
from lilith.servers.web.app import listen, make_app
from lilith.settings import load_settings
from tests.support.provider import Fail, Say, call
from tests.support.webapp import TOOLS, App, Held

FIXTURES = Path(__file__).parents[2] / "fixtures"
THREAD, RUN = "boats", "0123456789ab"
CHAT = f"/chats/{THREAD}"
SCRIPT = {"accept": "application/json"}


@pytest.fixture
def visit(app):
    """A new visitor's client."""

    def open_():
        client = clients.enter_context(httpx.Client(base_url=app.url, timeout=60))
        client.get("/")
        return client

    with ExitStack() as clients:
        yield open_


def post(client, action, **body):
    return client.post(f"{CHAT}/{action}", json=body, headers=SCRIPT)


def ask(client, text="How many?", **body):
    """The run's id."""
    run = secrets.token_hex(6)
    post(client, "ask", run=run, text=text, is_first=True, **body).raise_for_status()
    return run


def ended(client):
    return until(client, lambda state: not state["running"])


def until(client, holds):
    """What the chat shows, once something holds of its state."""
    deadline = time.monotonic() + 120
    while not holds(state := client.get(f"{CHAT}/state").json()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return state["shown"] | {"html": "".join(turn["html"] for turn in state["shown"]["turns"])}


def test_a_visitor_reaches_nothing_of_another(app, visit):
    app.start().play(call("write_file", path="out/a 1.html", content="mine"), Say("Written."))
    first, second = visit(), visit()
    upload = {"name": "../../notes.txt"}
    upload |= first.post("/uploads", params=upload, content=b"kiln").json()
    stolen = post(second, "ask", run=RUN, text="Read it", files=[upload], is_first=True)
    assert "not among your uploads" in stolen.json()["problem"]
    run = ask(first, files=[upload])
    assert f"/runs/{run}/files/out/a%201.html" in ended(first)["html"]
    assert ended(first)["html"].count("not audited") == 1
    made = first.get(f"/runs/{run}/files/out/a 1.html")
    assert (made.text, made.headers["content-type"]) == ("mine", "application/octet-stream")
    for path in (
        CHAT,
        *(f"/runs/{run}/{p}" for p in ("report", "briefing.html", "files/notes.txt")),
    ):
        assert (first.get(path).status_code, second.get(path).status_code) == (200, 404)
    assert "another browser" in second.get(CHAT).text
    assert first.get(f"/runs/{run}/files/..%2Fjournal.jsonl").status_code == 404
    post(second, "delete")
    assert ["How many?" in c.get("/chats").text for c in (first, second)] == [True, False]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "other.test"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://other.test"}, 403),
        ({"origin": "null"}, 403),
        ({"cookie": f"{visitors.COOKIE}=made-up"}, 401),
        ({"sec-fetch-site": "same-origin"}, 200),
    ],
)
def test_the_gate_refuses_other_sites_and_strangers(app, visit, headers, status):
    app.start()
    assert visit().post("/uploads?name=a", content=b"x", headers=headers).status_code == status


def test_the_size_limit_is_for_each_file(app, visit, monkeypatch):
    monkeypatch.setattr(visitors, "MAX_UPLOAD_BYTES", 10)
    app.start()
    client = visit()
    sent = [client.post("/uploads?name=a", content=b"x" * size) for size in (10, 10, 11)]
    assert [reply.status_code for reply in sent] == [200, 200, 413]


def test_the_password_is_needed_and_guesses_are_limited(app, visit, monkeypatch):
    monkeypatch.setenv("LILITH_WEB_PASSWORD", "sésame")
    app.start()
    client = visit()
    assert "Password" in client.get(CHAT).text
    signed = client.post("/", data={"password": "sésame", "onward": "//other.test"})
    assert (signed.status_code, signed.headers["location"]) == (303, "/")
    assert client.get("/chats").status_code == 200
    assert client.post("/", content=b"x" * 5000).status_code == 413
    codes = [client.post("/", data={"password": "no"}).status_code for _ in range(11)]
    assert codes == [401] * guesses.MAX_OF_A_BROWSER + [429]
    monkeypatch.setenv("LILITH_WEB_PASSWORD", "new")
    app.start()
    assert client.get("/chats").status_code == 401


def test_wrong_passwords_lock_out_only_the_guesser(app, visit, monkeypatch):
    def sign_in(client, password="sesame"):
        return client.post("/", data={"password": password}).status_code

    monkeypatch.setenv("LILITH_WEB_PASSWORD", "sesame")
    app.start()
    guesser, regular = visit(), visit()
    for _ in range(guesses.MAX_OF_A_NETWORK):
        sign_in(guesser, "no")
    assert [sign_in(guesser), sign_in(regular)] == [429, 303]
    regular.post("/sign-out")
    codes = []
    for _ in range(guesses.MAX_OF_A_NETWORK):
        guesser.cookies.clear()
        guesser.get("/")
        codes.append(sign_in(guesser, "no"))
    assert codes.count(401) == guesses.MAX_OF_A_NETWORK - guesses.MAX_OF_A_BROWSER
    assert [sign_in(guesser), sign_in(regular)] == [429, 303]
    monkeypatch.setattr(guesses, "WINDOW_SECONDS", 0)
    assert sign_in(guesser) == 303


def test_guesses_count_by_network_and_in_all():
    wrong, stranger = guesses.WrongGuesses(), guesses.Guesser.stranger
    for n in range(guesses.MAX_OF_A_NETWORK):
        wrong.add(stranger(f"2001:db8::{n}", str(n)))
    assert wrong.must_wait(stranger("2001:db8::ffff", "new"))
    assert not wrong.must_wait(stranger("192.0.2.255", "new"))
    for n in range(guesses.MAX_OF_ALL_STRANGERS):
        wrong.add(stranger(f"192.0.2.{n}", ""))
    assert wrong.must_wait(stranger("192.0.2.255", "new"))
    assert not wrong.must_wait(guesses.Guesser.known("regular"))


def test_a_stopped_question_offers_its_own_files_and_hears_a_message_once(app, visit):
    write = [call("write_file", path=name, content="kept") for name in ("early.txt", "late.txt")]
    app.start().play(write[0], held := Held(Say("Never heard.")))
    upload = {"name": "notes.txt"}
    upload |= (client := visit()).post("/uploads", params=upload, content=b"kiln").json()
    run = ask(client, files=[upload])
    until(client, lambda state: len(app.provider.requests) == 2)
    for shown in (0, 0, 1):
        post(client, "steer", run=run, text="In euros", shown=shown).raise_for_status()
    post(client, "stop")
    held.release()
    app.start().play(write[1], Say("Written."))
    post(client, "steer", run=run, text="In euros", shown=1).raise_for_status()
    ask(client)
    stopped = ended(client)["turns"][0]["html"]
    assert stopped.count("In euros") == 2
    assert re.findall(r'/files/([^"]+)"', stopped) == ["early.txt"]
    assert client.get(f"/runs/{run}/files/early.txt").text == "kept"


def test_erasing_ends_a_run_and_leaves_nothing_but_other_visitors(app, visit, monkeypatch, home):
    monkeypatch.setenv("LILITH_WEB_PASSWORD", "sesame")
    app.start().play(Say("Kept."), held := Held(Say("Never heard.")))
    staying, leaving = visit(), visit()
    for client in (staying, leaving):
        client.post("/", data={"password": "sesame"})
    ask(staying)
    ended(staying)
    ask(leaving)
    leaving.post("/erase")
    held.release()
    assert leaving.get("/chats").status_code == 401
    assert len(list(home.glob("visitors/*"))) == 1
    assert "Kept." in ended(staying)["html"]


def test_a_search_finds_words_from_different_turns_of_a_chat(app, visit):
    app.start()
    client = visit()
    for question in ("About the kiln", "And its glaze?"):
        ask(client, question)
        ended(client)
    found = [client.get("/chats", params={"search": s}).text for s in ("glaze kiln", "kiln clay")]
    assert ["About the kiln" in listed for listed in found] == [True, False]


def test_a_second_lilith_leaves_the_first_ones_cookie(app, visit, monkeypatch, tmp_path):
    app.start()
    ask(client := visit())
    ended(client)
    monkeypatch.setenv("LILITH_HOME", str(tmp_path))
    other = App(app.provider).start()
    try:
        client.get(other.url)
        assert "will be listed" in client.get(f"{other.url}/chats").text
    finally:
        other.stop()
    assert "How many?" in client.get("/chats").text


def test_a_chat_with_the_plain_cookie_and_no_kept_files_opens(app, visit, home, monkeypatch):
    app.start().play(call("write_file", path="a.txt", content="old"), Say("Written."))
    client = visit()
    client.cookies = {visitors.COOKIE: next(iter(client.cookies.values()))}
    (own,) = home.glob("visitors/*")
    with monkeypatch.context() as patch:
        patch.setenv("LILITH_HOME", str(own))
        result = lilith.ask("Write it.", thread=THREAD, builtin_tools=TOOLS)
    shutil.rmtree(own / "runs" / result.run_id / "files")
    ask(client)
    assert "a later question may have changed them" in ended(client)["html"]
    assert client.get(f"/runs/{result.run_id}/files/a.txt").text == "old"


def test_a_stored_thread_of_the_first_format_opens_and_goes_on(app, visit, home):
    app.start()
    client = visit()
    (own,) = home.glob("visitors/*")
    shutil.copytree(FIXTURES / "memory-1", own, dirs_exist_ok=True)
    stored = ended(client)
    assert "lilith-answer" in stored["html"]
    assert CHAT in client.get("/chats").text and "damaged" not in client.get("/chats").text
    ask(client)
    assert len(ended(client)["turns"]) == len(stored["turns"]) + 1


def test_a_held_call_is_shown_whole_and_as_text(app, visit):
    content = f"<b>{'long ' * 5000}\u202eend"
    app.start(confirm=["write_file"]).play(call("write_file", path="a", content=content))
    ask(client := visit())
    shown = until(client, lambda state: state["shown"]["waiting"])
    assert f"&lt;b&gt;{'long ' * 5000}\\u202eend" in shown["html"]
    assert "waits for you" in client.get("/chats").text


def test_silence_never_approves_and_a_later_decision_resumes(app, visit, monkeypatch):
    monkeypatch.setattr(chats, "APPROVAL_SECONDS", 0)
    app.start().play(call("write_todos", todos=["Count"]), Say("Counted."))
    run = ask(client := visit(), plan=True)
    (plan,) = ended(client)["waiting"]
    monkeypatch.setattr(chats, "APPROVAL_SECONDS", 60)
    for wrong in ({"id": "approval.1"}, {"run": RUN}, {"approved": False}):
        decision = {"run": run, "id": plan, "approved": True} | wrong
        assert post(client, "decide", **decision).status_code == 400
    assert len(app.provider.requests) == 1
    post(client, "decide", run=run, id=plan, approved=True).raise_for_status()
    assert "Counted." in ended(client)["html"]


def test_a_decision_sent_twice_does_not_reach_the_next_call(app, visit, home):
    writes = [("write_file", {"path": name, "content": "x"}) for name in ("a", "b")]
    app.start(confirm=["write_file"]).play(Say(calls=writes), Say("Written."))
    run = ask(client := visit())
    (first,) = until(client, lambda state: state["shown"]["waiting"])["waiting"]
    post(client, "decide", run=run, id=first, approved=True).raise_for_status()
    shown = until(client, lambda state: state["shown"]["waiting"] not in ([], [first]))
    assert "moved on" in post(client, "decide", run=run, id=first, approved=True).text
    post(client, "decide", run=run, id=shown["waiting"][0], approved=False, note="No.")
    assert "Written." in ended(client)["html"]
    assert [path.name for path in home.glob("visitors/*/runs/*/workspace/[ab]")] == ["a"]


def test_what_would_leave_for_the_web_is_shown_whole_also_after_a_restart(app, visit, tmp_path):
    (docs := tmp_path / "papers").mkdir()
    (docs / "board.txt").write_text("The kiln is for sale.")
    options = {"docs": [docs], "builtin_tools": ["fetch_url"]}
    address = f"{app.provider.url}/?d=<b>{'kiln' * 500}"
    app.start(**options).play(call("fetch_url", url=address), Say("Not sent."))
    run = ask(client := visit())
    before = until(client, lambda state: state["shown"]["waiting"])
    app.start(**options)
    after = ended(client)
    assert "waits for you" in client.get("/chats").text
    for shown in (before, after):
        assert "holds private text" in shown["html"] and f"&lt;b&gt;{'kiln' * 500}" in shown["html"]
    post(client, "decide", run=run, id=before["waiting"][0], approved=False, note="Keep it.")
    assert "Not sent." in ended(client)["html"] and "Keep it." in app.provider.requests[-1].text
    assert "waits for you" not in client.get("/chats").text


def test_a_question_sent_twice_runs_once_and_a_chat_takes_one_at_a_time(app, visit):
    app.start().play(held := Held(Say("Counted.")))
    run = ask(client := visit())
    assert post(client, "ask", run=run, text="How many?").json() == {"thread": THREAD}
    assert "still running" in post(client, "ask", run=RUN, text="More").json()["problem"]
    held.release()
    assert len(ended(client)["turns"]) == len(app.provider.requests) == 1
    assert "Send it as a question" in post(client, "steer", text="Late").json()["problem"]


def test_a_question_that_cannot_begin_is_refused_with_the_cause(app, visit, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    app.start(docs=[docs])
    docs.rmdir()
    refused = post(client := visit(), "ask", run=RUN, text="How many?", is_first=True)
    assert "no such folder" in refused.json()["problem"]
    assert client.get(CHAT).status_code == 404


@pytest.mark.parametrize(
    ("options", "first", "label"),
    [
        ({}, Fail(401), "Resume"),
        ({"max_tool_calls": 1}, call("read_file", path="a"), "Go on with more steps"),
        ({"max_cost": 1e-6}, call("read_file", path="a"), None),
    ],
)
def test_a_stopped_run_goes_on_but_not_past_the_cost_cap(app, visit, options, first, label):
    app.start(**options).play(first, Say("A guess."))
    run = ask(client := visit())
    assert ended(client)["resume"] == label
    app.play(Say("Counted."))
    assert post(client, "resume", run=run).is_success == bool(label)
    assert ("Counted." in ended(client)["html"]) == bool(label)


def test_a_markdown_briefing_comes_with_its_charts(app, visit):
    app.start().play(call("write_file", path="a.svg", content="<svg/>"), Say("Drawn."))
    run = ask(client := visit())
    ended(client)
    names = zipfile.ZipFile(io.BytesIO(client.get(f"/runs/{run}/briefing.md").content)).namelist()
    assert "briefing.md" in names and any(name.endswith(".svg") for name in names)


def test_a_damaged_chat_says_so_and_can_be_deleted(app, visit, home):
    app.start()
    ask(client := visit())
    ended(client)
    (journal,) = home.glob("visitors/*/runs/*/journal.jsonl")
    journal.write_text("not a journal\n")
    assert "not a Lilith journal" in client.get(f"{CHAT}/state", headers=SCRIPT).json()["problem"]
    assert "A damaged chat" in client.get("/chats").text
    post(client, "delete").raise_for_status()
    assert not journal.parent.exists()


def test_visitors_share_the_index_of_a_lent_folder(app, visit, home, tmp_path):
    (tmp_path / "kiln.txt").write_text("The kiln was fired eleven times.")
    app.start(docs=[tmp_path], builtin_tools=["search_files"])
    for client in (visit(), visit()):
        app.play(call("search_files", query="firing a kiln"), Say("Counted."))
        ask(client)
        ended(client)
        assert "eleven times" in app.provider.requests[-1].results[0]
    assert len({path.resolve() for path in home.glob("visitors/*/indexes/*")}) == 1


def test_the_visitors_folders_are_never_lent(home):
    with pytest.raises(UsageError, match="each other's chats"):
        make_app(lilith.Agent(docs=[home.parent]))


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [({}, "LILITH_WEB_PASSWORD"), ({"web_password": "a", "sandbox": "process"}, "native")],
)
def test_another_address_needs_a_password_and_a_sandbox(monkeypatch, changes, remedy):
    monkeypatch.delattr("socket.create_server")
    with pytest.raises(UsageError, match=remedy):
        listen(load_settings().model_copy(update=changes), "0.0.0.0", 0)


def test_a_follow_up_shows_an_earlier_file_that_it_links_to(app, visit):
    write = [call("write_file", path="sales 2024.svg", content=text) for text in ("old", "new")]
    shown = Say("Here: ![The chart](<sales 2024.svg>)")
    app.start().play(write[0], Say("Drawn."), shown, write[1], Say("Redrawn."))
    client, asked = visit(), []
    for question in ("Draw it.", "Show it again.", "Change it."):
        asked.append(ask(client, question))
        html = ended(client)["html"]
        time.sleep(0.1)  # a file written just before a run counts as its own
    address = f"/runs/{asked[1]}/files/sales%202024.svg"
    assert f'<img src="{address}' in html
    assert client.get(address).text == "old"
