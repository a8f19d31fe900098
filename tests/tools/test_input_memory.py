"""Whatever a text is like, --ram holds as the kernel measures it."""

import json
import random
import re
import shutil
import string
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic import byte_characters
from tokenizers import Tokenizer

MIB = 1 << 20
LETTERS = string.ascii_letters


@pytest.fixture
def peak(longreach):
    """The most bytes that a command holds until its work begins, and what it says."""

    def measure(*arguments):
        command = [
            sys.executable,
            "-S",
            Path(__file__).parents[1] / "support/peak.py",
            longreach.path,
            *arguments,
        ]
        output = subprocess.check_output(command, env=longreach.env, stdin=subprocess.DEVNULL, text=True)
        most, _, said = output.partition("\n")
        return int(most), said

    return measure


@pytest.fixture
def model_with(synthetic_model, tmp_path):
    """The synthetic model, with merges of the given pairs in that order. Its weights lack their tokens."""

    def write(pairs, **steps):
        folder = shutil.copytree(synthetic_model, tmp_path / "model", dirs_exist_ok=True)
        tokenizer = json.loads((folder / "tokenizer.json").read_text()) | steps
        pieces = dict.fromkeys([*byte_characters(), *(left + right for left, right in pairs)])
        tokenizer["model"] |= {"vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": pairs}
        tokenizer["pre_tokenizer"]["trim_offsets"] = False
        tokenizer["decoder"] = tokenizer["pre_tokenizer"]
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        config = json.loads((folder / "config.json").read_text()) | {"vocab_size": len(pieces)}
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return write


def filled(path, unit, size=4 * MIB, encoding="utf-8"):
    path.write_bytes(unit.encode(encoding) * (size // len(unit.encode(encoding))))
    return path


@pytest.mark.parametrize(
    ("command", "unit"), [("ask", "a"), ("ask", "7"), ("chat", "鯨"), ("chat", "e\u0301"), ("ask", "\ufdfa")]
)
def test_one_huge_word(peak, model_with, tmp_path, command, unit):
    model = model_with([], normalizer={"type": "NFKC"})
    question = ["-q", "Why?"] if command == "ask" else []
    most, said = peak(command, filled(tmp_path / "word", unit), "-m", model, *question, "--ram", "128M")
    assert "--ram" in said
    assert most <= 128 * MIB


@pytest.mark.parametrize(
    ("name", "unit", "encoding"),
    [("a.txt", "€", "cp1252"), ("a.html", "a\n", "utf-8")],
    ids=["euros", "lines"],
)
def test_a_text_that_is_larger_than_its_file(peak, synthetic_model, tmp_path, name, unit, encoding):
    file = filled(tmp_path / name, unit, encoding=encoding)
    most, said = peak(
        "ask", file, "-m", synthetic_model, "-q", "Why?", "--ram", "128M", "--encoding", "cp1252"
    )
    assert "Raise --ram" in said
    assert most <= 128 * MIB


def test_the_names_of_files_count_as_text(longreach, tmp_path):
    for number in range(1500):
        (tmp_path / f"{number:0200}").write_text("a")
    assert "Raise --ram" in longreach.error(
        "ask", tmp_path, "-q", "Why?", "-m", "/nonexistent", "--ram", "8M"
    )


def test_a_list_from_distinct_words_keeps_to_the_cap_that_it_asks_for(peak, synthetic_model, tmp_path):
    rng = random.Random(1)
    file = tmp_path / "words"
    file.write_text(" ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(500_000)))
    command = ["ask", file, "-m", synthetic_model, "--whole", "-q", "List the ships.", "--ram"]
    cap = 96
    for _ in range(2):
        most, said = peak(*command, f"{cap}M")
        assert most <= cap * MIB
        if asked := re.search(r"Use --ram (\d+) ?M", said):
            cap = int(asked[1])
    assert "Interrupted" in said


def test_tokenize_holds_little_more_than_a_word_and_its_tokens(peak, model_with, tmp_path):
    command = ["tokenize", "-m", model_with([["a", "a"]]), "--ids", "--json"]
    least, _ = peak(*command, filled(tmp_path / "word", "a", 1))
    most, _ = peak(*command, filled(tmp_path / "word", "aab"))
    assert most - least < 6 * 4 * MIB


def random_merges(rng):
    pieces, pairs = list("abc"), []
    while len(pairs) < 60:
        pair = rng.choices(pieces, weights=[len(piece) ** -2 for piece in pieces], k=2)
        if "".join(pair) not in pieces:
            pieces.append("".join(pair))
            pairs.append(pair)
    return pairs


@pytest.mark.parametrize("kind", ["trained", "shuffled", "chain", "doubling"])
def test_a_long_word_has_the_tokens_that_transformers_gives(longreach, model_with, tmp_path, kind):
    rng = random.Random(kind)
    pairs, word = random_merges(rng), "".join(rng.choices("abc", k=100_000))
    if kind == "shuffled":
        rng.shuffle(pairs)
    if kind == "chain":
        # Later pairs merge first, so a chain's last letter decides its first token, 1,300 bytes before.
        chain = "".join(low + high for low in LETTERS[:26] for high in LETTERS[26:])
        pairs = [list(pair) for pair in reversed(dict.fromkeys(zip(chain, chain[1:], strict=False)))]
        word = "".join(chain[: rng.randrange(1000, 1352)] + "é" for _ in range(80))
    if kind == "doubling":
        pairs = [["a" * 2**n] * 2 for n in range(15)]
        word = "b".join("a" * rng.randrange(50_000) for _ in range(6))
    model = model_with(pairs)
    (tmp_path / "word").write_text(word)
    (record,) = longreach.json("tokenize", tmp_path / "word", "-m", model, "--ids")
    assert record["ids"] == Tokenizer.from_file(str(model / "tokenizer.json")).encode(word).ids
