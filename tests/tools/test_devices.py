"""Which device the program chooses, and whole runs on the emulated GPU."""

import subprocess

import pytest


@pytest.fixture
def ask(ask, diary):
    return [*ask, diary(2)]


def test_it_links_no_cuda_and_says_what_it_chose(longreach, ask):
    assert "libcuda" not in subprocess.check_output(["ldd", longreach.path], text=True)
    assert "int8 weights, int8 KV: there is no usable NVIDIA GPU.\n" in longreach.run(*ask).stderr
    assert "--device asks for it.\n" in longreach.run(*ask, "--device", "cpu").stderr
    assert "--device cpu" in longreach.error(*ask, "--device", "cuda")


def test_a_module_that_does_not_load_is_named(longreach, ask, tmp_path):
    env = {"LONGREACH_CUDA_MODULE": str(tmp_path / "absent.so")}
    assert "absent.so" in longreach.error(*ask, "--device", "cuda", env=env)
    assert "Using cpu" in longreach.run(*ask, env=env).stderr


def test_the_other_devices_options_are_not_ignored_silently(longreach, ask, emulated_gpu):
    (warning,) = longreach.warnings(longreach.run(*ask, "--gpu-memory", "8G").stderr)
    assert "no effect on the CPU" in warning
    (warning,) = longreach.warnings(longreach.run(*ask, "--max_model_len", "200", env=emulated_gpu).stderr)
    assert "--threads has no effect on a GPU" in warning


def test_an_answer_is_the_same_from_any_tier_and_from_the_store(longreach, ask, diary, pruning, emulated_gpu):
    command = [*ask[:-1], diary(24), *pruning]
    (resident,) = longreach.json(*command, "--no-store", env=emulated_gpu)
    assert resident["backend"] == "cuda:0 (Emulated GPU), f16 weights"
    assert resident["uploaded_bytes"] == 0
    tight = [*command, "--cache-max-entry-count", "7"]
    for cached in (0, 1024):
        (answer,) = longreach.json(*tight, env=emulated_gpu)
        assert (answer["answer"], answer["cached_tokens"]) == (resident["answer"], cached)
        assert answer["uploaded_bytes"] > 0
    # The CPU rounds differently, so it shares no page with the GPU.
    assert longreach.json(*command, "--weights", "f16")[0]["cached_tokens"] == 0


def test_plan_and_selftest_find_the_gpu(longreach, synthetic_model, emulated_gpu):
    env = emulated_gpu | {"LONGREACH_EMULATOR_MEMORY": str(4 << 30)}
    (gpu,) = longreach.json("plan", "-m", synthetic_model, env=env)[0]["gpus"]
    assert (gpu["name"], gpu["free_bytes"]) == ("Emulated GPU", 4 << 30)
    checks = longreach.json("selftest", "--device", "cuda:0", env=env)
    assert checks[-1]["kernel"] == "all_reduce"
    assert {(check["device"], check["passed"]) for check in checks} == {("cuda:0 (Emulated GPU)", True)}


def cards(emulated_gpu, *mebibytes):
    return emulated_gpu | {"LONGREACH_EMULATOR_MEMORY": ",".join(str(size << 20) for size in mebibytes)}


def test_ranks_take_the_roomiest_gpus_and_never_more_than_there_are(longreach, ask, emulated_gpu):
    env = cards(emulated_gpu, 4096, 2048, 4096)
    said = longreach.run(*ask, "--tp", 2, env=env).stderr
    assert "cuda:0 (Emulated GPU) + cuda:2 (Emulated GPU), f16 weights, f16 KV: --tp asks for them." in said
    assert "Use --tp 3, or --device cpu" in longreach.error(*ask, "--tp", 4, env=env, status=2)
    assert "2 ranks of cpu" in longreach.run(*ask, "--tensor-split", "3,1").stderr
    assert "each of 3 ranks" in longreach.error(*ask, "--tp", 3, "--tensor-split", "3,1", status=2)
