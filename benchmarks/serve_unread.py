"""The peak resident size of a server whose clients read only once all their answers have been made."""

import argparse
import collections
import http.client
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from server import PROGRAM, Server, serving, user

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/support"))
from synthetic import write_scripted_checkpoint  # type: ignore[import-not-found]

TOKENS = 12_000
ANSWER = {"messages": user("x"), "max_tokens": TOKENS, "logprobs": True, "top_logprobs": 20}
ECHO = {"prompt": "x" * TOKENS, "max_tokens": 0, "echo": True, "logprobs": 20}
CASES = {"answers": ANSWER, "streams": ANSWER | {"stream": True}, "echoes": ECHO}


def send(server: Server, request: dict[str, object]) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request(
        "POST", "/v1/completions" if "prompt" in request else "/v1/chat/completions", json.dumps(request)
    )
    return connection


def outcome(connection: http.client.HTTPConnection) -> str:
    response = connection.getresponse()
    try:
        body = response.read()
    except http.client.IncompleteRead:
        return "cut off"
    return "whole" if b'"finish_reason": "length"' in body else "refused"


def measure(server: Server, request: dict[str, object], clients: int) -> str:
    connections = [send(server, request) for _ in range(clients)]
    busy = True
    while busy:
        time.sleep(2)
        metrics = server.metrics()
        busy = metrics["longreach_requests_running"] + metrics["longreach_requests_waiting"] > 0
    with ThreadPoolExecutor(clients) as pool:
        outcomes = collections.Counter(pool.map(outcome, connections))
    peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return f"a peak of {peak >> 10} MiB; " + ", ".join(f"{n} {name}" for name, n in outcomes.items())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `longreach`.", allow_abbrev=False
    )
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--case", choices=CASES, action="append")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        write_scripted_checkpoint(Path(folder), {}, "{{ messages[0].content }}")
        for name in arguments.case or CASES:
            with serving(arguments.program, [folder, "--store", f"{folder}/store", *options]) as server:
                print(f"{name}: {measure(server, CASES[name], arguments.clients)}", flush=True)


if __name__ == "__main__":
    main()
