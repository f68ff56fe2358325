"""Tool calls that a model wrote into its text, and that its server passed on as text.

Each family of models has markers of its own, but between them stands JSON, loose XML or Python.
"""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from lilith.core.model import ToolSpec

# MERGED markdown: Telling what a reply does from what it only shows as code.

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


def outside_code(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The pattern's matches that lie in no fenced block and no code span."""
    start = 0
    for code in _CODE.finditer(text):
        yield from pattern.finditer(text, start, code.start())
        start = code.end()
    yield from pattern.finditer(text, start)


# MERGED written_calls: Tool calls that a model wrote into its text, and that its server passed on as text.
#
# Each family of models has markers of its own, but between them stands JSON, loose XML or Python.

Written = tuple[str, Any]  # a tool's name, and the arguments
Tools = Mapping[str, ToolSpec]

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
_MEANS_IT = (
    r"(?i:\b(I['’]ll|(I|we) (will|need to|should|must)|going to|let me|let['’]s|please wait)\b"
    r"(?! know| explain| illustrate)|\bthought:)"
)
_SHOWS_IT = (
    r"(?i)\b(example|e\.g|like this|looks? like|such as|show you|(you|it) would|final answer"
    r"|(format|form|syntax) is|written|writes)\b"
)
_PRESENTS_IT = r"(?i)\b(here|below|following|this|JSON|object|arguments|format|shape)\b"


class UnreadableCallError(Exception):
    """The text is meant as a call, but cannot be read as one."""


def split(text: str, specs: Sequence[ToolSpec]) -> tuple[str, list[Written]]:
    """The words before the calls, and the calls. An answer that only shows a call stays whole."""
    tools = {spec.name: spec for spec in specs}
    if not tools or not (_MARKER.search(text) or any(name in text for name in tools)):
        return text, []
    marker = next(outside_code(_MARKER, text), None)
    names = "|".join(map(re.escape, tools))
    start = marker or _unmarked_start(text, names)
    if not start:
        return text, []
    lead, rest = text[: start.start()].strip(), text[start.start() :].strip()
    if rest.startswith(("```", "~~~")):
        rest = _FENCE.sub("", rest).strip()
    last_line = lead.rpartition("\n")[2]
    if re.search(_SHOWS_IT, last_line) or last_line.endswith(">"):  # as in a quotation
        return text, []
    announced = not lead or bool(re.search(_MEANS_IT, last_line))
    # An example mostly follows a colon, in any language, and a call a finished sentence.
    follows_a_sentence = lead.endswith((".", "!", "。")) and not (
        re.search(_SHOWS_IT, lead) or re.search(_PRESENTS_IT, last_line)
    )
    if opening := _MARKER.match(rest):
        is_call = re.match(rf"\s*([{{\[<`]|functions?\W|call:|{names}|$)", rest[opening.end() :])
        ends_the_reply = rest.endswith((">", "}", "]")) and re.search(names, rest)
        meant = announced or follows_a_sentence or (marker and ends_the_reply)
        in_a_sentence = re.search(r"</[\w:]+>,? +[a-z][^<>{}]*\Z", rest)
        calls = _marked(rest, tools) if is_call and meant and not in_a_sentence else []
    else:
        calls = _bare(rest, tools) if announced or follows_a_sentence else []
    return (lead, calls) if calls else (text, [])


def _unmarked_start(text: str, names: str) -> re.Match[str] | None:
    """Where something like a call starts a line or a sentence."""
    wrapping = rf"(?:(?:{_WRAPPING})\s*){{0,4}}"
    an_object = r"""(?:\[\s*)?\{\s*["']"""
    by_name = rf"\[?(?:{names})(?:\(|:?\s*\{{|\s+(?:{_WRAPPING}))|<(?:{names})[ >]"
    call = f"{an_object}|{by_name}|(?i:{_MARKER.pattern})"
    return re.search(rf"^ *{wrapping}(?:{call})|(?<=[.:!] ){an_object}", text, re.MULTILINE)


def _marked(text: str, tools: Tools) -> list[Written]:
    with suppress(ValueError, RecursionError):
        inner = re.sub(r"^<[^<>]*>|<[^<>]*>$", "", text).strip()
        calls = _xml(text, tools) or _element(inner, tools) or _python(inner, tools)
        if calls := calls or _json(text, tools)[0]:
            return calls
    raise UnreadableCallError


def _bare(text: str, tools: Tools) -> list[Written]:
    """Without a marker, the tools must exist, and no words follow but those of a next step."""
    if calls := _python(text, tools) or _element(text, tools):
        return calls
    try:
        calls, between = _json(text, tools)
    except (ValueError, RecursionError):
        begun = re.match(r"""\W*name["']: *["']([\w.-]+)["'],\W*(arguments|parameters)""", text)
        if begun and begun[1] in tools:
            raise UnreadableCallError from None
        return []
    between = re.sub(_WRAPPING, " ", between)
    words = [word for word in re.findall(r"\w[\w-]*", between) if word not in tools]
    goes_on = re.match(rf"\W*(\w+,? )?{_MEANS_IT}", between) and not re.search(_SHOWS_IT, between)
    are_calls = all(name in tools and not isinstance(given, list) for name, given in calls)
    return calls if are_calls and (words in ([], ["Observation"]) or goes_on) else []


def _json(text: str, tools: Tools) -> tuple[list[Written], str]:
    """The calls, and the text around them. An object is a call, or follows its tool's name."""
    decoder = json.JSONDecoder(strict=False)  # models write real line breaks inside strings
    calls: list[Written] = []
    between, end = [], 0
    while (start := text.find("{", end)) >= 0:
        between.append(text[end:start])
        named = [word for word in re.findall(r"\w[\w-]*", between[-1]) if word in tools]
        value, end = decoder.raw_decode(text, start)
        found = [(named[-1], value)] if named else _enveloped(value, tools, "<" in between[0])
        if not found:
            raise ValueError("an object that is no call")
        calls += found
    return calls, " ".join([*between, text[end:]])


def _enveloped(value: Any, tools: Tools, marked: bool) -> list[Written]:
    """The calls in an object such as {"name": ..., "arguments": ...}, however it is wrapped."""
    if isinstance(value, list):
        return [call for item in value for call in _enveloped(item, tools, marked)]
    if not isinstance(value, dict):
        return []
    for wrapper in ("tool_calls", "tool_call", "function_call", "function"):
        if isinstance(value.get(wrapper), dict | list):
            return _enveloped(value[wrapper], tools, marked)
    name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    arguments = [value[key] for key in _ARGUMENT_KEYS if key in value]
    if not name or "description" in value:  # a description makes it a tool's definition
        return []
    if not arguments:  # they may stand beside the name
        beside = {key: given for key, given in value.items() if key not in _NAME_KEYS}
        fits = beside.keys() <= _properties(name, tools).keys()
        return [(name, beside)] if fits and (beside or marked) else []
    return [(name.removeprefix("functions."), arguments[0])]


def _xml(text: str, tools: Tools) -> list[Written]:
    """Values are not escaped, so no XML parser reads this."""
    openings = list(_XML_CALL.finditer(text))
    ends = [*(opening.start() for opening in openings), len(text)][1:]
    calls = []
    for opening, end in zip(openings, ends, strict=True):
        name, body = opening[1] or opening[2], text[opening.end() : end]
        if body.lstrip().startswith("{"):
            return []
        calls.append(_from_pairs(name, _XML_ARGUMENT.findall(body), tools))
    return calls


def _element(text: str, tools: Tools) -> list[Written]:
    """As in <read_file><path>a.txt</path></read_file>, or <read_file path="a.txt"/>."""
    if (empty := re.fullmatch(r"<([\w-]+) ([^<>]*)/>", text)) and empty[1] in tools:
        return [_from_pairs(empty[1], re.findall(r'\b(\w+)="([^"]*)"', empty[2]), tools)]
    call = re.fullmatch(r"<([\w-]+)>(.*)</\1>", text, re.DOTALL)
    if not call or call[1] not in tools:
        return []
    if f"</{call[1]}>" in call[2]:  # several calls, whose arguments would run together
        raise UnreadableCallError
    pairs = re.findall(r"<(\w+)>\n?(.*?)\n?(?:</\1>|\Z)", call[2], re.DOTALL)
    return [_from_pairs(call[1], pairs, tools)] if pairs else []


def _properties(name: str, tools: Tools) -> Mapping[str, Any]:
    return tools[name].parameters.get("properties", {}) if name in tools else {}


def _from_pairs(name: str, pairs: list[tuple[str, str]], tools: Tools) -> Written:
    schemas = _properties(name, tools)
    return name, {key: _typed(value, schemas.get(key, {})) for key, value in pairs}


def _typed(value: str, schema: Any) -> Any:
    """XML has only text, so the tool's schema says whether 7 is a number."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    if not any("string" in str(option.get("type")) for option in options):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _python(text: str, tools: Tools) -> list[Written]:
    """As in [read_file(path="a.txt")]. Nothing is run: the arguments must be literals."""
    if not re.match(r"\[?[\w.]+\(", text):
        return []
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return [call for line in ast.parse(text).body for call in _called(line, tools)]
    return []


def _called(node: ast.AST, tools: Tools) -> list[Written]:
    match node:
        case ast.Expr(inner) | ast.Call(ast.Name("print"), [inner], []):
            return _called(inner, tools)
        case ast.List(items):
            return [call for item in items for call in _called(item, tools)]
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("functions" | "default_api"), name),
            in_order,
            keywords,
        ) if name in tools and not any(isinstance(value, ast.Dict) for value in in_order):
            keys = list(_properties(name, tools))[: len(in_order)]
            pairs = [*zip(keys, in_order, strict=True), *((k.arg, k.value) for k in keywords)]
            return [(name, {key: ast.literal_eval(value) for key, value in pairs})]
    raise ValueError("no call of a tool")


# MERGED think: Reasoning that a server leaves in the reply's text, between tags.

_NAMES = ("think", "thinking", "thought", "thoughts", "reason", "reasoning", "reflection")
_RARER_NAMES = ("scratchpad", "thought_process", "inner_monologue", "seed:think", "mm:think")
TAGS = {f"<{name}>": f"</{name}>" for name in _NAMES + _RARER_NAMES} | {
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
_FRAME = r"(?i)<\|((begin|end)_of_solution|(start|end)_response|return)\|>"
MAX_BLOCKS = 20


def think_split(content: str) -> tuple[str, str]:
    """The reasoning and the answer. A tag that an answer merely mentions stays in it."""
    opening = _OPENING.match(content)
    if opening and re.match(r" (is|and|or|tags?|opens|marks|starts)\b", content[opening.end() :]):
        return "", content
    veil = Veil()
    answer = veil.show(content) + veil.rest()
    thoughts = veil.thoughts
    while len(thoughts) < MAX_BLOCKS and (found := _lone_closing(answer) or _later_block(answer)):
        thought, answer = found
        thoughts.append(thought)
    if not thoughts:
        return "", content
    return "\n\n".join(thought.strip() for thought in thoughts), re.sub(_FRAME, "", answer)


def _lone_closing(text: str) -> tuple[str, str] | None:
    """Reasoning and the rest, where a chat template wrote the opening tag itself."""
    tag = _CLOSING.search(text) and next(outside_code(_CLOSING, text), None)
    if not tag or next(outside_code(_OPENING, text[: tag.start()]), None):
        return None
    before, after = text[: tag.start()], text[tag.end() :]
    in_a_sentence = (
        before.endswith((" ", '"', "'", "“", "(", "*"))
        and not before.endswith((". ", "? ", "! "))
        and re.match(r"[.,;:)\"'”*]| +[a-z]|\s*\Z", after)
    )
    is_listed = before.endswith(("\n- ", "\n* ", "| "))
    return None if in_a_sentence or is_listed else (before, after.lstrip())


def _later_block(text: str) -> tuple[str, str] | None:
    """Reasoning and the rest, where it starts a line or a sentence after some of the answer."""
    for opening in outside_code(_OPENING, text):
        start = opening.start()
        if not start or text.endswith(("\n", ". "), 0, start):
            closing = _closer(opening).search(text, opening.end())
            if not closing or re.match(r" [a-z]", text[closing.end() :]):
                return None
            rest = text[:start] + text[closing.end() :].lstrip()
            return text[opening.end() : closing.start()], rest
    return None


def _closer(opening: re.Match[str]) -> re.Pattern[str]:
    """Models mix up the two commonest spellings."""
    closer = TAGS[opening[0].lower()]
    is_common = closer in ("</think>", "</thinking>")
    return re.compile("</think(ing)?>" if is_common else re.escape(closer), _OPENING.flags)


class Veil:
    """Passes a stream's text on, but for leading reasoning, wherever the pieces are cut."""

    def __init__(self) -> None:
        self.thoughts: list[str] = []
        self._held = ""
        self._closer: re.Pattern[str] | None = None  # set while inside a block
        self._answering = False

    def show(self, piece: str) -> str:
        if self._answering:
            return piece
        searched = max(len(self._held) - max(map(len, TAGS.values())), 0)
        self._held += piece
        while self._leave_block(searched):
            self._held, searched = self._held.lstrip(), 0
            if opening := _OPENING.match(self._held):
                self._closer, self._held = _closer(opening), self._held[opening.end() :]
            elif any(tag.startswith(self._held.lower()) for tag in TAGS):
                return ""
            else:
                self._answering = True
                return self.rest()
        return ""

    def rest(self) -> str:
        """What is held back at the end, unless it is reasoning that was never closed."""
        held, self._held = self._held, ""
        if self._closer:
            self.thoughts.append(held)
            return ""
        return held

    def _leave_block(self, start: int) -> bool:
        """Whether the held text is outside reasoning, once a block that has ended is taken off."""
        if self._closer and (closing := self._closer.search(self._held, start)):
            self.thoughts.append(self._held[: closing.start()])
            self._closer, self._held = None, self._held[closing.end() :]
        return self._closer is None
