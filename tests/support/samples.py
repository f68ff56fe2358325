"""The scripted runs in fixtures/runs. `python -m tests.support.samples KIND FOLDER` records one.

Where a tool's words are meant to change, record its sample anew in another folder, and name that
in VERIFIED. The old one stays, and must still replay.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

import lilith
from tests.support import pdfs
from tests.support.scripts import use
from tests.support.site import Site

FOLDER = Path(__file__).parents[2] / "fixtures/runs"
VERIFIED = {
    "files": FOLDER / "format-2-files",
    "guards": FOLDER / "format-2-guards",
    "approval": FOLDER / "format-2-approval",
    "figures": FOLDER / "format-3-figures",
}
FILES = {
    "notes.txt": "The north kiln cracked in the frost.\nThe wheel was oiled in spring.\n",
    "firings.csv": "kiln,pots\nnorth,120\nsouth,95\n",
    "glaze.pdf": pdfs.pdf(pdfs.text(72, 700, "Celadon needs a reducing fire.")),
}


@lilith.tool(read_only=True)
def thermometer(kiln: str) -> int:
    """A kiln's temperature."""
    raise OSError("no signal")


@lilith.tool(confirm=True)
def order(part: str) -> str:
    """Order a box of a part."""
    return f"Ordered {part}."


def agent(script=(), builtin_tools=(), **options):
    model = lilith.ScriptedModel(script)
    tools = [thermometer, order]
    return lilith.Agent(model=model, tools=tools, builtin_tools=builtin_tools, **options)


def files():
    """Every built-in tool that needs no service."""
    total = "rows = open('firings.csv').read().split()[1:]\n"
    total += "print(sum(int(row.split(',')[1]) for row in rows), 'frost' in tools.grep('kiln'))"
    records = [{"kiln": "north", "pots": 120}, {"kiln": "south", "pots": 95}]
    edit = {"command": "str_replace", "path": "total.txt", "old_str": "200", "new_str": "215"}
    calls = [
        use("write_todos", todos=["Read the files.", "Add up the pots."]),
        use("ls"),
        use("glob_files", pattern="*.csv"),
        use("grep", pattern="oiled"),
        use("search_files", query="cracked kiln"),
        use("inspect_pdf", path="glaze.pdf"),
        use("mark_todo_done", number=1),
        use("filter_entities", records=records, keep=["pots > 100"]),
        use("run_python", code=total),
        use("write_file", path="total.txt", content="200 pots\n"),
        use("str_replace_editor", **edit),
        use("read_file", path="total.txt"),
    ]
    answer = 'The north kiln cracked [1].\n\n[1] notes.txt "north kiln cracked in the frost"'
    names = [call.name for call in calls]
    return agent([*calls, answer], names).run("How did the firings go?", files=FILES)


def guards():
    """Every built-in guard, in the order in which they are asked."""
    with Site() as site:
        site.pages["/kilns"] = "<h1>Kilns</h1><p>Frost cracks a kiln that is left wet."
        os.environ["LILITH_ALLOW_HOSTS"] = site.host
        url, words = f"{site.url}/kilns", "north kiln cracked frost"
        script = [
            [use("ls"), use("ls")],
            [use("fetch_url", url=url), use("fetch_url", url=f"{url}#top")],
            [use("search_files", query=words), use("search_files", query=f"the {words}")],
            [use("thermometer", kiln=kiln) for kiln in ("north", "south", "east")],
            use("thermometer", kiln="west"),
            [use("grep", pattern="wheel"), use("grep", pattern="spring")],
            "The frost cracked it.",
        ]
        options = {"max_tool_calls": 7, "dedup_threshold": {"search_files": 0.7}}
        searcher = agent(script, ["ls", "fetch_url", "search_files", "grep"], **options)
        return searcher.run("Why did the kiln crack?", files={"notes.txt": FILES["notes.txt"]})


def approval():
    """A message from the user, a rejection, and approvals of a built-in tool and of the user's."""
    write = use("write_file", path="orders.txt", content="bricks\n")
    script = [use("ls"), use("order", part="gold"), [use("order", part="bricks"), write], "Done."]
    buyer = agent(script, ["ls", "write_file"], confirm=["write_file"])

    async def steered():
        async with buyer.stream("Order what the kiln needs.") as run:
            async for event in run:
                if event.kind == "tool_result":
                    run.steer("Keep a list of the orders.")
        return run.result

    return buyer.approve(buyer.reject(asyncio.run(steered()), "Bricks will do."))


def figures():
    """An answer with figures from a table's cells, from a line of working and from code."""
    table = "kiln,pots,bowls\nnorth,120,64\nsouth,95,47\n"
    total = "rows = open('firings.csv').read().split()[1:]\n"
    total += "print(sum(int(row.split(',')[2]) for row in rows), 'bowls')"
    answer = (
        "The north kiln fired 120 pots [1], and the south kiln fired 95 pots [2]. "
        "That makes 215 pots. The kilns also fired 111 bowls.\n\n"
        '[1] firings.csv "north,120,64"\n[2] firings.csv "south,95,47"\n[=] 120 + 95 = 215'
    )
    counter = agent([use("run_python", code=total), answer], ["read_file", "run_python"])
    return counter.run("How much was fired?", files={"firings.csv": table})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LILITH_HOME"] = home
        kinds = {"files": files, "guards": guards, "approval": approval, "figures": figures}
        result = kinds[sys.argv[1]]()
        caches = shutil.ignore_patterns("*.index", "*.shared", ".lilith")
        shutil.copytree(Path(result.journal).parent, sys.argv[2], ignore=caches)
        print(result.status, result.error or "")
