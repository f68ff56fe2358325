import asyncio
import io
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import lilith
from lilith import ScriptedModel, UsageError
from lilith.core.journal import Journal
from lilith.run import storage
from tests.support.scripts import journal, results, run, told, use


def png():
    Image.new("RGB", (4, 4), "red").save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def attached(files):
    workspace = journal(run(["done"], files=files)[0]).workspace
    return {path: workspace.read(path) for path in workspace.files()}


async def test_ask_works_in_threads_and_under_a_running_loop():
    with ThreadPoolExecutor(2) as pool:
        assert [r.answer for r, _ in pool.map(run, [["a"], ["b"]])] == ["a", "b"]
    assert str(run(["c"])[0]) == "c"
    assert (await lilith.ask_async("Go on.", model=ScriptedModel(["d"]))).answer == "d"


def test_ctrl_c_under_a_running_loop_leaves_a_run_that_can_be_resumed(home):
    async def interrupt() -> None:
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(60)

    async def cell():
        run([use("interrupt")], tools=[interrupt])

    loop, before = (
        asyncio.new_event_loop(),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with pytest.raises(KeyboardInterrupt):
        loop.run_until_complete(cell())
    loop.close()
    signal.signal(signal.SIGINT, before)
    assert Journal.read(storage.find(home, "last")).outcome.status == "interrupted"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"question": " "}, "empty"),
        ({"files": ["absent.pdf"]}, "absent.pdf"),
        ({"files": {"../up.txt": b""}}, "relative name"),
        ({"files": [pd.DataFrame()]}, "a name"),
        ({"files": ""}, "empty"),
        ({"files": {"a": "x", "a/b": "y"}}, "both a file and a folder"),
        ({"files": {"a" * 300: "x"}}, "Shorten"),
        ({"tools": ["web_search"]}, "builtin_tools"),
        ({"guards": "strict"}, "takes functions"),
        ({"modle": "x"}, "modle"),
        ({"votes": 0}, "votes"),
        ({"as_of": "01/02/2024"}, "as_of"),
        ({"builtin_tools": ["web"]}, "The tools are"),
        ({"mode": "team", "review_plan": True}, "--mode plan"),
        ({"model": None}, "ANTHROPIC_API_KEY"),
    ],
)
def test_wrong_usage_raises_and_stores_nothing(home, arguments, message):
    with pytest.raises(UsageError, match=message):
        lilith.ask(**{"question": "Go on.", "model": ScriptedModel([]), **arguments})
    assert not list(home.iterdir())


def test_folders_and_files_of_one_name_all_arrive(tmp_path):
    for name in ("a/notes.txt", "b/notes.txt", "b/deep/more.txt", "b/.env"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "b/link").symlink_to(tmp_path / "a/notes.txt")
    assert attached([tmp_path / "a/notes.txt", tmp_path / "b/notes.txt", tmp_path / "b"]) == {
        "notes.txt": b"a/notes.txt",
        "notes-2.txt": b"b/notes.txt",
        "b/notes.txt": b"b/notes.txt",
        "b/deep/more.txt": b"b/deep/more.txt",
    }


def test_data_frames_and_bytes_can_be_attached():
    frame = pd.DataFrame({"item": ["tea"], "price": [3]})
    files = attached(
        {"a": frame, "b.csv": frame.set_index("item"), "c.xlsx": frame, "d.bin": b"\0"}
    )
    assert files["a.csv"] == files["b.csv"] == b"item,price\ntea,3\n" and files["d.bin"] == b"\0"
    assert pd.read_excel(io.BytesIO(files["c.xlsx"]), engine="openpyxl").equals(frame)


def test_the_original_is_never_changed_and_the_model_sees_no_absolute_path(tmp_path):
    (original := tmp_path / "notes.txt").write_text("mine")
    script = [use("write_file", path="notes.txt", content="changed"), "done"]
    result, model = run(script, files=original, builtin_tools=["write_file"])
    assert (original.read_text(), result.files[0].read_text()) == ("mine", "changed")
    assert str(tmp_path) not in told(model.requests[0]) and "notes.txt" in told(model.requests[0])


def test_a_model_that_can_see_gets_attached_images_and_the_journal_their_hash():
    result, model = run(["red"], files={"a.png": png(), "broken.png": png()[:40]})
    _, image = model.requests[0].messages[0].parts
    assert image.data == png() and len(list(Path(result.journal).with_name("blobs").iterdir())) == 1


def test_a_result_shows_as_escaped_html_with_its_figures():
    code = f"open('<b>.png', 'wb').write({png()!r})"
    reply = '<b>yes</b>\n[1] https://a.test/x "<i>quote</i>"'
    result, _ = run([use("run_python", code=code), reply, reply], builtin_tools=["run_python"])
    page = result._repr_html_()
    assert "<b>yes" not in page and "<i>quote" not in page and "<b>.png" not in page
    assert "&lt;b&gt;yes" in page and "no such source" in page
    assert '<img src="data:image/png;base64,' in page


def test_the_date_and_the_users_instructions_are_in_the_system_prompt():
    _, model = run(["done"], as_of="2019-03-04", instructions="Answer in Dutch.")
    assert "2019-03-04" in model.requests[0].system and model.requests[0].system.endswith("Dutch.")


def test_todos_are_ticked_off():
    script = [
        use("write_todos", todos=["a", "b"]),
        use("mark_todo_done", number=2),
        use("mark_todo_done", number=3),
        "done",
    ]
    _, model = run(script, builtin_tools=["write_todos", "mark_todo_done"])
    assert results(model.requests[-1])[1:] == [
        "1. [ ] a\n2. [x] b",
        "Error: There is no step 3: the list has 2.",
    ]


def test_the_prompt_and_all_schemas_fit_in_4000_tokens():
    _, model = run(["done"], builtin_tools=None)
    request = model.requests[0]
    tools = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
        }
        for t in request.tools
    ]
    assert len(request.tools) >= 12
    assert len(request.system + json.dumps(tools)) < 4000 * 3.6  # JSON takes more tokens than prose


def test_a_tool_that_hangs_does_not_keep_the_process_alive():
    program = """
import threading, lilith
@lilith.tool(timeout=0.05)
def hang(): threading.Event().wait()
model = lilith.ScriptedModel([lilith.ToolCall("hang"), "gave up"])
print(lilith.ask("Go on.", model=model, tools=[hang], builtin_tools=[]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=120) == b"gave up\n"


def test_the_system_prompt_spells_out_no_tag_for_a_small_model_to_copy():
    _, model = run(["done"])
    assert "tool_output" in model.requests[0].system and "<" not in model.requests[0].system
