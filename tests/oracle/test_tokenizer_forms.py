"""The steps of newer families' tokenizer.json, on small vocabularies, against the tokenizers library."""

import json
import random
import subprocess

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

PARTS = [" ", "  ", "▁", "\n", "\n\n", "\r\n", "\t", "the", "I'LL", "it's", "aB", "Кит", "кИт", "12345", "."]
PARTS += ["/", "e\u0301", "हिन्दी", "鲸鱼", "ǅ", "<b>", "</table>"]
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
BEFORE, SPACE = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def mixed_texts(seed):
    choose = random.Random(seed)
    return ["".join(choose.choices(PARTS, k=choose.randint(1, 10))) for _ in range(200)]


def cased_words(ending, digits):
    words = f"{BEFORE}{UPPER}*{LOWER}+{ending}|{BEFORE}{UPPER}+{LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACE}"


def trained(texts, alphabet, first, **settings):
    """Without a pre-tokenizer, so that its merges cross the ends of words, and a wrong cut shows."""
    tokenizer = Tokenizer(models.BPE(**settings))
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=alphabet, special_tokens=first, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return Tokenizer.from_str(json.dumps(json.loads(tokenizer.to_str()) | {"added_tokens": []}))


def byte_level(pattern, behavior="isolated", first=(), **settings):
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    texts = [as_bytes.pre_tokenize_str(text)[0][0] for text in mixed_texts(0)]
    tokenizer = trained(texts, as_bytes.alphabet(), list(first), **settings)
    split = pre_tokenizers.Split(Regex(pattern), behavior, invert=behavior == "removed")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def byte_fallback(first, *last_steps):
    texts = [text.replace(" ", "▁") for text in mixed_texts(0)]
    first = [*first, *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = trained(texts, [], first, byte_fallback=True, fuse_unk=True, unk_token="<unk>")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *last_steps]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def gemma(added_text):
    tokenizer = byte_fallback(["<unk>", "<bos>", "<start_of_turn>", *added_text])
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.add_special_tokens(["<unk>", "<bos>", "<start_of_turn>", "<image_soft_token>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in added_text])
    return tokenizer, "<bos><start_of_turn>user\n", "<image_soft_token>\n"


def gemma3():
    return gemma(["\n", "\n\n", "▁▁", "<blockquote>", "<b>", "</table>"])


def gemma4():
    return gemma([])


def phi3():
    tokenizer = byte_fallback(["<unk>", "<s>", "</s>"], decoders.Strip(" ", 1, 0))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_tokens([AddedToken("</s>", rstrip=True, normalized=False)])
    tokenizer.add_special_tokens(
        ["<s>", *(AddedToken(name, rstrip=True) for name in ["<|user|>", "<|end|>"])]
    )
    return tokenizer, "<s><|user|>\n", "<|end|>\n</s> a"


def qwen35():
    pattern = rf"{CONTRACTION}|{BEFORE}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{SPACE}"
    tokenizer = byte_level(pattern)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|im_start|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return tokenizer, "<|im_start|>user\n", "<think>\n"


def gpt_oss():
    tokenizer = byte_level(cased_words(f"{CONTRACTION}?", r"\p{N}{1,3}"), ignore_merges=True)
    tokenizer.add_special_tokens(["<|start|>", "<|message|>", "<|end|>"])
    return tokenizer, "<|start|>user<|message|>", "<|end|>"


def phi4_mini():
    tokenizer = byte_level(cased_words(f"{CONTRACTION}?", r"\p{N}{1,3}"), "removed")
    tokenizer.add_special_tokens([AddedToken(name, rstrip=True) for name in ["<|user|>", "<|end|>"]])
    return tokenizer, "<|user|>", "<|end|>"


def tekken():
    special = ["<unk>", "<s>", "[INST]", "[/INST]"]
    tokenizer = byte_level(cased_words("", r"\p{N}"), first=special, ignore_merges=True)
    tokenizer.add_special_tokens(special)
    return tokenizer, "<s>[INST]", "[/INST]"


@pytest.mark.parametrize("family", [gemma3, gemma4, phi3, qwen35, gpt_oss, phi4_mini, tekken])
def test_ids_and_text(build_dir, tmp_path, family):
    oracle, before, after = family()
    oracle.save(str(tmp_path / "tokenizer.json"))
    template = "{{ " + json.dumps(before) + " ~ messages[0].content ~ " + json.dumps(after) + " }}"
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    texts = [*mixed_texts(1), "Unseen: 🐋\0<0x41>"]
    requests = [*texts, *([{"role": "user", "content": text}] for text in texts)]
    lines = "\n".join(map(json.dumps, requests)).encode()
    output = subprocess.check_output([build_dir / "tests/models/text/tokenizer_probe", tmp_path], input=lines)
    whole_texts = [*texts, *(before + text + after for text in texts)]
    for text, answer in zip(whole_texts, map(json.loads, output.splitlines()), strict=True):
        assert answer["ids"] == oracle.encode(text).ids, text
        assert answer["text"] == oracle.decode(answer["ids"])
