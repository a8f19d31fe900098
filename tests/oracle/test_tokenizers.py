"""Real tokenizers of each format, against tokenizers, sentencepiece and transformers."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers import AutoTokenizer, LlamaConfig, PreTrainedTokenizerFast

CHECKPOINTS = Path(__file__).resolve().parents[3] / "shared/data/checkpoints"
MISTRAL = CHECKPOINTS / "Mistral-7B-Instruct-v0.2"
INTERNLM2 = CHECKPOINTS / "InternVL2-2B"
QWEN2 = CHECKPOINTS / "Qwen2.5"

pytestmark = pytest.mark.skipif(
    not CHECKPOINTS.exists(), reason="the real tokenizers are not at ../shared/data/checkpoints"
)

CHAT = [
    {"role": "user", "content": " Who is  鲸鱼?\n"},
    {"role": "assistant", "content": "A whale 🐋"},
    {"role": "user", "content": "Sure?"},
]


def awkward_texts():
    parts = [" ", "  ", " " * 19, "▁", "\n", "\r\n", "\t", "\0", "\xa0", "a", "the", "I'LL", "12", ".", "="]
    parts += [
        "<0x41>",
        "e\u0301",
        "ﬁ",
        "鲸鱼",
        "的",
        "——",
        "…",
        "Ｅａ",
        "кит",
        "حوت",
        "고래",
        "👩‍🔬",
        "\U0010ffff",
    ]
    choose = random.Random(0)
    mixed = ["".join(choose.choices(parts, k=choose.randint(2, 12))) for _ in range(500)]
    return ["", *parts, *mixed, *(part * 301 for part in parts)]


TEXTS = awkward_texts()


@pytest.fixture(scope="module")
def texts(book):
    return [*TEXTS, book.read_text("utf-8-sig")[:100_000]]


@pytest.fixture
def tokenize(build_dir):
    def run(folder, requests):
        command = [build_dir / "tests/models/text/tokenizer_probe", folder]
        lines = "\n".join(map(json.dumps, requests)).encode()
        output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True).stdout
        return [json.loads(line) for line in output.splitlines()]

    return run


def link(folder, source, *names):
    for name in names:
        (folder / name).symlink_to(source / name)
    return folder


def metaspace(scheme, split):
    step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}
    return {"normalizer": None, "pre_tokenizer": step}


@pytest.mark.parametrize(
    "steps", [{}, metaspace("first", False), metaspace("always", True)], ids=["as_it_is", "first", "always"]
)
def test_mistral_json(tokenize, texts, tmp_path, steps):
    file = link(tmp_path, MISTRAL, "tokenizer_config.json") / "tokenizer.json"
    file.write_text(json.dumps(json.loads((MISTRAL / file.name).read_bytes()) | steps))
    oracle = Tokenizer.from_file(str(file))
    *results, chat = tokenize(tmp_path, [*texts, CHAT])
    for text, result in zip(texts, results, strict=True):
        expected = oracle.encode(text, add_special_tokens=False)
        assert result["ids"] == expected.ids, text[:200]
        assert result["text"] == oracle.decode(expected.ids)
        if text.isascii():
            assert result["offsets"] == [begin for begin, _ in expected.offsets]
    template = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    assert chat["ids"] == template.apply_chat_template(CHAT, return_dict=False)


@pytest.mark.parametrize("source", [MISTRAL, INTERNLM2], ids=["mistral", "internlm2"])
def test_sentencepiece_model(tokenize, texts, tmp_path, source):
    link(tmp_path, source, "tokenizer.model", "tokenizer_config.json")
    oracle = SentencePieceProcessor(str(source / "tokenizer.model"))
    for text, result in zip(texts, tokenize(tmp_path, texts), strict=True):
        assert result["ids"] == oracle.encode(text), text[:200]
        assert result["text"] == text.replace("▁", " ")


def test_internlm2_chat(tokenize):
    # The checkpoint's own class cuts at the added tokens, and gives the rest to SentencePiece.
    oracle = SentencePieceProcessor(str(INTERNLM2 / "tokenizer.model"))
    control = {"<s>": 1, "<|im_end|>": 92542, "<|im_start|>": 92543}
    turns = "".join(f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in CHAT)
    expected = []
    for part in re.split("(<.*?>)", f"<s>{turns}<|im_start|>assistant\n"):
        expected += [control[part]] if part in control else oracle.encode(part)
    quoted = "<s><|im_end|>[UNUSED_TOKEN_145]<IMG_CONTEXT><unk>"
    chat, plain = tokenize(INTERNLM2, [CHAT, quoted])
    assert chat["ids"] == expected
    assert plain["text"] == quoted


def test_qwen2_vocabulary_and_merges(tokenize, texts):
    oracle = AutoTokenizer.from_pretrained(QWEN2)
    *results, chat = tokenize(QWEN2, [*texts, CHAT])
    for text, result in zip(texts, results, strict=True):
        assert result["ids"] == oracle.encode(text), text[:200]
    assert chat["ids"] == oracle.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer.model"])
def test_a_document_and_its_question_make_one_prompt(probe, tmp_path, file):
    LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained(tmp_path)
    link(tmp_path, MISTRAL, file, "tokenizer_config.json")
    oracle = AutoTokenizer.from_pretrained(MISTRAL)
    for document, content in [("", "Who?"), ("Call me Ishmael.", "Call me Ishmael.\n\nWho?")]:
        expected = oracle.apply_chat_template([{"role": "user", "content": content}], return_dict=False)
        assert probe.prompt(tmp_path, document, "Who?") == expected
