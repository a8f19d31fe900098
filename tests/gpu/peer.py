"""A dense engine in PyTorch alone, to time beside longreach on a checkpoint of Qwen2's layout.

    peer.py FOLDER DEPTHS [--eager]

It prints the lines that `gpu_probe speed` prints. It has merged projections, a static cache, the faster of
SDPA's cuDNN and flash back ends, torch.compile and CUDA graphs. Without a GPU it runs plainly, in float32.
"""

import json
import math
import sys
import time
from pathlib import Path

import torch
import torch._dynamo
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

ON_GPU = torch.cuda.is_available()
DEVICE, DTYPE = ("cuda", torch.float16) if ON_GPU else ("cpu", torch.float32)
BACKENDS = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION] if ON_GPU else [SDPBackend.MATH]
CHUNK = 2048
STEPS = 64


def read_tensors(file):
    with file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
        tensors = {}
        for name, entry in header.items():
            stream.seek(start + entry["data_offsets"][0])
            stored = torch.frombuffer(
                bytearray(stream.read(2 * math.prod(entry["shape"]))), dtype=torch.bfloat16
            )
            tensors[name] = stored.view(entry["shape"]).to(DEVICE).to(DTYPE)
    return tensors


def norm(x, weight):
    return (x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def before_attention(x, layer, cos, sin, heads):
    """Queries, keys and values, as [row][head][channel]."""
    projected = functional.linear(norm(x, layer["first_norm"]), layer["qkv"], layer["bias"])
    projected = projected.unflatten(-1, (heads[0] + 2 * heads[1], -1))
    low, high = projected[:, : heads[0] + heads[1]].chunk(2, -1)
    rotated = torch.cat([low * cos - high * sin, high * cos + low * sin], -1)
    return rotated[:, : heads[0]], rotated[:, heads[0] :], projected[:, heads[0] + heads[1] :]


def after_attention(x, attended, layer):
    x = x + functional.linear(attended, layer["output"])
    gate, up = functional.linear(norm(x, layer["second_norm"]), layer["gate_up"]).chunk(2, -1)
    return x + functional.linear(functional.silu(gate) * up, layer["down"])


class Peer:
    def __init__(self, folder, length, compiled):
        config = json.loads((folder / "config.json").read_text())
        self.heads = (config["num_attention_heads"], config["num_key_value_heads"])
        self.tensors = read_tensors(folder / "model.safetensors")
        self.layers = [self.merged(index) for index in range(config["num_hidden_layers"])]
        dim = config["head_dim"]
        frequencies = config["rope_theta"] ** (-torch.arange(0, dim, 2, dtype=torch.float64) / dim)
        angles = (torch.arange(length)[:, None, None] * frequencies).to(DEVICE)
        self.cos, self.sin = angles.cos().to(DTYPE), angles.sin().to(DTYPE)
        # [layer][keys, values][1][KV head][token][channel]
        self.cache = torch.zeros(
            len(self.layers), 2, 1, self.heads[1], length, dim, device=DEVICE, dtype=DTYPE
        )
        wrap = (
            (lambda function: torch.compile(function, dynamic=False))
            if compiled
            else (lambda function: function)
        )
        self.before, self.after = wrap(before_attention), wrap(after_attention)

    def merged(self, index):
        def take(*names):
            return torch.cat([self.tensors.pop(f"model.layers.{index}.{name}") for name in names])

        return {
            "first_norm": take("input_layernorm.weight"),
            "qkv": take(*(f"self_attn.{part}_proj.weight" for part in "qkv")),
            "bias": take(*(f"self_attn.{part}_proj.bias" for part in "qkv")),
            "output": take("self_attn.o_proj.weight"),
            "second_norm": take("post_attention_layernorm.weight"),
            "gate_up": take("mlp.gate_proj.weight", "mlp.up_proj.weight"),
            "down": take("mlp.down_proj.weight"),
        }

    def project(self, x, index, rows):
        queries, keys, values = self.before(x, self.layers[index], self.cos[rows], self.sin[rows], self.heads)
        self.cache[index, 0, 0, :, rows] = keys.transpose(0, 1)
        self.cache[index, 1, 0, :, rows] = values.transpose(0, 1)
        return queries

    def read(self, tokens):
        """A layer at a time, so that attention is one causal call. Like longreach, it computes no logits."""
        x = self.tensors["model.embed_tokens.weight"][tokens]
        chunks = [slice(first, min(first + CHUNK, len(x))) for first in range(0, len(x), CHUNK)]
        for index, layer in enumerate(self.layers):
            queries = torch.cat([self.project(x[rows], index, rows) for rows in chunks]).transpose(0, 1)[None]
            if layer is self.layers[-1]:
                return
            keys, values = self.cache[index, :, :, :, : len(x)]
            attended = functional.scaled_dot_product_attention(
                queries, keys, values, is_causal=True, enable_gqa=True
            )
            attended = attended[0].transpose(0, 1).flatten(1)
            for rows in chunks:
                x[rows] = self.after(x[rows], attended[rows], layer)

    def logits(self, token, position):
        """A group's query heads go in as the rows of one head, which then share a reading of its keys."""
        x = self.tensors["model.embed_tokens.weight"][token]
        for index, layer in enumerate(self.layers):
            queries = self.project(x, index, slice(position, position + 1)).unflatten(1, (self.heads[1], -1))
            attended = functional.scaled_dot_product_attention(
                queries, *self.cache[index, :, :, :, : position + 1]
            )
            x = self.after(x, attended.flatten(1), layer)
        return functional.linear(norm(x, self.tensors["model.norm.weight"]), self.tensors["lm_head.weight"])


def seconds_of(work):
    synchronize = torch.cuda.synchronize if ON_GPU else lambda: None
    synchronize()
    start = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - start


def read_rate(peer, depth):
    tokens = torch.randint(256, (depth,), device=DEVICE)
    # The first run compiles, and has cuDNN plan for this length.
    return depth / min(seconds_of(lambda: peer.read(tokens)) for _ in range(4 if depth <= 4 * CHUNK else 2))


def decode_rate(peer, depth):
    """All steps are at one position, so that one graph serves. Each waits for its token."""
    token = torch.zeros(1, dtype=torch.long, device=DEVICE)

    def step():
        token.copy_(peer.logits(token, depth).argmax(-1))

    for _ in range(3):
        step()
    run = step
    if ON_GPU:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        run = graph.replay
    return STEPS / seconds_of(lambda: [(run(), token.item()) for _ in range(STEPS)])


def best(rate, peer, depth):
    rates = []
    for backend in BACKENDS:
        try:
            with sdpa_kernel(backend):
                rates.append(rate(peer, depth))
        except RuntimeError as error:
            print(f"{backend} at depth {depth}: {str(error).splitlines()[0]}", file=sys.stderr)
    return max(rates)


if __name__ == "__main__":
    depths = [int(depth) for depth in sys.argv[2].split(",")]
    torch._dynamo.config.cache_size_limit = 64
    with torch.no_grad():
        engine = Peer(Path(sys.argv[1]), max(*depths, CHUNK) + 1, ON_GPU and "--eager" not in sys.argv)
        for at in depths:
            print(f"read {at} 1 {best(read_rate, engine, at or CHUNK):.1f}", flush=True)
            print(f"decode {at} 1 {best(decode_rate, engine, at):.1f}", flush=True)
