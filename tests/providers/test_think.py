"""Reasoning that is left in a reply's text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.core.messages import Text, Thinking
from lilith.providers.reply_reader import ReasoningFilter, split_reasoning
from tests.support.provider import Say
from tests.support.requests import asking


async def test_leaked_reasoning_is_neither_shown_nor_answered(provider, model):
    provider.play(Say("\n<think>\nIt is wet.\n</think>\n\nYes."))
    shown = []
    reply = await model("lmstudio:qwen3").complete(asking(on_text=shown.append))
    assert ("".join(shown), reply.message.parts) == ("Yes.", (Thinking("It is wet."), Text("Yes.")))


@pytest.mark.parametrize(
    "content",
    [
        "<thought>Wet?</thought>Yes.",
        "<Thinking>\nWet?\n</THINKING>\nYes.",
        "[THINK]Wet?[/THINK]Yes.",
        "<|channel>thought\nWet?<channel|>Yes.",
        "<think></think>\n<think>Wet?</think> Yes.",
        "Wet?\n</think>\n\nYes.",
        "Wet?</think>Yes.",
        "Wet? </reasoning> Yes.",
        "Yes.\n<think>Wet?</think>",
        "Yes. <think>Wet?</think>",
        "<reason>Wet?</reason>Yes.",
        "<think>Wet?</thinking>Yes.",
        "<think>Wet?</think>\n</think>Yes.",
        "<think></think>Wet?</think>Yes.",
        "<|START_THINKING|>Wet?<|END_THINKING|><|START_RESPONSE|>Yes.<|END_RESPONSE|>",
    ],
)
def test_reasoning_is_split_from_the_answer(content):
    assert [part.strip() for part in split_reasoning(content)] == ["Wet?", "Yes."]


def test_reasoning_that_is_never_closed_is_no_answer():
    assert split_reasoning("<think>never closed") == ("never closed", "")


@pytest.mark.parametrize(
    "content",
    [
        "Use <think> and </think>\nas tags.",
        "End it with </think>.",
        "Cut at </think> and keep the rest.",
        "Cut at `</think>`\nThen go on.",
        "It writes:\n```\n<think>Hm.</think>\nYes.\n```",
        "<",
        "<think> is the first tag, and </think> the last.",
        "FINAL ANSWER: </think>",
        "Use **</think>** to end it.",
        "Tags:\n- </think>\n- </thought>",
    ],
)
def test_an_answer_that_speaks_of_tags_stays_whole(content):
    assert split_reasoning(content) == ("", content)


@given(
    st.sampled_from(
        ["<think>a < b</think> Yes <think>", " <b>Yes</b>", "<think>open", "[THINK]a[/THINK][1]"]
    ),
    st.data(),
)
def test_the_stream_shows_the_answer_wherever_it_is_cut(content, data):
    cuts = [0, *sorted(data.draw(st.sets(st.integers(0, len(content))))), None]
    veil = ReasoningFilter()
    shown = "".join(veil.show(content[start : cuts[n + 1]]) for n, start in enumerate(cuts[:-1]))
    assert shown == split_reasoning(content)[1].lstrip()
