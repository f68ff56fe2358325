"""Finds the text that a reply gives as its final answer, and takes its decoration off."""

import re
from itertools import dropwhile, takewhile

MAX_ANSWER_CHARS = 5_000

_NAME = r"final[\s_*-]{0,5}answer"
# In order of trust: a mention in prose never overrules a real marker.
_MARKERS = (
    re.compile(
        rf"""(?:(?<![a-z])(?<!on\ the\ )(?<!about\ the\ ){_NAME}[*_`"'\]}}\ ]{{0,6}}
            (?:\([^()\n]{{0,40}}\)[*\ ]{{0,3}})?(?:is\ ?)?[:：]
          | ^[\W_]{{0,9}}{_NAME}[*_`\]\ ]{{0,6}}(?:=>?|→|->|[-–—](?=\s)|—|\r?$)
          | <{_NAME}>
          | ^[\W_]{{0,9}}(?-i:FINAL\ ANSWER)[*_]{{0,3}}\ (?!is\b))""",
        re.I | re.M | re.X,
    ),
    re.compile(rf"\b(?:the|my) {_NAME} is\b|^[\W_]{{0,9}}{_NAME} is\b", re.I | re.M),
    re.compile(r"^[#*_ ]{0,9}answer[*_ ]{0,3}:|<answer>|(?=\\boxed\{)", re.I | re.M),
)
_BULLET = re.compile(r"(?:[-*•]|\d{1,3}[.)]) +(.+)")
_FRAME = re.compile(r"```\w*|[*_`:]*|\$\$|\\[\[\]]")
_PLACEHOLDER = re.compile(r"[\[<{](?:your |the )?(?:final )?answer(?: here)?[\]>}]|\.{3}|…", re.I)

