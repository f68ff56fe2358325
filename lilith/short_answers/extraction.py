"""Finding the short answer in a reply, and putting it in the form that the question asks for."""

import re
import unicodedata
from decimal import Context
from itertools import dropwhile, takewhile

from lilith.audit.source_lines import split_sources
from lilith.audit.text import (
    NUMBER,
    NUMBER_WORDS,
    SCALES,
    UNITS,
    Quantity,
    plain_punctuation,
    read_quantity,
)
from lilith.short_answers.question_wording import AnswerForm, read_question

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
_OPERATOR = re.compile(r"[\w\])] ?[+*/=^] ?[\w(]|[\w\])] - [a-z]|\][-.(\[]\D")
_COURTESY = re.compile(r"(?<=[.!]) (?:Let me know|Tell me if|(?:I h|H)ope (?:this|that) helps).*")

MAX_UNMARKED_WORDS = 5  # in a reply with no marker, or in each item of its list

_PROSE = re.compile(
    r"\b(?:I|[Ww]e|[Ll]et)(?:'\w+| [a-z])|[?:…]$|\.\.\.$|\b(?i:sorry|unable|unknown|unsure)\b"
    r"|\b(?:is|are|was|were|has|have|had|be|not|cannot|could|it|found|think|maybe|probably)\b"
)
_ABBREVIATED = re.compile(
    r"(?:\b[^\W\d]\.[^\W\d]{1,2}|\b[A-Z]|\.|\b(?i:jr|sr|inc|ltd|co|corp|bros|etc|st|ave|al|dr))\.$"
)
_LETTERS = re.compile(r"(?:^|(?<!\w)[A-Z][,;] ?(?:\w+ )?)[A-Z]\.$")  # "A, B, C." are no initials
_WORD_FOR_WORD = {"sentence", "verbatim", "punctuation", "quote", "exactly", "exact"}
_REMARK = re.compile(
    r" \((?:[^()]|\([^()]*+\))*+\)$| (?:—|- (?!nil$|love$)(?=[a-z])).*|(?<=[\d%])\. [A-Z].*"
    r"|,? (?:according to|based on) .*"
)
# After a number, these words change its value or meaning.
_NOT_A_UNIT = re.compile(
    r"\b(?:and|or|to|point|plus|minus|half|halves|thirds?|quarters?|\w+ths|dozens?|score|squared"
    r"|cubed|factorial|pi|π|[eikxb]|bn|mn|mil|lakhs?|crores?|bce?|ad|ce|[ap]\.?m|st|nd|rd|th"
    rf"|below|not|{'|'.join(f'{scale}s?' for scale in SCALES)}|{'|'.join(NUMBER_WORDS)})\b",
    re.I,
)
_COUNT = re.compile(r"\w*\d(?:[\w,.:/-]*\w)?%?")
_DOUBT = re.compile(
    r"\b(?:no|not|cannot|unable|than|least|most|over|under|up to|if|page|row|line)\b|n't|\?", re.I
)


def short_answer(question: str, reply: str) -> str | None:
    """Return the reply's last FINAL ANSWER, or the reply if it is plainly short, or None."""
    reply = unicodedata.normalize("NFC", plain_punctuation(split_sources(reply)[0]))
    marked = marked_answer(reply)
    if marked is not None:
        answer = undecorated(marked)
    elif "\n" in reply or len(reply) > MAX_ANSWER_CHARS:
        return None
    else:
        answer = undecorated(reply)
        if not _is_plainly_short(answer):
            return None
    return _in_form(answer, read_question(question)) or None


def stated_count(question: str, reply: str) -> str | None:
    """Return the count in a plain sentence that answers "how many", if it has only one."""
    sentence = re.sub(r"\[\d+\]", "", plain_punctuation(split_sources(reply)[0])).strip()
    counts = set(_COUNT.findall(sentence)) - set(_COUNT.findall(question))
    is_plain = len(sentence) <= MAX_ANSWER_CHARS and "\n" not in sentence
    if not is_plain or len(counts) != 1 or "how many" not in question.lower():
        return None
    count = counts.pop()
    after = sentence.partition(count)[2].split()[:1]
    if _DOUBT.search(sentence) or _NOT_A_UNIT.match("".join(after)):
        return None
    return count.replace(",", "") if re.fullmatch(r"\d+|\d{1,3}(,\d{3})+", count) else None


def marked_answer(reply: str) -> str | None:
    """Return what follows the reply's last marker, such as "FINAL ANSWER:".

    The result is None if there is no marker, and empty if nothing usable follows it.
    """
    for marker in _MARKERS:
        if found := list(marker.finditer(reply)):
            return _text_after(reply, found[-1])
    return None


