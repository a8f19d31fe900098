"""Plants 16 facts through a text, asks for each with `longreach ask`, and counts the right answers."""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "run"

# A statement and its question. {0} is a name and {1} is the answer.
FORMS = [
    ("The combination of {0}'s iron safe is {1}.", "What is the combination of {0}'s iron safe?"),
    ("{0} paid {1} florins for the vineyard.", "How many florins did {0} pay for the vineyard?"),
    ("The serial number on {0}'s telescope is {1}.", "What is the serial number on {0}'s telescope?"),
    ("{0}'s library holds exactly {1} volumes.", "How many volumes does {0}'s library hold?"),
    ("The winning lottery ticket of {0} bore the number {1}.", "What number did {0}'s lottery ticket bear?"),
    ("{0} planted {1} tulips in the garden.", "How many tulips did {0} plant in the garden?"),
    ("The patent for {0}'s loom has the number {1}.", "What is the number of the patent for {0}'s loom?"),
    ("{0} counted {1} bricks in the old tower.", "How many bricks did {0} count in the old tower?"),
    ("The pass code of {0}'s workshop is {1}.", "What is the pass code of {0}'s workshop?"),
    ("{0} walked {1} paces across the desert.", "How many paces did {0} walk across the desert?"),
    ("The bank account of {0} has the number {1}.", "What is the number of {0}'s bank account?"),
    ("{0}'s bakery sold {1} loaves last winter.", "How many loaves did {0}'s bakery sell last winter?"),
    ("The badge that {0} wears is stamped {1}.", "What is stamped on the badge that {0} wears?"),
    ("{0} keeps {1} bees behind the chapel.", "How many bees does {0} keep behind the chapel?"),
    ("The railway carriage of {0} is numbered {1}.", "What is the number of {0}'s railway carriage?"),
    ("{0} has collected {1} postage stamps.", "How many postage stamps has {0} collected?"),
    ("The invoice for {0}'s piano came to {1} crowns.", "How much was the invoice for {0}'s piano?"),
    ("{0}'s balloon rose to a height of {1} feet.", "To what height did {0}'s balloon rise?"),
    ("The locker of {0} opens with the digits {1}.", "With which digits does {0}'s locker open?"),
    ("{0} wove {1} beads into the tapestry.", "How many beads did {0} weave into the tapestry?"),
]
COUNT = 16


@dataclass
class Fact:
    statement: str
    question: str
    answer: str
    offset: int


def invent_name(rng: random.Random) -> str:
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3)).capitalize()


def make_facts(text: str, rng: random.Random) -> list[Fact]:
    """The first is on the first page, the last near the end, and the others spread between them."""
    step = len(text) // (COUNT - 2)
    targets = [300, *(i * step + rng.randrange(step) for i in range(COUNT - 2)), len(text) - 1200]
    boundaries = [match.end() for match in re.finditer(r"[.!?]\s|\n\n", text)]
    facts = []
    for target, (statement, question) in zip(targets, rng.sample(FORMS, COUNT), strict=True):
        name, answer = invent_name(rng), str(rng.randrange(10_000, 100_000))
        offset = min(boundaries, key=lambda boundary: abs(boundary - target))
        facts.append(Fact(statement.format(name, answer), question.format(name), answer, offset))
    return sorted(facts, key=lambda fact: fact.offset)


def plant(text: str, facts: list[Fact]) -> str:
    for fact in reversed(facts):
        text = f"{text[: fact.offset]}{fact.statement} {text[fact.offset :]}"
    return text


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `longreach ask`.", allow_abbrev=False
    )
    parser.add_argument("text", type=Path, help="a UTF-8 text")
    parser.add_argument("--facts-seed", type=int, default=1)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments, passed_on = parser.parse_known_args()

    text = arguments.text.read_text("utf-8-sig")
    facts = make_facts(text, random.Random(arguments.facts_seed))
    found = right = 0
    slowest = 0.0
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt") as planted:
        planted.write(plant(text, facts))
        planted.flush()
        questions = [f"--question={fact.question}" for fact in facts]
        command = [arguments.program, "ask", planted.name, "--json", *questions, *passed_on]
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
            assert process.stdout is not None
            for index, line in enumerate(process.stdout):
                reply = json.loads(line)
                if index >= COUNT:  # A question of the caller's own.
                    print(line, end="", flush=True)
                    continue
                fact = facts[index]
                is_right = fact.answer in re.findall(r"\d+", reply["answer"].replace(",", ""))
                is_found = any(fact.statement in source["text"] for source in reply["sources"])
                right, found = right + is_right, found + is_found
                slowest = max(slowest, reply["answer_seconds"])
                verdict = "right" if is_right else "misread" if is_found else "missed"
                print(
                    f"{fact.offset / len(text):6.1%} {verdict:8}{reply['answer_seconds']:5.1f} s  "
                    f"{fact.answer}  {reply['answer'][:90]!r}",
                    flush=True,
                )
    if process.returncode != 0:
        return process.returncode
    print(
        f"{right} of {COUNT} right, {found} among the sources, the slowest in {slowest:.1f} s; "
        f"{reply['context_tokens']:,} tokens read in {reply['ingest_seconds']:.0f} s, "
        f"peak resident size {reply['peak_rss_bytes'] / 2**20:.0f} MiB"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
