"""run_python as the model sees it."""

import io
from dataclasses import replace

import anyio
import pytest
from PIL import Image

from lilith.core.errors import HaltError, ToolError
from lilith.core.messages import Message, ToolResult
from lilith.core.tool import Resources, tool
from lilith.sandbox import kernel
from lilith.strategies.audit_pictures import sightings_in
from lilith.tools import python
from lilith.tools.files import write_file
from lilith.tools.python import kernel_reminder, run_python
from tests.support.sandbox import needs_landlock
from tests.support.tools import Bench

pytestmark = needs_landlock


@tool(read_only=True)
async def echo(text: str, times: int = 1, wait: float = 0) -> str:
    await anyio.sleep(wait)
    if text == "halt":
        raise HaltError("no credit")
    if not text:
        raise ToolError("say something")
    return text * times


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, run_python, echo, write_file) as bench:
        yield bench


async def test_it_behaves_like_a_notebook(bench):
    for code, shown in {
        "x = 6": "(no output)",
        "import os; print('é'); os.system('echo b >&2'); x * 7": "é\nb\n42",
        "x;": "(no output)",
        "import asyncio; await asyncio.sleep(0, 'late')": "'late'",
        "print(os.path.abspath('a.txt'))": "a.txt",
        "print('bye'); exit()": "bye",
    }.items():
        assert await bench.text("run_python", code=code) == shown


async def test_a_failure_gives_the_output_and_the_cells_lines(bench):
    await bench.text("run_python", code="import json\ndef parse(text):\n  return json.loads(text)")
    step = await bench.step("run_python", code="print('so far')\nparse('{')")
    assert step.fate == "error"
    assert "so far\n<cell 2>, line 2: parse('{')\n<cell 1>, line 3: return" in step.result.text
    assert "JSONDecodeError" in step.result.text and ".py" not in step.result.text
    assert "SyntaxError" in await bench.error("run_python", code="1 +")
    assert "above 0" in await bench.error("run_python", code="1", timeout=0)


async def test_files_are_named_and_only_received_ones_are_sources(bench):
    for name in ("read.txt", "unread.txt", "changed.txt"):
        bench.attach(name, name)
    code = "for name in 'new.txt', 'changed.txt': open(name, 'a').write('x'); open(name)"
    step = await bench.step("run_python", code=f"open('read.txt').read()\n{code}")
    assert "[Files made: new.txt]\n[Files changed: changed.txt]" in step.result.text
    assert step.sources == ("read.txt",)
    assert (await bench.step("run_python", code="1")).sources == ()


async def test_each_figure_is_saved_once(bench):
    pytest.importorskip("matplotlib")
    code = (
        "import matplotlib.pyplot as plt\nplt.plot([1]); plt.show()\n"
        "plt.plot([2]); plt.savefig('own.png'); plt.show()\nplt.plot([3]);"
    )
    text = await bench.text("run_python", code=code)
    assert "[Files made: figure-1.png, figure-2.png, own.png]" in text
    assert bench.workspace.read("figure-2.png").startswith(b"\x89PNG")


RED = "from PIL import Image\nred = Image.new('RGB', (30, 20), 'red')\n"


@pytest.fixture
def seeing(tmp_path):
    with Bench(tmp_path, run_python, sees_images=True) as bench:
        yield bench


async def test_a_figure_is_sent_only_if_it_is_shown(seeing):
    pytest.importorskip("matplotlib")
    await seeing.text("run_python", code="import matplotlib.pyplot as plt")
    for code, count in {
        "plt.show()": 1,
        "plt.savefig('own.png'); plt.show()": 1,
        "plt.gcf()": 1,
        "plt.gcf().show()": 1,
        "plt.savefig('own.png')": 0,
        "pass": 0,
    }.items():
        step = await seeing.step("run_python", code=f"plt.plot([1, 3]); {code}")
        assert (step.fate, len(step.result.images)) == ("ok", count), step.result.text


async def test_the_first_images_are_sent_as_they_were_when_shown(seeing):
    code = "red.show(); display(red.convert('CMYK')); red.paste('blue', (0, 0, 9, 9)); red"
    step = await seeing.step("run_python", code=RED + code)
    corners = [Image.open(io.BytesIO(i.data)).getpixel((0, 0)) for i in step.result.images]
    assert corners == [(255, 0, 0), (255, 0, 0), (0, 0, 255)]
    step = await seeing.step("run_python", code="for _ in range(9): red.show()")
    assert len(step.result.images) == 4 and "left out" in step.result.text