def undecorated(answer: str) -> str:
    """Return the answer without emphasis, quotation marks, TeX and citation marks around it."""
    answer = _COURTESY.sub("", " ".join(answer.split()))
    for _ in range(4):  # decorations nest
        answer = _without_citation_marks(answer)
        answer = re.sub(r"(?<=[*`$\"}\]])\.$|(?<=\\\))\.$", "", answer)
        answer = _TEX_FRACTION.sub(r"\1/\2", _TEX_WRAPPER.sub(r"\1", answer))
        for decoration in _DECORATIONS:
            answer = decoration.sub(r"\1", answer).strip()
    for tex, spelling in _TEX_SPELLINGS.items():
        answer = answer.replace(tex, spelling)
    return " ".join(answer.split())


def _without_citation_marks(answer: str) -> str:
    """Remove marks such as [1]. In a formula, one that touches a name is an index, and stays."""
    is_formula = _SUBSCRIPT.fullmatch(answer) or _OPERATOR.search(answer)

    def replacement(marks: re.Match[str]) -> str:
        is_index = (
            is_formula and marks[0].startswith("[") and not answer[marks.start() - 1].isdigit()
        )
        return marks[0] if is_index else ""

    return _CITATION.sub(replacement, answer)


def normal_form(answer: str) -> str:
    """Return a key that is equal for the spellings of one answer."""
    answer = undecorated(plain_punctuation(answer[:MAX_ANSWER_CHARS])).rstrip(".")
    return ",".join(map(_normal_item, list_items(answer)))


def list_items(answer: str) -> list[str]:
    """Split a list into its items. A comma that groups thousands does not end one."""
    items: list[str] = []
    for part in re.split(r";|,\s", answer):
        grouped = re.fullmatch(r"[^\d,]*+\d{1,3}(?:,\d{3})++(?:\.\d++)?[^\d,]*+", part)
        items += [part] if grouped else part.split(",")
    return [item.strip() for item in items]


def _text_after(reply: str, marker: re.Match[str]) -> str:
    """Return the answer that follows a marker, on its line or on the lines below."""
    opened = reply[reply.rfind("\n", 0, marker.start()) + 1 : marker.end()]
    rest = re.split(r"</final|</answer", reply[marker.end() :], maxsplit=1, flags=re.I)[0]
    first, *below = [line.strip() for line in rest.split("\n")]
    if len(first) > MAX_ANSWER_CHARS:
        return ""
    first = _without_closing_marks(opened, first)
    if first.endswith((",", ";")):
        answer = _answer_in_lines([first, *below])
    elif _FRAME.fullmatch(first) and first not in ("*", "_", "`"):  # one mark may be the answer
        answer = _answer_in_lines(below)
    else:
        answer = first
    if len(answer) > MAX_ANSWER_CHARS or _PLACEHOLDER.fullmatch(answer):
        return ""
    return answer


def _without_closing_marks(opened: str, line: str) -> str:
    """Drop the end of whatever was opened before the marker, as in **FINAL ANSWER: 12**."""
    field = re.match(r'"([^"]*)"|[^,}]*', line)
    if field and opened.endswith('":'):  # JSON
        return field[1] or field[0]
    if opened.startswith("|"):
        return line.strip("| ")
    if opened.count("[") > opened.count("]"):
        return line.removesuffix("]")
    if "<" in opened:
        line = re.sub(r"^</\w+> ?", "", line)
    if opened.count("{") > opened.count("}") and line.count("}") > line.count("{"):
        return line[1:].rstrip("$ ") if line[0] == "}" else line[: line.rfind("}")]
    boxed = _TEX_WRAPPER.match(line)
    if boxed and line.startswith("\\boxed"):
        return boxed[0]
    return _without_closing_emphasis(opened, line)


def _without_closing_emphasis(opened: str, line: str) -> str:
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


def _answer_in_lines(lines: list[str]) -> str:
    """Return the answer in these lines: the first, or a list with an item on each."""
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


def _normal_item(item: str) -> str:
    quantity = read_quantity(item)
    if quantity and not re.match(r"0\d", quantity.number):  # 007 is a code
        value = quantity.value.normalize(Context(prec=MAX_ANSWER_CHARS))
        item = f"{value:f}" if value else "0"
        item += quantity.currency.strip("$") + quantity.unit.strip("%")
    item = unicodedata.normalize("NFC", item).casefold()
    # Punctuation counts only where it belongs to a number: 1.5, -3, 3/4.
    return re.sub(r"(?<=\D)[-.](?!\d)|(?<=[^\W\d])-|['\"!?]|(?<!\d) | (?!\d)", "", item) or item


def _is_plainly_short(answer: str) -> bool:
    """Return whether a reply with no marker is a few words that are not prose."""
    longest = max(len(item.split()) for item in list_items(answer))
    return (
        longest <= MAX_UNMARKED_WORDS
        and any(map(str.isalnum, answer))
        and not _PROSE.search(answer)
    )


