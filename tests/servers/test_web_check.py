"""Checking a text in the web app."""

import asyncio
import socket
import threading

import httpx
import pytest

pytest.importorskip("uvicorn")

from lilith.servers.web import app as routes
from lilith.servers.web import visitors
from tests.checking.test_check import ACCOUNTS, RIGHT, WRONG
from tests.servers.test_web import CHAT, SCRIPT, ask, ended, post, visit  # noqa: F401
from tests.support.provider import Say

FAILED = "1 failed"


@pytest.fixture
def new_client(request):
    return request.getfixturevalue("visit")


def upload(client, name, content):
    return {"name": name} | client.post("/uploads", params={"name": name}, content=content).json()


def check(client, text="", *files):
    reply = post(client, "check", text=text, files=files).json()
    return reply.get("html") or reply["problem"]


def test_a_typed_text_is_checked_against_the_lent_folder_and_stays_text(app, new_client, tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/tarn.md").write_text(ACCOUNTS)
    app.start(docs=[tmp_path / "reports"])
    client = new_client()
    html = check(client, f"{RIGHT} {WRONG}\n\n<img src=x onerror=go()>")
    assert FAILED in html
    assert "523" in html
    assert "<img" not in html
    assert client.get(CHAT).status_code == 404  # no run was made


def test_the_first_file_is_checked_against_the_others_and_all_are_kept(app, new_client):
    app.start()
    client = new_client()
    files = upload(client, "<b>memo.md", WRONG), upload(client, "tarn.md", ACCOUNTS)
    html = check(client, "", *files)
    assert FAILED in html
    assert "Check of &lt;b&gt;memo.md" in html
    assert "0 failed" in check(client, RIGHT, files[1])


def test_the_files_of_earlier_questions_count_for_their_own_visitor(app, new_client):
    app.start().play(Say("Read."))
    first, second = new_client(), new_client()
    accounts = upload(first, "tarn.md", ACCOUNTS)
    assert "not among your uploads" in check(second, WRONG, accounts)
    ask(first, files=[accounts])
    ended(first)
    assert FAILED in check(first, WRONG)
    assert "nothing to check against" in check(second, WRONG)
    assert httpx.post(f"{app.url}{CHAT}/check", json={"text": WRONG}).status_code == 401


def test_bad_input_is_explained(app, new_client):
    app.start()
    client = new_client()
    accounts = upload(client, "tarn.md", ACCOUNTS)
    assert "Type or attach" in check(client, " ")
    assert "nothing to check against" in check(client, "", accounts)
    assert "is empty" in check(client, "", upload(client, "memo.md", b""), accounts)
    damaged = upload(client, "memo.pdf", b"%PDF-1.7 \0\1")
    assert "memo.pdf" in post(client, "check", text="", files=[damaged, accounts]).json()["problem"]


def test_a_key_in_a_source_is_not_shown(app, new_client, monkeypatch):
    key = "sk-ant-abcdefghijklmnopqrst"
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    app.start()
    client = new_client()
    said = "Tarn Looms has 27,350 customers"
    html = check(client, f"{said}.", upload(client, "notes.md", f"{said} under the key {key} now."))
    assert "[key removed]" in html
    assert key not in html


def test_a_check_takes_a_slot_until_its_page_leaves(app, new_client, monkeypatch):
    begun, stopped = threading.Event(), threading.Event()

    async def endless(*arguments):
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    monkeypatch.setattr(routes, "check_html", endless)
    monkeypatch.setattr(visitors, "MAX_RUNNING", 1)
    app.start()
    client = new_client()
    request = client.build_request("POST", f"{CHAT}/check", json={"text": WRONG}, headers=SCRIPT)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((request.url.host, request.url.port)) as page:
        page.sendall(f"POST {CHAT}/check HTTP/1.1\r\n{head}\r\n".encode() + request.content)
        assert begun.wait(60)
        assert "Wait for one" in check(client, WRONG)
    assert stopped.wait(60)
