"""Invented questions and a model for them: entry #n# has the answer n × 7919."""

import asyncio
import json
import re

import lilith
from lilith import Message, Reply, Text, Usage


def questions(count, **more):
    return [
        {"task_id": f"t{n}", "Question": f"What has entry #{n}#?", "Level": n % 3 + 1}
        | {"Final answer": str(n * 7919), **more}
        for n in range(1, count + 1)
    ]


def write_questions(folder, rows):
    (file := folder / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return file


def entry(text):
    return int(re.search(r"#(\d+)#", text)[1])


def right(n, request=None):
    return f"FINAL ANSWER: {n * 7919}"


def results(request):
    return [result.text for message in request.messages for result in message.results]


class Solver(lilith.Model):
    """`script` takes the entry's number and the request. Each reply costs `price`."""

    def __init__(self, script=right, name="scripted", price=0.01):
        self.script, self.name, self.price = script, name, price
        self.asked, self.requests = [], []

    async def complete(self, request):
        await asyncio.sleep(0.001)
        self.asked.append(n := entry(request.messages[0].text))
        self.requests.append(request)
        line = self.script(n, request)
        if asyncio.iscoroutine(line):
            line = await line
        if isinstance(line, Exception):
            raise line
        line = Text(line) if isinstance(line, str) else line
        message = Message("assistant", line if isinstance(line, tuple) else (line,))
        return Reply(
            message, Usage(input_tokens=100, cached_tokens=40, output_tokens=20), self.price
        )


def note_first(then=right):
    """A script that makes one tool call before it goes on as `then`."""

    def script(n, request):
        if results(request):
            return then(n, request)
        return lilith.ToolCall("write_file", {"path": "note.txt", "content": "seen"}, "call_1")

    return script
