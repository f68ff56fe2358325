"""Weighing each element: how much text it has, how much is links, how much is main content."""

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass

from selectolax.lexbor import LexborNode as Node

MAX_JUDGED_ELEMENTS = 10_000  # trafilatura's time grows faster than the page
MIN_JUDGED_CHARS = 500
_RUN = 24  # letters in a row that identify a passage


@dataclass
class Weight:
    """Counts of letters and digits."""

    text: int = 0
    linked: int = 0
    main: int = 0

    @property
    def is_links(self) -> bool:
        return self.linked * 2 > self.text


Weights = defaultdict[int, Weight]  # by a node's `mem_id`


def weigh(body: Node) -> Weights:
    nodes = list(body.traverse(include_text=True))
    main = _main_text(body)
    runs = {main[start : start + _RUN] for start in range(len(main))}
    weights: Weights = defaultdict(Weight)
    for node in reversed(nodes):
        weight = weights[node.mem_id]
        if node.is_text_node:
            text = _letters(node.text_content or "")
            starts = range(0, len(text) - _RUN + 1, _RUN)
            found = sum(text[start : start + _RUN] in runs for start in starts)
            weight.text, weight.main = len(text), len(text) * found // max(1, len(starts))
        elif node.tag == "a" and "href" in node.attrs:
            weight.linked = weight.text
        if node.parent:
            total = weights[node.parent.mem_id]
            total.text += weight.text
            total.linked += weight.linked
            total.main += weight.main
    return weights


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)


def _main_text(body: Node) -> str:
    if len(body.css("*")) > MAX_JUDGED_ELEMENTS or len(body.text(strip=True)) < MIN_JUDGED_CHARS:
        return ""
    with warnings.catch_warnings(action="ignore"):  # urllib3 warns of SOCKS when it is imported
        import trafilatura

    return _letters(trafilatura.extract(f"<html>{body.html}</html>", fast=True) or "")
