"""InfLLM's YAML file as --config."""

import json

import pytest
from served import Served

CONFIG = """# A comment
model:
  type: inf-llm
  path: {model}
  block_size: 64
  n_init: 64
  n_local: 512
  topk: 3
  repr_topk: 4
  fattn: false
  base: 10000
  distance_scale: 1.0

max_len: 2147483647
chunk_size: 2048
conv_type: qwen
"""


@pytest.fixture
def config(tmp_path, synthetic_model):
    def write(change=lambda text: text, encoding="utf-8"):
        path = tmp_path / "Config.YAML"
        path.write_bytes(change(CONFIG.format(model=synthetic_model)).encode(encoding))
        return ["--config", path]

    return write


@pytest.fixture
def settings(longreach, tmp_path):
    """What a run resolves its options to, and what it says."""

    def run(*options):
        output = tmp_path / "run.jsonl"
        output.unlink(missing_ok=True)
        command = ["eval", "--length", "200", "--limit", "1", "--per-text", "1", "--no-baselines"]
        result = longreach.run(*command, "--max-tokens", "1", "--output", output, *options)
        return json.loads(output.read_text().splitlines()[0])["settings"], result.stderr

    return run


def test_keys_become_options_and_the_command_line_wins(settings, config):
    resolved, said = settings(*config(), "--window", "256")
    assert resolved.items() >= {"sinks": 64, "window": 256, "budget": 192, "attention": "sparse"}.items()
    (line,) = [line for line in said.splitlines() if "InfLLM" in line]
    assert line.endswith("no effect: chunk_size, conv_type, fattn, repr_topk.")


def test_a_model_that_serve_is_given_wins_too(longreach, config, synthetic_model):
    options = config(lambda text: text.replace(str(synthetic_model), "/absent"))
    assert Served(longreach, synthetic_model, *options).model == str(synthetic_model)


def test_an_option_that_another_overrules_is_named(settings, synthetic_model):
    resolved, said = settings(
        "-m", synthetic_model, "--kv", "f16", "--quant-policy", "4", "--short-length", "1M"
    )
    assert resolved["kv"] == "f16"
    assert "--quant-policy has no effect" in said
    assert "--short-length has no effect" in said


@pytest.mark.parametrize(
    "command",
    [["plan"], ["bench", "-p", "0", "-n", "1"], ["eval", "--task", "perplexity", "--length", "256"]],
    ids=lambda command: command[0],
)
def test_a_draft_model_that_a_command_does_not_use_is_named(longreach, synthetic_model, command):
    said = longreach.run(*command, "-m", synthetic_model, "--draft-model", synthetic_model).stderr
    assert "--draft-model has no effect on" in said


def test_a_length_is_rounded_aloud(settings, config):
    resolved, said = settings(*config(lambda text: text.replace("512", "640")))
    assert resolved["window"] == 512
    assert "; 640 tokens become --window 512;" in said


def test_the_other_kinds_of_attention(settings, config):
    assert settings(*config(lambda text: text.replace("inf-llm", "stream-llm")))[0]["budget"] == 0
    dense, _ = settings(*config(lambda text: text.replace("inf-llm", "origin").replace("2147483647", "4096")))
    assert (dense["attention"], dense["trained_length"]) == ("dense", 4096)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(settings, config, encoding):
    expected, _ = settings(*config())
    saved = config(lambda text: text.replace("\n", "\r\n\r\n").replace("n_local", "N_Local"), encoding)
    assert settings(*saved)[0] == expected


def test_rope_keys_mean_what_the_checkpoints_own_would(longreach, config, diary, synthetic_model, tmp_path):
    command = ["ask", diary(9), "-q", "Why?", "--max-tokens", "32"]
    plain = longreach.json(*command, "-m", synthetic_model)[0]["answer"]
    assert longreach.json(*command, *config())[0]["answer"] == plain

    changed = config(lambda text: text.replace("base: 10000", "base: 500").replace("1.0", "0.25"))
    (overridden,) = longreach.json(*command, *changed)
    assert overridden["cached_tokens"] == 0
    for file in synthetic_model.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    keys = {"rope_theta": 500, "rope_scaling": {"type": "linear", "factor": 4}}
    (tmp_path / "config.json").write_text(
        json.dumps(json.loads((tmp_path / "config.json").read_text()) | keys)
    )
    assert longreach.json(*command, "-m", tmp_path)[0]["answer"] == overridden["answer"] != plain
    assert "drops the scaling" in longreach.run(*command, "-m", tmp_path, "--rope-base", "500").stderr
    assert "drops the scaling" not in longreach.run(*command, *changed).stderr


def test_cached_blocks_cap_the_gpus_cache(longreach, config):
    options = config(lambda text: text.replace("repr_topk", "max_cached_block"))
    (plan,) = longreach.json("plan", *options, "--gpus", "8G", "--context", "100K")
    tokens, kv_bytes = 4 * 64 + 64 + 512 + 256, 1024
    assert 1 < plan["gpus"][0]["cache_bytes"] / (tokens * kv_bytes) < 1.1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("topk: 3", "topk: many", "model.topk: expected"),
        ("topk: 3", "topk: [3]", "model.topk: expected one value"),
        ("inf-llm", "flash", "model.type: expected inf-llm"),
        ("  fattn", "  topk", "given twice"),
        ("  fattn", "\tfattn", "is not YAML"),
        ("base: 10000", "base: -1", "Config.YAML: --rope-base"),
        ("qwen", "[" * 30000, "is not YAML"),
        ("qwen", "x" * 70000, "limit of 64 KiB"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_named(longreach, config, old, new, message):
    assert message in longreach.error("plan", *config(lambda text: text.replace(old, new)), status=2)
