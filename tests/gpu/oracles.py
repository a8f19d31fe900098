"""oracles.py FOLDER writes the checkpoints of the GPU check that only transformers can make."""

import json
import sys
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

sys.path.append(str(Path(__file__).parent.parent / "support"))
from pictures import picture
from synthetic import write_tokenizer
from tiny_vision import write_smolvlm

VOCABULARY = 2048
TOKENS = 700
COMPARED = 24


def write_real(folder):
    """Two layers of a real model, with the outliers that Gaussian weights lack, and their last logits."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    network = transformers.AutoModelForCausalLM.from_pretrained(
        name, num_hidden_layers=2, dtype=torch.bfloat16
    )
    network.resize_token_embeddings(VOCABULARY)
    network.save_pretrained(folder)
    write_tokenizer(folder)
    text = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    tokens = [
        token for token in transformers.AutoTokenizer.from_pretrained(name).encode(text) if token < VOCABULARY
    ]
    ids = torch.tensor(tokens[:TOKENS], dtype=torch.int32)
    reloaded = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        reloaded(ids[None].long()).logits[0, -COMPARED:].numpy().tofile(folder / "logits.f32")
    ids.numpy().tofile(folder / "tokens.i32")


def write_vision(folder):
    write_smolvlm(folder)
    picture(1).save(folder / "picture.png")


def write_embedder(folder):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abcdefghijklmnopqrstuvwxyz"]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    tokenizer.add_special_tokens(pieces[:4])
    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 192}
    network = transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes))
    for name, tensor in network.named_parameters():
        tensor.data.normal_(float(name.endswith("LayerNorm.weight")), 0.1)
    network.save_pretrained(folder)
    modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
    listed = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in modules]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_mean_tokens": True}))


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    for part, write in {"real": write_real, "vision": write_vision, "embedder": write_embedder}.items():
        destination = Path(sys.argv[1]) / part
        destination.mkdir(parents=True)
        write(destination)
