"""Asks `longreach ask` a file of questions on a text, and counts the right answers."""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parent.parent / "run"


@dataclass
class Question:
    text: str
    answer: re.Pattern[str]
    page: int | None

    def is_found_in(self, source: dict[str, Any]) -> bool:
        if self.page is None:
            return self.is_answered_by(source["text"])
        return bool(source["page"] <= self.page <= source["last_page"])

    def is_answered_by(self, text: str) -> bool:
        """Case and line breaks do not count."""
        return self.answer.search(" ".join(text.split())) is not None


def read_questions(path: Path) -> list[Question]:
    questions = []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            questions.append(
                Question(record["question"], re.compile(record["answer"], re.IGNORECASE), record.get("page"))
            )
        except (ValueError, KeyError, TypeError, re.error) as error:
            sys.exit(f'{path}:{number}: expected {{"question": TEXT, "answer": REGEX}}: {error}')
    if not questions:
        sys.exit(f"{path} holds no questions.")
    return questions


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `longreach ask`.", allow_abbrev=False
    )
    parser.add_argument("text", type=Path)
    parser.add_argument(
        "questions",
        type=Path,
        help='lines of JSON: {"question": TEXT, "answer": REGEX}; a "page" judges the sources',
    )
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments, passed_on = parser.parse_known_args()

    questions = read_questions(arguments.questions)
    options = [f"--question={question.text}" for question in questions]
    command = [arguments.program, "ask", arguments.text, "--json", *options, *passed_on]
    found = right = 0
    slowest = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stdout is not None
        for index, line in enumerate(process.stdout):
            if index >= len(questions):  # A question of the caller's own.
                print(line, end="", flush=True)
                continue
            question, reply = questions[index], json.loads(line)
            is_right = question.is_answered_by(reply["answer"])
            is_found = any(question.is_found_in(source) for source in reply["sources"])
            right, found = right + is_right, found + is_found
            slowest = max(slowest, reply["answer_seconds"])
            verdict = (
                ("right" if is_found else "guessed") if is_right else "misread" if is_found else "missed"
            )
            print(
                f"{verdict:8}{reply['answer_seconds']:5.1f} s  {question.text}  {reply['answer'][:120]!r}",
                flush=True,
            )
    if process.returncode != 0:
        return process.returncode
    print(f"{right} of {len(questions)} right, {found} in a source, the slowest in {slowest:.1f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
