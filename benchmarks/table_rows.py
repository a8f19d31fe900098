"""How often a table's row is read whole from a PDF.

`rows` compares what `extract` gives with the tables of the same manual in HTML, and needs no model.
`questions` looks for the row that answers each question in its sources. Each line of QUESTIONS has a
`language`, a `question`, and the `row` as a list of cells.
"""

import argparse
import json
import subprocess
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree


def letters_of(cells: Iterable[str]) -> tuple[str, ...]:
    """Typesetting changes quotes and spaces."""
    return tuple("".join(filter(str.isalnum, unicodedata.normalize("NFKC", cell))) for cell in cells)


def rows_in(text: str) -> set[tuple[str, ...]]:
    return {letters_of(line.replace("\\|", "").split("|")[1:-1]) for line in text.splitlines()}


def html_rows(pages: list[Path]) -> Iterator[list[str]]:
    """Of the titled tables that DocBook writes as XHTML."""
    for page in pages:
        for row in ElementTree.parse(page).iterfind(".//{*}div[@class='table-contents']//{*}tr"):
            yield [" ".join("".join(cell.itertext()).split()) for cell in row]


def count_rows(arguments: argparse.Namespace, passed_on: list[str]) -> None:
    command = [arguments.program, "extract", arguments.document, *passed_on]
    read = rows_in(subprocess.check_output(command, encoding="utf-8"))
    rows = list(html_rows(arguments.pages))
    missed = [row for row in rows if letters_of(row) not in read]
    for row in missed:
        print("MISSED", row)
    print(f"{len(rows) - len(missed)} of {len(rows)} rows were read whole")


def ask_questions(arguments: argparse.Namespace, passed_on: list[str]) -> None:
    items = map(json.loads, arguments.questions.read_text("utf-8").splitlines())
    asked = [item for item in items if item["language"] == arguments.language]
    questions = [word for item in asked for word in ("-q", item["question"])]
    command = [arguments.program, "ask", arguments.document, "--json", *questions, *passed_on]
    answers = map(json.loads, subprocess.check_output(command, encoding="utf-8").splitlines())
    found = 0
    for item, answer in zip(asked, answers, strict=True):
        whole = any(letters_of(item["row"]) in rows_in(source["text"]) for source in answer["sources"])
        found += whole
        print("whole " if whole else "MISSED", item["row"], repr(answer["answer"]))
    print(f"{found} of {len(asked)} rows were whole in a source")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `longreach`.")
    parser.add_argument("--program", default=Path(__file__).resolve().parent.parent / "run")
    commands = parser.add_subparsers(required=True)
    rows = commands.add_parser("rows")
    rows.add_argument("document")
    rows.add_argument("pages", type=Path, nargs="+")
    rows.set_defaults(run=count_rows)
    questions = commands.add_parser("questions")
    questions.add_argument("document")
    questions.add_argument("questions", type=Path)
    questions.add_argument("language")
    questions.set_defaults(run=ask_questions)
    arguments, passed_on = parser.parse_known_args()
    arguments.run(arguments, passed_on)


if __name__ == "__main__":
    main()
