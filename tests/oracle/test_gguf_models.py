"""GGUF models with synthetic weights, written by llama.cpp's package and checked against transformers."""

import re

import gguf
import numpy
import pytest
import torch
import transformers
from families import SIZES, make_network, randomise
from gguf import GGMLQuantizationType as Type
from gguf_vocabularies import byte_level, write_gguf

IDS = torch.randint(258, (258,), generator=torch.Generator().manual_seed(1)).tolist()

KEYS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
}


def write_model(path, architecture, network, tensors, **more):
    """The tensors are under their names in transformers, or else under their own."""
    config = network.config
    keys = {key: getattr(config, name, None) for key, name in KEYS.items()} | more
    keys = {f"{architecture}.{key}": value for key, value in keys.items() if value is not None}
    known = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], config.num_hidden_layers)
    named = {
        names.get_name(name, (".weight", ".bias")) or name: data if isinstance(data, tuple) else data.numpy()
        for name, data in tensors.items()
    }
    return write_gguf(path, keys | byte_level("default"), named, architecture)


def errors_of(ours, network, ids):
    theirs = network(torch.tensor([ids]), use_cache=False).logits[0]
    return (ours - theirs).abs().mean(-1) / theirs.std()


def pair_neighbours(name, rows, head_dim):
    """Of a Llama's queries and keys."""
    if not re.search("[qk]_proj", name):
        return rows
    return rows.reshape(-1, 2, head_dim // 2, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)


def random_blocks(kind, shape, random):
    """The package quantises to few of the types, so these are random bytes with steps of a fair size."""
    inputs, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(256, size=(shape[0] * shape[1] // inputs, size), dtype=numpy.uint8)
    if kind == Type.MXFP4:
        blocks[:, 0] = 121 + blocks[:, 0] % 3
        return blocks.reshape(shape[0], -1)
    first = {Type.Q2_K: 80, Type.Q3_K: 108, Type.Q6_K: 208}.get(kind, 0)
    has_least = kind in (Type.Q4_1, Type.Q5_1, Type.Q2_K, Type.Q4_K, Type.Q5_K)
    steps = blocks[:, first : first + 2 + 2 * has_least].view(numpy.float16)
    steps[:] = random.uniform(0.5, 1, steps.shape)
    if has_least:
        middle = {Type.Q2_K: 1.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5, Type.Q4_1: -7.5, Type.Q5_1: -15.5}
        steps[:, 1] *= middle[kind]
    steps *= 0.06 / gguf.dequantize(blocks, kind).std()
    return blocks.reshape(shape[0], -1)


def write_coded_llama(path, kinds):
    """Its matrices take the types by turns."""
    torch.manual_seed(0)
    sizes = SIZES | {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    network = randomise(transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | {"head_dim": 64})))
    random, tensors = numpy.random.default_rng(0), {}
    for name, tensor in network.state_dict().items():
        tensors[name] = tensor
        if tensor.ndim == 2:
            kind = kinds[len(tensors) % len(kinds)]
            blocks = random_blocks(kind, tensor.shape, random)
            tensor.copy_(torch.from_numpy(gguf.dequantize(blocks, kind)))
            tensors[name] = (pair_neighbours(name, blocks, 64), kind)
    return write_model(path, "llama", network, tensors, **{"attention.head_count_kv": [2]}), network


CODED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "MXFP4"]


@pytest.mark.parametrize("kind", CODED)
def test_each_type_is_expanded_exactly_and_kept_by_default(probe, tmp_path, kind):
    file, network = write_coded_llama(tmp_path / "model.gguf", [Type[kind]])
    ids = IDS[:30]
    assert errors_of(probe.logits(file, ids, weights="f32"), network, ids).max() < 0.002
    # The reference rounds no activations, so rounding more than the steps would show.
    assert errors_of(probe.logits(file, ids, weights="auto", isa="reference"), network, ids).max() < 0.005


@pytest.mark.parametrize(("isa", "most"), [("auto*2", 0.04), ("cuda", 0.004)])
def test_matrices_of_several_types(probe, tmp_path, isa, most):
    file, network = write_coded_llama(tmp_path / "model.gguf", [Type.Q4_K, Type.Q6_K, Type.Q5_0])
    ids = IDS[:9]
    assert errors_of(probe.logits(file, ids, weights="auto", isa=isa), network, ids).max() < most
    if isa != "cuda":
        probe.check_kept_weights(tmp_path, lambda keeping: keeping.logits(file, ids, "auto", isa))


def test_another_type_or_tensor_is_refused_by_name(longreach, tmp_path):
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES))
    blocks = numpy.zeros((64, 3 * 18), numpy.uint8)
    for tensor, words in [
        ({"model.layers.1.mlp.down_proj.weight": (blocks, Type.IQ4_NL)}, "blk.1.ffn_down.weight in IQ4_NL"),
        ({"blk.1.ffn_gate_inp.weight": torch.zeros(4, 64)}, "has blk.1.ffn_gate_inp.weight"),
    ]:
        file = write_model(tmp_path / "model.gguf", "llama", network, network.state_dict() | tensor)
        assert words in longreach.run("plan", "-m", file, status=1).stderr


