"""search_files, and the other file tools on a lent folder."""

import re
import zipfile

import pytest

from lilith.documents import ocr, worker
from lilith.documents.structure import OCR_NOTICE
from lilith.tools.file_search import grep, search_files
from lilith.tools.files import glob_files
from lilith.tools.reading import read_file
from tests.documents.office.test_pictures import deck, open_document, png, word
from tests.support.pdfs import pdf, text
from tests.support.tools import Bench

FILLER = "The clay was left to dry in the shed.\n" * 40
BOOK = pdf(text(50, 700, "Moorings were dear"), text(50, 700, "Pilots boarded at dawn"))


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, search_files, read_file, grep, glob_files) as bench:
        (tmp_path / "docs").mkdir()
        bench.workspace.lend([tmp_path / "docs"])
        yield bench


def put(bench, name, data):
    path = bench.workspace.lent["docs"].root / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


async def hits(bench, query, **more):
    shown = await bench.text("search_files", query=query, **more)
    return re.findall(r"(?m)^\d+\. (.+)", shown)


async def test_a_query_meets_other_forms_of_its_words_in_any_script(bench):
    sentences = {
        "macon kiln firing": "The works in Mâcon fired eleven kilns.",
        "Haus": "Die Häuser wurden mit den Ziegeln gebaut.",
        "cheval": "Les chevaux sont dans la cour.",
        "ciudad": "Las ciudades y los puertos del norte.",
        "печь": "Температура печей высока.",
        "陶器の生産": "昨年の東京工場では陶器の生産が増えました。",
        "온도": "가마의 온도는 높다",
        "เตาเผา": "อุณหภูมิของเตาเผาสูงมาก",
        "lodz strasse": "Łódź, Hauptbahnhof Straße",
        "WHO report": "The WHO met.",
        "to be or not to be": "To be, or not to be.",
    }
    for number, sentence in enumerate(sentences.values()):
        put(bench, f"{number}.txt", sentence)
    for number, query in enumerate(sentences):
        assert (await hits(bench, query))[0] == f"docs/{number}.txt", query


async def test_a_query_is_never_syntax(bench):
    put(bench, "a.txt", "kilns")
    for query in ('kilns" OR (x NEAR/', "body: kilns*", "-kilns ^ AND NOT", "kilns\0'; --"):
        assert await hits(bench, query) == ["docs/a.txt"]
    assert "needs a word" in await bench.error("search_files", query='"*')


async def test_a_files_name_and_a_passages_title_count(bench):
    for name in ("NorthWorks_2019", "northworks_2020", "southworks_2020"):
        put(bench, f"{name}.md", f"## Notes\n{FILLER}Wages rose.\n\n## Wages\n{FILLER}")
    found = await hits(bench, "What were North Works' wages in FY2020?")
    assert found[0].startswith("docs/northworks_2020.md, offset")
    assert await hits(bench, "southworks") == ["docs/southworks_2020.md"]


async def test_attachments_compete_with_the_folder_and_a_path_narrows(bench):
    put(bench, "in/a.txt", FILLER)
    put(bench, "inner.md", FILLER)
    bench.attach("note.txt", "Clay from Devon.")
    assert (await hits(bench, "Devon clay"))[0] == "note.txt"
    for path in ("docs/in", "./docs/in/a.txt", "*/a.TXT"):
        assert await hits(bench, "clay", path=path) == ["docs/in/a.txt"]
    assert "has: docs/, note.txt" in await bench.error("search_files", query="clay", path="in")


async def test_a_hit_is_a_source_with_its_page_and_leads_to_the_text(bench):
    with zipfile.ZipFile(put(bench, "box.zip", b""), "w") as box:
        box.writestr("book.pdf", BOOK)
        box.writestr("log.md", f"{FILLER}\n## Tolls\n1. docs/none.pdf, page 9")
    bench.workspace.write("own.txt", b"pilots")
    step = await bench.step("search_files", query="pilots at dawn")
    assert "1. docs/box.zip/book.pdf, page 2\n Pilots" in step.result.text
    assert step.sources == ("docs/box.zip/book.pdf",)
    assert step.source_texts(bench.journal.blobs)[0].startswith("## Page 2\nPilots")
    ((path, offset),) = (hit.split(", offset ") for hit in await hits(bench, "tolls"))
    assert "]\n## Tolls" in await bench.text("read_file", path=path, offset=int(offset))


async def test_a_long_page_shows_its_title_its_columns_and_the_row_sought(bench):
    rows = "".join(f"town {n}\t{n}\n" for n in range(150))
    for number in range(10):
        page = f"## Page 1\nIn thousands\n{FILLER}name\tpots\n{rows}Leeds\t7{number}\n"
        put(bench, f"{number}.txt", page)
    shown = await bench.text("search_files", query="Leeds", limit=10)
    assert len(shown) <= bench.services.page_chars
    assert [shown.count(part) for part in ("In thousands", "name\tpots", "Leeds\t7")] == [10] * 3


async def test_grep_sees_the_text_of_documents(bench):
    put(bench, "book.pdf", BOOK)
    put(bench, "a.txt", "one\nPilots rested")
    put(bench, "b.html", "<html><p>Pi<b>lots</b> ate</p></html>")
    put(
        bench, "c.eml", "From: a@example.org\nContent-Transfer-Encoding: base64\n\nUGlsb3RzIHJhbg=="
    )
    step = await bench.step("grep", pattern=r"Pi\W*lots \w+|lots\W* ate")
    for line in ("docs/book.pdf, page 2: Pilots boarded", "docs/a.txt:2: Pilots", "Pilots ran"):
        assert line in step.result.text
    assert step.sources == ("docs/a.txt", "docs/b.html", "docs/book.pdf", "docs/c.eml")


