"""Runs `longreach bench` and llama.cpp's `llama-bench` in turns, and prints the ratios of their speeds.

With more peers, such as ik_llama.cpp, each ratio is against the one that is the fastest in that test.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from server import PROGRAM, add_peers

# Tokens a second, by test and depth.
Speeds = dict[tuple[str, int], float]


def counts(text: str) -> str:
    """llama-bench knows no K."""
    items = [item.strip().upper() for item in text.split(",")]
    return ",".join(str(int(item.removesuffix("K")) * (1024 if item.endswith("K") else 1)) for item in items)


def records(*command: str | Path) -> list[dict[str, Any]]:
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{command[0]} failed: {error}")
    # One object a line, or an array of them, among whatever else a peer prints.
    return [json.loads(found) for found in re.findall(r"^ *(\{.*?\}),?$", output, re.MULTILINE | re.DOTALL)]


def our_speeds(arguments: argparse.Namespace, tests: list[str], passed_on: list[str]) -> Speeds:
    options = ["--device", "cpu", "--threads", str(arguments.threads), "--json", "--quiet", *passed_on]
    lines = records(arguments.program, "bench", *tests, *options)
    return {(line["test"], line["depth"]): line["tokens_per_second"] for line in lines}


def peer_speeds(arguments: argparse.Namespace, tests: list[str], peer: list[str]) -> Speeds:
    """For each test, the speed under the best of its settings."""
    options = ["-m", arguments.gguf, "-t", str(arguments.threads), "-fa", arguments.flash, "-o", "json"]
    speeds: Speeds = {}
    for line in records(*peer, *tests, *options):
        test = (f"pp{line['n_prompt']}" if line["n_prompt"] else f"tg{line['n_gen']}", line.get("n_depth", 0))
        speeds[test] = max(speeds.get(test, 0), line["avg_ts"])
    return speeds


def summary(values: list[float], digits: int) -> str:
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, such as -m, go to `longreach bench`.", allow_abbrev=False
    )
    parser.add_argument("llama_bench", help="built for this processor")
    parser.add_argument("gguf", type=Path, help="the same model as ours")
    add_peers(
        parser, "another llama-bench with its own options, such as: ik_llama.cpp 'ik/llama-bench -rtr 1'"
    )
    parser.add_argument("-p", type=counts, default="512", help="tokens to prefill")
    parser.add_argument("-n", type=counts, default="64", help="tokens to decode")
    parser.add_argument("-d", type=counts, help="depths, such as 0,8K, which ik_llama.cpp does not take")
    parser.add_argument("-r", type=counts, default="2", help="timed runs in each turn")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each")
    parser.add_argument("--flash", default="1,0", help="llama-bench's -fa")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--program", default=PROGRAM)
    arguments, passed_on = parser.parse_known_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    given = {flag: getattr(arguments, flag) for flag in "pndr"}
    tests = [word for flag, value in given.items() if value is not None for word in (f"-{flag}", value)]
    peers = [[arguments.llama_bench], *(shlex.split(command) for _, command in arguments.peer)]
    rounds = [
        [our_speeds(arguments, tests, passed_on), *(peer_speeds(arguments, tests, peer) for peer in peers)]
        for _ in range(arguments.rounds)
    ]
    columns = ["Depth", "longreach", "llama.cpp", *(name for name, _ in arguments.peer), "Ratio"]
    print(f"| Test | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for test in rounds[0][0]:
        ours, *theirs = ([speeds[test] for speeds in side] for side in zip(*rounds, strict=True))
        ratios = [our / their for our, their in zip(ours, max(theirs, key=sum), strict=True)]
        cells = [*map(str, test), *(summary(side, 1) for side in (ours, *theirs)), summary(ratios, 2)]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
