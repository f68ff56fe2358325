import io
import re
import subprocess
import sys

import pytest
from PIL import Image

from lilith.core.tool import Output, tool
from lilith.documents import worker
from lilith.tools.reading import file_text, inspect_pdf, present, read_file
from lilith.tools.services import Ctx
from tests.support.packages import zipped
from tests.support.pdfs import lines, pdf, text
from tests.support.tools import Bench

BOOK = pdf(*(text(50, 700, f"Leaf {n}") for n in range(1, 10)))
TABLE = "kiln,pots\n" + "".join(f"kiln {n},{n}\n" for n in range(5000))


@tool(read_only=True)
async def fetch(ctx: Ctx) -> Output:
    """Present a download."""
    return await present(ctx, b"Served", "a.txt", url="https://example.org/a.txt")


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, read_file, inspect_pdf, fetch) as bench:
        yield bench


@pytest.fixture
def jobs(monkeypatch):
    """The functions handed to a worker process."""
    handed, run = [], worker.run
    monkeypatch.setattr(worker, "run", lambda *job: handed.append(job[0]) or run(*job))
    return handed


async def test_paging_parses_once_until_the_file_changes(bench, jobs):
    bench.attach("a.pdf", BOOK)
    assert "Go on with offset" in await bench.text("read_file", path="a.pdf", max_chars=80)
    assert "Leaf 9" in await bench.text("read_file", path="a.pdf", offset=80)
    assert len(jobs) == 1
    bench.attach("a.pdf", pdf(text(50, 700, "Changed")))
    assert "Changed" in await bench.text("read_file", path="a.pdf")


async def test_small_text_needs_no_process(bench, jobs):
    bench.attach("a.txt", "words")
    assert await bench.text("read_file", path="a.txt") == "words"
    assert not jobs


async def test_a_large_table_is_summed_up_and_saved(bench):
    bench.attach("big.csv", TABLE)
    shown = await bench.text("read_file", path="big.csv")
    assert "kiln 2500" not in shown and "An overview" in shown
    saved = re.search(r"as (\S+\.csv)\]", shown)[1]
    assert bench.workspace.read(saved).decode().splitlines() == TABLE.splitlines()
    assert bench.workspace.files() == ["big.csv"]
    assert "kiln 2500" in await bench.text("read_file", path="big.csv", query="2500")
    assert "kiln 2500" in await bench.text("read_file", path="big.csv", max_chars=10**6)


async def test_only_what_came_from_outside_is_a_source(bench):
    bench.attach("a.zip", zipped({"dir/b.txt": "Given"}))
    bench.workspace.write("own.txt", b"Made up")
    assert (await bench.step("read_file", path="a.zip/dir/b.txt")).sources == ("a.zip/dir/b.txt",)
    assert (await bench.step("fetch")).sources == ("https://example.org/a.txt",)
    assert (await bench.step("read_file", path="own.txt")).sources == ()
    assert await file_text(bench.workspace, "a.zip/dir/b.txt") == "Given"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("bad.pdf", "Cannot read bad.pdf: it is not a whole PDF"),
        ("a.zip/c.txt", "has no file c.txt"),
        ("bad.pdf/c.txt", "not an archive"),
        ("a.zip/../../c.txt", "not allowed"),
        ("absent.txt", "There is no file"),
    ],
)
async def test_a_refusal_names_the_cause_and_does_not_count_against_the_tool(bench, path, cause):
    bench.attach("bad.pdf", b"%PDF-1.7")
    bench.attach("a.zip", zipped({"b.txt": ""}))
    step = await bench.step("read_file", path=path)
    assert step.fate == "error" and cause in step.result.text


async def test_a_range_of_pages(bench):
    bench.attach("a.pdf", BOOK)
    shown = await bench.text("inspect_pdf", path="a.pdf", pages="3-5,9")
    assert re.findall(r"Leaf (\d)", shown) == ["3", "4", "5", "9"]
    assert "1 to 9" in await bench.error("inspect_pdf", path="a.pdf", pages=12)
    assert "at most 5" in await bench.error("inspect_pdf", path="a.pdf", pages="1-9", render=True)


async def test_a_long_range_ends_at_a_page_and_says_where(bench):
    bench.attach("a.pdf", pdf(*[lines(50, 750, *["word " * 18] * 55)] * 4))
    shown = await bench.text("inspect_pdf", path="a.pdf", pages="1-4")
    assert "## Page 3" not in shown and "Ask again from page 3.]\n[Not shown" in shown


async def test_a_model_that_cannot_see_is_pointed_to_vision(bench):
    bench.attach("a.pdf", BOOK)
    shown = await bench.text("inspect_pdf", path="a.pdf", pages="2", render=True)
    saved = re.search(r"\S+\.png", shown)[0]
    assert Image.open(io.BytesIO(bench.workspace.read(saved))).format == "PNG"
    assert "inspect_visual_content" in shown
    assert "inspect_visual_content" in await bench.text("read_file", path=saved)


async def test_a_model_that_can_see_gets_pages_and_images(tmp_path):
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    with Bench(tmp_path, read_file, inspect_pdf, sees_images=True) as bench:
        bench.attach("a.zip", zipped({"a.pdf": BOOK, "photo": picture.getvalue()}))
        pages = await bench.step("inspect_pdf", path="a.zip/a.pdf", pages="1-2", render=True)
        photo = await bench.step("read_file", path="a.zip/photo")
    assert (len(pages.result.images), len(photo.result.images)) == (2, 1)


def test_importing_the_tools_loads_no_parser():
    code = "import sys, lilith.tools.reading; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"lxml", "pypdfium2", "PIL", "chardet", "openpyxl", "selectolax"} & set(loaded)
