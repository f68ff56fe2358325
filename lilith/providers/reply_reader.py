"""Reading a model's reply as its events arrive, including what a server leaves in its text.

Some servers pass on tool calls and reasoning as plain text. Each family of models has markers of
its own for a call, but between them stands JSON, loose XML or Python.
"""

import ast
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pydantic_core import from_json

from lilith.core.errors import ModelError
from lilith.core.messages import Part, Text, Thinking, ToolCall
from lilith.core.model import Request, ToolSpec, WebPage
from lilith.core.usage import Usage
from lilith.providers.retry import CALL_AGAIN, BrokenReplyError, UnusableReplyError

Json = dict[str, Any]
DONE: Json = {}  # the event for the [DONE] that ends a stream of Chat Completions


class ServedModelEvent(dict[str, Any]):
    """The event for Azure's header that names the `model` behind a deployment."""


class ReplyReader(ABC):
    """Collects one attempt's reply. A subclass knows one protocol's events."""

    sorts_text = False  # whether `finish` itself takes reasoning and calls out of the text

    def __init__(self, request: Request) -> None:
        self.request = request
        self.stop: str | None = None  # the provider's reason for ending the reply
        self.truncated = False
        self.usage: Usage | None = None
        self.reported_usd: float | None = None
        self.answered_by = ""
        self.served_by = ""  # on Azure, where `answered_by` only repeats the deployment's name
        self.begun = False  # the provider has taken the request on
        self.chars = 0  # of what the model wrote, for an estimate where no usage comes
        self.searches = 0  # of the web, by the provider, each with a fee
        self.pages: dict[str, WebPage] = {}  # what they found, by address
        self._ids: set[str] = set()

    @abstractmethod
    def feed(self, event: Json) -> str:
        """Take in one event, and return the answer text that it adds."""

    @abstractmethod
    def finish(self) -> tuple[list[Part], Any]:
        """Return the reply's parts, and the reply as the provider wants it back.

        Raise a ModelError if it was blocked or is unusable.
        """

    def take(self, event: Json) -> str:
        """Pass an event to `feed`, and return the text that it adds. Raise if it is malformed."""
        if isinstance(event, ServedModelEvent):
            self.served_by = event["model"]
            return ""
        with _protocol_errors():
            text = self.feed(event)
        self.begun = self.begun or event is not DONE
        return text

    def conclude(self) -> tuple[list[Part], Any]:
        """Return what `finish` does, without empty parts. Raise if the stream ended early."""
        if not self.stop:  # the SDKs take a stream that closes early for a whole one
            raise BrokenReplyError("the reply ended before it was complete")
        with _protocol_errors():
            parts, native = self.finish()
        if not self.sorts_text:
            parts, native = self._sorted(parts, native)
        return [p for p in parts if not isinstance(p, Text | Thinking) or p.text], native

    def _sorted(self, parts: list[Part], native: Any) -> tuple[list[Part], Any]:
        """Move reasoning and written calls out of the reply's text, into parts of their own.

        Local servers speak every protocol, and leave them in the text of each.
        """
        said = "".join(part.text for part in parts if isinstance(part, Text))
        leaked, text = split_reasoning(said)
        has_calls = any(isinstance(part, ToolCall) for part in parts)
        written: list[ToolCall] = []
        if not has_calls:
            text, written = self.calls_in(text)
        if text == said:
            return parts, native
        others = [part for part in parts if not isinstance(part, Text)]
        # The provider's own form of the reply lacks a written call, which its result must follow.
        return [Thinking(leaked), Text(text), *others, *written], None if written else native

    def calls_in(self, text: str) -> tuple[str, list[ToolCall]]:
        """Return the words before any calls that the model wrote as text, and those calls."""
        if self.truncated:
            return text, []
        try:
            text, written = split_written_calls(text, self.request.tools)
        except UnreadableCallError:
            raise unusable_reply("it wrote a tool call that cannot be read", CALL_AGAIN) from None
        return text, [self.call(name, json.dumps(given, default=str)) for name, given in written]

    def call(self, name: str, arguments: object, sent_id: str | None = None) -> ToolCall:
        """Build a ToolCall from what the model sent, marking arguments that are no JSON object.

        Small models omit and repeat ids, and encode their arguments twice. Both are mended.
        """
        if not sent_id or sent_id in self._ids:
            sent_id = call_id(len(self.request.messages), len(self._ids))
        self._ids.add(sent_id)
        value = json_or_text(arguments) if isinstance(arguments, str) else arguments
        if isinstance(value, str):
            value = json_or_text(value)
        if value is None or isinstance(value, dict):
            return ToolCall(name, value or {}, sent_id)
        return ToolCall(name, {}, sent_id, malformed=str(arguments))

    def found(self, url: str, title: str | None, excerpt: str = "", summary: str = "") -> None:
        """Note a page of a web search, or more about one."""
        page = self.pages.get(url) or WebPage(url)
        self.pages[url] = WebPage(
            url,
            page.title or title or "",
            _joined(page.excerpt, excerpt),
            _joined(page.summary, summary),
        )


