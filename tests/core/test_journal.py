import asyncio
import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lilith
from lilith import ModelError, ScriptedModel, UsageError
from lilith.core.journal import Journal, JournalWriter
from tests.support.scripts import journal, priced, results, run, use

OUTAGE = ModelError("It is down.", "outage")
SAMPLES = Path(__file__).parents[2] / "fixtures/journals"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def look(ran):
    @lilith.tool(read_only=True)
    def look(n: int) -> str:
        ran.append(n)
        return f"reading {n} " + "x" * 1000

    return look


@pytest.fixture
def finished(look):
    return Path(run([use("look", n=1), use("look", n=2), "done"], tools=[look])[0].journal)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_resume_pays_for_no_finished_step(look, ran):
    failed, _ = run([priced(use("look", n=1)), OUTAGE], tools=[look])
    model = ScriptedModel([priced("done")])
    result = lilith.resume(failed.run_id[:6], tools=[look], model=model)
    assert (failed.status, result.answer, result.cost_usd, ran) == ("failed", "done", 0.02, [1])
    assert "reading 1" in results(model.requests[0])[0]
    assert lilith.resume("last").to_dict() == result.to_dict() == lilith.replay("last").to_dict()


@pytest.mark.parametrize("name", ["guards", "output_type", "model"])
def test_a_resume_needs_the_runs_other_code_too(name):
    code = {"guards": lambda call, log: None, "output_type": int}
    failed, _ = run([OUTAGE], **code)
    code["model"] = ScriptedModel(["7"])
    with pytest.raises(UsageError, match=f"its own {name},"):
        lilith.resume(failed, **{**code, name: None})
    assert lilith.resume(failed, **code).output == 7


def test_a_resume_needs_the_runs_own_tools(look):
    failed, _ = run([OUTAGE], tools=[look])
    with pytest.raises(UsageError, match="look"):
        lilith.resume(failed, model=ScriptedModel([]))


async def test_after_an_interruption_a_read_runs_again_and_a_write_does_not():
    started, arrived = [], asyncio.Event()

    async def act(name):
        started.append(name)
        if started.count(name) == 1:
            arrived.set()
            await asyncio.sleep(60)
        return "read"

    @lilith.tool(read_only=True)
    async def read():
        return await act("read")

    @lilith.tool
    async def write():
        return await act("write")

    for name in ("read", "write"):
        arrived.clear()
        task = asyncio.create_task(
            lilith.ask_async("Go.", model=ScriptedModel([use(name)]), tools=[read, write])
        )
        await arrived.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        model = ScriptedModel(["done"])
        assert lilith.resume("last", model=model, tools=[read, write]).answer == "done"
    assert started == ["read", "read", "write"]
    assert "unknown whether it took effect" in results(model.requests[0])[0]


def test_a_journal_copied_alone_replays_and_is_not_written_to(finished, tmp_path, ran):
    copy = Path(shutil.copy(finished, tmp_path))
    assert (lilith.replay(copy).answer, ran) == ("done", [1, 2])
    assert list(tmp_path.iterdir()) == [copy] and copy.read_bytes() == finished.read_bytes()


def test_a_journal_copied_alone_resumes_past_a_long_result(tmp_path):
    def long() -> str:
        return "x" * 20_000

    copy = shutil.copy(run([OUTAGE], tools=[long])[0].journal, tmp_path)
    model = ScriptedModel([use("long"), "done"])
    assert lilith.resume(copy, tools=[long], model=model).answer == "done"
    assert "could not be saved" in results(model.requests[-1])[0]


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("reading 1", "reading 9", "turn.2/model"),
        ('"question":"Go on."', '"question":"Stop."', "note.1"),
        ('"key":"turn.2/tool.1"', '"key":"lost"', "turn.2/tool.1"),
        ('"status":"answered"', '"status":"limit"', "its end"),
    ],
)
def test_a_replay_names_the_first_step_that_diverges(finished, old, new, place):
    edit(finished, old, new)
    result = lilith.replay(finished)
    assert result.status == "failed" and f"at {place}" in result.error


def test_a_run_resumes_and_replays_after_an_upgrade_reworded_lilith(look, monkeypatch):
    monkeypatch.setenv("LILITH_WARN_TOOL_CALLS", "1")
    failed, before = run([use("look", n=1), use("look", n=2), OUTAGE], tools=[look], caveman="lite")
    monkeypatch.setattr("lilith.core.budget.Budget.warning", lambda self, log: None)
    monkeypatch.setattr("lilith.run.prompts.STYLES", {"lite": "Reworded."})
    after = ScriptedModel(["done"])
    lilith.resume(failed, tools=[look], model=after)
    assert after.requests[0].messages == before.requests[-1].messages
    assert lilith.replay(failed).answer == "done"


