"""A real checkpoint's logits against those of transformers in float32, on running text.

Each STRETCH is FIRST:END, the positions of the text's tokens whose logits are compared. It prints the mean KL
divergence from transformers, and how often both have the same likeliest token. transformers' side is kept in
--reference and computed only if that file is missing, so the two sides need not run together.

It needs the tests' build and their Python packages.
"""

import argparse
import subprocess
from pathlib import Path

import numpy
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def parse_stretch(text: str) -> range:
    first, end = map(int, text.split(":"))
    if not 0 <= first < end:
        raise ValueError(text)
    return range(first, end)


def write_reference(file: Path, model: str, ids: list[int], positions: list[int]) -> None:
    """One causal pass gives the logits of every stretch."""
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    output = network(torch.tensor([ids]), logits_to_keep=torch.tensor(positions), use_cache=False)
    torch.save({"model": model, "ids": ids, "positions": positions, "logits": output.logits[0]}, file)


def our_logits(probe: Path, model: str, weights: str, ids: list[int], stretch: range) -> torch.Tensor:
    command = [str(probe), "logits", model, weights, "auto", str(stretch.start)]
    output = subprocess.check_output(command, input=" ".join(map(str, ids[: stretch.stop])).encode())
    return torch.from_numpy(numpy.frombuffer(bytearray(output), numpy.float32)).view(len(stretch), -1)


def mean_divergence(theirs: torch.Tensor, ours: torch.Tensor) -> float:
    """In float64, since float32's rounding is as large as the divergence of a right model."""
    total = 0.0
    for their_row, our_row in zip(theirs, ours, strict=True):
        expected, found = their_row.double().log_softmax(-1), our_row.double().log_softmax(-1)
        total += float((expected.exp() * (expected - found)).sum())
    return total / len(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("stretches", type=parse_stretch, nargs="+", metavar="STRETCH")
    parser.add_argument("--skip", type=int, default=0, help="characters to skip, such as a table of contents")
    parser.add_argument("--reference", type=Path, required=True)
    parser.add_argument("--reference-only", action="store_true", help="stop after transformers' side")
    parser.add_argument("--weights", choices=["original", "int8", "auto"], default="original")
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    positions = sorted({position for stretch in arguments.stretches for position in stretch})
    text = arguments.text.read_text("utf-8-sig")[arguments.skip :]
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    ids = tokenizer.encode(text, truncation=True, max_length=positions[-1] + 1)
    if len(ids) <= positions[-1]:
        parser.error(f"{arguments.text} has only {len(ids)} tokens")
    if not arguments.reference.exists():
        write_reference(arguments.reference, arguments.model, ids, positions)
    if arguments.reference_only:
        return

    reference = torch.load(arguments.reference, mmap=True)
    same_input = reference["model"] == arguments.model and reference["ids"][: len(ids)] == ids
    if not same_input or not set(positions) <= set(reference["positions"]):
        parser.error(f"{arguments.reference} is of another model, text or stretch: delete it")
    for stretch in arguments.stretches:
        first = reference["positions"].index(stretch.start)
        theirs = reference["logits"][first : first + len(stretch)]
        probe = arguments.build / "tests/oracle/probe"
        ours = our_logits(probe, arguments.model, arguments.weights, ids, stretch)
        agreeing = int((theirs.argmax(-1) == ours.argmax(-1)).sum())
        print(
            f"tokens {stretch.start} to {stretch.stop}: mean KL {mean_divergence(theirs, ours):.2g}, "
            f"the same likeliest token at {agreeing} of {len(stretch)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