def call_id(place: int, number: int) -> str:
    """Return an id of nine letters and digits, the one form that every provider takes."""
    return f"c{place:05}{number:03}"


def _joined(known: str, more: str) -> str:
    return known if more.strip() in known else f"{known}\n{more.strip()}".strip()


def json_or_text(text: str) -> object:
    """Parse JSON that a journal can hold and a provider will take back, or return the text."""
    try:
        value = from_json(text.strip() or "{}")  # refuses deep nesting, and half a surrogate pair
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError):
        return text
    return value


def blocked_reply(reason: str) -> ModelError:
    """Return the error for a reply that the provider's filters or the model refused."""
    return ModelError(f"declined to reply ({reason}). Reword the question, or try another model.")


def unusable_reply(reason: str, advice: str | None = None) -> ModelError:
    """Return a retryable error for a useless reply. The next attempt is told the `advice`."""
    told = f"gave no usable reply ({reason})."
    return UnusableReplyError(told, advice) if advice else ModelError(told, "outage")


def count(counts: Json | None, name: str) -> int:
    """Return a token count, or zero if it or its whole group is missing or null."""
    return int((counts or {}).get(name) or 0)


@contextmanager
def _protocol_errors() -> Iterator[None]:
    """Turn the errors that an event of the wrong shape causes into a BrokenReplyError."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise BrokenReplyError(f"the reply does not follow the protocol: {error!r}") from error


# Tool calls that a model wrote into its text.

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)

_MARKER = re.compile(
    r"<[|｜]?(?:\w{1,12}[:｜])?(?:(?:tool|function)[_▁-]?(?:call|use|code)|python_(?:tag|start)"
    r"|start_function_call)[\w▁]*[|｜]?>|<tools>(?=\s*[{\[])|\[TOOL_(?:CALLS?|REQUEST)\]"
    r"|(?:<\|start\|>assistant)?<\|channel\|>commentary to="
    r"|(?=<function=|<(?:invoke|function|tool_call) name=)",
    re.IGNORECASE,
)
_FENCE = re.compile(r"^ *(```|~~~)\w* *|(```|~~~) *$", re.MULTILINE)
# What stands around a call that has no marker: any tag, or a label such as ReAct's.
_WRAPPING = (
    r"<[^<>\n]{1,60}>|(?i:action(?: input)?|(?:tool|function)(?: call)?|arg(?:ument)?s)✿?:"
    r"|(?:```|~~~)\w*|✿|functools|functions\.|print\(|default_api\."
)
_XML_CALL = re.compile(
    r'(?:function=|(?:invoke|function|tool_call) name=")([\w.-]+)"?>'
    r"|>\s*([\w.-]+)\s*(?=<arg_key>)"
)
_XML_ARGUMENT = re.compile(
    r'(?:parameter(?:=| name=")|<arg_key>)([\w.-]+)(?:</arg_key>\s*<arg_value|[^<>]{0,40})>'
    r"\n?(.*?)\n?(?=</?[\w｜]{0,12}(?:parameter|arg_value|function|invoke)\b|\Z)",
    re.DOTALL,
)
_ARGUMENT_KEYS = (
    "arguments",
    "parameters",
    "args",
    "params",
    "input",
    "action_input",
    "tool_input",
)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action")
# The words around a call tell a model that means to act from one that gives an example.
_INTENT_WORDS = (
    r"(?i:\b(I['’]ll|(I|we) (will|need to|should|must)|going to|let me|let['’]s|please wait)\b"
    r"(?! know| explain| illustrate)|\bthought:)"
)
_EXAMPLE_WORDS = (
    r"(?i)\b(example|e\.g|like this|looks? like|such as|show you|(you|it) would|final answer"
    r"|(format|form|syntax) is|written|writes)\b"
)
_INTRODUCING_WORDS = r"(?i)\b(here|below|following|this|JSON|object|arguments|format|shape)\b"

_REASONING_TAGS = ("think", "thinking", "thought", "thoughts", "reason", "reasoning", "reflection")
_RARER_REASONING_TAGS = (
    "scratchpad",
    "thought_process",
    "inner_monologue",
    "seed:think",
    "mm:think",
)
TAGS = {f"<{name}>": f"</{name}>" for name in _REASONING_TAGS + _RARER_REASONING_TAGS} | {
    "<|think|>": "<|/think|>",
    "<|thinking|>": "<|/thinking|>",
    "[thinking]": "[/thinking]",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}

_OPENING = re.compile("|".join(map(re.escape, TAGS)), re.IGNORECASE | re.ASCII)
_CLOSING = re.compile("|".join(map(re.escape, TAGS.values())), re.IGNORECASE | re.ASCII)
# The tokens that some models put around the answer that follows their reasoning.
_ANSWER_MARKS = r"(?i)<\|((begin|end)_of_solution|(start|end)_response|return)\|>"
MAX_BLOCKS = 20


def _outside_code(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yield the pattern's matches that lie in no fenced block and no code span."""
    start = 0
    for code in _CODE.finditer(text):
        yield from pattern.finditer(text, start, code.start())
        start = code.end()
    yield from pattern.finditer(text, start)


