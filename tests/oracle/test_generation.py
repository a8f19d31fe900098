"""What goes before a prompt and how tokens are picked, against transformers. Tokens are bytes."""

import json

import pytest
import torch
from served import Served
from synthetic import VOCABULARY, write_checkpoint, write_config, write_tokenizer
from tokenizers import Tokenizer, processors
from transformers import (
    AutoTokenizer,
    LlamaForCausalLM,
    LogitsProcessorList,
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    SequenceBiasLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

START, END = ("<s>", VOCABULARY), ("</s>", VOCABULARY + 1)


def template(single):
    return processors.TemplateProcessing(single=single, special_tokens=[START, END])


def write_full_tokenizer(folder, **tokenizer_config):
    write_tokenizer(folder, added=[START[0], END[0]])
    # The tokenizers library wants every field.
    file = folder / "tokenizer.json"
    contents = json.loads(file.read_text())
    for token in contents["added_tokens"]:
        token |= dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    for step in ("pre_tokenizer", "decoder"):
        contents[step] |= {"add_prefix_space": False, "trim_offsets": False}
    file.write_text(json.dumps(contents))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": START[0], "eos_token": END[0]}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | tokenizer_config))
    return file


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (None, {}),
        (processors.ByteLevel(), {"add_bos_token": True}),
        (template("<s> $A"), {"add_bos_token": False}),
        (template("$A </s>"), {"model_max_length": float("inf")}),
        (processors.Sequence([processors.ByteLevel(), template("</s> <s> $A")]), {}),
        (processors.RobertaProcessing(START, END), {}),
    ],
)
def test_the_post_processor_opens_a_plain_prompt(probe, tmp_path, step, settings):
    write_config(tmp_path, VOCABULARY + 2)
    file = write_full_tokenizer(tmp_path, **settings)
    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.post_processor = step
    tokenizer.save(str(file))
    theirs = AutoTokenizer.from_pretrained(tmp_path).encode("Hi\n")
    assert probe.prompt(tmp_path, "", "Hi") == theirs[: theirs.index(ord("\n")) + 1]


def test_the_server_gives_tools_to_the_template_that_is_saved_for_them(longreach, tmp_path):
    write_checkpoint(tmp_path)
    write_full_tokenizer(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.chat_template = {
        "default": "{% for m in messages %}{{ m.content }}{% endfor %}",
        "tool_use": "{{ tools[0].function.name }}: {% for m in messages %}{{ m.content }}{% endfor %}",
    }
    tokenizer.save_pretrained(tmp_path)
    server = Served(longreach, tmp_path, "--threads", "1")
    messages = [{"role": "user", "content": "Hi"}]
    for fields in ({}, {"tools": [{"type": "function", "function": {"name": "weigh"}}]}):
        theirs = tokenizer.apply_chat_template(messages, return_dict=False, **fields)
        assert server.chat(messages, max_tokens=1, **fields).usage.prompt_tokens == len(theirs)


def test_greedy_answers_under_a_repetition_penalty(longreach, tmp_path):
    write_checkpoint(tmp_path)
    (tmp_path / "generation_config.json").write_text('{"repetition_penalty": 1.5}')
    text = tmp_path / "text.txt"
    text.write_text("Pack my box with five dozen liquor jugs: 0123456789 [QUICKLY]!")
    prompt = torch.tensor([list(f"{text.read_text()}\n\nWhy?\n".encode())])
    network = LlamaForCausalLM.from_pretrained(tmp_path)

    def theirs(**settings):
        ids = network.generate(prompt, max_new_tokens=40, eos_token_id=2, pad_token_id=0, **settings)
        return bytes(ids[0, prompt.shape[1] :].tolist()).removesuffix(b"\2").decode(errors="replace")

    def ours(*options):
        ask = ["ask", text, "-m", tmp_path, "-q", "Why?", "--max-tokens", 40, "--weights", "original"]
        return longreach.json(*ask, "--isa", "reference", *options)[0]["answer"]

    assert ours("--repetition-penalty", 1.5) == theirs()
    assert theirs() != theirs(repetition_penalty=1.0) == ours()


@pytest.mark.parametrize(
    ("top_k", "top_p", "min_p"), [(0, 1.0, 0.2), (0, 0.5, 0.15), (12, 0.9, 0.05), (0, 0.9, 0.3)]
)
def test_the_odds_of_each_token(probe, top_k, top_p, min_p):
    generator = torch.Generator().manual_seed(2)
    logits = 2 * torch.randn(1, 300, generator=generator)
    prompt = torch.randint(300, (1, 150), generator=generator)
    steps = [
        SequenceBiasLogitsProcessor([[[int(prompt[0, 0])], 5.0]]),
        RepetitionPenaltyLogitsProcessor(1.3),
        TemperatureLogitsWarper(1.5),
        TopKLogitsWarper(top_k or 300),
        TopPLogitsWarper(top_p),
        MinPLogitsWarper(min_p),
    ]
    theirs = LogitsProcessorList(steps)(prompt, logits).softmax(-1)[0]
    ours = probe.odds(logits[0], prompt[0], 5.0, 1.3, 1.5, top_k, top_p, min_p)
    assert torch.equal(ours > 0, theirs > 0)
    assert (ours - theirs).abs().max() < 0.015
