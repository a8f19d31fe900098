"""`plan`, on published configs and beside real runs."""

import json
import re
from pathlib import Path

import pytest

CONFIGS = Path(__file__).resolve().parents[3] / "shared/data/checkpoints"
GIB = 2**30


def published(name):
    if not (CONFIGS / name / "config.json").exists():
        pytest.skip(f"the config of {name} is not in ../shared/data/checkpoints")
    return ["plan", "-m", CONFIGS / name]


@pytest.mark.parametrize(
    ("name", "options", "parameters", "kv_bytes"),
    [
        ("Qwen2-0.5B-Instruct", "--gpus 14.5G --context 32K", 494_032_768, 12_288),
        ("Qwen1.5-7B-Chat", "--gpus 80G --context 280K --disk 1T", 7_721_324_544, 524_288),
        ("Qwen1.5-7B-Chat", "--gpus 24G --context 1M --disk 1T --ram 64G", 7_721_324_544, 524_288),
    ],
)
def test_what_ran_out_of_memory_elsewhere_fits(longreach, name, options, parameters, kv_bytes):
    (plan,) = longreach.json(*published(name), *options.split())
    (gpu,) = plan["gpus"]
    assert plan["fits"]
    assert plan["max_context_tokens"] >= plan["context_tokens"]
    assert gpu["weights_bytes"] == pytest.approx(2 * parameters, rel=0.001)
    parts = ("overhead", "weights", "vision", "workspace", "cache")
    assert sum(gpu[f"{part}_bytes"] for part in parts) == gpu["total_bytes"] <= gpu["free_bytes"]
    assert 1 < plan["disk_bytes"] / (plan["context_tokens"] * kv_bytes) < 1.2
    assert plan["ram_bytes"] <= plan["ram_limit_bytes"]


@pytest.mark.parametrize(
    ("name", "billions", "kv_kib"),
    [
        ("Qwen3-30B-A3B", 30.5, 96),
        ("Qwen3.5-27B", 26.9, 64),
        ("Qwen3.5-35B-A3B", 34.7, 20),
        ("gemma-3-4b-it", 3.9, 20),
        ("gemma-4-26B-A4B-it", 25.2, 20),
        ("gemma-4-E2B-it", 4.6, 6),
        ("gpt-oss-20b", 20.9, 24),
        ("Phi-4-mini-instruct", 3.8, 128),
        ("Ministral-3-3B", 3.4, 104),
    ],
)
def test_only_the_layers_that_have_pages_grow(longreach, name, billions, kv_kib):
    (plan,) = longreach.json(
        *published(name), "--gpus", "141G", "--weights", "f16", "--disk", "1T", "--state-interval", "1M"
    )
    assert plan["gpus"][0]["weights_bytes"] == pytest.approx(2e9 * billions, rel=0.02)
    assert 1 < plan["per_token"]["disk_written_bytes"] / (kv_kib * 1024) < 1.2


def test_a_27b_hybrid_has_a_million_tokens_on_one_card(longreach):
    machine = ["--gpus", "24G", "--ram", "64G", "--context", "1M"]
    for options in (["--disk", "100G"], ["--no-store", "--kv", "int8"]):
        (plan,) = longreach.json(*published("Qwen3.5-27B"), *machine, *options)
        assert (plan["fits"], plan["backend"].count("int4 weights")) == (True, 1)
    assert plan["disk_bytes"] == 0


@pytest.mark.parametrize(
    ("name", "gpu", "text", "vision", "trained"),
    [
        ("MiniCPM-V-2_6", "24G", 7_612_763_648, 417_792_240 + 68_619_264, 32768),
        ("InternVL-Chat-V1-5", "80G", 19_861_260_288, 5_536_496_000 + 116_429_824, 4096),
    ],
)
def test_the_vision_tower_is_planned_for(longreach, name, gpu, text, vision, trained):
    (plan,) = longreach.json(*published(name), "--gpus", gpu)
    (card,) = plan["gpus"]
    assert (plan["fits"], plan["context_tokens"]) == (True, trained)
    assert card["weights_bytes"] == pytest.approx(2 * text, rel=0.001)
    # Heads of 72 channels are padded to 80.
    assert 2 * vision <= card["vision_bytes"] < 2.08 * vision
    assert card["workspace_bytes"] < GIB  # With the activations of four pages.


