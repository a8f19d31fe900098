"""How often the table row that answers a question is whole in one of its sources.

Each line of QUESTIONS has a `language`, a `question`, and the `row` as a list of cells.
"""

import argparse
import json
import subprocess
import unicodedata
from pathlib import Path


def letters_of(text: str) -> str:
    """Typesetting changes quotes and spaces."""
    return "".join(c for c in unicodedata.normalize("NFKC", text) if c.isalnum())


def has_row(text: str, row: list[str]) -> bool:
    wanted = [letters_of(cell) for cell in row]
    lines = (line.replace("\\|", "").split("|")[1:-1] for line in text.splitlines())
    return any([letters_of(cell) for cell in cells] == wanted for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `longreach ask`.")
    parser.add_argument("document")
    parser.add_argument("questions", type=Path)
    parser.add_argument("language")
    parser.add_argument("--program", default=Path(__file__).resolve().parent.parent / "run")
    arguments, passed_on = parser.parse_known_args()
    items = map(json.loads, arguments.questions.read_text("utf-8").splitlines())
    asked = [item for item in items if item["language"] == arguments.language]
    questions = [word for item in asked for word in ("-q", item["question"])]
    command = [arguments.program, "ask", arguments.document, "--json", *questions, *passed_on]
    answers = map(json.loads, subprocess.check_output(command, encoding="utf-8").splitlines())
    found = 0
    for item, answer in zip(asked, answers, strict=True):
        whole = any(has_row(source["text"], item["row"]) for source in answer["sources"])
        found += whole
        print("whole " if whole else "MISSED", item["row"], repr(answer["answer"]))
    print(f"{found} of {len(asked)} rows were whole in a source")


if __name__ == "__main__":
    main()
