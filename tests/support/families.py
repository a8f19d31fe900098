"""A tiny config of each of the newer families, and checkpoints of them with synthetic weights."""

import torch
import transformers

VOCABULARY = 300
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 2048,
    "initializer_range": 0.15,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 96}
HYBRID = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
}
SLIDING = {"sliding_window": 40, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA4 = SLIDING | {"global_head_dim": 64, "vocab_size_per_layer_input": VOCABULARY, "initializer_range": 0.1}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256, "rope_theta": 1e4}
LONGROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0] * 6,
    "long_factor": [1.0, 1.5, 2.0, 4.0, 6.0, 8.0],
}

# Each has the name of its class in transformers, and its settings.
FAMILIES = {
    "qwen3_moe": ("Qwen3Moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen3_moe with a dense layer": ("Qwen3Moe", EXPERTS | {"mlp_only_layers": [0]}),
    "granitemoe": (
        "GraniteMoe",
        {
            "head_dim": 16,
            "num_local_experts": 5,
            "embedding_multiplier": 12.0,
            "attention_multiplier": 0.125,
            "residual_multiplier": 0.22,
            "logits_scaling": 6.0,
        },
    ),
    "qwen3_5": ("Qwen3_5", HYBRID),
    "qwen3_5_moe": ("Qwen3_5Moe", HYBRID | EXPERTS | {"shared_expert_intermediate_size": 128}),
    "gemma3": (
        "Gemma3",
        SLIDING | {"query_pre_attn_scalar": 32, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    ),
    "gemma4": (
        "Gemma4",
        GEMMA4
        | {
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "num_key_value_heads": 1,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 32,
            "final_logit_softcapping": 2.0,
        },
    ),
    "gemma4 with experts": (
        "Gemma4",
        GEMMA4
        | {
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 5,
            "top_k_experts": 2,
            "moe_intermediate_size": 96,
        },
    ),
    "gemma4_unified": ("Gemma4Unified", GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}),
    "gpt_oss": (
        "GptOss",
        SLIDING
        | {
            "num_local_experts": 5,
            "num_experts_per_tok": 2,
            "initializer_range": 0.3,
            "rope_parameters": YARN | {"truncate": False},
        },
    ),
    "phi3": ("Phi3", {"head_dim": 16, "original_max_position_embeddings": 256, "rope_parameters": LONGROPE}),
    "ministral3": (
        "Ministral3",
        {"rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.5}},
    ),
}


def settings_of(family, **changes):
    return SIZES | FAMILIES[family][1] | changes


def randomise(network):
    """Gives weight to all that transformers starts at 0 or 1."""
    around_zero = network.config.model_type.startswith(("gemma3", "qwen3_5"))
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            if "norm" in name or name.endswith(("scale", "scalar")):
                tensor.uniform_(0.5, 1.5).sub_(int(around_zero and "linear_attn" not in name))
            elif name.endswith("A_log"):
                tensor.uniform_(-5, 0)
            elif name.endswith(("bias", "sinks")):
                tensor.normal_()
            elif name.endswith(("gate.weight", "router.weight")):
                tensor.normal_(std=0.15)
    return network.eval()


def make_network(family, **changes):
    torch.manual_seed(0)
    kind = getattr(transformers, f"{FAMILIES[family][0]}ForCausalLM")
    return randomise(kind(kind.config_class(**settings_of(family, **changes))))
