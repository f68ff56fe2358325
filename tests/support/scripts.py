"""Running the real loop on a scripted model."""

from pathlib import Path

import lilith
from lilith import Message, Reply, ScriptedModel, Text, ToolCall, Usage
from lilith.core.journal import Journal
from lilith.core.messages import undelimit


def use(tool, /, **arguments):
    return ToolCall(tool, arguments)


def run(script, question="Go on.", **options):
    """The result, and the model with the requests that it got. No built-in tool unless named."""
    model = script if isinstance(script, lilith.Model) else ScriptedModel(script)
    return lilith.ask(question, model=model, **{"builtin_tools": [], **options}), model


def priced(*parts, cost_usd=0.01, tokens=100, truncated=False):
    parts = tuple(Text(part) if isinstance(part, str) else part for part in parts)
    return Reply(
        Message("assistant", parts),
        Usage(input_tokens=tokens, cached_tokens=0, output_tokens=10),
        cost_usd,
        truncated,
    )


def results(request):
    return [undelimit(result.text) for message in request.messages for result in message.results]


def told(request):
    """All that the user and Lilith said."""
    return "\n".join(message.text for message in request.messages if message.role == "user")


def last_told(request):
    return [m.text for m in request.messages if m.role == "user" and m.text][-1]


def journal(result):
    return Journal.read(Path(result.journal))
