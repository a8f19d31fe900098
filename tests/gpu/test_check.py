"""The GPU check, from its bundle and in an empty environment, as far as it goes without a GPU."""

import subprocess

import pytest


@pytest.fixture(scope="module")
def check(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    subprocess.run(["cmake", "--build", build_dir, "--target", "gpu-check"], check=True)
    subprocess.run(["tar", "-xf", build_dir / "gpu-check.tar.gz"], cwd=folder, check=True)

    def run(*arguments):
        env = {"TMPDIR": str(folder), "CUDA_VISIBLE_DEVICES": ""}
        command = [folder / "gpu-check/check.sh", *arguments]
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert result.returncode == 77, result.stdout + result.stderr
        return [line[:8].strip() for line in result.stdout.split("== Summary")[1].splitlines()[1:]]

    return run


def test_without_a_gpu_it_says_what_did_not_run(check):
    assert check() == ["passed", "passed", "not run"]


def test_every_step_but_the_sanitizer_and_the_speed_target_runs_emulated(check):
    verdicts = check("--emulated")
    assert (verdicts.count("passed"), verdicts.count("not run")) == (9, 2)
