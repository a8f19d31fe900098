"""A Llama checkpoint with synthetic weights, which loads and reads in milliseconds. Its tokens are bytes."""

import itertools
import json
import random
import struct

WIDTH, MLP, LAYERS, VOCABULARY = 64, 96, 4, 256


def byte_characters():
    """The printable stand-ins of byte-level BPE."""
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in plain]
    return [chr(byte if byte in plain else 256 + others.index(byte)) for byte in range(256)]


def shapes(vocabulary):
    yield "model.embed_tokens.weight", [vocabulary, WIDTH]
    yield "lm_head.weight", [vocabulary, WIDTH]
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


def write_config(folder, vocabulary=VOCABULARY, **more):
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": WIDTH,
        "intermediate_size": MLP,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 1024,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config | more))


def write_tokenizer(folder, pieces=(), added=()):
    """The pieces, as bytes, are tokens from 256 on that no text is encoded to. The added tokens follow."""
    characters = byte_characters()
    spelled = characters + ["".join(characters[byte] for byte in piece) for piece in pieces]
    tokenizer = {
        "model": {"type": "BPE", "vocab": {c: i for i, c in enumerate(spelled)}, "merges": []},
        "added_tokens": [
            {"id": i, "content": text, "special": True} for i, text in enumerate(added, len(spelled))
        ],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def write_weights(folder, values_of, vocabulary=VOCABULARY):
    header, data = {}, bytearray()
    for name, shape in shapes(vocabulary):
        values = [1.0] * shape[0] if len(shape) == 1 else values_of(name, *shape)
        start = len(data)
        data += struct.pack(f"<{len(values)}f", *values)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_checkpoint(folder):
    write_config(folder)
    write_tokenizer(folder)
    rng = random.Random(1)
    # Large enough that attention is peaked, so that an answer depends on far blocks.
    write_weights(folder, lambda _, rows, cols: [rng.gauss(0, 1.5 / cols**0.5) for _ in range(rows * cols)])


def write_scripted_checkpoint(folder, scripts, template):
    """A model that goes by its last token alone. After the character that is a script's key, it says the
    script's pieces, each as one token, and then <|end|>. It never ends anything else."""
    pieces = [piece for script in scripts.values() for piece in script]
    end = VOCABULARY + len(pieces)
    successors, token = {}, VOCABULARY
    for cue, script in scripts.items():
        chain = [ord(cue), *range(token, token + len(script)), end]
        successors |= dict(itertools.pairwise(chain))
        token += len(script)
    # Each token with a successor has a channel of its own. All others share the last, which leads to a dot.
    channels = {token: channel for channel, token in enumerate(successors)}

    def values_of(name, rows, cols):
        values = [0.0] * (rows * cols)
        if name == "model.embed_tokens.weight":
            for token in range(rows):
                values[token * cols + channels.get(token, cols - 1)] = 1.0
        if name == "lm_head.weight":
            values[ord(".") * cols + cols - 1] = 4.0
            for token, successor in successors.items():
                values[successor * cols + channels[token]] = 4.0
        return values

    write_config(folder, end + 1, eos_token_id=end)
    write_tokenizer(folder, pieces, ["<|end|>"])
    write_weights(folder, values_of, end + 1)
    (folder / "chat_template.jinja").write_text(template)