WrittenCall = tuple[str, Any]  # a tool's name, and the arguments
ToolsByName = Mapping[str, ToolSpec]


class UnreadableCallError(Exception):
    """The text is meant as a call, but cannot be read as one."""


def split_written_calls(text: str, specs: Sequence[ToolSpec]) -> tuple[str, list[WrittenCall]]:
    """Return the words before any calls written in a text, and those calls.

    An answer that only shows a call as an example stays whole.
    Raise UnreadableCallError if a call is meant but cannot be read.
    """
    tools = {spec.name: spec for spec in specs}
    if not tools:
        return text, []
    if not _MARKER.search(text) and not any(name in text for name in tools):
        return text, []
    marker = next(_outside_code(_MARKER, text), None)
    names = "|".join(map(re.escape, tools))
    start = marker or _unmarked_start(text, names)
    if not start:
        return text, []
    lead, rest = text[: start.start()].strip(), text[start.start() :].strip()
    if rest.startswith(("```", "~~~")):
        rest = _FENCE.sub("", rest).strip()
    last_line = lead.rpartition("\n")[2]
    if re.search(_EXAMPLE_WORDS, last_line) or last_line.endswith(">"):  # as in a quotation
        return text, []
    announced = not lead or bool(re.search(_INTENT_WORDS, last_line))
    # An example mostly follows a colon, in any language, and a call a finished sentence.
    introduces = re.search(_EXAMPLE_WORDS, lead) or re.search(_INTRODUCING_WORDS, last_line)
    follows_a_sentence = lead.endswith((".", "!", "。")) and not introduces
    calls: list[WrittenCall] = []
    if opening := _MARKER.match(rest):
        is_call = re.match(rf"\s*([{{\[<`]|functions?\W|call:|{names}|$)", rest[opening.end() :])
        ends_the_reply = marker and rest.endswith((">", "}", "]")) and re.search(names, rest)
        meant = announced or follows_a_sentence or ends_the_reply
        in_a_sentence = re.search(r"</[\w:]+>,? +[a-z][^<>{}]*\Z", rest)
        if is_call and meant and not in_a_sentence:
            calls = _marked_calls(rest, tools)
    elif announced or follows_a_sentence:
        calls = _unmarked_calls(rest, tools)
    return (lead, calls) if calls else (text, [])


