"""The weights that the program keeps for its next start, on a synthetic checkpoint that is large enough."""

import json
import math
import random
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic import shapes, write_config, write_tokenizer

# With tables of 64 columns, it comes to just over 256 MiB in int8.
VOCABULARY = 2_040_000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Of each tensor only the start is written. The rest is a hole, so no token past the bytes is likely."""
    folder = tmp_path_factory.mktemp("large")
    write_config(folder, VOCABULARY)
    write_tokenizer(folder)
    header, end = {}, 0
    for name, shape in shapes(VOCABULARY):
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    rng = random.Random(1)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for tensor in header.values():
            count = min(math.prod(tensor["shape"]), 128 * 64)
            file.seek(8 + len(text) + tensor["data_offsets"][0])
            file.write(struct.pack(f"<{count}e", *(rng.gauss(0, 0.3) for _ in range(count))))
        file.truncate(8 + len(text) + end)
    return folder


@pytest.fixture
def start(large, longreach, tmp_path):
    if subprocess.check_output(["stat", "-fc", "%T", tmp_path], text=True).strip() == "tmpfs":
        pytest.skip("no weights are kept on tmpfs")
    return ["ask", "-m", large, "-q", "Why?", "--max-tokens", "4", "--threads", "1", "--disk", "1G"]


def test_weights_are_kept_listed_checked_and_removed(longreach, start, large):
    expected = longreach.run(*start, "--no-store").stdout
    assert not longreach.store.exists()

    both = [longreach.start(*start) for _ in range(2)]
    for process in both:
        stdout, stderr = process.communicate()
        assert (stdout, longreach.warnings(stderr)) == (expected, [])
    (file,) = (longreach.store / "weights").iterdir()
    (row,) = longreach.json("store", "ls")
    assert (row["id"], row["model"], row["bytes"]) == (file.stem, str(large.resolve()), file.stat().st_size)
    assert row["weights"].startswith("int8, ")
    assert "(weights: int8, " in longreach.run("store", "ls").stdout

    # The next start leaves the file as it is, and keeps to --ram.
    with file.open("rb") as same:
        assert longreach.run(*start).stdout == expected
        assert Path(f"/proc/self/fd/{same.fileno()}").stat().st_nlink == 1
    peak = Path(__file__).parent.parent / "support" / "peak.py"
    command = [sys.executable, peak, longreach.path, *start, "--ram", "480M"]
    peak_bytes, said = subprocess.check_output(command, env=longreach.env, text=True).split("\n", 1)
    assert "Using" in said
    assert row["bytes"] < int(peak_bytes) <= 480 << 20

    longreach.run("store", "verify")
    with file.open("r+b") as damaged:
        damaged.write(b"damage")
    assert "damaged weights" in longreach.run("store", "verify", status=1).stderr

    assert [one["id"] for one in longreach.json("store", "rm", "--all")] == [row["id"]]
    assert not file.exists()


def test_weights_are_removed_by_their_id_even_if_unfinished(longreach):
    (longreach.store / "weights").mkdir(parents=True)
    for name in ["00000000000000aa.weights", "bb00000000000000.weights", "notes.txt"]:
        (longreach.store / "weights" / name).write_bytes(b"cut")
    assert longreach.run("store", "ls").stdout.count("unfinished") == 2
    longreach.run("store", "rm", "bb00")
    assert sorted(file.name for file in (longreach.store / "weights").iterdir()) == [
        "00000000000000aa.weights",
        "notes.txt",
    ]


def test_a_small_model_keeps_none(longreach, tiny):
    longreach.run("ask", *tiny, "-q", "Why?")
    assert not longreach.store.exists()
