"""SmolLM2-135M against transformers in float32."""

import json
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

MIXED = """Ünïcödé naïve café, été. Привет, мир! Γειά σου. 你好，世界。こんにちは 안녕하세요
مرحبا بالعالم שלום नमस्ते दुनिया สวัสดี ١٢٣ ½ Ⅷ 3.14159 1,000,000
👩‍👩‍👧‍👦 🇳🇴 👍🏽 ❤️ 🐋🐋 it's I'LL we've\u00a0no\u2003break
def f(x: int) -> int:
\tif x   >=  10:  # two  spaces
        return x**2 + 0x1F


template <class T> auto g(T&& t) -> decltype(t[0]) { return t[0]; } // https://example.org/a?b=c&d=%20
"""


@pytest.fixture(scope="module")
def tokenizer(model):
    # AutoTokenizer builds GPT-2's pipeline for this model, without the step of its tokenizer.json that splits
    # digits. This class runs the file as it is.
    return PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(model, "tokenizer.json"))


def test_the_book_has_the_same_tokens(longreach, model, tokenizer, book):
    ids = json.loads(longreach.run("tokenize", "-m", model, "--ids", book).stdout)
    assert len(ids) > 300_000
    assert ids == tokenizer.encode(book.read_text("utf-8-sig"), add_special_tokens=False)


def test_scripts_emoji_and_code_have_the_same_tokens(longreach, model, tokenizer):
    text = MIXED + Path(__file__).read_text("utf-8")
    ids = json.loads(longreach.run("tokenize", "-m", model, "--ids", "-", input=text).stdout)
    assert ids == tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize("system", [[], ["Answer in French."]])
@pytest.mark.parametrize("document", ["", "Call me Ishmael.\n\nSome years ago, in 1851."])
def test_the_chat_prompt_is_the_same(probe, model, tokenizer, document, system):
    question = "Who is speaking?"
    messages = [{"role": "system", "content": text} for text in system]
    messages.append({"role": "user", "content": f"{document}\n\n{question}" if document else question})
    prompt = AutoTokenizer.from_pretrained(model).apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False
    )
    assert probe.prompt(model, document, question, *system) == tokenizer.encode(
        prompt, add_special_tokens=False
    )


@pytest.fixture(scope="module")
def expected(model, tokenizer):
    ids = tokenizer.encode(Path("/usr/share/common-licenses/GPL-3").read_text())[:2048]
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)(torch.tensor([ids])).logits[
            0
        ]
    return ids, logits.log_softmax(-1)


@pytest.mark.parametrize(("weights", "limit"), [("original", 0.001), ("int8", 0.005)])
def test_mean_kl_divergence(probe, model, expected, weights, limit):
    ids, reference = expected
    ours = probe.logits(model, ids, weights).log_softmax(-1)
    divergence = (reference.exp() * (reference - ours)).sum(-1).mean().item()
    print(f"mean KL with {weights} weights over {len(ids)} tokens: {divergence:.2g}")
    assert divergence <= limit
