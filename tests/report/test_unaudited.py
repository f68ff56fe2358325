import shutil
import zipfile
from pathlib import Path

import pytest

from lilith.cli.running import save_files, show_evidence, show_made
from lilith.core.journal import Journal
from lilith.core.messages import ToolCall
from lilith.report.run_report import run_report
from lilith.servers import mcp
from tests.support.scripts import priced, run


def with_files():
    calls = [ToolCall("write_file", {"path": name, "content": "7"}, name) for name in "ab"]
    return run([priced(*calls), "Written."], builtin_tools=["write_file"])[0]


def typed():
    return run(['{"kilns": 7}'], output_type=dict[str, int])[0]


def plain():
    return run(["Done."])[0]


@pytest.mark.parametrize(("make", "marks"), [(with_files, 1), (typed, 1), (plain, 0)])
def test_every_view_marks_files_and_typed_output_once(make, marks, tmp_path, capsys):
    result = make()
    assert result.status == "answered"
    views = {"notebook": result._repr_html_(), "mcp": mcp._text(result)}
    views["report"] = run_report(Journal.read(Path(result.journal)))
    for suffix in ("md", "html"):
        views[suffix] = result.save(tmp_path / f"brief.{suffix}").read_text()
    with zipfile.ZipFile(result.save(tmp_path / "brief.docx")) as word:
        views["docx"] = word.read("word/document.xml").decode()
    show_evidence(result)
    show_made(result)
    views["terminal"] = capsys.readouterr().err
    show_evidence(result)
    save_files(result, tmp_path / "saved")
    views["save"] = capsys.readouterr().err
    shutil.rmtree(Path(result.journal).parent)
    views["pruned"] = result._repr_html_()
    counts = {name: text.count("not audited") for name, text in views.items()}
    assert counts == dict.fromkeys(views, marks)
