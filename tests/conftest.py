"""Fixtures for the tests that drive built programs. LONGREACH_BUILD names the build folder."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# Only a hung program should ever reach it.
TIMEOUT_SECONDS = 600


class Program:
    """Runs longreach, with a store that no other test uses."""

    def __init__(self, path, cache):
        self.path = path
        self.store = cache / "longreach"
        self.started = []
        # The hub's cache stays where it was, though it too follows XDG_CACHE_HOME.
        usual_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.env = {"HF_HOME": str(usual_cache / "huggingface"), **os.environ, "XDG_CACHE_HOME": str(cache)}
        self.env["XDG_DATA_HOME"] = str(cache.parent / "data")
        self.saved = cache.parent / "data" / "longreach" / "conversations"
        self.env["CUDA_VISIBLE_DEVICES"] = ""  # A real GPU has the GPU check.
        self.env["LONGREACH_EMBEDDER"] = self.env["LONGREACH_RERANKER"] = "none"

    def use_encoders(self):
        """From now on, searches have the default embedder and reranker."""
        del self.env["LONGREACH_EMBEDDER"], self.env["LONGREACH_RERANKER"]

    def start(self, *arguments, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [self.path, *map(str, arguments)],
            env=self.env | (env or {}),
            encoding="utf-8",
            **streams | options,
        )
        self.started.append(process)
        return process

    def run(self, *arguments, status=0, input=None, **options):
        """Waits for the end, and asserts the exit status."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(input, timeout=TIMEOUT_SECONDS)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        """The objects that a command prints with --json."""
        return [json.loads(line) for line in self.run(*arguments, "--json", **options).stdout.splitlines()]

    @staticmethod
    def warnings(stderr):
        """The warnings, but for those of fall-backs that this machine may need."""
        lines = [line for line in stderr.splitlines() if line.startswith("warning: ")]
        return [line for line in lines if not re.search("io_uring|direct I/O|itself in RAM", line)]

    def error(self, *arguments, status=1, **options):
        """The message of a command that must fail, briefly and without output."""
        result = self.run(*arguments, status=status, **options)
        assert not result.stdout
        assert result.stderr.startswith("error: ")
        assert len(result.stderr.splitlines()) <= 2, result.stderr
        return result.stderr


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("LONGREACH_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def emulated_gpu(build_dir):
    """The environment in which a program finds the emulated GPU."""
    return {"LONGREACH_CUDA_MODULE": str(build_dir / "tests/kernels/liblongreach_emulated_cuda.so")}


@pytest.fixture
def longreach(build_dir, tmp_path):
    program = Program(build_dir / "longreach", tmp_path / "cache")
    yield program
    for process in program.started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def model(build_dir):
    """The name of a small model, which is then in the hub's cache."""
    return fetched(build_dir, "HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def vision_model(build_dir):
    """The same, for one that sees."""
    return fetched(build_dir, "HuggingFaceTB/SmolVLM-256M-Instruct")


@pytest.fixture(scope="session")
def tiny_vision_model(tmp_path_factory):
    """A folder in SmolVLM's layout, with synthetic weights. A tile has 16 rows, and text is bytes."""
    from tiny_vision import write_smolvlm  # PyTorch takes seconds to import.

    folder = tmp_path_factory.mktemp("tiny-vision")
    write_smolvlm(folder)
    return folder


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared/data"
    if not folder.exists():
        pytest.skip("the public sample files are not at ../shared/data")
    return folder


@pytest.fixture
def published_template(shared_data):
    def find(name):
        file = shared_data / "checkpoints" / name / "chat_template.jinja"
        if not file.exists():
            pytest.skip(f"the template of {name} is not in ../shared/data/checkpoints")
        return file

    return find


def fetched(build_dir, name):
    command = [build_dir / "longreach", "ask", "-m", name, "-q", "Hi", "--max-tokens", "1"]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, timeout=TIMEOUT_SECONDS)
    return name
