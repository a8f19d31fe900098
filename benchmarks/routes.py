"""Measure how requests are routed: to a lookup, or through the whole text.

usage: routes.py REQUESTS.jsonl [TEXT]

Each line of REQUESTS has a "question", and whether it needs the "whole" text. Nothing is summarised: with
--no-whole, `spread_thin` says which route a request would have taken.
"""

import json
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "build/longreach"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main(requests: str, text: str = "/usr/share/common-licenses/GPL-3") -> None:
    command = [
        str(PROGRAM),
        "ask",
        text,
        "--questions",
        requests,
        "-m",
        MODEL,
        "--no-whole",
        "--no-store",
        "--json",
    ]
    command += ["--mode", "retrieve", "--reread", "64", "--max-tokens", "1", "--log-level", "error"]
    replies = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    labelled = map(json.loads, Path(requests).read_text().splitlines())
    pairs = list(zip(labelled, replies, strict=True))
    for whole, name in ((True, "whole-text"), (False, "lookups")):
        own = [reply for request, reply in pairs if request["whole"] == whole]
        wrong = [reply["question"] for reply in own if reply["spread_thin"] != whole]
        print(f"{name}: {len(own) - len(wrong)} of {len(own)}", *wrong, sep="\n  ")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