def as_qwen35(name, tensor):
    """GGUF has the first head of values of each head of keys, then the second, and so on."""

    def tiled(values, axis=0):
        return values.unflatten(axis, (2, 2, -1)).swapaxes(axis, axis + 1).flatten(axis, axis + 2)

    if "experts.gate_up_proj" in name:
        gate, up = tensor.chunk(2, 1)
        return {name.replace("_up", "") + ".weight": gate, name.replace("gate_", "") + ".weight": up}
    if name.endswith("experts.down_proj"):
        return {name + ".weight": tensor}
    if re.search("in_proj_qkv|conv1d", name):
        return {name: torch.cat([tensor[:64], tiled(tensor[64:])]).squeeze()}
    if re.search("in_proj_[zab]|out_proj|dt_bias", name):
        return {name.replace("dt_bias", "dt_proj.bias"): tiled(tensor, int("out_proj" in name))}
    if name.endswith("A_log"):
        return {name: -tiled(tensor).exp()}
    return {name: tensor + int(name.endswith("norm.weight") and "linear_attn" not in name)}


@pytest.mark.parametrize(("weights", "isa"), [("f32", "auto*2"), ("auto", "reference")])
def test_a_hybrid_with_experts(probe, tmp_path, weights, isa):
    network = make_network("qwen3_5_moe")
    tensors = {}
    for name, tensor in network.state_dict().items():
        coded = weights == "auto" and re.search("proj|embed|head", name)
        if coded:
            tensor.copy_(
                torch.from_numpy(gguf.dequantize(gguf.quantize(tensor.numpy(), Type.Q8_0), Type.Q8_0))
            )
        for own, part in as_qwen35(name, tensor).items():
            data = part.contiguous()
            tensors[own] = (gguf.quantize(data.numpy(), Type.Q8_0), Type.Q8_0) if coded else data
    for joined, parts in {"attn_qkv_gate": ["qkv", "z"], "ssm_beta_alpha": "ba"}.items():
        if weights == "f32":
            stack = [tensors.pop(f"model.layers.2.linear_attn.in_proj_{part}.weight") for part in parts]
            tensors[f"blk.2.{joined}.weight"] = torch.cat(stack)
    keys = {
        "attention.recurrent_layers": [True, False, True],
        "rope.dimension_count": 8,
        "ssm.state_size": 16,
        "ssm.group_count": 2,
        "ssm.time_step_rank": 4,
        "ssm.inner_size": 128,
    }
    file = write_model(tmp_path / "model.gguf", "qwen35moe", network, tensors, **keys)
    assert errors_of(probe.logits(file, IDS, weights=weights, isa=isa), network, IDS).quantile(0.8) < 0.01