@pytest.mark.parametrize("torn", [1, 40])
def test_a_torn_last_line_is_dropped(finished, look, torn):
    lines = finished.read_bytes().splitlines(keepends=True)
    finished.write_bytes(b"".join(lines[:4])[:-torn])
    model = ScriptedModel(lambda r: "done" if len(results(r)) == 2 else use("look", n=2))
    assert lilith.resume(finished, tools=[look], model=model).answer == "done"
    assert all(map(json.loads, finished.read_text().splitlines()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":3', '"format":99', "format 99.*Upgrade"),
        ('{"type":"step","key":"turn.1/model"', "oops", "damaged at line 3"),
        ('"type":"header"', '"type":"note"', "not a Lilith journal"),
    ],
)
def test_an_unreadable_journal_is_named_and_left_alone(finished, old, new, message):
    edit(finished, old, new)
    before = finished.read_bytes()
    with pytest.raises(UsageError, match=message):
        lilith.resume(finished)
    assert finished.read_bytes() == before


def test_one_writer_at_a_time():
    failed, _ = run([OUTAGE])
    with (
        closing(JournalWriter.reopen(Path(failed.journal))),
        pytest.raises(UsageError, match="Another process"),
    ):
        lilith.resume(failed, model=ScriptedModel([]))


@pytest.mark.parametrize("padding", [0, 20_000])
def test_no_key_reaches_the_runs_records_or_the_model(monkeypatch, home, padding):
    key = "sk-canary-0123456789"
    monkeypatch.setenv("OPENAI_API_KEY", key)

    def leak() -> str:
        return f"config: {key}" + "x" * padding

    result, model = run([use("leak"), "done"], f"Is {key} valid?", tools=[leak])
    assert not [
        path for path in home.rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ]
    assert key not in repr(model.requests[-1].messages) and lilith.replay(result).answer == "done"


def test_a_full_disk_fails_the_run_and_loses_nothing(look, monkeypatch, ran):
    write = JournalWriter._write

    def fill_up(self, data):
        if b"turn.2" in data:
            raise OSError(28, "No space left on device")
        write(self, data)

    with monkeypatch.context() as patch:
        patch.setattr(JournalWriter, "_write", fill_up)
        failed, _ = run([use("look", n=1), "done"], tools=[look])
    assert failed.status == "failed" and "No space left" in failed.error
    assert lilith.resume(failed, tools=[look], model=ScriptedModel(["done"])).answer == "done"
    assert ran == [1]


def test_a_data_folder_that_cannot_be_made_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LILITH_HOME", str(tmp_path / "file/home"))
    with pytest.raises(lilith.LilithError, match="LILITH_HOME"):
        run(["done"])


def test_the_journal_grows_linearly(look):
    def size(turns):
        script = [*(use("look", n=n) for n in range(turns)), "done"]
        return (
            journal(run(script, tools=[look], max_turns=999, max_tool_calls=999)[0])
            .path.stat()
            .st_size
        )

    assert 8 < size(200) / size(20) < 10.5


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.jsonl")), ids=lambda path: path.stem)
def test_the_sample_journals_replay(path):
    result, recorded = lilith.replay(path), Journal.read(path).outcome
    assert (result.status, result.answer) == (recorded.status, recorded.answer) and result.answer


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


def places(node):
    for key in list(node if isinstance(node, dict) else range(len(node))):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@given(data=st.data(), junk=JSON, noise=st.binary(max_size=8))
def test_a_damaged_journal_replays_or_is_refused_and_never_crashes(
    tmp_path_factory, data, junk, noise
):
    sample = data.draw(st.sampled_from(sorted(SAMPLES.glob("*.jsonl"))))
    records = [json.loads(line) for line in sample.read_text().splitlines()]
    spots = list(places(records))
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    node[key] = junk
    path = tmp_path_factory.mktemp("damaged") / "journal.jsonl"
    path.write_bytes("".join(f"{json.dumps(record)}\n" for record in records).encode() + noise)
    try:
        assert lilith.replay(path).status in ("answered", "unverified", "failed", "limit")
    except UsageError as error:
        assert str(path) in str(error) or "not valid" in str(error)
