"""Experts, hybrids and rolling buffers against transformers, on synthetic weights. "cuda" is emulated."""

import json
import shutil

import pytest
import torch
import transformers
from families import FAMILIES, VOCABULARY, make_network, randomise, settings_of
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file
from synthetic import write_tokenizer
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

# More than a page and a window, and the last chunk is short enough for the kernels that decode.
IDS = torch.randint(3, VOCABULARY, (258,), generator=torch.Generator().manual_seed(1)).tolist()


@pytest.fixture
def save(tmp_path, model):
    def write(network, **options):
        network.save_pretrained(tmp_path, **options)
        shutil.copy(hf_hub_download(model, "tokenizer.json"), tmp_path)
        return tmp_path

    return write


def logits_of(network, ids=IDS):
    return network(torch.tensor([ids]), use_cache=False).logits[0]


def assert_rows_close(ours, theirs):
    """Keys in float16 may tip a router's choice, which spoils that row and shows in a few others."""
    errors = (ours - theirs).abs().mean(-1) / theirs.std()
    assert errors.median() < 0.005
    assert errors.quantile(0.9) < 0.02
    assert errors[-2:].min() < 0.04


def rewrite(folder, change, **config):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))


@pytest.mark.parametrize("isa", ["auto", "cuda", "auto*2"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits(probe, save, family, isa):
    network = make_network(family)
    assert_rows_close(probe.logits(save(network), IDS, isa=isa), logits_of(network))


@pytest.mark.parametrize("family", ["qwen3_5", "gemma4", "ministral3"])
def test_logits_after_several_pages(probe, save, family):
    network = make_network(family, **{"sliding_window": 300} if family == "gemma4" else {})
    ids = IDS * 5
    ours = probe.logits(save(network), ids, ingested=1100)
    assert_rows_close(ours, logits_of(network, ids)[1100:])


def test_heads_of_512_channels(probe, save):
    network = make_network("gemma4", global_head_dim=512, num_attention_heads=2)
    assert_rows_close(probe.logits(save(network), IDS), logits_of(network))


def test_experts_in_one_tensor(probe, save):
    network = make_network("qwen3_5_moe")
    folder = save(network, save_original_format=False)
    assert "model.layers.0.mlp.experts.gate_up_proj" in load_file(folder / "model.safetensors")
    assert_rows_close(probe.logits(folder, IDS), logits_of(network))


TOWER = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("kind", "family", "tower"),
    [
        ("Qwen3_5", "qwen3_5", {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}),
        ("Gemma3", "gemma3", TOWER),
        ("Gemma4", "gemma4", None),
        ("Gemma4Unified", "gemma4_unified", None),
        ("Mistral3", "ministral3", TOWER | {"model_type": "pixtral"}),
    ],
)
def test_the_text_model_of_a_checkpoint_with_towers(probe, save, kind, family, tower):
    whole = getattr(transformers, f"{kind}ForConditionalGeneration")
    text = settings_of(family) | ({"model_type": family} if kind == "Mistral3" else {})
    torch.manual_seed(0)
    network = randomise(whole(whole.config_class(text_config=text, vision_config=tower)))
    ids = [token for token in IDS if token != 10]  # Mistral's stands for an image.
    assert_rows_close(probe.logits(save(network), ids), logits_of(network, ids))


def test_an_image_for_such_a_model_is_refused_by_name(longreach, save, tmp_path):
    text = settings_of("gemma4", vocab_size=49152, vocab_size_per_layer_input=49152)
    folder = save(transformers.Gemma4ForConditionalGeneration(transformers.Gemma4Config(text_config=text)))
    Image.new("RGB", (40, 40)).save(tmp_path / "picture.png")
    result = longreach.run("ask", tmp_path / "picture.png", "-m", folder, "-q", "Why?", status=1)
    assert "the vision tower of gemma4 is not implemented" in result.stderr


def test_mxfp4_experts_keep_their_codes(probe, longreach, save):
    network = make_network("gpt_oss")
    folder = save(network)

    def to_mxfp4(tensors):
        for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
            experts, inputs, outputs = tensors.pop(name).shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            scales = torch.randint(122, 125, blocks.shape[:-1], dtype=torch.uint8)
            tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
            network.get_parameter(name).copy_(convert_moe_packed_tensors(blocks, scales))
        return tensors

    rewrite(folder, to_mxfp4, quantization_config={"quant_method": "mxfp4"})
    theirs = logits_of(network)
    assert_rows_close(probe.logits(folder, IDS, weights="f32"), theirs)
    for isa in ["auto*2", "cuda"]:
        errors = (probe.logits(folder, IDS[:40], weights="auto", isa=isa) - theirs[:40]).abs().mean(-1)
        assert errors.median() < 0.1 * theirs.std()
    assert "MXFP4 and int8 weights" in longreach.run("plan", "-m", folder).stdout


@pytest.mark.parametrize(
    ("suffix", "block", "config"),
    [
        ("_scale_inv", (32, 32), {"quant_method": "fp8", "weight_block_size": [32, 32]}),
        ("_scale_inv", (999, 999), {"quant_method": "fp8", "weight_block_size": None}),
        ("_scale", (1, 999), {"quant_method": "compressed-tensors", "format": "float-quantized"}),
    ],
)
def test_fp8(probe, save, suffix, block, config):
    network = make_network("qwen3_5_moe", moe_intermediate_size=80)
    folder = save(network)
    plain = load_file(folder / "model.safetensors")
    packed = dict(plain)
    for name in [name for name in plain if name.endswith("_proj.weight")]:
        rows, cols = plain[name].shape
        scales = torch.rand(-(-rows // block[0]), -(-cols // block[1])) / 20 + 0.005
        spread = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:rows, :cols]
        packed |= {name: (plain[name] / spread).to(torch.float8_e4m3fn), name + suffix: scales.squeeze()}
        plain[name] = packed[name].float() * spread
    rewrite(folder, lambda _: plain)
    theirs = logits_of(type(network).from_pretrained(folder))
    rewrite(folder, lambda _: packed, quantization_config=config)
    assert_rows_close(probe.logits(folder, IDS, weights="f32", isa="auto*2"), theirs)


def test_verify_finds_a_damaged_state(longreach, save):
    folder = save(make_network("gemma3"))
    write_tokenizer(folder)
    (folder / "chat_template.jinja").write_text(
        "{% for message in messages %}{{ message.content }}{% endfor %}"
    )
    text = "".join(f"On day {day} we walked to the mill.\n" for day in range(20))
    longreach.run("ask", "-m", folder, "-", "-q", "Why?", "--max-tokens", "1", "--reread", "0", input=text)
    longreach.run("store", "verify")
    state = min(longreach.store.rglob("*.rows"))
    content = bytearray(state.read_bytes())
    content[100] ^= 1
    state.write_bytes(content)
    assert "1 state damaged" in longreach.run("store", "verify", status=1).stdout
