"""The GPU check, from its bundle and in an empty environment, as far as it goes without a GPU."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM


@pytest.fixture(scope="module")
def check(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    subprocess.run(["cmake", "--build", build_dir, "--target", "gpu-check"], check=True)
    subprocess.run(["tar", "-xf", build_dir / "gpu-check.tar.xz"], cwd=folder, check=True)

    def run(*arguments, status=77):
        env = {
            "TMPDIR": str(folder),
            "CUDA_VISIBLE_DEVICES": "",
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        }
        command = [folder / "gpu-check/check.sh", *arguments]
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return [line[:8].strip() for line in result.stdout.split("== Summary")[1].splitlines()[1:]]

    return run


def test_without_a_gpu_it_says_what_did_not_run(check):
    assert check() == ["passed", "passed", "not run"]


@pytest.mark.parametrize(
    ("part", "passed", "not_run"), [("results", 7, 1), ("speed", 8, 8), ("tuning", 15, 0)]
)
def test_every_step_but_the_sanitizer_and_the_speed_targets_runs_emulated(check, part, passed, not_run):
    verdicts = check(part, "--emulated", status=77 if not_run else 0)
    assert (verdicts.count("passed"), verdicts.count("not run")) == (passed, not_run)


def test_the_peer_computes_what_transformers_does(build_dir, tmp_path, monkeypatch):
    subprocess.run([build_dir / "tests/gpu/gpu_probe", "checkpoint", tmp_path, "tiny"], check=True)
    specification = importlib.util.spec_from_file_location("peer", Path(__file__).with_name("peer.py"))
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    monkeypatch.setattr(module, "CHUNK", 16)
    tokens = torch.arange(41) * 5
    with torch.no_grad():
        expected = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)(tokens[None]).logits[
            :, -1
        ]
        peer = module.Peer(tmp_path, 41, compiled=False)
        peer.read(tokens[:40].to(module.DEVICE))
        actual = peer.logits(tokens[40:].to(module.DEVICE), 40)
    torch.testing.assert_close(actual.float().cpu(), expected, atol=0.03 if module.ON_GPU else 1e-4, rtol=0)
