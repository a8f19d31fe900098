"""Holds a model that is split among ranks against one rank: its logits, or its speed."""

import argparse
import json
import os
import statistics
import subprocess
from pathlib import Path

import numpy
from numpy.typing import NDArray

BUILD = Path(os.environ.get("LONGREACH_BUILD", Path(__file__).resolve().parent.parent / "build"))
PROGRAM = BUILD / "longreach"
EMULATOR = {
    "LONGREACH_CUDA_MODULE": str(BUILD / "tests/kernels/liblongreach_emulated_cuda.so"),
    "LONGREACH_EMULATOR_MEMORY": ",".join([str(16 << 30)] * 4),
}


def log_probabilities(
    arguments: argparse.Namespace, ids: list[int], weights: str, ranks: int
) -> NDArray[numpy.float64]:
    how = [arguments.model, weights, f"{arguments.isa}*{ranks}"]
    words = ["seen", *how, "Describe it.", arguments.image] if arguments.image else ["logits", *how, "0"]
    output = subprocess.check_output(
        [BUILD / "tests/oracle/probe", *words],
        input=" ".join(map(str, ids)).encode(),
        env=os.environ | EMULATOR,
    )
    rows = numpy.frombuffer(output, numpy.float32).reshape(len(ids) + bool(arguments.image), -1).astype(float)
    return numpy.asarray(rows - numpy.logaddexp.reduce(rows, axis=1, keepdims=True))


def agreement(arguments: argparse.Namespace) -> None:
    ids = json.loads(
        subprocess.check_output([PROGRAM, "tokenize", arguments.text, "-m", arguments.model, "--ids"])
    )
    ids = ids[len(ids) // 2 :][: arguments.tokens]
    exact = log_probabilities(arguments, ids, "original", 1)
    for weights in arguments.weights.split(","):
        for ranks in (2, 3, 4) if weights == "original" else (1, 2, 3, 4):
            split = log_probabilities(arguments, ids, weights, ranks)
            print(
                f"{weights}, {ranks} ranks: KL {(numpy.exp(exact) * (exact - split)).sum(1).mean():.1e}",
                flush=True,
            )


def speed(arguments: argparse.Namespace) -> None:
    bench = [str(PROGRAM), "bench", "-m", arguments.model, "--text", str(arguments.text), "--json", "--quiet"]
    mpirun = ["mpirun", "--allow-run-as-root", "-n", "2"]
    tcp = ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
    commands = {
        "One rank": [*bench, "--threads", "1"],
        "One rank, two threads": [*bench, "--threads", "2"],
        "--tp 2": [*bench, "--threads", "2", "--tp", "2"],
        "mpirun, shared memory": [*mpirun, *bench, "--threads", "1"],
        "mpirun, TCP": [*mpirun, *tcp, *bench, "--threads", "1"],
    }
    runs: dict[str, list[list[float]]] = {name: [] for name in commands}
    for _ in range(arguments.rounds):
        for name, command in commands.items():
            lines = subprocess.check_output(command, text=True).splitlines()
            runs[name].append([json.loads(line)["tokens_per_second"] for line in lines])
    for name, rounds in runs.items():
        cells = []
        for test in (0, 1):
            ratios = [own[test] / one[test] for own, one in zip(rounds, runs["One rank"], strict=True)]
            median = statistics.median(own[test] for own in rounds)
            cells.append(
                f"{median:.0f} | {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            )
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["agreement", "speed"])
    parser.add_argument("text", type=Path)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--image", help="to come before the text")
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--weights", default="original,auto")
    parser.add_argument("--isa", default="auto", help="cuda is emulated")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    (agreement if arguments.measure == "agreement" else speed)(arguments)


if __name__ == "__main__":
    main()
