"""No output replaces a file that someone would miss."""

import io
import os
import zipfile
from pathlib import Path

import pytest

from lilith import UsageError
from lilith.core import seals
from lilith.documents import formats
from lilith.report.briefing import check_output, write_briefing
from lilith.report.output_file import Destination, Inputs, write_beside
from lilith.result import read_by_run
from tests.support import runs
from tests.support.command import Command
from tests.support.provider import MODELS, Provider, Say


@pytest.mark.parametrize("name", ["brief.md", "brief.docx", "brief.html"])
def test_a_briefing_is_replaced_after_a_move_but_not_after_one_byte_changed(tmp_path, name):
    write_briefing(runs.run(["Hot."]), tmp_path / f"first-{name}")
    brief = (tmp_path / f"first-{name}").rename(tmp_path / name)
    brief.chmod(0o640)
    assert write_briefing(runs.run(["Cold."]), brief) == brief
    data = brief.read_bytes()
    assert "Cold." in formats.read(data, name).text and brief.stat().st_mode & 0o777 == 0o640
    places = [*range(0, len(data), len(data) // 40), len(data) - 1]
    changed = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in places]
    for edited in (*changed, data + b"\n", data[:-1]):
        brief.write_bytes(edited)
        with pytest.raises(UsageError, match="left as it is"):
            check_output(brief)
    assert write_briefing(runs.run(["Warm."]), check_output(brief, force=True)) == brief


def test_a_package_with_no_custom_properties_gets_them_listed():
    plain = io.BytesIO()
    with zipfile.ZipFile(plain, "w") as package:
        package.writestr("[Content_Types].xml", "<Types></Types>")
        package.writestr("_rels/.rels", "<Relationships></Relationships>")
    data = seals.sealed(plain.getvalue(), "table")
    assert seals.seal_of(data) == seals.Seal("table", is_intact=True)
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        assert b"custom.xml" in package.read("[Content_Types].xml")
        assert b"custom.xml" in package.read("_rels/.rels")


def test_a_report_and_a_briefing_do_not_replace_each_other_but_fill_an_empty_file(tmp_path):
    runs.run(["Hot."])
    (page := tmp_path / "a.html").touch()
    cli = Command(tmp_path)
    cli.run("report", "-o", page)
    assert "is a report, not a briefing" in cli.run("report", "--briefing", "-o", page, code=2)[1]
    cli.run("report", "--briefing", "-o", page, "--force")
    assert seals.seal_of(page.read_bytes()) == seals.Seal("briefing", is_intact=True)


def test_a_file_with_no_room_for_a_seal_is_kept_once_it_is_edited(tmp_path):
    rows = tmp_path / "rows.csv"
    for data in (b"a,b\n", b"c,d\n"):
        Destination.claim(rows, "table").write(data)
        assert rows.read_bytes() == data
    rows.write_bytes(b"c,d\nmy,note\n")
    with pytest.raises(UsageError, match="has been changed"):
        Destination.claim(rows, "table")


def test_force_spares_an_input_under_any_name(tmp_path):
    (deals := tmp_path / "deals").mkdir()
    (lease := deals / "lease.md").write_text("Signed.")
    (tmp_path / "link.md").symlink_to(lease)
    (tmp_path / "door").symlink_to(deals)
    os.link(lease, tmp_path / "twin.md")
    for name in ("deals/lease.md", "link.md", "door/lease.md", "twin.md", "door/../twin.md"):
        for given in (deals, lease, tmp_path / "door"):
            with pytest.raises(UsageError, match="the run reads"):
                Destination.claim(tmp_path / name, "briefing", Inputs((given,)), force=True)
    for _ in range(2):
        write_briefing(runs.run(["Hot."]), check_output(deals / "brief.md", [deals]))
    assert sorted(os.listdir(deals)) == ["brief.md", "lease.md"]


def test_a_run_knows_its_attachments_after_an_edit_or_a_move(tmp_path):
    edited, moved, other = (tmp_path / name for name in ("a.md", "b.md", "c.md"))
    for file in (edited, moved, other):
        file.write_text(file.name)
    runs.run(["Hot."], files=[edited, moved], thread="deal")
    inputs = read_by_run(runs.run(["Cold."], thread="deal").path)
    edited.write_text("Amended.")
    moved = moved.rename(tmp_path / "filed.md")
    assert [inputs.include(file) for file in (edited, moved, other)] == [True, True, False]
    assert "the run reads" in Command(tmp_path).run("report", "-o", moved, "--force", code=2)[1]


def test_force_gives_up_only_the_content_that_was_there_at_the_start(tmp_path):
    (brief := tmp_path / "brief.md").write_text("Old remarks.")
    destination = check_output(brief, force=True)
    brief.write_text("New remarks.")
    assert destination.write(b"# Hot\n") == tmp_path / "brief-2.md"
    assert brief.read_text() == "New remarks."


def test_an_edit_during_the_run_and_the_paid_result_are_both_kept(tmp_path):
    def edit(seen):
        (tmp_path / "brief.md").write_text("My remarks.")
        return Say("It renews in May.")

    with Provider() as provider:
        provider.script = edit
        cli = Command(tmp_path, **provider.environment(), LILITH_MODEL=MODELS["chat"])
        result = cli.json("ask", "When?", "-o", "brief.md")
    assert (tmp_path / "brief.md").read_text() == "My remarks."
    assert "in May" in (tmp_path / "brief-2.md").read_text()
    assert "changed during the run" in result["warnings"][0]


def test_a_chart_replaces_no_picture_that_was_drawn_on(tmp_path):
    chart = tmp_path / "brief-charts/heat.png"
    assert write_beside(chart, b"chart") == write_beside(chart, b"chart") == chart
    chart.write_bytes(b"chart with an arrow")
    assert write_beside(chart, b"chart") == Path(chart.parent, "heat-2.png")
    assert chart.read_bytes() == b"chart with an arrow"
