"""Vision models with synthetic weights, in the layouts that their authors publish. Each function writes a
checkpoint, and returns the PyTorch network that it came from. Text is tokenized by bytes."""

import json
import re

import torch
from safetensors.torch import save_file
from synthetic import write_tokenizer
from transformers import (
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    InternVLConfig,
    InternVLForConditionalGeneration,
    Qwen2Config,
    Qwen2ForCausalLM,
    SiglipVisionConfig,
    SiglipVisionModel,
)

CHATML = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' + message.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant{{ '\n' }}"
)
ADDED = [
    "<s>",
    "<|im_start|>",
    "<|im_end|>",
    "<img>",
    "</img>",
    "<IMG_CONTEXT>",
    "<unk>",
    "<image>",
    "</image>",
]
ADDED += ["<slice>", "</slice>", "<image_id>", "</image_id>", "<fake_token_around_image>", "<global-img>"]
IDS = {text: 256 + i for i, text in enumerate(ADDED)}
TEXT = {
    "vocab_size": 256 + len(ADDED),
    "hidden_size": 128,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32768,
    "tie_word_embeddings": False,
    "eos_token_id": IDS["<|im_end|>"],
    "pad_token_id": 0,
}


def ids_of(text):
    pieces = re.split(f"({'|'.join(map(re.escape, ADDED))})", text)
    return [i for piece in pieces for i in ([IDS[piece]] if piece in IDS else piece.encode())]


@torch.no_grad()
def randomized(network):
    """No gain is 1 and no bias 0, and attention is peaked, so that any tensor out of its place shows."""
    torch.manual_seed(0)
    for name, parameter in network.named_parameters():
        if parameter.ndim > 1:
            parameter.normal_(
                0, 0.5 if re.search("position|cls", name) else 1.3 / parameter[0].numel() ** 0.5
            )
        else:
            parameter.normal_(0 if "bias" in name else 1, 0.3)
    return network.eval()


def write(folder, config, tensors, template=CHATML):
    (folder / "config.json").write_text(json.dumps(config))
    save_file(
        {name: tensor.contiguous().clone() for name, tensor in tensors.items()}, folder / "model.safetensors"
    )
    write_tokenizer(folder, added=ADDED)
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "chat_template": template}))


def write_smolvlm(folder, side=32):
    tower = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = Idefics3Config(
        vision_config=tower | {"image_size": side, "patch_size": 4},
        text_config=TEXT | {"model_type": "llama", "max_position_embeddings": 2048},
        image_token_id=IDS["<image>"],
        pad_token_id=0,
    )
    network = randomized(Idefics3ForConditionalGeneration(config))
    template = CHATML.replace("message.content", "message.content[0].text")
    write(folder, config.to_dict(), network.state_dict(), template)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"longest_edge": 2 * side}}))
    return network


def internvl(text_type, **tower):
    tower = {"intermediate_size": 72, "num_hidden_layers": 2, "patch_size": 14} | tower
    config = InternVLConfig(
        vision_config=tower,
        text_config=TEXT | {"model_type": text_type},
        image_token_id=IDS["<IMG_CONTEXT>"],
        tie_word_embeddings=False,
    )
    return randomized(InternVLForConditionalGeneration(config))


def write_converted_internvl(folder, older_names):
    """As InternVL3-1B-hf: LayerNorm, biases, and Qwen2."""
    network = internvl("qwen2", hidden_size=64, num_attention_heads=2, image_size=56, attention_bias=True)
    tensors = network.state_dict()
    if older_names:
        moves = {r"^model\.language_model": "language_model.model", "^lm_head": "language_model.lm_head"}
        tensors = renamed(tensors, moves | {r"^model\.": ""})
    write(folder, network.config.to_dict(), tensors)
    return network


def renamed(tensors, moves):
    def new_name(name):
        for old, new in moves.items():
            name = re.sub(old, new, name)
        return name

    return {new_name(name): tensor for name, tensor in tensors.items()}


ORIGINAL_NAMES = {
    "^model.vision_tower": "vision_model",
    "cls_token": "class_embedding",
    "position_embeddings": "position_embedding",
    "patch_embeddings.projection": "patch_embedding",
    r"encoder\.layer\.": "encoder.layers.",
    r"\.attention\.": ".attn.",
    "projection_layer": "proj",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "lambda_": "ls",
    "model.multi_modal_projector.layer_norm": "mlp1.0",
    "model.multi_modal_projector.linear_1": "mlp1.1",
    "model.multi_modal_projector.linear_2": "mlp1.3",
    "^model.language_model": "language_model.model",
    "^lm_head": "language_model.output",
    "embed_tokens": "tok_embeddings",
    "self_attn.o_proj": "attention.wo",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.up_proj": "feed_forward.w3",
    "mlp.down_proj": "feed_forward.w2",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
}


