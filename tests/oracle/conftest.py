import os
import subprocess
from pathlib import Path

import numpy
import pytest
import torch

BOOK = Path(__file__).resolve().parents[3] / "shared/data/books/moby-dick.txt"


class Probe:
    """Runs probe.cpp."""

    def __init__(self, path, env):
        self.path = path
        self.env = os.environ | env

    def _run(self, *arguments, dtype, text=""):
        output = subprocess.run(
            [self.path, *map(str, arguments)],
            input=text.encode(),
            stdout=subprocess.PIPE,
            check=True,
            env=self.env,
        )
        return numpy.frombuffer(bytearray(output.stdout), dtype)

    def prompt(self, model, *texts):
        return self._run("prompt", model, *texts, dtype=numpy.int32).tolist()

    def logits(self, model, ids, weights="original", isa="auto", ingested=0, reach=()):
        text = " ".join(map(str, ids))
        values = self._run("logits", model, weights, isa, ingested, *reach, dtype=numpy.float32, text=text)
        return torch.from_numpy(values).view(len(ids) - ingested, -1)


@pytest.fixture(scope="session")
def probe(build_dir, emulated_gpu):
    return Probe(build_dir / "tests/oracle/probe", emulated_gpu)


@pytest.fixture(scope="session")
def book():
    if not BOOK.exists():
        pytest.skip("Project Gutenberg's Moby-Dick is not at ../shared/data/books/moby-dick.txt")
    return BOOK


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield
