"""AWQ and GPTQ checkpoints with synthetic weights, against transformers on what their codes stand for."""

import json
import shutil

import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from transformers import LlamaConfig, LlamaForCausalLM

IDS = list(range(3, 43))
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "GEMM", "zero_point": True}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": False}
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def pack(codes, bits, order=None):
    """Along the last axis."""
    fields = codes.unflatten(-1, (-1, 32 // bits))[..., order or slice(None)]
    return (fields << torch.arange(0, 32, bits)).sum(-1).to(torch.int32)


def quantize(layer, settings):
    """Gives the layer random weights on a grid, and returns the tensors that hold them."""
    outputs, inputs = layer.weight.shape
    bits, levels = settings["bits"], 2 ** settings["bits"]
    group_of = torch.arange(inputs) // (settings["group_size"] if settings["group_size"] > 0 else inputs)
    if settings.get("desc_act"):
        group_of = group_of[torch.randperm(inputs)]
    codes = torch.randint(levels, (inputs, outputs))
    zeros = torch.randint(levels // 4, levels * 3 // 4, (int(group_of.max()) + 1, outputs))
    scales = ((torch.rand(zeros.shape) + 0.5) / levels / 4).half()
    layer.weight.copy_(((codes - zeros[group_of]) * scales[group_of].float()).T)
    if settings["quant_method"] == "awq":
        return {"qweight": pack(codes, 4, AWQ_ORDER), "qzeros": pack(zeros, 4, AWQ_ORDER), "scales": scales}
    return {
        "qweight": pack(codes.T, bits).T.contiguous(),
        "qzeros": pack(zeros - (0 if settings.get("checkpoint_format") == "gptq_v2" else 1), bits),
        "scales": scales,
        "g_idx": group_of.int(),
        "bias": torch.zeros(outputs).half(),
    }


@pytest.fixture
def write(tmp_path, model):
    """Writes a checkpoint into tmp_path, and returns the logits that it should give."""

    def write_checkpoint(settings):
        torch.manual_seed(0)
        config = LlamaConfig(
            vocab_size=300,
            hidden_size=128,
            intermediate_size=256,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            initializer_range=0.15,
        )
        network = LlamaForCausalLM(config)
        tensors = dict(network.state_dict())
        for name, layer in network.model.layers.named_modules(prefix="model.layers"):
            if isinstance(layer, torch.nn.Linear):
                del tensors[f"{name}.weight"]
                tensors |= {f"{name}.{part}": tensor for part, tensor in quantize(layer, settings).items()}
        save_file(tensors, tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(
            json.dumps(config.to_dict() | {"quantization_config": settings})
        )
        shutil.copy(hf_hub_download(model, "tokenizer.json"), tmp_path)
        return network(torch.tensor([IDS])).logits[0]

    return write_checkpoint


@pytest.mark.parametrize(
    ("settings", "held_as"),
    [
        (AWQ, "int4"),
        (GPTQ, "int4"),
        (GPTQ | {"group_size": -1, "desc_act": True, "checkpoint_format": "gptq_v2"}, "int4"),
        (GPTQ | {"desc_act": True}, "int8"),
        (GPTQ | {"group_size": 32}, "int4"),
        (AWQ | {"group_size": 32}, "int4"),
        (GPTQ | {"group_size": 16}, "int8"),
        (GPTQ | {"bits": 8}, "int8"),
    ],
)
def test_each_layout(probe, longreach, write, tmp_path, settings, held_as):
    theirs = write(settings)
    assert f"{held_as} weights" in longreach.run("plan", "-m", tmp_path).stdout
    # Rounding the weights to 4 bits a second time would leave an error of over 0.2.
    for weights, isa, limit in [
        ("original", "reference", 0.002),
        ("auto", "auto", 0.06),
        ("auto", "cuda", 0.06),
        ("auto", "auto*3", 0.06),
    ]:
        assert (probe.logits(tmp_path, IDS, weights, isa) - theirs).abs().mean() < limit * theirs.std()
    probe.check_kept_weights(tmp_path, lambda keeping: keeping.logits(tmp_path, IDS, "auto"))


def test_scattered_groups_need_their_table(longreach, write, tmp_path):
    write(GPTQ | {"desc_act": True})
    tensors = load_file(tmp_path / "model.safetensors")
    save_file({name: tensor for name, tensor in tensors.items() if "g_idx" not in name}, tmp_path / "damaged")
    (tmp_path / "damaged").replace(tmp_path / "model.safetensors")
    assert "g_idx: expected [128], but" in longreach.error("bench", "-m", tmp_path, "--quiet")


@pytest.mark.parametrize(
    ("part", "damage", "message"),
    [
        ("g_idx", lambda table: table.flip(0), "g_idx puts input 0 in group 1"),
        ("qzeros", lambda zeros: zeros[:1], "qzeros: expected [2, 16], found [1, 16]"),
        ("qweight", lambda codes: codes.float(), "qweight: expected I32, found F32"),
        ("bias", lambda bias: bias + 1, "describes a model without it"),
    ],
)
def test_tensors_that_contradict_the_config_are_named(longreach, write, tmp_path, part, damage, message):
    write(GPTQ)
    tensors = load_file(tmp_path / "model.safetensors")
    name = f"model.layers.1.self_attn.o_proj.{part}"
    save_file(tensors | {name: damage(tensors[name])}, tmp_path / "damaged")
    (tmp_path / "damaged").replace(tmp_path / "model.safetensors")
    assert message in longreach.error("bench", "-m", tmp_path, "--quiet")