async def test_pages_are_the_same_from_the_file_and_from_the_index(bench):
    put(bench, "book.pdf", BOOK)
    for _ in range(2):
        shown = await bench.text("read_file", path="docs/book.pdf", pages="2-")
        assert shown == "## Page 2\nPilots boarded at dawn\n[Not shown: layout, fills and italics.]"
        assert "no page 3" in await bench.error("read_file", path="docs/book.pdf", pages=3)
        await hits(bench, "pilots")
    put(bench, "book.pdf", pdf(text(50, 700, "Wrecks")))
    assert "Wrecks" in await bench.text("read_file", path="docs/book.pdf")


@pytest.mark.parametrize("suffix", ["pptx", "docx", "odp", "odt"])
async def test_the_ocr_of_an_office_files_pictures_comes_from_the_index(bench, monkeypatch, suffix):
    async def in_this_process(function, *arguments, **limits):
        return function(*arguments)

    monkeypatch.setattr(worker, "run", in_this_process)
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    monkeypatch.setattr(ocr, "_recognise", lambda image: f"{OCR_NOTICE}\nRye flour")
    make = {"pptx": deck, "docx": word}.get(suffix, open_document)
    put(bench, f"a.{suffix}", make(png()))
    assert await hits(bench, "rye")
    monkeypatch.setattr(ocr, "_recognise", lambda image: f"{OCR_NOTICE}\nOat flour")
    assert "Rye flour" in await bench.text("read_file", path=f"docs/a.{suffix}")
    put(bench, f"a.{suffix}", make(png(700, 400)))
    assert "Oat flour" in await bench.text("read_file", path=f"docs/a.{suffix}")


async def test_a_folder_is_listed(bench):
    put(bench, "in/a.txt", "x")
    assert await bench.text("read_file", path=".") == "docs/ (1 file)"
    assert await bench.text("read_file", path="docs/in") == "docs/in/a.txt (1 byte)"
    assert await bench.text("glob_files", pattern="*.txt") == "docs/in/a.txt"


async def test_a_first_look_says_whether_it_is_the_whole_file(bench):
    put(bench, "a.txt", "kilns")
    put(bench, "b.csv", "kiln,pots\n" + "north,1\n" * 9000)
    assert "whole file" in await bench.text("read_file", path="docs/a.txt", max_chars=1500)
    shown = await bench.text("read_file", path="docs/b.csv", max_chars=1500)
    assert "whole file" not in shown and "An overview" in shown and len(shown) < 2000


async def test_no_table_is_saved_past_a_filter(bench):
    put(bench, "b.csv", "kiln,pots\n" + "north,1\n" * 9000)
    bench.dispatcher.filters = [lambda call, text: text.replace("north", "?")]
    assert "north" not in await bench.text("read_file", path="docs/b.csv")
    assert not list(bench.workspace.root.rglob("*.csv"))


async def test_a_weak_hit_is_shown_briefly(bench):
    for number in range(5):
        put(bench, f"{number}.txt", f"{FILLER}Shed {number}.")
    put(bench, "best.txt", f"Devon clay.\n{FILLER}")
    first, *others = (await bench.text("search_files", query="Devon clay")).split("\n\n")[:-1]
    assert len(first) > 1000 and [len(other) < 350 for other in others] == [True] * 5


@pytest.mark.parametrize("pattern", ["docs/Café [2]/*.txt", "./docs/*.TXT", "docs/Café [2]/**/*"])
async def test_a_pattern_takes_a_name_as_it_is_typed(bench, pattern):
    put(bench, "Cafe\u0301 [2]/a.txt", "kilns")
    put(bench, "b.md", "kilns")
    assert await hits(bench, "kilns", path=pattern) == ["docs/Cafe\u0301 [2]/a.txt"]


async def test_what_windows_and_office_leave_behind_is_not_named_as_unreadable(bench):
    for name in ("Thumbs.db", "in/~$plan.docx", "plan.docx"):
        put(bench, name, bytes(range(256)))
    shown = await bench.text("search_files", query="kilns")
    assert re.findall(r"Not searched in full: (\S+):", shown) == ["docs/plan.docx"]


async def test_copies_of_a_file_count_once_and_are_named(bench):
    for name in ("a.txt", "b.txt", "old/c.txt"):
        put(bench, name, "Kiln rent, kiln rent.")
    put(bench, "windows.txt", "Kiln rent, kiln rent.\r\n")
    put(bench, "other.txt", "The rent of the kiln went up in the spring.")
    assert await hits(bench, "kiln rent", limit=2) == ["docs/a.txt", "docs/other.txt"]
    shown = await bench.text("search_files", query="kiln rent")
    assert "[Copies of this file: docs/b.txt, docs/windows.txt, docs/old/c.txt]" in shown
    shown = await bench.text("search_files", query="kiln rent", path="docs/old")
    assert "1. docs/old/c.txt" in shown and "Copies" not in shown


@pytest.mark.parametrize("stored", ["M\u00e2con", "Ma\u0302con"])
@pytest.mark.parametrize("pattern", ["M\u00e2con", "Ma\u0302con", "M.con"])
async def test_grep_finds_accents_however_they_are_stored(bench, stored, pattern):
    put(bench, "a.txt", stored)
    assert await bench.text("grep", pattern=pattern) == "docs/a.txt:1: M\u00e2con"


async def test_a_name_with_a_narrow_space_is_read_or_offered(bench):
    put(bench, "at 9\u202fAM.txt", "Fired.")
    assert "Fired." in await bench.text("read_file", path="docs/at 9 AM.txt")
    bench.workspace.write("at 9\u202fAM.txt", b"Fired.")
    assert r"9\u202fAM" in await bench.error("read_file", path="at 9 AM.txt")