_TEX_WRAPPER = re.compile(
    r"\\(?:boxed|text(?:bf|it|rm)?|math(?:rm|bf))\{((?:[^{}]|\{[^{}]*+\})*+)\}"
)
_TEX_FRACTION = re.compile(r"(?<!\d)\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_TEX_SPELLINGS = {"{,}": ",", "\\,": " ", "\\ ": " ", "^\\circ": "°"}
_TEX_SPELLINGS |= {f"\\{mark}": mark for mark in "%$_&"}
_DECORATIONS = [
    re.compile(pattern)
    for pattern in (
        r"(?<![\w*])\*\*(?=\S)((?:(?!\*\*).)++\*?)\*\*(?![\w*])",
        r"(?<![\w*])\*(?=[^\s,;])([^*]++)(?<=\S)\*(?![\w*])",
        r"^\*\*\*([^*]++)\*\*\*",
        r"^(?!_+[a-z]+_+$)__?([^_]++)__?$",  # __init__ is a name
        r"`++([^`]++)`++",
        r"<(?:[biup]|em|strong|code|mark|span)(?: [^<>]*+)?>([^<>]++)</\w++>",
        r"^([^<>]++)(?:</\w++>|<br ?/?>|<\|\w++\|>)++$",  # an end tag or a model's stop token
        r"^<answer>(.+)",
        r"^==([^=]++)==$",
        r"\[([^\[\]]++)\]\(https?://\S+\)",
        r"^\$\$?([^$]++)\$\$?$",
        r"^\\[(\[](.+)\\[)\]]$",
        r'^"([^"]++)"$',
        r"^'([^']++)'$",
        r"^\[(?!\w-\w)([^\[\],;]++)\]$",
        r"^<([A-Z\d][^<>]*+)>$",
        r"^(?!\*\*kw)(?:\*\* ?)?([^*]++)(?:\*\*)?$",  # an emphasis left open
        r"^(.*\w)\.? [✅✓✔🎉🎯]$",
        r"^(?:[Tt]he (?:final )?answer is:?|>(?! ?[\d=])) (.+)",
    )
]
_CITATION = re.compile(
    r"(?<=\S) ?(?:\[\^?\d{1,2}(?:, ?\d{1,2})*+\]|【\d[^【】]*+】){1,9}(?=\.?$|[,;] )"
)
_SUBSCRIPT = re.compile(r"(?:[a-z_][\w.]*+(?:\[\d+\])++(?:, )?)++")
_COURTESY = re.compile(r"(?<=[.!]) (?:Let me know|Tell me if|(?:I h|H)ope (?:this|that) helps).*")


def marked_answer(reply: str) -> str | None:
    """What follows the last marker; None without a marker, and empty if nothing usable follows."""
    for marker in _MARKERS:
        if found := list(marker.finditer(reply)):
            return _after(reply, found[-1])
    return None


def undecorated(answer: str) -> str:
    """The answer without emphasis, quotation marks, TeX and citation marks around it."""
    answer = _COURTESY.sub("", " ".join(answer.split()))
    for _ in range(4):  # decorations nest
        if not _SUBSCRIPT.fullmatch(answer):
            answer = _CITATION.sub("", answer)
        answer = re.sub(r"(?<=[*`$\"}\]])\.$|(?<=\\\))\.$", "", answer)
        answer = _TEX_FRACTION.sub(r"\1/\2", _TEX_WRAPPER.sub(r"\1", answer))
        for decoration in _DECORATIONS:
            answer = decoration.sub(r"\1", answer).strip()
    for tex, spelling in _TEX_SPELLINGS.items():
        answer = answer.replace(tex, spelling)
    return " ".join(answer.split())


def _after(reply: str, marker: re.Match[str]) -> str:
    opened = reply[reply.rfind("\n", 0, marker.start()) + 1 : marker.end()]
    rest = re.split(r"</final|</answer", reply[marker.end() :], maxsplit=1, flags=re.I)[0]
    first, *below = [line.strip() for line in rest.split("\n")]
    if len(first) > MAX_ANSWER_CHARS:
        return ""
    first = _close(opened, first)
    if first.endswith((",", ";")):
        answer = _block([first, *below])
    elif _FRAME.fullmatch(first) and first not in ("*", "_", "`"):  # one mark may be the answer
        answer = _block(below)
    else:
        answer = first
    return "" if len(answer) > MAX_ANSWER_CHARS or _PLACEHOLDER.fullmatch(answer) else answer


def _close(opened: str, line: str) -> str:
    """Drop the end of whatever was opened before the marker, as in **FINAL ANSWER: 12**."""
    if opened.endswith('":') and (field := re.match(r'"([^"]*)"|[^,}]*', line)):  # JSON
        return field[1] or field[0]
    if opened.startswith("|"):
        return line.strip("| ")
    if opened.count("[") > opened.count("]"):
        return line.removesuffix("]")
    line = re.sub(r"^</\w+> ?", "", line) if "<" in opened else line
    if opened.count("{") > opened.count("}") and line.count("}") > line.count("{"):
        return line[1:].rstrip("$ ") if line[0] == "}" else line[: line.rfind("}")]
    if line.startswith("\\boxed") and (boxed := _TEX_WRAPPER.match(line)):
        return boxed[0]
    return _close_emphasis(opened, line)


def _close_emphasis(opened: str, line: str) -> str:
    unclosed = re.sub(r"^\s*\* |(?<=[^\W_])_(?=[^\W_])", "", opened)
    for mark in ("***", "**", "__", "*", "_", "`", '"'):
        if unclosed.count(mark) % 2:
            if line.startswith(mark) and line.count(mark) % 2:
                line = line.removeprefix(mark).strip()
            elif line.endswith((mark, f"{mark}.")):
                line = line.removesuffix(".").removesuffix(mark)
            else:
                line = line.replace(mark, "", line.count(mark) % 2)
        unclosed = unclosed.replace(mark, "")
    return line


def _block(lines: list[str]) -> str:
    """The answer in these lines: the first, or a list with an item on each."""
    first, *below = list(dropwhile(_FRAME.fullmatch, lines)) or [""]
    if _BULLET.fullmatch(first):
        bullets = takewhile(bool, map(_BULLET.fullmatch, [first, *below]))
        return ", ".join(bullet[1].rstrip(",;") for bullet in bullets if bullet)
    items = [first]
    for line in takewhile(bool, below):
        if not items[-1].endswith((",", ";")):
            break
        items.append(line)
    return " ".join(items).rstrip(",;") or first
