"""Checkpoints with synthetic weights, written by transformers and checked against it. "cuda" is emulated."""

import json

import pytest
import torch
from safetensors.torch import save_file
from transformers import (
    AttentionInterface,
    AutoModelForCausalLM,
    GraniteForCausalLM,
    GraniteMoeHybridForCausalLM,
    LlamaForCausalLM,
    MistralForCausalLM,
    Qwen2ForCausalLM,
    Qwen3ForCausalLM,
    SmolLM3ForCausalLM,
)

VOCABULARY = 300  # That of `checkpoint`.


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


@pytest.mark.parametrize("isa", ["auto", "cuda", "auto*3"])
def test_qwen2(probe, checkpoint, isa):
    folder = checkpoint(family=Qwen2ForCausalLM, tie_word_embeddings=True, num_attention_heads=14)
    ids = random_ids(300)
    theirs = Qwen2ForCausalLM.from_pretrained(folder)(torch.tensor([ids])).logits[0]
    assert_close(probe.logits(folder, ids, isa=isa), theirs)


def their_logits(folder, ids):
    return AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([ids])).logits[0]


def assert_every_row_close(ours, theirs):
    """On float32 weights. One key too many or too few in a sliding window fails it."""
    assert (ours - theirs).abs().mean(-1).max() < 0.01 * theirs.std()


def edit_config(folder, without=(), **changes):
    config = json.loads((folder / "config.json").read_text())
    kept = {key: value for key, value in config.items() if key not in without}
    (folder / "config.json").write_text(json.dumps(kept | changes))


EVERY_DEVICE = pytest.mark.parametrize("isa", ["reference", "auto", "cuda", "auto*3"])


@EVERY_DEVICE
def test_qwen3(probe, checkpoint, isa):
    folder = checkpoint(family=Qwen3ForCausalLM)
    ids = random_ids(259)  # The last chunk has fewer tokens than there are heads.
    assert_every_row_close(probe.logits(folder, ids, isa=isa), their_logits(folder, ids))


GRANITE = {
    "embedding_multiplier": 12.0,
    "attention_multiplier": 0.0625,
    "residual_multiplier": 0.22,
    "logits_scaling": 8.0,
}


@pytest.mark.parametrize(("isa", "tied"), [("auto", True), ("cuda", False), ("auto*3", False)])
def test_granite(probe, checkpoint, isa, tied):
    # The epsilon is large enough to show, since residual_multiplier changes it.
    folder = checkpoint(family=GraniteForCausalLM, tie_word_embeddings=tied, rms_norm_eps=0.5, **GRANITE)
    ids = random_ids(100)
    assert_every_row_close(probe.logits(folder, ids, isa=isa), their_logits(folder, ids))


@pytest.mark.parametrize(("isa", "positions"), [("auto", None), ("cuda", "rope"), ("auto*3", "rope")])
def test_granite_4(probe, checkpoint, isa, positions):
    folder = checkpoint(
        family=GraniteMoeHybridForCausalLM,
        layer_types=["attention"] * 2,
        num_local_experts=0,
        mamba_n_heads=1,
        shared_intermediate_size=120,
        position_embedding_type=positions,
        **GRANITE,
    )
    ids = random_ids(100)
    assert_every_row_close(probe.logits(folder, ids, isa=isa), their_logits(folder, ids))


@pytest.mark.parametrize(
    ("isa", "layers"),
    [
        ("auto", {}),
        ("cuda", {"no_rope_layers": [0, 1, 1, 0]}),
        ("auto*3", {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 20}),
    ],
)
def test_smollm3(probe, checkpoint, isa, layers):
    tokens = {"pad_token_id": None, "bos_token_id": 1, "eos_token_id": 2}
    folder = checkpoint(family=SmolLM3ForCausalLM, num_hidden_layers=4, **tokens)
    edit_config(folder, without=["no_rope_layers", "layer_types"], **layers)
    ids = random_ids(100)
    assert_every_row_close(probe.logits(folder, ids, isa=isa), their_logits(folder, ids))


