"""Scripted runs of every kind, for what reads journals."""

import asyncio
import io

import pytest
from PIL import Image as Picture

import lilith
from lilith import Message, Reply, Text, Usage
from lilith.batches.score import score_batch
from lilith.core.journal import Journal
from tests.support import scripts
from tests.support.scripts import use
from tests.support.site import Site

MARKUP = '</script></pre>"><img id=planted src=x><script>document.title="planted"</script>'
NOTES = "Opened in May. The kiln reached 1,260 degrees on the third day. It cooled for a week."


def billed(*parts, cost=0.01):
    parts = tuple(Text(part) if isinstance(part, str) else part for part in parts)
    return Reply(
        Message("assistant", parts),
        Usage(input_tokens=1000, cached_tokens=750, output_tokens=50),
        cost,
    )


def png(size=(60, 40)):
    data = io.BytesIO()
    Picture.new("RGB", size, "teal").save(data, "PNG")
    return data.getvalue()


@lilith.tool(read_only=True)
async def look_up(word: str) -> str:
    """Look a word up."""
    await asyncio.sleep(0.05)
    return f"about {word}"


def run(script, question="How hot was the kiln?", **arguments):
    result, _ = scripts.run(script, question, tools=[look_up], builtin_tools=None, **arguments)
    return scripts.journal(result)


def cut_after(journal, key):
    """As if the process had been killed just after that step."""
    lines = journal.path.read_bytes().splitlines(keepends=True)
    kept = lines[: journal.records.index(journal.steps[key]) + 1]
    journal.path.write_bytes(b"".join(kept) + b'{"type":"st')
    return Journal.read(journal.path)


def research():
    """Reads that run together, an image, and one true and one false quote."""
    reads = [use("look_up", word="kiln"), use("look_up", word="glaze")]
    files = [use("read_file", path="notes.txt"), use("read_file", path="kiln.png")]
    answer = '**1,260** degrees\n[1] notes.txt "reached 1,260 degrees"\n[2] notes.txt "it melted"'
    script = [billed(*reads), files, billed(answer), answer]
    return run(script, files={"notes.txt": NOTES, "kiln.png": png()})


def team():
    def script(request):
        asked, fresh = request.messages[0].text, not any(m.calls for m in request.messages)
        if "Which glaze?" in asked:
            return use("look_up", word="glaze") if fresh else "Celadon."
        if "Which clay?" in asked:
            return billed("Stoneware.", cost=0.25)
        return use("delegate", questions=["Which glaze?", "Which clay?"]) if fresh else "Both."

    return run(script, mode="team")


def from_code():
    return run([use("run_python", code="print(tools.look_up(word='ash'))"), "Ash."])


def batch(folder):
    """Five tasks, one of each fate."""
    site, leak = Site(), "/gaia-benchmark/answers"
    site.pages[leak] = "<p>The answer is 4."
    replies = {
        "right": [billed("FINAL ANSWER: 4", cost=0.5)],
        "leaked": [use("fetch_url", url=site.url + leak), billed("FINAL ANSWER: 4", cost=2)],
        "wrong": [billed(f"FINAL ANSWER: {MARKUP}", cost=9)] * 2,
        "dear": [billed("FINAL ANSWER: 5", cost=10)],
        "refused": [lilith.ModelError("Blocked by a filter.")],
    }

    def script(request):
        name = next(name for name in replies if f"The {name} one" in request.messages[0].text)
        return replies[name][sum(message.role == "assistant" for message in request.messages)]

    rows = [
        {"task_id": name, "Question": f"The {name} one", "Level": 1 + n // 2, "Final answer": "4"}
        for n, name in enumerate(replies)
    ]
    rows[2] |= {"Question": f"The wrong one {MARKUP}", "task_id": f"wrong {MARKUP[:16]}"}
    with site, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LILITH_ALLOW_HOSTS", site.host)
        lilith.gaia.run(rows, model=lilith.ScriptedModel(script), out=folder)
    return score_batch(folder).to_dict()
