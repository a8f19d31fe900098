"""The headers and the parts of GGUF files, against the gguf package."""

import json
import struct
import subprocess

import gguf
import numpy
import pytest
from gguf import GGMLQuantizationType, GGUFValueType
from gguf_vocabularies import byte_level, write_gguf

TENSORS = {name: numpy.ones((2, 8), numpy.float32) for name in ["first", "other", "third"]}


@pytest.fixture
def read(build_dir):
    def run(model, status=0):
        command = [build_dir / "tests/models/checkpoint/gguf_probe", model]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        assert result.returncode == status, result.stderr
        assert result.stderr.count("\n") <= 2
        return result.stderr if status else json.loads(result.stdout)

    return run


@pytest.fixture
def parts(tmp_path):
    write_gguf(tmp_path / "m.gguf", {}, TENSORS, split_max_tensors=1)
    return sorted(tmp_path.glob("*.gguf"))


@pytest.mark.parametrize("alignment", [{}, {"general.alignment": 256}])
def test_tensors_of_every_type(read, tmp_path, alignment):
    # The package gives Q8_1, which no file holds, the size that it once had.
    sizes = {kind: size for kind, (_, size) in gguf.GGML_QUANT_SIZES.items() if kind.name != "Q8_1"}
    tensors = {kind.name: (numpy.zeros((2, 3, size * 5), numpy.uint8), kind) for kind, size in sizes.items()}
    file = write_gguf(tmp_path / "m.gguf", alignment, tensors)
    assert read(file)[0]["tensors"] == [
        [t.name, t.tensor_type.name, t.shape[::-1].tolist(), t.data_offset, t.n_bytes]
        for t in gguf.GGUFReader(file).tensors
    ]


def test_metadata_of_every_type(read, tmp_path):
    values = {"FLOAT32": 0.5, "FLOAT64": 0.1, "BOOL": True, "STRING": "鲸" * 50_000}
    for bits in [8, 16, 32, 64]:
        values |= {f"UINT{bits}": 2**bits - 1, f"INT{bits}": -(2 ** (bits - 1))}
    keys = {name: (value, GGUFValueType[name]) for name, value in values.items()}
    arrays = {f"{name}s": ([v, v], GGUFValueType.ARRAY, kind) for name, (v, kind) in keys.items()}
    file = write_gguf(tmp_path / "m.gguf", {"tokenizer.ggml.tokens": ["a"], "bad": b"a\xff"} | keys | arrays)
    expected = values | {name: array[0] for name, array in arrays.items()}
    assert read(file)[0]["metadata"] == expected | {"general.architecture": "llama", "bad": "a\ufffd"}


def entry(name=b"other", shape=(8, 2), kind=0, offset=64):
    return name + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


