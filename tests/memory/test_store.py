"""The memory file: search, forgetting, and living with other processes."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lilith.core.errors import StorageError, UsageError
from lilith.memory import extraction, store
from lilith.memory.store import MemoryEntry

FOUND_BY = {
    "The user keeps bees and sailed to Orkney.": "Any SAILING tips?",
    "The user's café is in Malmö.": "cafe malmo",
    "Лодка пользователя зовётся Чайка.": "Как покрасить лодку?",
    "用户的猫叫小白。": "我的猫叫什么？",
    "ユーザーは京都に住んでいます。": "京都の天気は？",
    "사용자는 부산에 삽니다.": "부산의 날씨는?",
    "ผู้ใช้ชอบกาแฟดำ": "กาแฟอะไรดี",
    "उपयोगकर्ता की किताब नीली है": "किताब कहाँ",
    "يحب المستخدم القَهْوَة": "القهوة",
}


def test_a_fact_is_found_in_any_script_and_by_its_stem(memory):
    for fact in FOUND_BY:
        extraction.add_fact(memory, fact)
    for fact, question in FOUND_BY.items():
        assert [entry.summary for entry in memory.search(question, 5)] == [fact]
    assert memory.search("What is the user to do?", 5) == []


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text() | st.sampled_from(['"', "*", "NOT", "NEAR(", "-", "terms:", "^", "\0"])))
def test_a_querys_punctuation_is_only_text(memory, noise):
    fact = extraction.add_fact(memory, "The boat is called Petrel.")
    assert memory.search(" ".join([*noise, "petrel"]), 5) == [fact]


def test_a_rare_word_outranks_many_matches_of_a_common_one(memory, monkeypatch):
    monkeypatch.setattr(store, "MAX_RANKED", 20)
    fact = extraction.add_fact(memory, "The boat is called Petrel.")
    with memory.changing() as change:
        for number in range(50):
            change.add(MemoryEntry("fact", f"Boat number {number} is for hire."))
    assert memory.search("boat Petrel", 3) == [fact]
    assert len(memory.search("boat", 3)) == 3


def test_a_forgotten_entry_leaves_no_byte_behind(memory, home):
    fact = extraction.add_fact(memory, "The user's doctor is Zzyzxquor.")
    for number in range(40):
        extraction.add_fact(memory, f"Shelf {number} holds jars.")
    assert memory.forget(fact.id[:7].upper()) == fact
    assert all(b"yzxquor" not in file.read_bytes().lower() for file in home.iterdir())
    assert len(memory.search("jars", 50)) == 40


@pytest.mark.parametrize("prefix", ["ab", "", "*", "%", "a?1", "ff"])
def test_an_ambiguous_or_unknown_prefix_deletes_nothing(memory, prefix):
    with memory.changing() as change:
        change.add(first := MemoryEntry("fact", "Likes tea.", id="ab1"))
        change.add(replace(first, id="ab2"))
    with pytest.raises(UsageError, match="start"):
        memory.forget(prefix)
    assert len(memory.recent("fact")) == 2


def test_reading_makes_no_file_and_writing_makes_a_private_one(memory):
    assert memory.search("boat", 1) == memory.get_recent_episodes() == []
    assert not memory.path.exists()
    memory.create()
    assert memory.path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("pragma", "message"), [("user_version = 2", "newer"), ("application_id = 7", "not a Lilith")]
)
def test_a_newer_or_foreign_file_is_refused_untouched(memory, pragma, message):
    memory.create()
    with closing(sqlite3.connect(memory.path)) as db:
        db.execute(f"PRAGMA {pragma}")
    before = memory.path.read_bytes()
    with pytest.raises(UsageError, match=message):
        extraction.add_fact(memory, "Likes tea.")
    assert memory.path.read_bytes() == before


def test_a_damaged_file_is_named_and_left(memory):
    memory.path.write_text("not a database " * 20)
    with pytest.raises(StorageError, match="move it away"):
        extraction.add_fact(memory, "Likes tea.")


def test_processes_that_write_at_once_lose_and_double_nothing(memory):
    code = (
        "import sys, pathlib; from lilith.memory import extraction, store\n"
        "memory = store.Memory(pathlib.Path(sys.argv[1]))\n"
        "for n in range(10):\n"
        f"    add = extraction.{extraction.add_fact.__name__}\n"
        "    add(memory, f'Shared shelf {n}.'), add(memory, f'Own {sys.argv[2]} {n}.')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", code, memory.path, name]) for name in "xyz"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(memory.recent("fact")) == 40


@pytest.mark.parametrize(
    "text",
    [
        "The user's password is hunter2.",
        "The user's password for the home router is swordfish",
        "The user uses swordfish as their wifi password.",
        "PIN 4821",
        "My PIN's 1234",
        "my password's swordfish",
        "The user logs in with the password swordfish.",
        "The login for the router is admin / swordfish",
        "Le mot de passe du wifi est soleil",
        "The key is sk-" + "abcd" * 5,
        "DEPLOY_TOKEN=abc",
        "The database is at postgres://me:pw@db.example",
        "The card is 4111 1111 1111 1111.",
        "Logs in with " + "aB3" * 8,
    ],
)
def test_a_secret_is_refused(memory, text):
    with pytest.raises(UsageError, match="password, a key"):
        extraction.add_fact(memory, text)
    assert not memory.path.exists()


@pytest.mark.parametrize(
    "text",
    [
        "The user keeps passwords in a password manager.",
        "The user's password manager is KeePass.",
        "A password-protected PDF cannot be read; look for an open copy.",
        "The site has a login wall.",
        "The user studies token counts of models.",
        "The user's book has ISBN 978-3-16-148410-0.",
        "The user's project is at https://example.org:8080/docs.",
    ],
)
def test_talk_near_secrets_is_no_secret(text):
    assert not extraction.holds_secret(text)


def test_a_full_disk_is_not_taken_for_damage(memory):
    with pytest.raises(StorageError, match="Free some space"), memory.changing() as change:
        change._db.execute("PRAGMA max_page_count = 1")
        change.add(MemoryEntry("fact", "word " * 10_000))


def test_a_folder_that_cannot_be_entered_is_not_an_empty_memory(memory, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="permissions"):
        patch.setattr("pathlib.Path.stat", refuse)
        memory.recent("fact")