def _unmarked_start(text: str, names: str) -> re.Match[str] | None:
    """Find where something like a call starts a line or a sentence."""
    wrapping = rf"(?:(?:{_WRAPPING})\s*){{0,4}}"
    an_object = r"""(?:\[\s*)?\{\s*["']"""
    by_name = rf"\[?(?:{names})(?:\(|:?\s*\{{|\s+(?:{_WRAPPING}))|<(?:{names})[ >]"
    call = f"{an_object}|{by_name}|(?i:{_MARKER.pattern})"
    return re.search(rf"^ *{wrapping}(?:{call})|(?<=[.:!] ){an_object}", text, re.MULTILINE)


def _marked_calls(text: str, tools: ToolsByName) -> list[WrittenCall]:
    """Read the calls after a marker, in any syntax. Raise UnreadableCallError if none fits."""
    with suppress(ValueError, RecursionError):
        inner = re.sub(r"^<[^<>]*>|<[^<>]*>$", "", text).strip()
        calls = (
            _xml_calls(text, tools) or _element_call(inner, tools) or _python_calls(inner, tools)
        )
        calls = calls or _json_calls(text, tools)[0]
        if calls:
            return calls
    raise UnreadableCallError


def _unmarked_calls(text: str, tools: ToolsByName) -> list[WrittenCall]:
    """Read calls that have no marker, or return none.

    The tools must exist, and no words may follow but those that announce a next step.
    """
    calls = _python_calls(text, tools) or _element_call(text, tools)
    if calls:
        return calls
    try:
        calls, between = _json_calls(text, tools)
    except (ValueError, RecursionError):
        begun = re.match(r"""\W*name["']: *["']([\w.-]+)["'],\W*(arguments|parameters)""", text)
        if begun and begun[1] in tools:
            raise UnreadableCallError from None
        return []
    between = re.sub(_WRAPPING, " ", between)
    words = [word for word in re.findall(r"\w[\w-]*", between) if word not in tools]
    goes_on = re.match(rf"\W*(\w+,? )?{_INTENT_WORDS}", between) and not re.search(
        _EXAMPLE_WORDS, between
    )
    are_calls = all(name in tools and not isinstance(given, list) for name, given in calls)
    is_last = words in ([], ["Observation"])
    if are_calls and (is_last or goes_on):
        return calls
    return []


def _json_calls(text: str, tools: ToolsByName) -> tuple[list[WrittenCall], str]:
    """Return the calls written as JSON, and the text around them.

    An object is a whole call, or the arguments of the tool that is named before it.
    """
    decoder = json.JSONDecoder(strict=False)  # models write real line breaks inside strings
    calls: list[WrittenCall] = []
    between = []
    end = 0
    while (start := text.find("{", end)) >= 0:
        between.append(text[end:start])
        named = [word for word in re.findall(r"\w[\w-]*", between[-1]) if word in tools]
        value, end = decoder.raw_decode(text, start)
        found = [(named[-1], value)] if named else _calls_in_object(value, tools, "<" in between[0])
        if not found:
            raise ValueError("an object that is no call")
        calls += found
    return calls, " ".join([*between, text[end:]])


