"""Keeping an index up to date."""

import errno
import io
import os
import random
import shutil
import signal
import string
from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest
from PIL import Image

from lilith.core.concurrency import together
from lilith.core.errors import ToolError
from lilith.documents import ocr, worker
from lilith.documents.structure import OCR_NOTICE
from lilith.index import database as store
from lilith.index import indexing
from lilith.index.database import Database
from lilith.run.single_tool import clear_index, index_folder, prune_indexes
from lilith.tools.file_search import search_files
from tests.support.tools import Bench


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in ("kilns", "glazes", "wheels"):
        (tmp_path / f"docs/{name[0]}.txt").write_text(f"All about {name}.")
    return tmp_path / "docs"


@pytest.fixture
def bench(tmp_path, folder):
    with Bench(tmp_path, search_files) as bench:
        bench.workspace.lend([folder])
        yield bench


def update(bench, folder, show=lambda line: None):
    return index_folder(bench.services.settings.home, str(folder), show)


def database(bench, folder):
    return store.path_in(store.folder_for(bench.services.settings.home, folder))


async def test_only_changed_files_are_read_again(bench, folder):
    lines = []
    assert (await update(bench, folder, lines.append)).read == 3
    assert "3/3" in lines[-2] and lines[-1] == ""
    before = (folder / "k.txt").stat()
    await anyio.sleep(0.02)
    (folder / "k.txt").write_text("All about ovens.")
    os.utime(folder / "k.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "g.txt").touch()
    (folder / "w.txt").unlink()
    report = await update(bench, folder)
    assert (report.files, report.read) == (2, 1)
    assert "Not found: kilns, wheels." in await bench.text(
        "search_files", query="kilns wheels ovens"
    )


async def test_an_interrupted_build_goes_on(bench, folder, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    with anyio.CancelScope() as scope:
        await update(bench, folder, lambda line: "1/3" in line and scope.cancel())
    assert (await update(bench, folder)).read == 2


async def test_two_builds_at_once_read_each_file_once(bench, folder):
    reports = await together([lambda: update(bench, folder)] * 2)
    assert sum(report.read for report in reports) == 3
    assert [report.waiting for report in reports] == [0, 0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"no database",
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: data[:-20_000] + bytes(20_000),
    ],
)
async def test_a_damaged_index_is_rebuilt(bench, folder, damage):
    await update(bench, folder)
    path = database(bench, folder)
    path.write_bytes(damage(path.read_bytes()))
    assert "1. docs/k.txt" in await bench.text("search_files", query="kiln")


async def test_an_unreadable_file_is_named_to_the_user_and_the_model(bench, folder):
    (folder / "torn.pdf").write_bytes(b"%PDF-1.7\n" + bytes(range(200)))
    shown = await bench.text("search_files", query="kiln")
    assert "1. docs/k.txt" in shown and "docs/torn.pdf: it is not a whole PDF" in shown
    assert any("docs/torn.pdf" in event.text for event in bench.journal.events)
    report = await update(bench, folder)
    assert list(report.problems) == ["docs/torn.pdf"] and report.read == 0


async def test_a_file_that_cannot_be_opened_is_tried_again(bench, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lilith.core.workspace.MAX_READ_BYTES", 0)
        report = await update(bench, folder)
    assert (len(report.problems), report.waiting) == (3, 0)
    assert (await update(bench, folder)).read == 3


async def test_a_search_that_runs_out_of_time_says_what_is_left(bench, monkeypatch):
    monkeypatch.setattr("lilith.tools.file_search.READING_SECONDS", 0)
    assert "Not read yet: 3 files" in await bench.text("search_files", query="kiln")


async def test_a_folder_that_is_away_keeps_its_index(bench, folder):
    await update(bench, folder)
    away = folder.rename(folder.with_name("away"))
    assert "docs/ cannot be opened" in await bench.error("search_files", query="kiln")
    away.rename(folder)
    assert (await update(bench, folder)).read == 0


async def test_a_home_that_cannot_hold_an_index_is_named(tmp_path, folder):
    (tmp_path / "file").touch()
    with pytest.raises(ToolError, match="LILITH_HOME"):
        await index_folder(tmp_path / "file", str(folder), print)


async def test_clearing_spares_an_index_that_is_being_built(bench, folder):
    await update(bench, folder)
    home, path = bench.services.settings.home, database(bench, folder)
    with store.claim(path.parent):
        assert store.clear_indexes(home) == 0
    shutil.rmtree(folder)
    assert clear_index(home, str(folder)) > 0 and not path.exists()


@pytest.mark.parametrize(
    "job",
    [
        (signal.raise_signal, signal.SIGKILL),
        (exec, "import a_reader_that_is_missing"),
        (exec, "raise MemoryError"),
        (exec, f"raise ValueError from OSError({errno.ENOSPC}, 'No space left')"),
    ],
)
async def test_a_failure_of_the_machine_is_tried_again(bench, folder, monkeypatch, job):
    run = worker.run
    with monkeypatch.context() as patch:
        patch.setattr(worker, "run", lambda *_, timeout: run(*job))
        for _ in range(2):
            report = await update(bench, folder)
            assert (len(report.problems), report.waiting) == (3, 0)
    report = await update(bench, folder)
    assert (report.read, report.problems) == (3, {})


async def test_a_file_that_takes_too_long_is_tried_twice(bench, folder, monkeypatch):
    tries = []

    async def run(*job, timeout):
        tries.append(job)
        raise worker.OvertimeError("reading it took too long")

    monkeypatch.setattr(worker, "run", run)
    for _ in range(3):
        assert len((await update(bench, folder)).problems) == 3
    assert len(tries) == 2 * 3


async def test_the_words_of_deleted_and_changed_files_leave_the_disk(bench, folder):
    chance = random.Random(1)

    def write(name):
        words = ["".join(chance.choices(string.digits, k=14)) for _ in range(300)]
        (folder / name).write_text(" ".join(words))
        return words

    words = {f"{number}.txt": write(f"{number}.txt") for number in range(20)}
    await update(bench, folder)
    path = database(bench, folder)
    with closing(Database(path)) as other_process:  # so that no last close tidies up the log
        other_process.files()
        for _ in range(3):
            deleted, changed = chance.sample(sorted(words), 2)
            old = words.pop(deleted) + words[changed]
            (folder / deleted).unlink()
            words[changed] = write(changed)
            await update(bench, folder)
            stored = b"".join(file.read_bytes() for file in path.parent.iterdir())
            assert [word for word in old if word[4:].encode() in stored] == []
            assert words[changed][0].encode() in stored


async def test_pruning_takes_only_the_indexes_of_folders_that_are_gone(bench, folder):
    home, other = bench.services.settings.home, shutil.copytree(folder, folder.with_name("other"))
    for place in (home, home / "visitors/own"):
        for lent in (folder, other):
            await index_folder(place, str(lent), lambda line: None)
    (home / "visitors/sharing").mkdir()
    (home / "visitors/sharing/indexes").symlink_to(home / "indexes")
    shutil.rmtree(other)
    assert prune_indexes(home, dry_run=True) == prune_indexes(home, dry_run=False) == 2
    assert database(bench, folder).exists() and not database(bench, other).parent.exists()


@pytest.fixture
def recognised(folder, monkeypatch):
    """Adds a scan of three pages. Scripted OCR takes a minute a page, and lists those it read."""
    pages = [Image.new("L", (width, 10)) for width in (11, 12, 13)]
    pages[0].save(scan := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    (folder / "fax.tif").write_bytes(scan.getvalue())
    (folder / "long.txt").write_text("All about slips. " * 1000)
    widths = []

    def recognise(image):
        widths.append(image.width)
        return f"{OCR_NOTICE}\nSaggar {image.width}"

    async def in_this_process(function, *arguments, timeout):
        return function(*arguments)

    clock = SimpleNamespace(monotonic=lambda: 60 * len(widths))
    monkeypatch.setattr(ocr, "time", clock)
    monkeypatch.setattr(indexing, "time", clock)
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    monkeypatch.setattr(ocr, "_recognise", recognise)
    monkeypatch.setattr(worker, "run", in_this_process)
    return widths


async def test_each_search_has_all_plain_text_and_goes_on_with_ocr(bench, recognised):
    for done in ([11], [11, 12]):
        shown = await bench.text("search_files", query="slips")
        assert "1. docs/long.txt" in shown
        assert "wait for OCR: scans or pictures in docs/fax.tif" in shown
        assert recognised == done
    shown = await bench.text("search_files", query="saggar 13")
    assert "1. docs/fax.tif, page 3" in shown and "wait" not in shown
    assert recognised == [11, 12, 13]


async def test_indexing_does_all_ocr_last_and_once_for_copies(
    bench, folder, recognised, monkeypatch
):
    monkeypatch.setattr(store, "OCR_SECONDS", 1)
    lines = []
    report = await update(bench, folder, lines.append)
    steps = [line.split()[0] for line in lines if line]
    assert steps == ["indexing"] * 6 + ["OCR"] * 2
    assert (report.read, report.waiting_for_ocr, report.problems) == (5, [], {})
    shutil.copy(folder / "fax.tif", folder / "copy.tif")
    assert not (await update(bench, folder)).waiting_for_ocr
    assert recognised == [11, 12, 13]


async def test_new_text_is_searched_while_another_process_does_ocr(bench, folder):
    await update(bench, folder)
    (folder / "new.txt").write_text("All about saggars.")
    with store.claim(database(bench, folder).parent, for_ocr=True):
        assert "1. docs/new.txt" in await bench.text("search_files", query="saggars")


async def test_a_failure_of_ocr_is_named_and_not_repeated(bench, folder, recognised, monkeypatch):
    monkeypatch.setattr(ocr, "_recognise", lambda image: 1 / 0)
    report = await update(bench, folder)
    assert report.problems["docs/fax.tif"].startswith("OCR failed")
    assert not report.waiting_for_ocr
