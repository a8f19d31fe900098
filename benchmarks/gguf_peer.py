"""Compares longreach with llama.cpp on the same GGUF files: token ids, perplexity and peak memory.

It needs the tests' build and their Python packages, and llama.cpp's tokenize, perplexity and bench tools.
"""

import argparse
import json
import os
import re
import subprocess
from pathlib import Path

import torch
from real_logits import our_logits

CHUNK = 512


def output_of(*command: str | Path | int) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, check=True, errors="replace")
    return result.stdout + result.stderr


def ids_from(*command: str | Path) -> list[int]:
    return list(json.loads(output_of(*command).splitlines()[0]))


def our_perplexity(probe: Path, file: Path, ids: list[int], chunks: int) -> float:
    """As in llama-perplexity, each chunk is read alone, and its second half is scored."""
    losses = []
    for first in range(0, chunks * CHUNK, CHUNK):
        chunk = ids[first : first + CHUNK]
        logits = our_logits(probe, str(file), "auto", chunk, range(CHUNK // 2, CHUNK - 1))
        losses.append(torch.nn.functional.cross_entropy(logits, torch.tensor(chunk[CHUNK // 2 + 1 :])))
    return float(torch.stack(losses).mean().exp())


def peer_perplexity(tools: Path, file: Path, text: Path, chunks: int) -> float:
    options = ["-m", str(file), "-f", str(text), "-c", str(CHUNK), "--chunks", str(chunks), "--no-escape"]
    return float(re.findall(r"PPL = ([\d.]+)", output_of(tools / "llama-perplexity", *options))[0])


def peak_mib(*command: str | Path) -> float:
    """Of a short prefill and decode."""
    words = [*map(str, command), "-p", "64", "-n", "4", "-r", "1"]
    timed = output_of("time", "-f", "peak %M", *words)
    return int(re.findall(r"peak (\d+)", timed)[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("text", type=Path)
    parser.add_argument("files", type=Path, nargs="+", help="models that add no start token")
    parser.add_argument("--chunks", type=int, default=4, help=f"of {CHUNK} tokens")
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    tools, text, program = arguments.tools, arguments.text, arguments.build.resolve() / "longreach"
    threads = str(len(os.sched_getaffinity(0)))

    print("| File | Same ids | Perplexity | Peer | Difference | Peak MiB | Peer | Difference |")
    print("|---|---|---:|---:|---:|---:|---:|---:|")
    for file in arguments.files:
        ids = ids_from(program, "tokenize", text, "-m", file, "--ids")
        same = ids == ids_from(tools / "llama-tokenize", "-m", file, "-f", text, "--ids", "--no-escape")
        ours = our_perplexity(arguments.build / "tests/oracle/probe", file, ids, arguments.chunks)
        theirs = peer_perplexity(tools, file, text, arguments.chunks)
        our_peak = peak_mib(program, "bench", "-m", file, "--device", "cpu")
        their_peak = peak_mib(tools / "llama-bench", "-m", file, "-t", threads, "--load-mode", "none")
        print(
            f"| {file.stem} | {'Yes' if same else 'No'} | {ours:.3f} | {theirs:.3f} "
            f"| {ours / theirs - 1:+.2%} | {our_peak:,.0f} | {their_peak:,.0f} "
            f"| {our_peak / their_peak - 1:+.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
