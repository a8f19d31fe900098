"""`eval --task agreement` on synthetic weights, against transformers under the mask of a window."""

import json

import pytest
import torch
from transformers import LlamaForCausalLM

PAGE, SINKS, ANSWER_TOKENS = 256, 32, 6
TEXT = " ".join(f"Day {day} was dry." for day in range(150))
QUESTIONS = ["Was it wet?", "Which day came last of all?"]
WINDOW_ALONE = ["--window", PAGE, "--budget", 0, "--dense-until", 0]


@pytest.fixture
def folder(checkpoint):
    folder = checkpoint(vocab_size=49152)
    (folder / "set.txt").write_text(TEXT)
    (folder / "set.jsonl").write_text(
        "".join(json.dumps({"question": q, "answers": ["-"]}) + "\n" for q in QUESTIONS)
    )
    return folder


@pytest.fixture
def command(folder):
    return [
        "eval",
        "--task",
        "agreement",
        "-m",
        folder,
        "--data",
        folder / "set.jsonl",
        "--weights",
        "original",
        "--max-tokens",
        ANSWER_TOKENS,
    ]


def near(count):
    i = torch.arange(count)[:, None]
    return (i >= i.T) & ((i.T < SINKS) | (i // PAGE * PAGE - PAGE <= i.T))


def both_ways(network, ids):
    """Log-probabilities under dense attention and under the window, and the first layer's dense attention."""
    dense = network(ids[None], output_attentions=True)
    windowed = network(ids[None], attention_mask=torch.where(near(len(ids)), 0, -torch.inf)[None, None])
    return dense.logits[0].log_softmax(-1), windowed.logits[0].log_softmax(-1), dense.attentions[0][0]


def assert_measures(ours, dense, own, following):
    likeliest, tokens = dense.exp().topk(32)
    p, q = (torch.cat([x, 1 - x.sum(1, keepdim=True)], 1) for x in (likeliest, own.exp().gather(1, tokens)))
    assert ours["tokens"] == len(following)
    assert ours["kl"] == pytest.approx((p * (p / q).log()).sum(1).mean().item(), rel=0.02)
    assert ours["top1"] == pytest.approx(
        100 * (dense.argmax(1) == own.argmax(1)).float().mean().item(), abs=1
    )
    for name, odds in [("dense", dense), ("perplexity", own)]:
        assert ours[name] == pytest.approx(
            odds.gather(1, following[:, None]).mean().neg().exp().item(), rel=2e-3
        )


def test_each_measure_is_that_of_transformers(longreach, probe, folder, command):
    (row,) = longreach.json(*command, *WINDOW_ALONE)
    network = LlamaForCausalLM.from_pretrained(folder, attn_implementation="eager")
    answers = []
    for question in QUESTIONS:
        ids = torch.tensor(probe.prompt(folder, TEXT, question))
        ids = network.generate(ids[None], max_new_tokens=ANSWER_TOKENS, do_sample=False)[0]
        dense, own, attention = both_ways(network, ids[:-1])
        answers.append((dense[-ANSWER_TOKENS:], own[-ANSWER_TOKENS:], ids[-ANSWER_TOKENS:]))
    assert_measures(row["answers"], *map(torch.cat, zip(*answers, strict=True)))
    assert row["same_answers"] == sum(a.argmax(1).equal(b.argmax(1)) for a, b, _ in answers)

    assert (row["length"] // PAGE, row["attended"]) == (4, SINKS + 2 * PAGE)
    assert_measures(
        row["text"], dense[2 * PAGE : 4 * PAGE], own[2 * PAGE : 4 * PAGE], ids[2 * PAGE + 1 : 4 * PAGE + 1]
    )
    mass = (attention * near(len(ids) - 1)).sum(-1)[:, 3 * PAGE : 4 * PAGE].reshape(2, -1).mean(1).tolist()
    assert row["text"]["near_mass"][0] == pytest.approx(mass, abs=2e-3)
    assert row["text"]["attended_mass"] == row["text"]["near_mass"]


def test_a_reference_serves_other_settings_and_nothing_else(longreach, folder, command):
    file = folder / "dense.json"
    command += ["--reference", file, "--window", PAGE, "--dense-until", 0]
    (whole,) = longreach.json(*command, "--budget", 2048)
    assert whole["text"]["top1"] == whole["answers"]["top1"] == 100
    assert abs(whole["text"]["kl"]) < 1e-5
    assert whole["answers"]["attended_mass"] == [[1, 1], [1, 1]]
    written = file.read_text()

    later = longreach.run(*command, "--budget", 256, "--kv", "int4", "--json")
    assert "Dense attention goes first" not in later.stderr
    row = json.loads(later.stdout)
    assert row["dense_kv"] == "f16"
    assert row["answers"]["near_mass"][0][0] < row["answers"]["attended_mass"][0][0] < 1

    assert "it is of another" in longreach.run(*command, "--limit", 1, status=1).stderr
    assert "it is of another" in longreach.run(*command, "--rope-base", 999, status=1).stderr
    assert file.read_text() == written
    damaged = json.loads(written)
    damaged["trace"]["text"][0]["likeliest"][0] = 1 << 20
    file.write_text(json.dumps(damaged))
    assert "are not of this text" in longreach.run(*command, status=2).stderr
    file.write_text("My notes")
    assert "not a whole one" in longreach.error(*command)
    assert file.read_text() == "My notes"


def test_there_is_no_dense_attention_past_the_trained_length(longreach, command):
    assert "Give a shorter text" in longreach.run(*command, "--trained-length", 1024, status=2).stderr
