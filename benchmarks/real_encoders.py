"""Real embedders and rerankers: their results against those of sentence-transformers, and their speed.

`accuracy` takes question sets, each a SET.jsonl beside a SET.txt. It embeds questions and the stretches
around their evidence, or scores each question with its own stretch and with another. It prints the least
cosine, or the largest difference of a logit, for float32 and for int8 weights. It needs the
sentence-transformers package.

`speed` embeds a whole book in stretches of 300 characters, or reranks 30 of them, and prints the best of five
new processes.

It needs the tests' build and their Python packages.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy
from numpy.typing import NDArray

Floats = NDArray[numpy.float32]
MODELS = [
    "ibm-granite/granite-embedding-107m-multilingual",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
]
QUESTIONS = 24
STRETCH = 300


def reranks(model: str) -> bool:
    return model.startswith("cross-encoder/")


def run(
    probe: Path, model: str, mode: str, texts: list[str], weights: str
) -> tuple[Floats, dict[str, float]]:
    result = subprocess.run(
        [str(probe), model, mode, "cpu", weights],
        input="".join(f"{text}\0" for text in texts).encode(),
        capture_output=True,
        check=True,
    )
    return numpy.frombuffer(result.stdout, numpy.float32), json.loads(result.stderr.splitlines()[-1])


def read_set(questions_file: Path) -> tuple[list[str], list[str]]:
    """Questions, and a stretch for each. The last is longer than any model's length."""
    text = questions_file.with_suffix(".txt").read_text()
    rows = [json.loads(line) for line in questions_file.read_text().splitlines()[:QUESTIONS]]
    starts = [max(row["evidence"][0][0] - STRETCH // 2, 0) for row in rows]
    sizes = [STRETCH] * (len(rows) - 1) + [10 * STRETCH]
    stretches = [text[start : start + size].strip() for start, size in zip(starts, sizes, strict=True)]
    return [row["question"].strip() for row in rows], stretches


def compare(probe: Path, model: str, questions: list[str], stretches: list[str]) -> str:
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer

    options = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}
    figures = []
    if reranks(model):
        pairs = list(zip(questions * 2, stretches + stretches[1:] + stretches[:1], strict=True))
        theirs = CrossEncoder(model, **options).predict(
            pairs, activation_fn=torch.nn.Identity(), batch_size=2
        )
        for weights in ["f32", "int8"]:
            ours, _ = run(probe, model, "pair", [text for pair in pairs for text in pair], weights)
            errors = abs(ours - theirs)
            figures.append(f"{weights} largest difference {errors.max():.4f} (mean {errors.mean():.4f})")
        return ", ".join(figures) + f", of logits from {theirs.min():.1f} to {theirs.max():.1f}"
    texts = {"query": questions, "passage": stretches}
    prefixed = [f"{mode}: " * ("/e5-" in model) + text for mode in texts for text in texts[mode]]
    theirs = SentenceTransformer(model, **options).encode(prefixed, normalize_embeddings=True, batch_size=2)
    for weights in ["f32", "int8"]:
        ours = numpy.concatenate([run(probe, model, mode, texts[mode], weights)[0] for mode in texts])
        figures.append(f"{weights} least cosine {(ours.reshape(theirs.shape) * theirs).sum(1).min():.6f}")
    return ", ".join(figures)


def measure(probe: Path, model: str, book: str, runs: int) -> str:
    texts = [book[start : start + STRETCH] for start in range(0, len(book), STRETCH)]
    if reranks(model):
        middle = texts[len(texts) // 2 :][:30]
        texts = [text for stretch in middle for text in ["Why does the captain hunt the whale?", stretch]]
    mode = "pair" if reranks(model) else "passage"
    reports = [run(probe, model, mode, texts, "fastest")[1] for _ in range(runs)]
    ready = min(report["open"] + report["load"] for report in reports)
    seconds = min(report["tokenize"] + report["encode"] for report in reports)
    tokens = reports[0]["tokens"]
    return (
        f"ready in {ready:.3f} s; {len(texts)} texts of {tokens} tokens in {seconds:.2f} s, "
        f"{tokens / seconds:.0f} tokens a second; peak {reports[0]['peak_mib']} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=["accuracy", "speed"])
    parser.add_argument("files", type=Path, nargs="+", help="question sets, or books")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--probe", type=Path, default=Path("build/tests/oracle/encode_probe"))
    arguments = parser.parse_args()
    for model in arguments.models:
        for file in arguments.files:
            if arguments.task == "accuracy":
                figures = compare(arguments.probe, model, *read_set(file))
            else:
                figures = measure(arguments.probe, model, file.read_text(), arguments.runs)
            print(f"{model} on {file.stem}: {figures}", flush=True)


if __name__ == "__main__":
    main()
