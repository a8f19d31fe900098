import os
import shutil
import subprocess
from pathlib import Path

import numpy
import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import LlamaForCausalLM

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

    def check_kept_weights(self, folder, compute):
        """compute(probe) gives the same bits with fresh weights and with those kept in `folder`."""
        if subprocess.check_output(["stat", "-fc", "%T", folder], text=True).strip() == "tmpfs":
            return
        keeping = Probe(self.path, self.env | {"PROBE_STORE": str(folder / "store")})
        converted = compute(keeping)
        with next((folder / "store/weights").iterdir()).open("rb") as kept:
            assert torch.equal(compute(keeping), converted)
            assert os.fstat(kept.fileno()).st_nlink == 1, "it was made again"

    def prompt(self, model, *texts):
        return self._run("prompt", model, *texts, dtype=numpy.int32).tolist()

    def logits(self, model, ids, weights="original", isa="auto", ingested=0, reach=()):
        text = " ".join(map(str, ids))
        values = self._run("logits", model, weights, isa, ingested, *reach, dtype=numpy.float32, text=text)
        return torch.from_numpy(values).view(len(ids) - ingested, -1)

    def odds(self, logits, prompt, *settings):
        text = " ".join(map(str, [len(logits), *logits.tolist(), *prompt.tolist()]))
        return torch.from_numpy(self._run("odds", *settings, dtype=numpy.float32, text=text))

    def _images(self, *arguments):
        values, images = self._run(*arguments, dtype=numpy.int32), []
        while values.size:
            width, height = values[:2]
            image, values = numpy.split(values[2:], [width * height * 3])
            images.append(image.reshape(height, width, 3))
        return images

    def pixels(self, *files):
        return self._images("pixels", *files)

    def tiles(self, model, file):
        return self._images("tiles", model, file)

    def buckets(self, side, counts):
        return self._run("buckets", side, *counts, dtype=numpy.int32).tolist()

    def peaks(self, model, gibibytes, file):
        env = {"LONGREACH_EMULATOR_MEMORY": ",".join(str(size << 30) for size in gibibytes)}
        values = Probe(self.path, self.env | env)._run(
            "peaks", model, len(gibibytes), file, dtype=numpy.int32
        )
        return values.reshape(-1, 2) / 1024

    def shown(self, model, row_id, question, *files):
        ids = self._run("shown", model, question, *files, dtype=numpy.int32)
        return numpy.where(ids < 0, row_id, ids).tolist()

    def seen(self, model, question, files, answer, weights="original", isa="auto"):
        text = " ".join(map(str, answer))
        values = self._run("seen", model, weights, isa, question, *files, dtype=numpy.float32, text=text)
        return torch.from_numpy(values).view(len(answer) + 1, -1)


@pytest.fixture(scope="session")
def probe(build_dir, emulated_gpu):
    return Probe(
        build_dir / "tests/oracle/probe",
        emulated_gpu | {"LONGREACH_EMULATOR_MEMORY": ",".join([str(16 << 30)] * 8)},
    )


@pytest.fixture
def checkpoint(tmp_path, model):
    def make(dtype=torch.float32, family=LlamaForCausalLM, **changes):
        settings = {
            "vocab_size": 300,
            "hidden_size": 72,
            "intermediate_size": 100,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "max_position_embeddings": 2048,
            "initializer_range": 0.15,
        }
        torch.manual_seed(0)
        network = family(family.config_class(**settings | changes))
        for name, parameter in network.named_parameters():
            if "norm" in name:
                parameter.uniform_(0.5, 1.5)
            elif "bias" in name:
                parameter.normal_()
        network.to(dtype).save_pretrained(tmp_path, max_shard_size="100KB")
        shutil.copy(hf_hub_download(model, "tokenizer.json"), tmp_path)
        return tmp_path

    return make


@pytest.fixture(scope="session")
def book():
    if not BOOK.exists():
        pytest.skip("Project Gutenberg's Moby-Dick is not at ../shared/data/books/moby-dick.txt")
    return BOOK


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield
