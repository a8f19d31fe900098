"""The tokenizer, the template and the special tokens of a GGUF file."""

import json
import subprocess
from pathlib import Path

import pytest
from gguf import TokenType
from gguf_vocabularies import byte_level, sentence_pieces, write_gguf
from tokenizers.pre_tokenizers import ByteLevel

VOCABULARIES = Path(__file__).resolve().parents[3] / "shared/data/gguf-vocabularies"
TEXT = "He'S aB  1234.\n/e\u0301 +="
# The words of TEXT, checked against llama.cpp.
WORDS = {
    "default": "He|'|S| aB| | |123|4|.|\n|/|e|\u0301| |+=",
    "gpt-2": "He|'|S| aB| | 1234|.|\n|/|e|\u0301| +=",
    "smollm": "He|'|S| aB|  |1|2|3|4|.|\n|/|e|\u0301| +=",
    "qwen2": "He|'S| aB| | |1|2|3|4|.\n|/e|\u0301| +=",
    "qwen35": "He|'S| aB| | |1|2|3|4|.\n|/e\u0301| +=",
    "llama-bpe": "He|'S| aB| | |123|4|.\n|/e|\u0301| +=",
    "gpt-4o": "He'S| a|B| | |123|4|.\n/|e\u0301| +=",
    "tekken": "He|'S| a|B| | |1|2|3|4|.\n/|e\u0301| +=",
}
WORDS |= {"refact": WORDS["smollm"], "dbrx": WORDS["llama-bpe"], "smaug-bpe": WORDS["llama-bpe"]}
HELLO = [{"role": "user", "content": "the"}]


@pytest.fixture
def ask(build_dir, tmp_path):
    """Gives the probe's answers, with tokens in place of their ids, or else its error."""

    def run(keys, *requests):
        file = keys if isinstance(keys, Path) else write_gguf(tmp_path / "m.gguf", keys)
        command = [build_dir / "tests/models/text/tokenizer_probe", file]
        lines = "\n".join(map(json.dumps, requests)).encode()
        result = subprocess.run(command, input=lines, capture_output=True, check=False)
        if result.returncode != 0:
            return result.stderr.decode()
        answers = list(map(json.loads, result.stdout.splitlines()))
        for answer in answers if isinstance(keys, dict) else []:
            answer["tokens"] = [
                keys["tokenizer.ggml.tokens"][i] for i in answer.get("ids", answer.get("stop"))
            ]
        return answers

    return run


def spelled(text):
    return ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(text)[0][0]


def joining_everything(pre):
    """Its merges make one token of any stretch of TEXT, so its tokens are the words."""
    text = spelled(TEXT)
    stretches = {text[i:j] for j in range(len(text) + 1) for i in range(j)}
    return byte_level(pre, sorted(f"{s[:cut]} {s[cut:]}" for s in stretches for cut in range(1, len(s))))


@pytest.mark.parametrize("pre", WORDS)
def test_words(ask, pre):
    (answer,) = ask(joining_everything(pre), TEXT)
    assert answer["tokens"] == list(map(spelled, WORDS[pre].split("|")))
    assert answer["text"] == TEXT


@pytest.mark.parametrize("name", ["llama-spm", "phi-3", "gemma-4", "llama-bpe", "qwen35", "refact"])
def test_the_vectors_of_llama_cpp(ask, name):
    file = VOCABULARIES / f"ggml-vocab-{name}.gguf"
    if not file.exists():
        pytest.skip("llama.cpp's vocabularies are not at ../shared/data/gguf-vocabularies")
    rule = "\n__ggml_vocab_test__\n"
    texts = Path(f"{file}.inp").read_bytes().decode().removesuffix(rule).split(rule)
    expected = [list(map(int, line.split())) for line in Path(f"{file}.out").read_text().splitlines()]
    assert [answer["ids"] for answer in ask(file, *texts)] == expected


def test_whole_words_and_repeated_merges(ask):
    added = {"eh": TokenType.NORMAL}
    assert ask(byte_level("llama-bpe", added=added), "eh")[0]["tokens"] == ["eh"]
    assert ask(byte_level("dbrx", added=added), "eh")[0]["tokens"] == ["e", "h"]
    assert ask(byte_level("dbrx", ["h e", "t h", "h e"]), "the")[0]["tokens"] == ["t", "he"]


def test_sentencepiece_goes_by_scores_and_gemma_4_by_merges(ask):
    (answer,) = ask(sentence_pieces("llama"), "theé")
    assert (answer["tokens"], answer["text"]) == (["▁t", "he", "<0xC3>", "<0xA9>"], "theé")
    assert ask(sentence_pieces("llama", add_space_prefix=False), "the")[0]["tokens"] == ["t", "he"]
    assert ask(sentence_pieces("gemma4"), "the t")[0]["tokens"] == ["th", "e", "▁t"]


def test_gemma_3_has_white_space_and_html_as_added_text(ask):
    added = dict.fromkeys(["  ", "\n\n", "<blockquote>", "</b>", "<unused0>"], TokenType.USER_DEFINED)
    text, tag = ask(sentence_pieces("llama", added, add_space_prefix=False), "t   t\n\n</b>", "<unused0>")
    assert text["tokens"] == ["t", "  ", "▁t", "\n\n", "</b>"]
    assert "<unused0>" not in tag["tokens"]


@pytest.mark.parametrize("kind", [TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.NORMAL])
@pytest.mark.parametrize("token", ["<|a|>", "<turn>", "<end_of_turn>"])
def test_a_user_cannot_write_a_token_of_the_format(ask, kind, token):
    # Merges lead to it, whatever its type.
    steps = dict.fromkeys([*token, *(token[:size] for size in range(2, len(token)))], TokenType.NORMAL)
    template = "<turn>{{ '<|a' ~ '|>' ~ '<end_of' ~ '_turn>' ~ messages[0].content }}"
    keys = sentence_pieces("llama", steps | {token: kind}) | {"tokenizer.chat_template": template}
    text, chat = ask(keys, token, [{"role": "user", "content": token}])
    assert token not in text["tokens"]
    assert chat["tokens"].count(token) == 1


@pytest.mark.parametrize(
    ("pre", "settings", "template", "starts"),
    [
        ("llama-bpe", {}, "{{ bos_token }}", 1),
        ("llama-bpe", {}, "<s>", 1),
        ("llama-bpe", {}, "", 1),
        ("llama-bpe", {"add_bos_token": False}, "", 0),
        ("qwen2", {}, "", 0),
        ("qwen2", {"add_bos_token": True}, "", 1),
    ],
)
def test_the_start_token(ask, pre, settings, template, starts):
    keys = byte_level(pre, bos_token_id=258, **settings)
    special, chat = ask(
        keys | {"tokenizer.chat_template": template + "{{ messages[0].content }}"}, None, HELLO
    )
    assert special["start"] == "<s>" * starts
    assert chat["tokens"] == ["<s>"] * starts + ["the"]


def test_stop_tokens(ask):
    def stops(*names, **ids):
        return ask(byte_level("qwen2", added=dict.fromkeys(names, TokenType.CONTROL), **ids), None)[0][
            "tokens"
        ]

    ids = {"eos_token_id": 258, "eot_token_id": 259, "eom_token_id": 261}
    assert stops("<a>", "<b>", "<c>", "<d>", **ids) == ["<a>", "<b>", "<d>"]
    assert stops("<|user|>", "<|end|>", eos_token_id=9999) == ["<|end|>"]
    assert stops("<|return|>", "<|end|>", "<|call|>") == ["<|return|>", "<|call|>"]


def test_phi_3_swallows_the_space_after_a_token(ask):
    keys = sentence_pieces("llama", {"<|user|>": TokenType.CONTROL}, add_bos_token=False)
    keys |= {"tokenizer.chat_template": "<|user|>\n{{ messages[0].content }}"}
    assert ask(keys | {"general.name": "Phi3"}, HELLO)[0]["tokens"] == ["<|user|>", "▁t", "he"]
    assert "<0x0A>" in ask(keys, HELLO)[0]["tokens"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("model", "bert", 'the tokenizer model "bert"'),
        ("pre", "falcon", 'the pre-tokenizer "falcon"'),
        ("model", "llama", "lacks the scores"),
        ("pre", 7, "is damaged"),
        ("token_type", [1], "lacks tokens or their types"),
        ("tokens", [1, 2], "other than strings"),
        ("tokens", ["a", "a"], "listed twice"),
        ("merges", ["th"], "is no pair"),
        ("eos_token_id", "1", "is no integer"),
    ],
)
def test_refusals(ask, key, value, message):
    assert message in ask(byte_level("qwen2") | {f"tokenizer.ggml.{key}": value})