def rewrite_tensors(folder, tensors):
    for file in folder.glob("model*.safetensors*"):
        file.unlink()
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(("keeps_embeddings", "isa"), [(True, "auto"), (True, "auto*3"), (False, "auto")])
def test_the_files_head_overrules_a_config_that_ties_it(probe, checkpoint, keeps_embeddings, isa):
    folder = checkpoint(vocab_size=1000)
    tensors = LlamaForCausalLM.from_pretrained(folder).state_dict()
    # Only the last rows differ, as after training on a few new tokens.
    tensors["lm_head.weight"][:950] = tensors["model.embed_tokens.weight"][:950]
    if not keeps_embeddings:
        del tensors["model.embed_tokens.weight"]
    rewrite_tensors(folder, tensors)
    edit_config(folder, tie_word_embeddings=True)
    ids = random_ids(20)
    assert_every_row_close(probe.logits(folder, ids, isa=isa), their_logits(folder, ids))


def test_a_tied_head_that_is_stored_twice_is_loaded_once(longreach, checkpoint):
    folder = checkpoint(dtype=torch.bfloat16, vocab_size=49152, tie_word_embeddings=True)
    text = folder / "text.txt"
    text.write_text("word " * 300)
    ask = ["ask", text, "-m", folder, "-q", "Why?", "--max-tokens", 1]
    longreach.run(*ask)
    tensors = {
        name: tensor.clone() for name, tensor in LlamaForCausalLM.from_pretrained(folder).state_dict().items()
    }
    for dtype in (torch.bfloat16, torch.float32):
        rewrite_tensors(folder, tensors | {"lm_head.weight": tensors["lm_head.weight"].to(dtype)})
        assert longreach.json(*ask)[0]["cached_tokens"] == 256  # A second table would change the fingerprint.


INTERNLM2_NAMES = {
    "embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attention.wo",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.up_proj": "feed_forward.w3",
    "mlp.down_proj": "feed_forward.w2",
}


def rewrite_as_internlm2(folder):
    llama = LlamaForCausalLM.from_pretrained(folder)
    tensors = {}
    for name, tensor in llama.state_dict().items():
        for old, new in INTERNLM2_NAMES.items():
            name = name.replace(old, new)
        tensors[name] = tensor.clone()
    for index in range(llama.config.num_hidden_layers):
        parts = [tensors.pop(f"model.layers.{index}.self_attn.{part}_proj.weight") for part in "qkv"]
        groups = [part.unflatten(0, (llama.config.num_key_value_heads, -1)) for part in parts]
        tensors[f"model.layers.{index}.attention.wqkv.weight"] = torch.cat(groups, 1).flatten(0, 1)
    rewrite_tensors(folder, tensors)
    edit_config(folder, model_type="internlm2", architectures=["InternLM2ForCausalLM"], bias=False)


@EVERY_DEVICE
def test_internlm2_with_dynamic_rope(probe, checkpoint, isa):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e6}
    folder = checkpoint(num_attention_heads=6, head_dim=16, rope_parameters=rope)
    ids = random_ids(100)
    theirs = their_logits(folder, ids)
    rewrite_as_internlm2(folder)
    assert_every_row_close(probe.logits(folder, ids, isa=isa), theirs)


@pytest.mark.parametrize(
    ("isa", "options"),
    [
        ("reference", {}),
        ("cuda", {}),
        ("auto", {"beta_fast": 8, "beta_slow": 2, "truncate": False, "attention_factor": 0.8}),
        (
            "auto",
            {"mscale": 2.0, "mscale_all_dim": 0.5, "factor": None, "original_max_position_embeddings": 64},
        ),
    ],
)
def test_yarn(probe, checkpoint, isa, options):
    folder = checkpoint(family=Qwen2ForCausalLM, max_position_embeddings=256, head_dim=16)
    yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256} | options
    edit_config(folder, without=["rope_parameters"], rope_theta=1e4, rope_scaling=yarn)
    ids = random_ids(600 if yarn["factor"] else 256)
    assert_every_row_close(probe.logits(folder, ids, isa=isa), their_logits(folder, ids))


