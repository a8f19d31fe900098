"""A real checkpoint's logits against those of transformers in float32, on running text.

Each STRETCH is FIRST:END, the positions of the text's tokens whose logits are compared. It prints the mean KL
divergence from transformers, and how often both have the same likeliest token. transformers' side is kept in
--reference and computed only if that file is missing, so the two sides need not run together.

With --peer it prints the same for llama.cpp. That scores only the second half of a context, so END must be
below twice FIRST, and the text must have four times FIRST tokens.

It needs the tests' build and their Python packages.
"""

import argparse
import struct
import subprocess
import tempfile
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


def our_logits(
    probe: Path, model: str, weights: str, ids: list[int], stretch: range, isa: str = "auto"
) -> torch.Tensor:
    command = [str(probe), "logits", model, weights, isa, str(stretch.start)]
    output = subprocess.check_output(command, input=" ".join(map(str, ids[: stretch.stop])).encode())
    return torch.from_numpy(numpy.frombuffer(bytearray(output), numpy.float32)).view(len(stretch), -1)


def peer_logits(tool: Path, gguf: Path, text: str, ids: list[int], stretch: range) -> torch.Tensor:
    """llama-perplexity saves them in 16 bits. Those 16 or more below the largest become -inf."""
    context = 2 * stretch.start
    with tempfile.TemporaryDirectory() as folder:
        source, saved = Path(folder, "text"), Path(folder, "logits")
        source.write_text(text, "utf-8")
        options = ["-c", str(context), "--chunks", "1", "--no-escape", "--kl-divergence-base", str(saved)]
        subprocess.run([tool, "-m", gguf, "-f", source, *options], check=True, capture_output=True)
        data = saved.read_bytes()
    vocabulary, _, *its_ids = struct.unpack_from(f"{2 + context}i", data, 12)
    if its_ids[: stretch.stop] != ids[: stretch.stop]:
        raise ValueError(f"{gguf} gives the text other tokens")
    row = numpy.dtype([("scale", "f4"), ("least", "f4"), ("codes", "u2", vocabulary + vocabulary % 2)])
    rows = numpy.frombuffer(data, row, len(stretch), 20 + 4 * context)
    codes = rows["codes"][:, :vocabulary]
    logits = rows["least"][:, None] + rows["scale"][:, None] * codes
    return torch.from_numpy(numpy.where(codes > 0, logits, -numpy.inf))


def mean_divergence(theirs: torch.Tensor, ours: torch.Tensor) -> float:
    """In float64, since float32's rounding is as large as the divergence of a right model.

    Tokens for which `ours` has -inf are left out of both.
    """
    total = 0.0
    for their_row, our_row in zip(theirs, ours, strict=True):
        known = our_row != -torch.inf
        expected, found = (row[known].double().log_softmax(-1) for row in (their_row, our_row))
        total += float((expected.exp() * (expected - found)).sum())
    return total / len(theirs)


def describe(theirs: torch.Tensor, ours: torch.Tensor) -> str:
    agreeing = int((theirs.argmax(-1) == ours.argmax(-1)).sum())
    return (
        f"mean KL {mean_divergence(theirs, ours):.2g}, the same likeliest token at {agreeing} of {len(ours)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("stretches", type=parse_stretch, nargs="+", metavar="STRETCH")
    parser.add_argument("--skip", type=int, default=0, help="characters to skip, such as a table of contents")
    parser.add_argument("--reference", type=Path, required=True)
    parser.add_argument("--reference-only", action="store_true", help="stop after transformers' side")
    parser.add_argument("--weights", choices=["original", "int8", "auto"], default="original")
    parser.add_argument("--isa", nargs="+", default=["auto"], help="instruction sets, each in turn")
    parser.add_argument("--peer", type=Path, nargs=2, metavar=("LLAMA_PERPLEXITY", "GGUF"))
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    if arguments.peer and any(stretch.stop >= 2 * stretch.start for stretch in arguments.stretches):
        parser.error("with --peer, each END must be below twice its FIRST")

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
        tokens = f"tokens {stretch.start} to {stretch.stop}"
        for isa in arguments.isa:
            ours = our_logits(probe, arguments.model, arguments.weights, ids, stretch, isa)
            print(f"{tokens}, --isa {isa}: {describe(theirs, ours)}", flush=True)
        if arguments.peer:
            tool, gguf = arguments.peer
            print(f"{tokens}, llama.cpp: {describe(theirs, peer_logits(tool, gguf, text, ids, stretch))}")


if __name__ == "__main__":
    main()
