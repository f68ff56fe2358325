"""Whatever the kernel sends gives messages or a ProtocolError."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.sandbox.channel import KernelCall, KernelMessage, MessageParser, ProtocolError
from lilith.sandbox.guest.limits import MAX_MESSAGE_BYTES

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
calls = st.builds(
    KernelCall,
    type=st.just("call"),
    id=st.integers(0, 999),
    name=st.text(max_size=9),
    args=st.lists(values, max_size=2),
    kwargs=st.dictionaries(st.text(), values, max_size=2),
)


def line(call):
    return json.dumps(call.model_dump(), ensure_ascii=False).encode() + b"\n"


@given(st.lists(calls, max_size=3), st.integers(1, 50))
def test_messages_arrive_however_they_are_cut(sent, size):
    data, parser = b"".join(map(line, sent)), MessageParser()
    assert [
        m for at in range(0, len(data), size) for m in parser.feed(data[at : at + size])
    ] == sent


@given(calls, st.integers(0, 80), st.integers(0, 9), st.binary(max_size=9))
def test_damage_gives_a_message_or_a_protocol_error(call, at, cut, noise):
    data = line(call)
    with suppress(ProtocolError):
        assert all(
            isinstance(m, KernelMessage)
            for m in MessageParser().feed(data[:at] + noise + data[at + cut :])
        )


@pytest.mark.parametrize(
    "argument", [b"[" * 100_000, b"9" * 100_000, b'"\\ud800"', b'"\xff"', b"NaN", b"1e999"], ids=len
)
def test_what_no_journal_could_hold_is_refused(argument):
    with pytest.raises(ProtocolError):
        MessageParser().feed(
            b'{"type":"call","id":1,"name":"ls","kwargs":{},"args":[%s]}\n' % argument
        )


def test_a_long_line_is_refused_before_it_ends():
    parser = MessageParser()
    assert parser.feed(b" " * MAX_MESSAGE_BYTES) == []
    with pytest.raises(ProtocolError, match="over 4 MB"):
        parser.feed(b" ")
