"""Asks for 16 planted facts with `ask`, and through `serve` with the question last and first.

The system prompt asks for certain words. Each fact, sent alone, shows how often the model
heeds that at all.
"""

import json
import math
import random
import re
import subprocess
import tempfile
from pathlib import Path

from planted_facts import Fact, make_facts, plant
from server import make_parser, serving, user

SYSTEM = 'Open every response with the phrase "My sources say".'
SIGN = "^My sources say"
TOKENS = 40


def report(name: str, facts: list[Fact], answers: list[str]) -> None:
    right = sum(
        f.answer in re.findall(r"\d+", a.replace(",", "")) for f, a in zip(facts, answers, strict=True)
    )
    obeyed = sum(re.search(SIGN, answer) is not None for answer in answers)
    print(f"{name}: {right} of {len(facts)} right, {obeyed} obey, as in {answers[0]!r}", flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--characters", type=int, default=255_000)
    parser.add_argument("--facts-seed", type=int, default=1)
    parser.add_argument(
        "--first",
        type=int,
        default=16,
        help="the most questions to put first, each of which reads the text anew",
    )
    parser.add_argument("--store", help="by default, a temporary one")
    arguments, passed_on = parser.parse_known_args()
    text = arguments.text.read_text("utf-8-sig")[: arguments.characters]
    facts = make_facts(text, random.Random(arguments.facts_seed))
    text = plant(text, facts).strip()

    with tempfile.TemporaryDirectory(dir=".") as folder:
        Path(folder, "text").write_text(text, "utf-8")
        options = ["--store", arguments.store or f"{folder}/store", "--max-tokens", str(TOKENS), *passed_on]
        ask = [arguments.program, "ask", f"{folder}/text", "--json", "--quiet", *options]
        ask += [f"--question={fact.question}" for fact in facts]
        for name, more in [("ask", []), ("ask --system", ["--system", SYSTEM])]:
            replies = [json.loads(line) for line in subprocess.check_output(ask + more).splitlines()]
            report(
                f"{name}, on {replies[0]['context_tokens']:,} tokens", facts, [r["answer"] for r in replies]
            )

        with serving(arguments.program, options) as server:

            def answer(content: str) -> str:
                return server.chat([{"role": "system", "content": SYSTEM}, *user(content)]).text

            last = [f"{text}\n\n{fact.question}" for fact in facts]
            report(
                "Question last, no system prompt",
                facts,
                [server.chat(user(content)).text for content in last],
            )
            report("The fact alone", facts, [answer(f"{f.statement}\n\n{f.question}") for f in facts])
            report("Question last", facts, [answer(content) for content in last])
            if arguments.first > 0:
                some = facts[:: math.ceil(len(facts) / arguments.first)]
                report("Question first", some, [answer(f"{fact.question}\n\n{text}") for fact in some])


if __name__ == "__main__":
    main()
