"""docs/experiment.md, followed word for word with a scripted model."""

import csv
import re
import shlex
from pathlib import Path

from tests.support.command import Command
from tests.support.provider import Say, call
from tests.support.site import Site

GUIDE = (Path(__file__).parents[2] / "docs/experiment.md").read_text()
FILES = {"csv": "questions.csv", "python": "mine.py"}
RUN = ("run", "--data", "questions.jsonl", "--limit", 2)


def test_the_guide_gives_the_lines_that_it_shows(provider, gaia, out):
    def reply(seen):
        if "GRADE:" in str(seen.body):
            return Say("GRADE: CORRECT")
        rows = list(csv.DictReader(Path("questions.csv").read_text().splitlines()))
        row = next(row for row in rows if row["question"] in seen.text)
        is_terse = "name alone" in str(seen.body) or row in rows[-2:]
        return Say(f"FINAL ANSWER: {'' if is_terse else 'Mount '}{row['answer']}")

    provider.script, shown, checked = reply, [], 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", GUIDE, re.M | re.S):
        if language in FILES:
            Path(FILES[language]).write_text(block)
        elif language == "text":
            assert shown and all(block.strip() in output for output in shown)
            checked += 1
        else:
            shown = []
            for _, command, *words in map(shlex.split, block.replace("\\\n", "").splitlines()):
                if command == "gaia":
                    shown.append(gaia(*words).stdout)
                else:
                    Command(out.parent).run(command, *words)
    assert checked == 3 and Path("a.csv").exists() and Path("a.html").exists()
    assert len(provider.requests) == 2 * 8 * 3 + 8 + 8


def test_a_comparison_says_how_much_of_the_web_was_shared(provider, gaia, monkeypatch):
    def reader(*paths):
        fetches = [call("fetch_url", url=site.url + path) for path in paths]
        return lambda seen: [*fetches, Say("FINAL ANSWER: 1")][len(seen.results)]

    with Site() as site:
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        site.pages |= dict.fromkeys(("/1", "/2", "/3", "/4"), "<p>A ledger.</p>")
        for name, paths in {"a": ("/1", "/2"), "b": ("/1", "/3", "/4")}.items():
            provider.script = reader(*paths)
            gaia(*RUN, "--out", name, "--web-cache", "web")
        gaia(*RUN, "--out", "c")
    assert "shared 1 of the 4 searches and pages" in gaia("compare", "a", "b").stdout
    assert "is not known" in gaia("compare", "a", "c").stdout


def test_a_folder_that_is_no_web_cache_is_refused_before_any_call(provider, gaia, out):
    assert "not a web cache" in gaia(*RUN, "--out", out, "--web-cache", ".", code=2).stderr
    assert not provider.requests and not out.exists()