def test_the_longest_context_is_the_longest(longreach):
    command = [*published("Qwen1.5-7B-Chat"), "--gpus", "24G", "--ram", "8G", "--disk", "100G"]
    longest = longreach.json(*command)[0]["max_context_tokens"]
    assert longreach.json(*command, "--context", longest)[0]["fits"]
    assert not longreach.json(*command, "--context", longest + 256, status=1)[0]["fits"]


def test_a_refusal_shows_the_table_and_options_that_fit(longreach):
    command = [*published("Qwen1.5-7B-Chat"), "--gpus", "12G", "--ram", "1G", "--disk", "1T"]
    refused = longreach.run(*command, "--weights", "f16", status=1)
    assert re.search(r"total +[\d.]+ GiB  #+!+\n", refused.stdout)
    assert "only 12G is free" in refused.stderr
    remedy = re.fullmatch(r"Use --ram (\w+) --weights int8\.", refused.stderr.splitlines()[1])
    command[command.index("1G")] = remedy[1]
    assert "It fits." in longreach.run(*command, "--weights", "int8").stdout


@pytest.mark.parametrize(
    "options",
    [
        "--gpus 24G --context 1M --ram 512M --disk 1T",
        "--gpus 80G --context 110K --no-store --disk 0 --ram 8G",
        "--gpus 80G --context 280K --ram 360G --disk 149.8G",
        "--gpus 80G --gpu-memory-utilization 0.1 --cache-max-entry-count 0.001 --disk 1G",
    ],
)
def test_each_remedy_works_as_typed(longreach, options):
    def as_dict(text):
        return {flag: value.split() for flag, value in re.findall(r"(--[a-z-]+)((?: [\w.]+)?)", text)}

    command = published("Qwen1.5-7B-Chat")
    (refused,) = longreach.json(*command, *options.split(), status=1)
    for remedy in re.fullmatch(r"Use (.*)\.", refused["refusal"].splitlines()[1])[1].split(", or "):
        merged = as_dict(options) | as_dict(remedy)
        longreach.run(*command, *[word for flag, value in merged.items() for word in (flag, *value)])