def start(version=3, tensors=3, keys=2):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def changed(folder, old, new):
    file = write_gguf(folder / "m.gguf", {"general.architectur2": [7]}, TENSORS)
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))
    return file


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"GGUF", b"<htm", "is not a GGUF file"),
        (b"GGUF", b"tjgg", "the GGML format"),
        (b"GGUF", b"version https://git-lfs.", "git lfs pull"),
        (start(), start(version=1), "GGUF version 1"),
        (start(), start(version=4), "GGUF version 4"),
        (start(), start(version=3 << 24), "big-endian"),
        (start(), start(tensors=2**63), f"claims {2**63} tensors"),
        (start(), start(keys=2**40), f"claims {2**40} keys"),
        (b"tur2", b"ture", "the key general.architecture twice"),
        (b"tur2\x09", b"tur2\x0d", "unknown type 13"),
        (b"tur2\x09\0\0\0\x05", b"tur2\x09\0\0\0\x09", "array of arrays"),
        (struct.pack("<Qi", 1, 7), struct.pack("<Qi", 2**30, 7), f"claims {2**30} items"),
        (b"other", b"first", "the tensor first twice"),
        (entry(), entry(shape=[1] * 5), "5 dimensions"),
        (entry(), entry(shape=(2**40, 2**40)), "a shape that F32 cannot have"),
        (entry(), entry(kind=GGMLQuantizationType.Q4_K), "a shape that Q4_K cannot have"),
        (entry(), entry(offset=65), "does not align other"),
        (entry(), entry(offset=32), "overlap before other"),
        (entry(), entry(offset=2**50), "is cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_header(read, tmp_path, old, new, message):
    assert message in read(changed(tmp_path, old, new), status=1)


def test_version_2_and_an_unknown_type(read, tmp_path):
    assert len(read(changed(tmp_path, start(), start(version=2)))[0]["tensors"]) == 3
    _, kind, _, _, size = read(changed(tmp_path, entry(), entry(kind=99)))[0]["tensors"][1]
    assert (kind, size) == ("type 99", 0)


def test_a_file_that_is_cut_off(read, tmp_path):
    file = write_gguf(tmp_path / "m.gguf", {"tokenizer.ggml.tokens": ["a", "b"]}, TENSORS)
    whole = file.read_bytes()
    for size in range(len(whole) - 1, -1, -23):
        file.write_bytes(whole[:size])
        assert "is cut off" in read(file, status=1)


@pytest.mark.parametrize(
    ("architecture", "kind", "message"),
    [("clip", "model", "mmproj"), ("llama", "adapter", "LoRA"), ("llama", "imatrix", "importance matrix")],
)
def test_a_file_that_is_no_model(read, tmp_path, architecture, kind, message):
    file = write_gguf(tmp_path / "m.gguf", {"general.type": kind}, architecture=architecture)
    assert message in read(file, status=1)


def test_any_part_or_the_folder_names_all(read, parts, tmp_path):
    (tmp_path / "mmproj-F16.gguf").touch()
    for model in [*parts, tmp_path]:
        assert [part["tensors"][0][0] for part in read(model)] == list(TENSORS)
    (tmp_path / "n.gguf").touch()
    assert "Give the path of one: m-00001-of-00003.gguf, n.gguf" in read(tmp_path, status=1)
    (tmp_path / "config.json").touch()
    assert "is not a GGUF model" in read(tmp_path, status=1)


def test_parts_that_do_not_fit(read, parts, tmp_path):
    first, second, third = parts
    third.write_bytes(third.read_bytes().replace(b"third", b"first"))
    assert "has first, as an earlier part does" in read(first, status=1)
    third.write_bytes(third.read_bytes().replace(start(tensors=1, keys=3), start(tensors=0, keys=3)))
    assert "have 2 tensors, but split.tensors.count is 3" in read(first, status=1)
    second.replace(third)
    assert f"the part {second.name} of {third} is missing" in read(third, status=1)
    third.replace(second)
    third.write_bytes(second.read_bytes())
    assert "holds part 2 of 3 of a model, but is named as part 3 of 3" in read(first, status=1)
    assert "is named as a whole one" in read(first.replace(tmp_path / "whole.gguf"), status=1)


def test_a_file_needs_no_suffix(read, tmp_path):
    assert read(write_gguf(tmp_path / "sha256-0123", {}))[0]["file"] == "sha256-0123"
    assert "cannot open the file" in read(tmp_path / "absent.gguf", status=1)


def test_tokenize_needs_only_the_vocabulary(longreach, tmp_path):
    write_gguf(tmp_path / "m.gguf", byte_level("qwen2"), architecture="unknown")
    assert (
        longreach.run("tokenize", "-", "-m", "m.gguf", "--ids", input="the", cwd=tmp_path).stdout == "[257]\n"
    )


def test_a_revision_chooses_a_snapshot(longreach, tmp_path):
    folder = tmp_path / "hub/models--owner--model"
    (folder / "refs").mkdir(parents=True)
    for revision, commit, merges in [("main", "a" * 40, ["t h", "th e"]), ("v1", "b" * 40, ["t h"])]:
        (folder / "refs" / revision).write_text(commit)
        (folder / "snapshots" / commit).mkdir(parents=True)
        write_gguf(folder / "snapshots" / commit / "m-Q8_0.gguf", byte_level("qwen2", merges))
    options = {"input": "the", "env": {"HF_HUB_CACHE": str(folder.parent), "HF_HUB_OFFLINE": "1"}}
    command = ["tokenize", "-", "-m", "owner/model:q8_0"]
    assert longreach.run(*command, **options).stdout == "1\n"
    assert longreach.run(*command, "--revision", "v1", **options).stdout == "2\n"
    assert "Hugging Face name" in longreach.error("tokenize", "-", "-m", folder, "--revision", "v1", status=2)
