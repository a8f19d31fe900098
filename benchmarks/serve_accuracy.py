"""Asks for 16 planted facts with `ask`, and through `serve` with the question last and first.

The server's system prompt asks for certain words. Each fact, sent alone, shows how often the model
heeds that at all.
"""

import json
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
        "--first-step",
        type=int,
        default=1,
        help="put only every Nth question first, as each reads the text anew",
    )
    arguments, passed_on = parser.parse_known_args()
    text = arguments.text.read_text("utf-8-sig")[: arguments.characters]
    facts = make_facts(text, random.Random(arguments.facts_seed))
    text = plant(text, facts).strip()

    with tempfile.TemporaryDirectory(dir=".") as folder:
        Path(folder, "text").write_text(text, "utf-8")
        options = ["--store", f"{folder}/store", "--max-tokens", str(TOKENS), *passed_on]
        questions = [f"--question={fact.question}" for fact in facts]
        command = [
            arguments.program,
            "ask",
            f"{folder}/text",
            "--json",
            "--quiet",
            *questions,
            *options,
        ]
        replies = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
        report(
            f"ask, with no system prompt, on {replies[0]['context_tokens']:,} tokens",
            facts,
            [reply["answer"] for reply in replies],
        )

        with serving(arguments.program, options) as server:

            def answer(content: str) -> str:
                return server.chat([{"role": "system", "content": SYSTEM}, *user(content)]).text

            report("The fact alone", facts, [answer(f"{f.statement}\n\n{f.question}") for f in facts])
            report("Question last", facts, [answer(f"{text}\n\n{fact.question}") for fact in facts])
            some = facts[:: arguments.first_step]
            report("Question first", some, [answer(f"{fact.question}\n\n{text}") for fact in some])


if __name__ == "__main__":
    main()