def test_several_gpus_are_listed_and_the_roomiest_is_used(longreach):
    (plan,) = longreach.json(*published("Qwen2-0.5B-Instruct"), "--gpus", "2x10G,24G")
    assert [(gpu["free_bytes"] // GIB, gpu["total_bytes"] > 0) for gpu in plan["gpus"]] == [
        (10, False),
        (10, False),
        (24, True),
    ]
    command = [*published("Qwen2-0.5B-Instruct"), "--gpus", "24G,10G", "--device"]
    assert longreach.json(*command, "cuda:1")[0]["backend"] == "cuda:1, f16 weights"
    assert "only 0 to 1" in longreach.error(*command, "cuda:2", status=2)


def test_int4_spares_the_tables_and_six_matrices(longreach):
    command = [*published("Qwen1.5-7B-Chat"), "--gpus", "80G", "--disk", "1T", "--weights", "int4"]
    (gpu,) = longreach.json(*command)[0]["gpus"]
    spared = 2 * 151_936 * 4096 + 6 * 11_008 * 4096
    bits = 8.5 * spared + 4.5 * (7_721_324_544 - spared)  # On a GPU, every group has a step and a zero.
    assert gpu["weights_bytes"] == pytest.approx(bits / 8, rel=0.002)


def test_quantised_kv_takes_less_disk(longreach):
    command = [*published("Qwen2-0.5B-Instruct"), "--device", "cpu", "--context", "16K"]
    choices = (["--weights", "original"], [], ["--quant-policy", "4"])
    plans = [longreach.json(*command, *choice)[0] for choice in choices]
    assert [plan["kv"] for plan in plans] == ["f16", "int8", "int4"]
    assert plans[0]["disk_bytes"] > 1.5 * plans[1]["disk_bytes"] > 2 * plans[2]["disk_bytes"]


@pytest.mark.parametrize(("card", "weights"), [("24G", "f16"), ("15G", "int8"), ("8G", "int4")])
def test_auto_takes_the_most_bits_that_fit_and_says_why(longreach, card, weights):
    table = longreach.run(*published("Qwen1.5-7B-Chat"), "--gpus", card, "--context", "4K").stdout
    assert f"On cuda:0, {weights} weights" in table
    assert ("weights fit" in table or "weights do not fit" in table) == (weights != "f16")


def test_sketches_that_fit_no_card_are_scanned_once_a_page(longreach):
    def uploaded(*options):
        command = [*published("Qwen1.5-7B-Chat"), "--gpus", "24G", "--ram", "64G", "--disk", "1T"]
        table = longreach.run(*command, "--context", "1M", *options).stdout
        size, unit = re.search(r"from RAM to the GPU +([\d.]+) (.)iB", table).groups()
        return float(size) * {"M": 1, "G": 1024}[unit]

    assert uploaded() < 200
    assert uploaded("--selection-life", 4) > 8000


def test_other_engines_options(longreach):
    command = [*published("Qwen1.5-7B-Chat"), "--gpus", "80G", "--disk", "1T", "--trust-remote-code"]
    (vllm,) = longreach.json(
        *command, "--gpu-memory-utilization", "0.5", "--max-model-len", "280K", "--dtype", "half"
    )
    assert vllm["context_tokens"] == vllm["max_context_tokens"] == 280 * 1024
    assert vllm["gpus"][0]["total_bytes"] == pytest.approx(40 * GIB, rel=5e-4)

    (lmdeploy,) = longreach.json(
        *command, "--cache_max_entry_count", "0.5", "--session_len", "280K", "--tp", "1"
    )
    gpu = lmdeploy["gpus"][0]
    assert gpu["cache_bytes"] == pytest.approx(
        (80 * GIB - gpu["overhead_bytes"] - gpu["weights_bytes"]) / 2, rel=1e-4
    )


def test_a_plan_writes_nothing_and_a_run_keeps_within_it(longreach, model, diary):
    (answer,) = longreach.json(
        "ask", "-m", model, diary(40), "-q", "When?", "--max-tokens", "1", "--no-store"
    )
    (plan,) = longreach.json("plan", "-m", model, "--context", answer["context_tokens"])
    assert plan["gpus"] == []
    assert not longreach.store.exists()
    assert 0.6 < answer["peak_rss_bytes"] / plan["ram_bytes"] <= 1


def test_a_length_option_is_a_limit(longreach, ask, diary):
    command = [*ask, diary(3)]
    prompt = longreach.json(*command)[0]["context_tokens"]
    result = longreach.run(*command, "--session-len", prompt + 1, "--json")
    answer = json.loads(result.stdout)
    assert (answer["generated_tokens"], answer["complete"]) == (1, False)
    assert "The context is at its limit" in result.stderr
    assert "maximum context length" in longreach.error(*command, "--max-model-len", prompt)
    assert longreach.json(*command, "--max-model-len", "1000M")[0]["generated_tokens"] == 48


def test_internvl_is_split_evenly_or_by_what_each_card_has(longreach):
    def weights(gpus, *options):
        (plan,) = longreach.json(*published("InternVL-Chat-V1-5"), "--gpus", gpus, *options)
        assert plan["fits"]
        return [card["weights_bytes"] + card["vision_bytes"] for card in plan["gpus"]]

    (whole,), four, eight = weights("80G"), weights("4x24G", "--tp", 4), weights("8x24G", "--tp", 8)
    assert max(four) < 1.01 * min(four)
    assert sum(four) < 1.01 * whole
    assert max(eight) < 0.51 * max(four)
    *large, small = weights("24G,24G,24G,10G", "--tp", 4)
    assert small == pytest.approx(min(large) * 3 / 8, rel=0.02)
    assert weights("2x24G") == weights("2x24G", "--weights", "int8")
    assert [bool(size) for size in weights("10G,24G,24G,24G,24G")] == [False, True, True, True, False]
    refusal = longreach.run(
        *published("InternVL-Chat-V1-5"), "--gpus", "2x24G", "--weights", "f16", status=1
    ).stderr
    assert re.search(r"the GPU of rank 0 of 2, .* short\.\nUse --weights int8\.", refusal)
