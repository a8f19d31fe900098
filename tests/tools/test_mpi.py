"""Ranks that are processes under mpirun, each with a store of its own. The weights are synthetic."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from synthetic import write_checkpoint, write_weights


class Job:
    """Starts one command on several ranks, which talk by TCP on the loopback."""

    def __init__(self, program, folder):
        self.program, self.folder, self.started = program, folder, []

    def store(self, rank):
        return self.folder / f"store-{rank}"

    def start(self, *command, ranks=2, first=(), last=(), wrapper=(), timeout=30):
        words = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        for name, value in {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo"}.items():
            words += ["--mca", name, value]
        for rank in range(ranks):
            before, after = (wrapper, last) if rank == ranks - 1 else ((), first)
            words += ["-n", 1, *before, self.program.path, *command, "--store", self.store(rank), *after, ":"]
        process = subprocess.Popen(
            [str(word) for word in words[:-1]],
            env=self.program.env | {"LONGREACH_RANK_TIMEOUT": str(timeout)},
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.started.append(process)
        return process

    def json(self, *command, input="", **how):
        process = self.start(*command, "--json", **how)
        stdout, stderr = process.communicate(input, timeout=120)
        assert process.returncode == 0, stderr
        return [json.loads(line) for line in stdout.splitlines()]

    def stored(self, rank):
        return self.program.json("store", "ls", "--store", self.store(rank))

    def signal_while_reading(self, process, rank, number):
        while not any(context["stored_pages"] for context in self.stored(rank)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            if str(self.store(rank)) in Path(f"/proc/{child}/cmdline").read_text():
                os.kill(int(child), number)


def failure_of(process):
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode != 0
    assert not stdout
    return stderr


@pytest.fixture
def job(longreach, tmp_path):
    job = Job(longreach, tmp_path)
    yield job
    for process in job.started:
        with process:
            process.terminate()


@pytest.mark.parametrize("ranks", [2, 3])
def test_processes_answer_as_threads_do_and_each_keeps_its_own_heads(
    job, longreach, ask, diary, pruning, ranks
):
    command = [*ask, diary(100), *pruning]
    (expected,) = longreach.json(*command, "--tp", ranks)
    first, again = (job.json(*command, ranks=ranks)[0] for _ in range(2))
    assert first["answer"] == again["answer"] == expected["answer"]
    assert again["cached_tokens"] == again["context_tokens"] // 256 * 256
    sizes = [sum(path.stat().st_size for path in job.store(rank).rglob("*.kv")) for rank in range(ranks)]
    assert sum(sizes) == expected["disk_bytes"]
    assert max(sizes) < 1.2 * sum(sizes) / ranks

    shutil.rmtree(job.store(1))
    (recomputed,) = job.json(*command, ranks=ranks)
    assert (recomputed["cached_tokens"], recomputed["answer"]) == (0, expected["answer"])


@pytest.mark.parametrize(("rank", "number"), [(1, signal.SIGKILL), (1, signal.SIGSTOP), (0, signal.SIGSTOP)])
def test_a_lost_rank_ends_the_other_and_the_next_run_goes_on(
    job, longreach, ask, diary, pruning, rank, number
):
    command = [*ask, diary(1000), *pruning]
    process = job.start(*command, timeout=3)
    job.signal_while_reading(process, rank, number)
    # Open MPI itself ends a rank whose connection is closed.
    assert ("rank 1 with PID" if number == signal.SIGKILL else f"error: Rank {rank}, on ") in failure_of(
        process
    )
    common = min(job.stored(rank)[0]["stored_pages"] for rank in (0, 1))
    (resumed,) = job.json(*command)
    assert 0 < resumed["cached_tokens"] == 256 * common < resumed["context_tokens"] - 256
    assert resumed["answer"] == longreach.json(*command, "--tp", 2)[0]["answer"]


def test_the_disk_of_one_rank_fails(job, ask, diary, pruning):
    process = job.start(
        *ask, diary(2000), *pruning, "--no-store", "--ram", "110M", wrapper=["prlimit", "--fsize=5000000"]
    )
    (error,) = (line for line in failure_of(process).splitlines() if line.startswith("error: "))
    assert error.startswith("error: Rank 1, on ")
    assert str(job.store(1)) in error


def test_what_one_rank_lacks_is_named(job, ask, tmp_path):
    assert "error: Rank 1, on " in failure_of(job.start(*ask, last=["--ram", "8M"]))
    assert "mpirun has started 2 ranks" in failure_of(job.start(*ask, "--tp", 3))
    assert "differ from rank 0's" in failure_of(job.start(*ask, last=["--gpu-memory", "8G"]))
    write_checkpoint(tmp_path)
    write_weights(tmp_path, lambda _, rows, cols: [0.0] * (rows * cols))
    assert "Rank 1 has another checkpoint" in failure_of(
        job.start("ask", "-q", "Why?", first=ask[1:3], last=["-m", tmp_path])
    )


def test_a_conversation_leaves_one_context_in_each_store(job, synthetic_model, diary):
    command = ["chat", "-m", synthetic_model, diary(30), "--max-tokens", 8]
    assert len(job.json(*command, input="Why?\nWhen?\nWhere?\n")) == 3
    assert [len(job.stored(rank)) for rank in (0, 1)] == [1, 1]