def write_internvl(folder, **changes):
    """As InternVL-Chat-V1-5: 25 heads, RMS norms, norms of whole queries and keys, and InternLM2. A tile has
    more patches than a page has tokens."""
    sizes = {"hidden_size": 400, "num_attention_heads": 25, "image_size": 252, "norm_type": "rms_norm"}
    network = internvl("llama", use_qk_norm=True, **sizes)
    tensors = renamed(network.state_dict(), ORIGINAL_NAMES)
    for i in range(2):
        layer = f"vision_model.encoder.layers.{i}.attn"
        tensors[f"{layer}.qkv.weight"] = torch.cat([tensors.pop(f"{layer}.{x}_proj.weight") for x in "qkv"])
        layer = f"language_model.model.layers.{i}"
        by_group = [tensors.pop(f"{layer}.self_attn.{x}_proj.weight").view(2, -1, 128) for x in "qkv"]
        tensors[f"{layer}.attention.wqkv.weight"] = torch.cat(by_group, 1).view(-1, 128)
    config = {
        "architectures": ["InternVLChatModel"],
        "model_type": "internvl_chat",
        "llm_config": TEXT | {"architectures": ["InternLM2ForCausalLM"], "bias": False},
        "vision_config": sizes | {"intermediate_size": 72, "num_hidden_layers": 2, "qk_normalization": True},
        "dynamic_image_size": True,
        "use_thumbnail": True,
        "max_dynamic_patch": 2,
        "ps_version": "v2",
        "template": "internlm2-chat",
        "system_message": "Look.",
    }
    write(folder, config | changes, tensors)
    return network


def buckets(count, side):
    """Of each of `count` patches along an axis, by float32 fractions."""
    return torch.bucketize(
        torch.arange(0, 1 - 1e-6, 1 / count), torch.arange(1 / side, 1, 1 / side), right=True
    )


class MiniCpmV(torch.nn.Module):
    """SigLIP's layers and Qwen2 are those of transformers. Heads of 24 channels need padding, as 72 do."""

    TOWER = {"hidden_size": 48, "num_attention_heads": 2, "intermediate_size": 67, "num_hidden_layers": 2}
    TOWER |= {"image_size": 980, "patch_size": 14}
    LLM = TEXT | {"hidden_size": 256}

    def __init__(self):
        super().__init__()
        self.llm = Qwen2ForCausalLM(Qwen2Config(**self.LLM))
        siglip = SiglipVisionModel(SiglipVisionConfig(**self.TOWER, vision_use_head=False))
        self.vpm = getattr(siglip, "vision_model", siglip)
        self.resampler = torch.nn.Module()
        self.resampler.query = torch.nn.Parameter(torch.empty(8, 256))
        self.resampler.proj = torch.nn.Parameter(torch.empty(256, 256))
        self.resampler.kv_proj = torch.nn.Linear(48, 256, bias=False)
        self.resampler.attn = torch.nn.MultiheadAttention(256, 2)
        for name in ("ln_q", "ln_kv", "ln_post"):
            self.resampler.add_module(name, torch.nn.LayerNorm(256, eps=1e-6))

    def see(self, pixels):
        """The rows for one slice, which is [colour, y, x]."""
        patches = self.vpm.embeddings.patch_embedding(pixels)
        rows, columns = patches.shape[1:]
        places = (buckets(rows, 70)[:, None] * 70 + buckets(columns, 70)).flatten()
        embedded = patches.flatten(1).T + self.vpm.embeddings.position_embedding(places)
        encoded = self.vpm.post_layernorm(self.vpm.encoder(embedded[None]).last_hidden_state[0])

        row, column = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T
        rates = 10000 ** -(torch.arange(64) / 64)
        waves = [wave(place[:, None] * rates) for place in (column, row) for wave in (torch.sin, torch.cos)]
        parts = self.resampler
        seen = parts.ln_kv(parts.kv_proj(encoded))
        mixed, _ = parts.attn(parts.ln_q(parts.query), seen + torch.cat(waves, 1), seen)
        return parts.ln_post(mixed) @ parts.proj


def write_minicpmv(folder):
    network = randomized(MiniCpmV())
    config = MiniCpmV.LLM | {
        "architectures": ["MiniCPMV"],
        "model_type": "minicpmv",
        "version": 2.6,
        "query_num": 8,
        "image_size": 252,
        "drop_vision_last_layer": False,
        "vision_config": MiniCpmV.TOWER,
    }
    write(folder, config, network.state_dict())
    return network