def _in_form(answer: str, asked: AnswerForm) -> str:
    """Rewrite an answer in the form asked for, where that cannot change its meaning."""
    answer = _without_full_stop(answer, asked)
    if asked.shape == "list":
        return _as_list(answer, asked)
    if asked.shape == "year" and not asked.own_form:
        year = re.fullmatch(r"(?:[Ii]n )?(?:the year )?(\d{3,4})", _REMARK.sub("", answer))
        return year[1] if year else answer
    if asked.shape == "number" or asked.decimals is not None:
        return _as_number(answer, asked)
    if asked.bare and _is_measurement(answer):  # "no symbols" may be said of a title too
        return _as_number(answer, asked)
    return answer


def _is_measurement(text: str) -> bool:
    """Return whether the text is digits with at most a known unit, unlike "7 mile road"."""
    quantity = read_quantity(text)
    return bool(quantity and quantity.unit.lower() in ("", *UNITS) and re.search(r"\d", text))


def _without_full_stop(answer: str, asked: AnswerForm) -> str:
    """Drop the reply's own full stop, but not that of an abbreviation or a quoted sentence."""
    if not answer.endswith("."):
        return answer
    if _ABBREVIATED.search(answer) and not _LETTERS.search(answer):
        return answer
    items = list_items(answer)
    looks_like_sentence = len(items) <= 2 and len(items[-1].split()) > 3
    is_sentence = looks_like_sentence or bool(asked.words & _WORD_FOR_WORD)
    if is_sentence and asked.shape is None and not re.fullmatch(NUMBER, answer[:-1]):
        return answer
    return answer[:-1] or answer


def _as_number(answer: str, asked: AnswerForm) -> str:
    """Return the number alone, if that loses only a hedge, a remark or the question's unit."""
    name, _, value = answer.partition(" = ")
    text = value if value and name.lower() in asked.words else answer  # x = 5, asked for x
    if asked.shape == "number":
        text = re.sub(r"(?<=\d) (?=\d{3}\b)", ",", text)
    quantity = read_quantity(_REMARK.sub("", text))
    if not quantity or asked.with_unit or not _unit_can_go(quantity, asked):
        return answer
    if asked.own_form and not asked.bare:
        return answer
    number = quantity.number.replace(",", "") if asked.ungrouped else quantity.number
    # The scorer reads past $, % and commas, and an answer may need them: they go only on request.
    if not asked.bare and answer in (f"${quantity.number}", f"{quantity.number}%"):
        return answer.replace(quantity.number, number)
    return number.replace(",", "") if answer != quantity.number else number


def _unit_can_go(quantity: Quantity, asked: AnswerForm) -> bool:
    """Return whether the words after a number can be dropped without changing its meaning."""
    words = quantity.unit.split()
    if words and words[0].lower() in SCALES and asked.names_scale(words[0].lower()):
        words = words[1:]
    if not words:
        return True
    million = words[0] == "M" or (words[0] == "m" and bool(quantity.currency))
    if million or len(words) > 4 or _NOT_A_UNIT.search(" ".join(words)):
        return False
    unit = words[0].lower()
    if asked.other_unit(unit):  # 4 km, where metres were asked for, must be converted
        return False
    if len(unit) == 1 and unit.isalpha() and unit not in UNITS:  # 12A is a name
        return False
    # A capital may begin a title: 12 Monkeys, 8 Mile.
    return asked.certain or not words[0].istitle() or len(unit) <= 2 or unit in asked.words


def _as_list(answer: str, asked: AnswerForm) -> str:
    """Return a list with the separator asked for, and without brackets, quotes or a last "and"."""
    if asked.own_form or asked.words & {"brackets", "json", "python", "array"}:
        return answer
    answer = re.sub(r"^\[([^\[\]]+)\]$", r"\1", answer)
    separators = set(re.findall(r"([,;]) ", answer))
    if len(separators) != 1:  # with both, the commas are inside the items
        return answer
    items = [re.sub(r"^(['\"])(.+)\1$", r"\2", item) for item in re.split(r"[,;] ", answer)]
    items[-1] = re.sub(r"^(?:and|&) (?=.)", "", items[-1])
    quantities = [read_quantity(item) for item in items]
    units = {UNITS.get(q.unit) for q in quantities if q and q.unit}
    if all(quantities) and None not in units and len(units) <= 1:  # 4 km, 300 m is not 4, 300
        # A thousands separator would split its item in two.
        items = [_as_number(i, asked).replace(",", "") if i[0].isdigit() else i for i in items]
    separator = asked.separator or separators.pop()
    if not asked.unspaced:
        separator += " "
    return separator.join(items)
