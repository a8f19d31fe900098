"""Small GGUF files and their vocabularies, written by llama.cpp's own package."""

import gguf
from gguf import TokenType
from synthetic import byte_characters


def write_gguf(path, keys, tensors=None, architecture="llama", **options):
    """A key's value may be a tuple of its value and its types, and a tensor one of its bytes and its type."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in keys.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        elif isinstance(value, tuple):
            writer.add_key_value(key, *value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in (tensors or {}).items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def vocabulary_keys(model, types, **more):
    """`types` maps each token to its type, in the order of their ids."""
    keys = {"model": model, "tokens": list(types), "token_type": list(map(int, types.values()))} | more
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def byte_level(pre, merges=("t h", "th e"), added=None, **more):
    types = dict.fromkeys(
        [*byte_characters(), *(merge.replace(" ", "") for merge in merges)], TokenType.NORMAL
    )
    types |= added or {"<s>": TokenType.CONTROL, "<think>": TokenType.USER_DEFINED}
    return vocabulary_keys("gpt2", types, pre=pre, merges=list(merges), **more)


def sentence_pieces(model, added=None, **more):
    types = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL, "</s>": TokenType.CONTROL}
    types |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
    types |= dict.fromkeys(["he", "th", "▁t", *"▁the"], TokenType.NORMAL) | (added or {})
    scores = [-float(i) for i in range(len(types))]
    return vocabulary_keys(model, types, scores=scores, merges=["t h", "h e", "▁ t"], **more)
