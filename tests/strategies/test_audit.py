import io
import shutil
import zipfile

import pytest

import lilith
from lilith import ModelError, ScriptedModel
from lilith.strategies.audit_check import JUDGE
from tests.support.scripts import journal, last_told, run, told, use

NOTES = {"notes.txt": "The pottery ran eleven kilns until 1904 and employed 240 people."}
READ = use("read_file", path="notes.txt")
SOURCE = '\n\n[1] notes.txt "ran eleven kilns"'
SOUND, UNSOUND = f"It employed 240 people [1].{SOURCE}", f"It employed 310 people [1].{SOURCE}"
TOOLS = ("read_file", "write_file", "run_python")


def ask(*script, files=NOTES, **options):
    return run(script, files=files, builtin_tools=TOOLS, **options)


def test_a_failure_goes_back_with_what_stands_nearest_and_can_be_mended():
    result, model = ask(READ, UNSOUND, SOUND)
    assert '"310"' in last_told(model.requests[2]) and "is 240" in last_told(model.requests[2])
    assert result.status == "answered"
    assert [(f.text, f.verdict, f.citation) for f in result.audit] == [("240", "ok", 1)]


def test_quotes_and_figures_share_one_retry_and_replay_with_no_files():
    result, model = ask(READ, 'So [1].\n\n[1] notes.txt "ran twelve kilns"', UNSOUND)
    assert (result.status, len(model.requests)) == ("unverified", 3)
    for folder in (path for path in journal(result).path.parent.iterdir() if path.is_dir()):
        shutil.rmtree(folder)
    assert lilith.replay(result).audit == result.audit


def test_a_run_of_format_1_resumes_under_its_own_rules():
    failed, _ = ask(READ, ModelError("Down.", "outage"))
    path = journal(failed).path
    path.write_text(path.read_text().replace('"format":3', '"format":1', 1))
    assert lilith.resume(failed, model=ScriptedModel([UNSOUND])).status == "answered"


def test_a_short_answer_is_not_sent_back_for_its_prose():
    reply = 'It had 310 [1][2].\n\n[1] notes.txt "the"\nFINAL ANSWER: 11'
    result, _ = run(
        lambda request: reply if request.messages[-1].results else READ,
        files=NOTES,
        builtin_tools=TOOLS,
        votes=2,
    )
    assert (result.status, result.answer) == ("answered", "11")
    assert [f.text for f in result.audit if f.verdict == "failed"] == ["310", "[2]"]


def test_an_agent_with_its_own_prompt_and_no_sources_is_not_sent_back():
    reply = 'See https://help.example/a [1], which says "turn it off and on".'
    result, model = run([reply], system_prompt="You are a help desk.")
    assert (result.status, len(model.requests)) == ("answered", 1)
    assert {finding.verdict for finding in result.audit} == {"untraced"}


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([use("run_python", code="print(240 / 11)")], "answered"),
        ([use("run_python", code="print(21.8)")], "unverified"),
        (
            [
                use("write_file", path="n.txt", content="about 21.8"),
                use("run_python", code="print(open('n.txt').read())"),
            ],
            "unverified",
        ),
    ],
)
def test_only_what_code_worked_out_counts(steps, status):
    reply = f"It had about 21.8 people to a kiln [1].{SOURCE}"
    assert ask(READ, *steps, reply, reply)[0].status == status


def test_a_member_of_an_archive_that_only_code_opened_can_be_quoted():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("dir/notes.txt", NOTES["notes.txt"])
    code = use("run_python", code="import zipfile; zipfile.ZipFile('a.zip').read('dir/notes.txt')")
    reply = SOUND.replace("notes.txt", "a.zip/dir/notes.txt")
    assert ask(code, reply, files={"a.zip": packed.getvalue()})[0].status == "answered"


def test_a_quote_from_before_a_compaction_verifies():
    full = ModelError("Too long.", "overflow")
    result, _ = ask(READ, use("write_file", path="a", content="b" * 900), full, "Notes.", SOUND)
    assert result.status == "answered" and result.citations[0].verified


@pytest.mark.parametrize(
    ("verdict", "status"),
    [
        ("1: SUPPORTED", "answered"),
        ("**Claim 1:** Supported, as it says so.", "answered"),
        ("2: UNSUPPORTED\n1: SUPPORTED", "answered"),
        ("1: UNSUPPORTED, it says otherwise", "unverified"),
        ("1: not supported", "unverified"),
        ("1: SUPPORTED\n1: UNSUPPORTED", "unverified"),
        ("1: supported only in part", "unverified"),
        ("2: SUPPORTED", "unverified"),
        (ModelError("Blocked."), "unverified"),
    ],
)
def test_strict_needs_a_verdict_on_each_claim(verdict, status):
    def script(request):
        if request.system == JUDGE:
            return verdict
        return SOUND if any(message.results for message in request.messages) else READ

    result, model = run(script, files=NOTES, builtin_tools=TOOLS, strict=True)
    assert result.status == lilith.replay(result).status == status
    assert "until 1904" in told(model.requests[-1]) and result.audit[-1].kind == "claim"


def test_strict_fails_an_untraced_figure_before_it_pays_a_judge():
    reply = f"It ran kilns [1]. It made 52,000 pots.{SOURCE}"
    assert ask(READ, reply)[0].status == "answered"
    result, model = ask(READ, reply, reply, strict=True)
    assert (result.status, len(model.requests)) == ("unverified", 3)
