"""Times a new process from its start to the first byte of its answer, from a warm page cache.

In turns: longreach converting the checkpoint, longreach with kept weights, and, if it is given, a llama.cpp
server that is asked for one token as soon as it listens.
"""

import argparse
import functools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from server import add_peers, peer_serving, user

QUESTION = "Hi"


def time_ask(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout
        first = process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.stdout.read()
    if process.returncode != 0 or not first:
        raise SystemExit(f"{' '.join(command)} failed")
    return seconds


def time_peer(command: str) -> float:
    start = time.perf_counter()
    with peer_serving(command) as server:
        if server.chat(user(QUESTION), max_tokens=1).status != 200:
            raise SystemExit(f"{command} gave no answer")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-3.3-2b-instruct")
    add_peers(parser)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=arguments.build) as store:
        ask = [str(arguments.build / "longreach"), "ask", "-m", arguments.model, "-q", QUESTION]
        ask += ["--max-tokens", "1", "--device", "cpu", "--log-level", "error"]
        ask += ["--store", store, "--disk", "1T"]
        print(f"{'longreach, first start':48} {time_ask(ask):6.2f} s")
        if not any(Path(store).glob("weights/*")):
            raise SystemExit("no weights were kept: see docs/start.md")
        runs: dict[str, Callable[[], float]] = {
            "longreach, converting": lambda: time_ask([*ask, "--no-store"]),
            "longreach, kept weights": lambda: time_ask(ask),
        }
        runs |= {name: functools.partial(time_peer, command) for name, command in arguments.peer}
        # The first round only warms the page cache.
        rounds = [[run() for run in runs.values()] for _ in range(arguments.rounds + 1)][1:]
    for name, seconds in zip(runs, zip(*rounds, strict=True), strict=True):
        print(f"{name:48} {statistics.median(seconds):6.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})")


if __name__ == "__main__":
    main()