@pytest.mark.parametrize(
    ("isa", "window"), [("reference", 7), ("auto", 7), ("cuda", 7), ("auto", 530), ("cuda", 530)]
)
def test_mistral_slides_whatever_the_budget_and_past_the_trained_length(probe, checkpoint, isa, window):
    folder = checkpoint(
        family=MistralForCausalLM, sliding_window=window, max_position_embeddings=600, head_dim=16
    )
    ids = random_ids(1027)  # The last chunk is short enough for the kernels that decode.
    ours = probe.logits(folder, ids, isa=isa, ingested=768, reach=(256, 32))
    assert_every_row_close(ours, their_logits(folder, ids)[768:])


@pytest.mark.parametrize(
    ("family", "layers"),
    [
        (Qwen2ForCausalLM, {"max_window_layers": 1}),
        (Qwen3ForCausalLM, {"layer_types": ["sliding_attention", "full_attention"]}),
        (MistralForCausalLM, {"layer_types": ["full_attention", "sliding_attention"]}),
    ],
)
def test_only_some_layers_slide(probe, checkpoint, family, layers):
    folder = checkpoint(family=family)
    edit_config(folder, without=["layer_types"], use_sliding_window=True, sliding_window=20, **layers)
    ids = random_ids(300)
    assert_every_row_close(probe.logits(folder, ids), their_logits(folder, ids))


def test_pages_are_not_reused_under_another_window_or_attention_factor(longreach, checkpoint):
    rope = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 1024}
    folder = checkpoint(family=MistralForCausalLM, vocab_size=49152, sliding_window=99, rope_parameters=rope)
    text = folder / "text.txt"
    text.write_text("word " * 300)

    def cached_after(**changes):
        edit_config(folder, **changes)
        return longreach.json("ask", text, "-m", folder, "-q", "Why?", "--max-tokens", 1)[0]["cached_tokens"]

    assert [cached_after(), cached_after()] == [0, 256]
    assert cached_after(sliding_window=100) == 0
    assert cached_after(rope_parameters=rope | {"attention_factor": 1.5}) == 0


def test_pages_are_not_reused_under_other_multipliers(longreach, checkpoint):
    folder = checkpoint(family=GraniteForCausalLM, vocab_size=49152, **GRANITE)
    text = folder / "text.txt"
    text.write_text("word " * 300)

    def cached_after(**changes):
        edit_config(folder, **changes)
        return longreach.json("ask", text, "-m", folder, "-q", "Why?", "--max-tokens", 1)[0]["cached_tokens"]

    assert [cached_after(), cached_after()] == [0, 256]
    assert [cached_after(**{key: 2.0}) for key in GRANITE] == [0] * len(GRANITE)


def test_sampling_takes_the_limits_that_are_not_given_from_the_checkpoint(longreach, checkpoint):
    folder = checkpoint(vocab_size=49152)
    (folder / "generation_config.json").write_text('{"do_sample": true, "temperature": 5, "top_k": 1}')
    ask = ["ask", "-m", folder, "-q", "Why?", "--max-tokens", 5]
    greedy = longreach.run(*ask).stdout
    assert longreach.run(*ask, "--temperature", 5).stdout == greedy
    assert longreach.run(*ask, "--temperature", 5, "--top-k", 0).stdout != greedy


def test_perplexity(longreach, checkpoint):
    folder = checkpoint(vocab_size=49152)
    file = folder / "text.txt"
    file.write_text(" ".join(f"Day {day} was dry." for day in range(110)))
    ids = torch.tensor(longreach.json("tokenize", file, "-m", folder, "--ids")[0]["ids"])
    command = [
        "eval",
        "--task",
        "perplexity",
        "-m",
        folder,
        "--data",
        file,
        "--length",
        len(ids),
        "--limit",
        "1",
    ]
    (row,) = longreach.json(
        *command, "--weights", "original", "--window", "256", "--budget", "0", "--dense-until", "0"
    )
    loss = LlamaForCausalLM.from_pretrained(folder)(ids[None], labels=ids[None]).loss
    assert row["dense"] == pytest.approx(loss.exp().item(), rel=1e-3)
    assert row["perplexity"] != pytest.approx(row["dense"], rel=1e-3)


TRAINED, WINDOW, PAGE, BLOCK, SINKS = 768, 256, 256, 32, 32
FOCUS_STEP = 1


