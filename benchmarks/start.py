"""Times a new process from its start to the first byte of its answer, from a warm page cache.

In turns: longreach converting the checkpoint, longreach with kept weights, and, if it is given, a llama.cpp
server that is asked for one token as soon as it listens.
"""

import argparse
import functools
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

QUESTION = "Hi"
PEER_PATIENCE_SECONDS = 300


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


def time_peer(server: Path, gguf: Path, threads: int) -> float:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [server, "-m", gguf, "-t", threads, "-c", 512, "--no-warmup", "--port", port]
    body = json.dumps({"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 1}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/chat/completions", body, {"Content-Type": "application/json"}
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None and time.perf_counter() - start < PEER_PATIENCE_SECONDS:
                try:
                    opener.open(request).read()
                    return time.perf_counter() - start
                except OSError:  # It does not listen yet, or is still loading.
                    time.sleep(0.01)
        finally:
            process.kill()
    raise SystemExit(f"{server} gave no answer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-3.3-2b-instruct")
    parser.add_argument("--peer", type=Path, action="append", default=[], help="a llama-server; may repeat")
    parser.add_argument("--gguf", type=Path, help="the same model in Q8_0, for the peers")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    if arguments.peer and not arguments.gguf:
        parser.error("--peer needs --gguf")
    threads = len(os.sched_getaffinity(0))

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
        for peer in arguments.peer:
            runs[str(peer)] = functools.partial(time_peer, peer, arguments.gguf, threads)
        # The first round only warms the page cache.
        rounds = [[run() for run in runs.values()] for _ in range(arguments.rounds + 1)][1:]
    for name, seconds in zip(runs, zip(*rounds, strict=True), strict=True):
        print(f"{name:48} {statistics.median(seconds):6.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})")


if __name__ == "__main__":
    main()
