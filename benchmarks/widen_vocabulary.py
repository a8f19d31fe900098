"""Copies a checkpoint with more tokens, to time sampling from a vocabulary as large as Qwen's.

The new tokens are synthetic. Each has the mean embedding of two rare ones, so it is seldom drawn.
"""

import argparse
import importlib
import json
import shutil
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder with one model.safetensors, and tied embeddings")
    parser.add_argument("copy", type=Path)
    parser.add_argument("--tokens", type=int, default=151_936)
    arguments = parser.parse_args()
    torch, safetensors = map(importlib.import_module, ("torch", "safetensors.torch"))

    tensors = safetensors.load_file(arguments.source / "model.safetensors")
    table = tensors["model.embed_tokens.weight"]
    torch.manual_seed(0)
    pairs = torch.randint(len(table) // 2, len(table), (arguments.tokens - len(table), 2))
    tensors["model.embed_tokens.weight"] = torch.cat([table, table[pairs].mean(dim=1)])
    arguments.copy.mkdir()
    safetensors.save_file(tensors, arguments.copy / "model.safetensors")

    for file in arguments.source.glob("*.json"):
        shutil.copyfile(file, arguments.copy / file.name)
    paths = [arguments.copy / "config.json", arguments.copy / "tokenizer.json"]
    config, tokenizer = (json.loads(path.read_bytes()) for path in paths)
    config["vocab_size"] = arguments.tokens
    tokenizer["model"]["vocab"] |= {f"extra{i}": i for i in range(len(table), arguments.tokens)}
    for path, content in zip(paths, [config, tokenizer], strict=True):
        path.write_text(json.dumps(content))


if __name__ == "__main__":
    main()
