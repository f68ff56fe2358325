import pytest

import lilith
from lilith import ToolError, ToolOutput
from tests.support.scripts import results, run, told, use
from tests.support.site import Site

PIN = "pin-xyzzy"


def hide(call, text):
    return text.replace(PIN, "[pin]")


def holders(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if PIN[:7].encode() in path.read_bytes()]


def sent(model):
    return "\n".join([told(model.requests[-1]), *results(model.requests[-1])])


@pytest.mark.parametrize(
    "given",
    [
        f"{'a' * 30_000} {PIN} {'b' * 30_000}",
        {"user": {"pin": PIN}},
        ToolOutput("One ticket.", sources={"T-1": f"It is {PIN}."}),
        ToolOutput("One ticket.", sources={f"ticket of {PIN}": "It cracked."}),
        ToolError(f"{PIN} is locked."),
        KeyError(PIN),
        ValueError("a" * 980 + PIN),
    ],
    ids=["long", "json", "source", "name", "error", "exception", "cut exception"],
)
def test_what_is_removed_reaches_neither_the_model_nor_the_disk(home, given):
    def look():
        if isinstance(given, Exception):
            raise given
        return given

    result, model = run([use("look"), "Done."], tools=[look], filters=[hide])
    assert result.answer == "Done." and PIN[:7] not in sent(model) and not holders(home)


def test_code_gets_the_filtered_text(home):
    @lilith.tool(read_only=True)
    def look():
        return PIN

    script = [use("run_python", code="print(tools.look().upper())"), "Done."]
    _, model = run(script, tools=[look], filters=[hide], builtin_tools=["run_python"])
    assert results(model.requests[1]) == ["[PIN]"] and not holders(home)


def test_an_attachment_is_filtered_and_stored_once(home):
    script = [use("read_file", path="a.csv"), use("grep", pattern="shop"), "Done."]
    files = {"a.csv": f"owner,pin\nshop,{PIN}\n"}
    _, model = run(script, files=files, filters=[hide], builtin_tools=None)
    assert "[pin]" in told(model.requests[0]) and PIN not in sent(model)
    assert holders(home) == ["a.csv"]


def test_a_pages_tables_are_not_saved_unfiltered(home, monkeypatch):
    rows = "".join(f"<tr><td>shop {n}<td>{PIN}" for n in range(2_000))
    with Site() as site:
        site.pages["/pins"] = f"<h1>Pins</h1><table><tr><th>owner<th>pin{rows}</table>"
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        script = [use("fetch_url", url=f"{site.url}/pins"), "Done."]
        _, model = run(script, filters=[hide], builtin_tools=["fetch_url"])
    assert "[pin]" in sent(model) and not holders(home)


def test_filters_run_in_order_and_may_be_async():
    async def shout(call, text):
        return f"{call.name}: {text.upper()}"

    def look():
        return PIN

    _, model = run([use("look"), "Done."], tools=[look], filters=[hide, shout])
    assert results(model.requests[1]) == ["look: [PIN]"]


@pytest.mark.parametrize("broken", [lambda call, text: int(text), lambda call, text: None])
def test_a_broken_filter_withholds_the_result(home, broken):
    def look():
        return PIN

    result, model = run([use("look"), "Done."], tools=[look], filters=[broken])
    assert "withheld" in sent(model) and result.warnings and not holders(home)


def test_a_resume_must_be_given_the_filters_again():
    failed, _ = run([lilith.ModelError("It is down.", "account")], filters=[hide])
    with pytest.raises(lilith.UsageError, match="filters="):
        lilith.resume(failed, model=lilith.ScriptedModel(["Done."]))
