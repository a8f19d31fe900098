"""Has `longreach chat` follow a log through two rotations, asks about it, kills the chat and resumes."""

import argparse
import datetime
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parent.parent / "run"
BATCHES = 20
ROUTINE = [
    "INFO worker {} finished its batch",
    "INFO request {} was served from the cache",
    "DEBUG heartbeat from node {}",
    "INFO session {} was closed by the client",
    "WARN queue {} is above its soft limit",
    "INFO snapshot {} was written to disk",
]


class Chat:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def tell(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def ask(self, line: str) -> dict[str, Any]:
        self.tell(line)
        assert self.process.stdout is not None
        reply: dict[str, Any] = json.loads(self.process.stdout.readline() or sys.exit("the chat has ended"))
        return reply

    def check(self, question: str, expected: str) -> bool:
        reply = self.ask(question)
        right = expected.lower() in reply["answer"].lower()
        verdict, answer = "right" if right else "wrong", reply["answer"][:140]
        print(f"{verdict:7}{reply['answer_seconds']:5.1f} s  {question}  {answer!r}", flush=True)
        return right

    def kill(self) -> None:
        with self.process:
            self.process.kill()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `longreach chat`.", allow_abbrev=False
    )
    parser.add_argument("--lines", type=int, default=6600)
    parser.add_argument("--log-seed", type=int, default=0)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments, passed_on = parser.parse_known_args()

    rng = random.Random(arguments.log_seed)
    start = datetime.datetime(2024, 3, 1) + datetime.timedelta(seconds=rng.randrange(10**7))
    times = [start + datetime.timedelta(seconds=37 * i) for i in range(arguments.lines)]
    messages = [rng.choice(ROUTINE).format(rng.randrange(1000)) for _ in times]
    build, rack = rng.randrange(10_000, 100_000), rng.randrange(100, 1000)
    operator, middle = (
        rng.choice(["Marisol", "Thaddeus", "Ingrid", "Kwame"]),
        rng.randrange(len(times) // 3, len(times) // 2),
    )
    messages[0] = f"INFO the gateway started with build number {build}"
    messages[middle] = f"WARN operator {operator} revoked the signing certificate"
    messages[-1] = f"ERROR the cooling fan failed in rack {rack}"
    lines = [f"{moment} {message}\n" for moment, message in zip(times, messages, strict=True)]
    ends = [
        ("With which build number did the gateway start?", str(build)),
        ("In which rack did the cooling fan fail?", str(rack)),
    ]

    with tempfile.TemporaryDirectory(dir=".") as folder:
        log = Path(folder, "app.log")
        log.touch()
        command = [str(arguments.program), "chat", "--json", "--store", f"{folder}/store", *passed_on]
        chat, began = Chat(command), time.monotonic()
        chat.tell(f"/follow {log}")
        chat.tell("/save watch")
        for batch in range(BATCHES):
            if batch == BATCHES // 4:
                log.rename(log.with_suffix(".1"))
            if batch == BATCHES * 3 // 4:
                log.write_text("")
            with log.open("a") as file:
                file.writelines(lines[batch * len(lines) // BATCHES : (batch + 1) * len(lines) // BATCHES])
            while (stats := chat.ask("/stats"))["unread_tokens"] > 0:
                time.sleep(3)
        print(f"Followed {stats['context_tokens']:,} tokens in {time.monotonic() - began:.0f} s")
        results = [chat.check(*end) for end in ends]
        results.append(chat.check("and when was that?", f"{times[-1]:%H:%M}"))
        results.append(chat.check("Who revoked the signing certificate?", operator))
        print(f"Peak: {chat.ask('/stats')['peak_rss_bytes'] >> 20:,} MiB")
        chat.kill()

        chat, began = Chat([*command, "--resume", "watch"]), time.monotonic()
        results.append(chat.check("and when was that?", f"{times[middle]:%H:%M}"))
        print(f"That was {time.monotonic() - began:.1f} s after the restart")
        results += [chat.check(*end) for end in ends]
        results.append(chat.check("What does the first line of the log say?", str(build)))
        results.append(chat.check("What does the last line of the log say?", "fan"))
        print(f"Peak: {chat.ask('/stats')['peak_rss_bytes'] >> 20:,} MiB")
        chat.kill()
    print(f"{sum(results)} of {len(results)} right")
    return 0


if __name__ == "__main__":
    sys.exit(main())