def focused(logits, folded, far, group, taken, places):
    """The logits if each KV head takes its hottest blocks, and those of `places` as they are in `folded`."""
    heads, rows = logits.shape[1:3]
    mass = logits.masked_fill(~far, -torch.inf).softmax(-1).view(heads, rows, -1, BLOCK).sum(-1)
    heat = mass.square().view(heads // group, group, rows, -1).sum(1)
    best = heat.topk(taken - sum(map(len, places))).indices
    chosen = torch.full_like(heat, -torch.inf).scatter(-1, best, 0)
    boosts = torch.full(heat.shape[-1:], -torch.inf)
    for steps, blocks in enumerate(reversed(places), 1):
        boosts[blocks] = FOCUS_STEP * steps
    selected = logits + chosen.repeat_interleave(group, 0).repeat_interleave(BLOCK, -1)
    return torch.where(far, selected.logaddexp(folded + boosts.repeat_interleave(BLOCK)), logits)


def folded_attention(ingested, trained=TRAINED, **selection):
    """docs/architecture.md's rules, written by distances, for queries and keys that are not yet rotated."""

    def attend(module, query, key, value, attention_mask, scaling, **_):
        key, value = (x.repeat_interleave(module.num_key_value_groups, 1) for x in (key, value))
        i = torch.arange(query.shape[2])[:, None]
        j = i.T
        behind = j < i // PAGE * PAGE - WINDOW
        old = (i >= trained) & behind
        hidden = (j > i) | (old & (i < ingested) & (j >= SINKS))
        query, key = (torch.complex(*x.chunk(2, -1)) for x in (query, key))

        def logits_with(folds):
            distance = torch.where(folds, WINDOW + PAGE - j % PAGE, i - j)
            pairs = query.shape[-1]
            logits = 0
            for pair in range(pairs):
                turn = torch.exp(1j * distance * 10000 ** (-pair / pairs))
                logits += (query[..., pair, None] * key[..., None, :, pair].conj() * turn).real
            return logits * scaling

        logits = logits_with(old)
        if selection:
            asked = logits[:, :, ingested:]
            far = (behind & (j >= SINKS))[ingested:]
            folded = logits_with(behind)[:, :, ingested:]
            asked[:] = focused(asked, folded, far, module.num_key_value_groups, **selection)
        weights = logits.masked_fill(hidden, -torch.inf).softmax(-1)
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


@pytest.mark.parametrize("isa", ["auto", "cuda", "auto*3"])
def test_a_sample_stands_for_the_blocks_that_it_leaves_out(probe, checkpoint, isa):
    folder = checkpoint(max_position_embeddings=4096, head_dim=16)
    tensors = LlamaForCausalLM.from_pretrained(folder).state_dict()
    # Attention is then spread evenly, so that no ten blocks hold much of it.
    rewrite_tensors(folder, {name: t * 0 if "q_proj" in name else t for name, t in tensors.items()})
    ids = [1] * 1300 + [2] * 1300 + [3] * 500
    theirs = their_logits(folder, ids)[3072:]

    def error(budget):
        ours = probe.logits(folder, ids, isa=isa, ingested=3072, reach=(WINDOW, budget))
        return (ours - theirs).abs().mean()

    assert error(10 * BLOCK) < 0.2 * error(0)


@pytest.mark.parametrize("isa", ["auto", "cuda"])
@pytest.mark.parametrize(("trained", "layers"), [(TRAINED, 2), (4096, 1)])
def test_exact_selection_with_a_focus(probe, checkpoint, trained, layers, isa):
    # Within the trained length the text is sampled, which does not change a first layer's keys and values.
    folder = checkpoint(
        max_position_embeddings=trained, num_hidden_layers=layers, head_dim=16, initializer_range=0.2
    )
    ids = random_ids(1312)
    attention = folded_attention(1280, trained, taken=10, places=[[20, 21], [4, 5, 6]])
    AttentionInterface.register("focused", attention)
    network = LlamaForCausalLM.from_pretrained(folder, attn_implementation="focused")
    theirs = network(torch.tensor([ids]), position_ids=torch.zeros(1, len(ids), dtype=torch.long)).logits[0]
    ours = probe.logits(folder, ids, isa=isa, ingested=1280, reach=(WINDOW, 10 * BLOCK, 672, 176))
    assert_close(ours, theirs[1280:])
