"""Whatever a cell puts on the real channel, the run goes on, and its journal replays."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

import lilith
from tests.sandbox.test_protocol import values
from tests.support.sandbox import needs_landlock
from tests.support.scripts import results, run, use

names = st.sampled_from(["ls", "read_file", "run_python", "a.txt", "", "..", "\0", "x" * 5000])
texts = names | st.text(max_size=9)
lists = st.lists(texts, max_size=3)
messages = st.one_of(
    st.fixed_dictionaries(
        {
            "type": st.just("call"),
            "id": st.integers(),
            "name": texts,
            "args": st.lists(texts | values, max_size=2),
            "kwargs": st.dictionaries(st.just("path") | texts, values, max_size=2),
        }
    ),
    st.fixed_dictionaries(
        {
            "type": st.just("done"),
            "marker": texts,
            "failure": texts,
            "opened": lists,
            "missing": lists,
        }
    ),
    st.just({"type": "ready"}),
    values,
)
lines = messages.map(lambda message: json.dumps(message).encode() + b"\n") | st.binary(max_size=20)


def nested(depth):
    path = b"[" * depth + b"]" * depth
    return [b'{"type":"call","id":9,"name":"ls","args":[],"kwargs":{"path":%s}}\n' % path]


@needs_landlock
@settings(max_examples=10)
@given(st.lists(lines, min_size=1, max_size=3))
@example([b'{"type":"done","marker":"","failure":"","opened":[],"missing":[]}\n'])
@example(nested(120))
@example(nested(197))
def test_noise_on_the_channel_costs_at_most_the_kernel(sent):
    noise = f"out = tools._host._outgoing; out.write({b''.join(sent)!r}); out.flush()"
    cells = [use("run_python", code=code, timeout=10) for code in (noise, "tools.ls()")]
    tools = ["run_python", "read_file", "ls"]
    result, model = run([*cells, "Done."], builtin_tools=tools, files={"a.txt": "a"})
    first, second = results(model.requests[-1])
    assert result.answer == lilith.replay(result).answer == "Done."
    assert "Error:" not in first or "the cell failed" in first
    assert "a.txt" in second