def _calls_in_object(value: Any, tools: ToolsByName, marked: bool) -> list[WrittenCall]:
    """Return the calls in an object such as {"name": ..., "arguments": ...}, however wrapped."""
    if isinstance(value, list):
        return [call for item in value for call in _calls_in_object(item, tools, marked)]
    if not isinstance(value, dict):
        return []
    for wrapper in ("tool_calls", "tool_call", "function_call", "function"):
        if isinstance(value.get(wrapper), dict | list):
            return _calls_in_object(value[wrapper], tools, marked)
    name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    arguments = [value[key] for key in _ARGUMENT_KEYS if key in value]
    if not name or "description" in value:  # a description makes it a tool's definition
        return []
    if not arguments:  # they may stand beside the name
        beside = {key: given for key, given in value.items() if key not in _NAME_KEYS}
        fits = beside.keys() <= _properties(name, tools).keys()
        if fits and (beside or marked):
            return [(name, beside)]
        return []
    return [(name.removeprefix("functions."), arguments[0])]


def _xml_calls(text: str, tools: ToolsByName) -> list[WrittenCall]:
    """Read calls written as loose XML. Values are not escaped, so no XML parser could."""
    openings = list(_XML_CALL.finditer(text))
    ends = [*(opening.start() for opening in openings), len(text)][1:]
    calls = []
    for opening, end in zip(openings, ends, strict=True):
        name = opening[1] or opening[2]
        body = text[opening.end() : end]
        if body.lstrip().startswith("{"):
            return []
        calls.append(_from_pairs(name, _XML_ARGUMENT.findall(body), tools))
    return calls


def _element_call(text: str, tools: ToolsByName) -> list[WrittenCall]:
    """Read a call such as <read_file><path>a.txt</path></read_file> or <read_file path="a"/>."""
    empty = re.fullmatch(r"<([\w-]+) ([^<>]*)/>", text)
    if empty and empty[1] in tools:
        return [_from_pairs(empty[1], re.findall(r'\b(\w+)="([^"]*)"', empty[2]), tools)]
    call = re.fullmatch(r"<([\w-]+)>(.*)</\1>", text, re.DOTALL)
    if not call or call[1] not in tools:
        return []
    if f"</{call[1]}>" in call[2]:  # several calls, whose arguments would run together
        raise UnreadableCallError
    pairs = re.findall(r"<(\w+)>\n?(.*?)\n?(?:</\1>|\Z)", call[2], re.DOTALL)
    return [_from_pairs(call[1], pairs, tools)] if pairs else []


def _properties(name: str, tools: ToolsByName) -> Mapping[str, Any]:
    return tools[name].parameters.get("properties", {}) if name in tools else {}


def _from_pairs(name: str, pairs: list[tuple[str, str]], tools: ToolsByName) -> WrittenCall:
    schemas = _properties(name, tools)
    return name, {key: _typed(value, schemas.get(key, {})) for key, value in pairs}


def _typed(value: str, schema: Any) -> Any:
    """Convert an argument from XML, which has only text, to the type in the tool's schema."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    if not any("string" in str(option.get("type")) for option in options):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _python_calls(text: str, tools: ToolsByName) -> list[WrittenCall]:
    """Read calls such as [read_file(path="a.txt")]. Nothing is run: arguments must be literals."""
    if not re.match(r"\[?[\w.]+\(", text):
        return []
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return [call for line in ast.parse(text).body for call in _calls_in_node(line, tools)]
    return []


def _calls_in_node(node: ast.AST, tools: ToolsByName) -> list[WrittenCall]:
    """Return the calls in a Python syntax tree. Raise ValueError if it holds anything else."""
    match node:
        case ast.Expr(inner) | ast.Call(ast.Name("print"), [inner], []):
            return _calls_in_node(inner, tools)
        case ast.List(items):
            return [call for item in items for call in _calls_in_node(item, tools)]
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("functions" | "default_api"), name),
            in_order,
            keywords,
        ) if name in tools and not any(isinstance(value, ast.Dict) for value in in_order):
            keys = list(_properties(name, tools))[: len(in_order)]
            pairs = [*zip(keys, in_order, strict=True), *((k.arg, k.value) for k in keywords)]
            return [(name, {key: ast.literal_eval(value) for key, value in pairs})]
    raise ValueError("no call of a tool")


# Reasoning that a server leaves in the reply's text, between tags.


def split_reasoning(content: str) -> tuple[str, str]:
    """Return a text's reasoning and its answer. A tag that the answer only mentions stays in it."""
    opening = _OPENING.match(content)
    if opening and re.match(r" (is|and|or|tags?|opens|marks|starts)\b", content[opening.end() :]):
        return "", content
    reasoning_filter = ReasoningFilter()
    answer = reasoning_filter.show(content) + reasoning_filter.rest()
    thoughts = reasoning_filter.thoughts
    while len(thoughts) < MAX_BLOCKS:
        found = _lone_closing(answer) or _later_block(answer)
        if not found:
            break
        thought, answer = found
        thoughts.append(thought)
    if not thoughts:
        return "", content
    return "\n\n".join(thought.strip() for thought in thoughts), re.sub(_ANSWER_MARKS, "", answer)


