"""Copies a checkpoint with its matrices rounded to llama.cpp's Q4_0, so that `eval` can tell what that costs.

The embeddings and the output layer are rounded to Q8_0, which is the most that llama.cpp gives them. The copy
is in float32. It needs the package gguf, beside those of the tests.
"""

import argparse
import importlib
import shutil
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder with one model.safetensors")
    parser.add_argument("copy", type=Path)
    arguments = parser.parse_args()
    gguf, torch, safetensors = map(importlib.import_module, ("gguf", "torch", "safetensors.torch"))

    tensors = safetensors.load_file(arguments.source / "model.safetensors")
    for name, tensor in tensors.items():
        values = tensor.float().numpy()
        if values.ndim == 2:
            kind = gguf.GGMLQuantizationType["Q4_0" if ".layers." in name else "Q8_0"]
            values = gguf.dequantize(gguf.quantize(values, kind), kind)
        tensors[name] = torch.from_numpy(values)
    arguments.copy.mkdir()
    safetensors.save_file(tensors, arguments.copy / "model.safetensors")
    for file in arguments.source.glob("*.json"):
        shutil.copyfile(file, arguments.copy / file.name)


if __name__ == "__main__":
    main()
