"""How often a cell loses its tick for a true quote that answers another question.

    python -m benchmarks.cells CLONE [--held-out]

CLONE is a clone of github.com/google-deepmind/xquad (Artetxe, Ruder and Yogatama, CC BY-SA 4.0).
Each article is a document, and each question whose answer is a name or a number is a column.
It is answered rightly, and then with another question's answer. Both have a true quote.
The rule was tuned on every second article, and --held-out takes the others. It needs no model.
"""

import argparse
import json
import random
from dataclasses import dataclass
from pathlib import Path

from benchmarks.search import stored
from lilith.audit.evidence import Evidence, readings_of
from lilith.audit.source_lines import Quote
from lilith.audit.text import excerpt
from lilith.cells.columns import Column
from lilith.cells.verdicts import OFF_THE_POINT, audit_row

QUOTE_CHARS = 25  # on each side of an answer


@dataclass(frozen=True)
class Answer:
    question: str
    text: str
    quote: str

    def may_replace(self, other: "Answer") -> bool:
        is_alike = self.text[0].isdigit() == other.text[0].isdigit()
        return is_alike and self.text not in other.text and other.text not in self.text


def answers_in(article: dict) -> list[Answer]:
    answers = []
    for paragraph in article["paragraphs"]:
        for asked in paragraph["qas"]:
            start, text = asked["answers"][0]["answer_start"], asked["answers"][0]["text"]
            quote = excerpt(paragraph["context"], (start, start + len(text)), QUOTE_CHARS)
            if text[0].isupper() or text[0].isdigit():
                answers.append(Answer(asked["question"], text, quote.strip("… ")))
    return answers


def why(question: str, answer: Answer, evidence: Evidence) -> str:
    """Return why an answer to a question gets no tick, or ""."""
    quotes = [Quote("article.txt", answer.quote, 1)]
    row = audit_row(f"Answer: {answer.text} [1]", [Column("Answer", question)], quotes, evidence)
    return "" if row.findings[-1].verdict == "ok" else row.findings[-1].why


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    articles = json.loads(stored(arguments.clone, "xquad.en.json"))["data"]
    chance = random.Random(1)
    doubts = {"right": [], "wrong": []}
    for article in articles[arguments.held_out :: 2]:
        text = "\n\n".join(paragraph["context"] for paragraph in article["paragraphs"])
        evidence = Evidence("", list(readings_of("article.txt", text)))
        answers = answers_in(article)
        for answer in answers:
            doubts["right"].append(why(answer.question, answer, evidence))
            if others := [other for other in answers if other.may_replace(answer)]:
                doubts["wrong"].append(why(answer.question, chance.choice(others), evidence))
    for kind, reasons in doubts.items():
        by_rule = sum(reason.startswith(OFF_THE_POINT) for reason in reasons)
        flagged = sum(map(bool, reasons))
        print(f"Of {len(reasons)} {kind} cells, {flagged} have no tick, {by_rule} by this rule.")


if __name__ == "__main__":
    main()