async def test_a_shown_picture_is_no_source(seeing):
    step = await seeing.step("run_python", code=RED + "print('It is saved as scan.png'); red")
    assert step.result.images and not step.sources
    assert not list(sightings_in(seeing.journal, step))


async def test_a_picture_is_withheld_from_the_blind_and_under_filters(bench, seeing):
    seeing.dispatcher = replace(seeing.dispatcher, filters=[lambda call, text: text])
    for run, told in ((bench, "cannot see"), (seeing, "withheld")):
        step = await run.step("run_python", code=RED + "red")
        assert not step.result.images and told in step.result.text


async def test_a_picture_swapped_for_a_link_or_for_junk_is_left_out(seeing, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "outside.png")
    code = (
        "red.show(); red.show(); import os; os.chdir('.lilith/shown'); os.remove('0')\n"
        f"os.symlink({str(tmp_path / 'outside.png')!r}, '0'); open('1', 'w').write('junk')"
    )
    step = await seeing.step("run_python", code=RED + code)
    assert not step.result.images and step.result.text.count("is left out") == 2


async def test_code_gets_a_tools_whole_text(bench):
    assert await bench.text("run_python", code="len(tools.echo('ab', 500_000))") == "1000000"
    code = (
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "words = [str(n) for n in range(60)]\n"
        "list(Pool(20).map(lambda word: tools.echo(text=word, wait=0.01), words)) == words"
    )
    assert await bench.text("run_python", code=code) == "True"


async def test_a_refused_call_is_an_exception(bench):
    for call, told in {
        "echo('')": "say something",
        "echo('a', text='b')": "each once",
        "echo('a', 1, 0, 4)": "takes text, times, wait",
        "echo('a' * (5 << 20))": "over the limit",
        "write_file('a', 'b')": "cannot be called from code",
    }.items():
        code = f"try: tools.{call}\nexcept ToolError as error: print(error)"
        assert told in await bench.text("run_python", code=code)


async def test_calls_are_capped_and_their_time_is_not_the_cells(bench, monkeypatch):
    monkeypatch.setattr(kernel, "MAX_CALLS", 3)
    text = await bench.error("run_python", code="while 1: tools.echo('a', wait=0.2)", timeout=0.4)
    assert "may make 3 tool calls" in text


async def test_a_halt_in_a_call_halts_the_run(bench):
    with pytest.raises(HaltError):
        await bench.step("run_python", code="tools.echo('halt')")


async def test_the_packages_listed_are_there_or_the_model_is_told(bench, monkeypatch):
    assert "pandas, numpy" in run_python.spec.description
    monkeypatch.setattr(python, "PACKAGES", [*python.PACKAGES, "absent"])
    assert await bench.text("run_python", code="") == "[Listed, but not in this sandbox: absent]"


async def test_the_process_backend_warns(tmp_path, monkeypatch):
    monkeypatch.setenv("LILITH_SANDBOX", "process")
    with Bench(tmp_path, run_python) as bench:
        assert await bench.text("run_python", code="7") == "7"
        assert bench.scope.recorder.warned == {python.UNCONFINED}


async def test_the_reminder_comes_once_and_only_without_the_kernel(bench):
    history = [Message("user", (ToolResult("1", "run_python", "7"),))]
    resumed, fresh = kernel_reminder(Resources()), kernel_reminder(Resources())
    assert [resumed(history), resumed(history)] == [python.REMINDER, None]
    assert [fresh([]), fresh(history)] == [None, None]
    await bench.text("run_python", code="7")
    assert kernel_reminder(bench.services.own)(history) is None


async def test_a_wide_table_keeps_its_columns(bench):
    code = "import pandas; pandas.DataFrame({f'column{n}': [n] for n in range(15)})"
    assert "column7" in await bench.text("run_python", code=code)


async def test_a_magic_command_is_explained(bench):
    step = await bench.step("run_python", code="%matplotlib inline\n1")
    assert "no % or ! commands" in step.result.text
