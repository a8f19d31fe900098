"""Times five lines of Python and `longreach ask` in turns, on the same book and question.

Each is a whole process. A cold run has an empty store, and a warm one has the store that it left.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "build/longreach"
SCRIPT = """import sys, longreach
model, book, question, store, ram = sys.argv[1:]
conversation = longreach.Conversation(model, store=store, ram=ram, max_tokens=256)
conversation.load(book)
print(conversation.ask(question).text)
"""


def timed(command: list[str]) -> tuple[float, float, str]:
    """Seconds on the clock and of the CPU, and the first line of the output."""
    start, before = time.perf_counter(), os.times()
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    seconds, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, cpu, output.partition("\n")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("book")
    parser.add_argument("pythons", nargs="+", metavar="PYTHON", help="one that has the package")
    parser.add_argument("--program", default=str(PROGRAM))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--question", default="Who is the second mate?")
    parser.add_argument("--ram", default="3G")
    parser.add_argument("--cold", type=int, default=1, help="cold runs of each")
    parser.add_argument("--warm", type=int, default=5, help="warm runs after each of those")
    options = parser.parse_args()
    model, book, question, ram = options.model, options.book, options.question, options.ram

    def command(runner: str, store: str) -> list[str]:
        if runner != options.program:
            return [runner, "-c", SCRIPT, model, book, question, store, ram]
        return [runner, "ask", book, "-m", model, "-q", question, "--store", store, "--ram", ram, "--quiet"]

    runners = [options.program, *options.pythons]
    runs: defaultdict[tuple[str, str], list[tuple[float, float, str]]] = defaultdict(list)
    for _ in range(options.cold):
        with tempfile.TemporaryDirectory() as folder:
            for kind in ["cold"] + ["warm"] * options.warm:
                for number, runner in enumerate(runners):
                    runs[kind, runner].append(timed(command(runner, f"{folder}/{number}")))

    for (kind, runner), results in runs.items():
        figures = []
        for column, name in enumerate(["clock", "CPU"]):
            own, usual = (
                statistics.median(run[:2][column] for run in some)
                for some in (results, runs[kind, options.program])
            )
            figures.append(f"{name} {own:6.2f} s ({own / usual - 1:+.1%})")
        print(kind, *figures, runner, repr(results[0][2]), sep="  ")


if __name__ == "__main__":
    main()