def _lone_closing(text: str) -> tuple[str, str] | None:
    """Split off reasoning that has only a closing tag, as the chat template wrote the opening."""
    tag = _CLOSING.search(text) and next(_outside_code(_CLOSING, text), None)
    if not tag or next(_outside_code(_OPENING, text[: tag.start()]), None):
        return None
    before, after = text[: tag.start()], text[tag.end() :]
    in_a_sentence = (
        before.endswith((" ", '"', "'", "“", "(", "*"))
        and not before.endswith((". ", "? ", "! "))
        and re.match(r"[.,;:)\"'”*]| +[a-z]|\s*\Z", after)
    )
    is_listed = before.endswith(("\n- ", "\n* ", "| "))
    if in_a_sentence or is_listed:
        return None
    return before, after.lstrip()


def _later_block(text: str) -> tuple[str, str] | None:
    """Split off reasoning that starts a line or a sentence after some of the answer."""
    for opening in _outside_code(_OPENING, text):
        start = opening.start()
        if not start or text.endswith(("\n", ". "), 0, start):
            closing = _closer(opening).search(text, opening.end())
            if not closing or re.match(r" [a-z]", text[closing.end() :]):
                return None
            rest = text[:start] + text[closing.end() :].lstrip()
            return text[opening.end() : closing.start()], rest
    return None


def _closer(opening: re.Match[str]) -> re.Pattern[str]:
    """Return a pattern for the tag that closes `opening`. Models mix up think and thinking."""
    closer = TAGS[opening[0].lower()]
    is_common = closer in ("</think>", "</thinking>")
    return re.compile("</think(ing)?>" if is_common else re.escape(closer), _OPENING.flags)


class ReasoningFilter:
    """Removes leading reasoning from streamed text, wherever the pieces are cut."""

    def __init__(self) -> None:
        self.thoughts: list[str] = []
        self._held = ""
        self._closer: re.Pattern[str] | None = None  # set while inside a block
        self._answering = False

    def show(self, piece: str) -> str:
        """Take the next piece of the stream, and return the text that can now be shown."""
        if self._answering:
            return piece
        searched = max(len(self._held) - max(map(len, TAGS.values())), 0)
        self._held += piece
        while self._leave_block(searched):
            self._held = self._held.lstrip()
            searched = 0
            if opening := _OPENING.match(self._held):
                self._closer = _closer(opening)
                self._held = self._held[opening.end() :]
            elif any(tag.startswith(self._held.lower()) for tag in TAGS):
                return ""
            else:
                self._answering = True
                return self.rest()
        return ""

    def rest(self) -> str:
        """Return what is held back at the end, unless it is reasoning that was never closed."""
        held, self._held = self._held, ""
        if self._closer:
            self.thoughts.append(held)
            return ""
        return held

    def _leave_block(self, start: int) -> bool:
        """Take off a reasoning block that has ended, and return whether none is open."""
        if self._closer is None:
            return True
        closing = self._closer.search(self._held, start)
        if closing is None:
            return False
        self.thoughts.append(self._held[: closing.start()])
        self._closer = None
        self._held = self._held[closing.end() :]
        return True
