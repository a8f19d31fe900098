"""Checkpoints with synthetic weights, written by transformers and checked against it. "cuda" is emulated."""

import shutil

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AttentionInterface, LlamaForCausalLM, Qwen2ForCausalLM

VOCABULARY = 300


@pytest.fixture
def checkpoint(tmp_path, model):
    def make(dtype=torch.float32, family=LlamaForCausalLM, **changes):
        settings = {
            "vocab_size": VOCABULARY,
            "hidden_size": 72,
            "intermediate_size": 100,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "max_position_embeddings": 2048,
            "initializer_range": 0.15,
        }
        torch.manual_seed(0)
        network = family(family.config_class(**settings | changes))
        for name, parameter in network.named_parameters():
            if "norm" in name:
                parameter.uniform_(0.5, 1.5)
            elif "bias" in name:
                parameter.normal_()
        network.to(dtype).save_pretrained(tmp_path, max_shard_size="100KB")
        shutil.copy(hf_hub_download(model, "tokenizer.json"), tmp_path)
        return tmp_path

    return make


def random_ids(count):
    return torch.randint(VOCABULARY, (count,), generator=torch.Generator().manual_seed(1)).tolist()


def assert_close(ours, theirs):
    # Keys and values are stored in float16, and some processors round activations to bfloat16.
    assert (ours - theirs).abs().mean() < 0.02 * theirs.std()


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 256,
}


@pytest.mark.parametrize("isa", ["reference", "auto", "cuda"])
@pytest.mark.parametrize(
    "variant",
    [
        {"dtype": torch.float32, "tie_word_embeddings": True},
        {"dtype": torch.float16, "num_key_value_heads": 4, "head_dim": 16},
        {"dtype": torch.bfloat16, "num_key_value_heads": 1, "head_dim": 80, "rope_parameters": LLAMA3_ROPE},
    ],
)
def test_sharded_checkpoints_of_each_type(probe, checkpoint, variant, isa):
    folder = checkpoint(**variant)
    assert len(list(folder.glob("*.safetensors"))) > 1
    ids = random_ids(1100)
    theirs = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)(torch.tensor([ids])).logits[0]
    assert_close(probe.logits(folder, ids, isa=isa), theirs)


@pytest.mark.parametrize("isa", ["auto", "cuda"])
def test_qwen2(probe, checkpoint, isa):
    folder = checkpoint(family=Qwen2ForCausalLM, tie_word_embeddings=True, num_attention_heads=14)
    ids = random_ids(300)
    theirs = Qwen2ForCausalLM.from_pretrained(folder)(torch.tensor([ids])).logits[0]
    assert_close(probe.logits(folder, ids, isa=isa), theirs)


TRAINED, WINDOW, PAGE, SINKS = 768, 256, 256, 32


def folded_attention(ingested):
    """docs/architecture.md's rules, written by distances, for queries and keys that are not yet rotated."""

    def attend(module, query, key, value, attention_mask, scaling, **_):
        key, value = (x.repeat_interleave(module.num_key_value_groups, 1) for x in (key, value))
        i = torch.arange(query.shape[2])[:, None]
        j = i.T
        old = (i >= TRAINED) & (j < i // PAGE * PAGE - WINDOW)
        distance = torch.where(old, WINDOW + PAGE - j % PAGE, i - j)
        hidden = (j > i) | (old & (i < ingested) & (j >= SINKS))

        query, key = (torch.complex(*x.chunk(2, -1)) for x in (query, key))
        pairs = query.shape[-1]
        logits = 0
        for pair in range(pairs):
            turn = torch.exp(1j * distance * 10000 ** (-pair / pairs))
            logits += (query[..., pair, None] * key[..., None, :, pair].conj() * turn).real
        weights = (logits * scaling).masked_fill(hidden, -torch.inf).softmax(-1)
        return (weights @ value).transpose(1, 2), None

    return attend


@pytest.mark.parametrize(("ingested", "isa"), [(0, "auto"), (1280, "auto"), (1280, "cuda")])
def test_folding_beyond_the_trained_length(probe, checkpoint, ingested, isa):
    folder = checkpoint(max_position_embeddings=TRAINED, head_dim=16, initializer_range=0.2)
    ids = random_ids(1400)
    AttentionInterface.register("folded", folded_attention(ingested))
    network = LlamaForCausalLM.from_pretrained(folder, attn_implementation="folded")
    theirs = network(torch.tensor([ids]), position_ids=torch.zeros(1, len(ids), dtype=torch.long)).logits[0]
    ours = probe.logits(folder, ids, isa=isa, ingested=ingested, reach=(WINDOW, 4096))
    assert_close(ours[-100:], theirs[-100:])
