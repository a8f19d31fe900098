"""A Llama checkpoint with synthetic weights, which loads and reads in milliseconds. Its tokens are bytes."""

import json
import random
import struct

WIDTH, MLP, LAYERS, VOCABULARY = 64, 96, 4, 256


def byte_characters():
    """The printable stand-ins of byte-level BPE."""
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in plain]
    return [chr(byte if byte in plain else 256 + others.index(byte)) for byte in range(256)]


def shapes():
    yield "model.embed_tokens.weight", [VOCABULARY, WIDTH]
    yield "lm_head.weight", [VOCABULARY, WIDTH]
    yield "model.norm.weight", [WIDTH]
    for layer in range(LAYERS):
        for name, shape in {
            "input_layernorm": [WIDTH],
            "post_attention_layernorm": [WIDTH],
            "self_attn.q_proj": [128, WIDTH],
            "self_attn.k_proj": [64, WIDTH],
            "self_attn.v_proj": [64, WIDTH],
            "self_attn.o_proj": [WIDTH, 128],
            "mlp.gate_proj": [MLP, WIDTH],
            "mlp.up_proj": [MLP, WIDTH],
            "mlp.down_proj": [WIDTH, MLP],
        }.items():
            yield f"model.layers.{layer}.{name}.weight", shape


def write_checkpoint(folder):
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": MLP,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 1024,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = {
        "model": {"type": "BPE", "vocab": {c: i for i, c in enumerate(byte_characters())}, "merges": []},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    rng = random.Random(1)
    header, data = {}, bytearray()
    for name, shape in shapes():
        if len(shape) == 1:
            values = [1.0] * shape[0]
        else:  # Large enough that attention is peaked, so that an answer depends on far blocks.
            values = [rng.gauss(0, 1.5 / shape[1] ** 0.5) for _ in range(shape[0] * shape[1])]
        start = len(data)
        data += struct.pack(f"<{len(values)}f", *values)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
