"""SmolVLM against transformers on photographs: the prompt, the pixels, the logits, and the time to encode.

It needs the tests' build and their Python packages.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy
import torch
from PIL import Image, ImageOps
from transformers import AutoModelForImageTextToText, AutoProcessor

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "Describe this image."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, nargs="+")
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()

    def probe(kind: type, *words: object, text: str = "") -> torch.Tensor:
        command = [arguments.build / "tests/oracle/probe", *map(str, words)]
        output = subprocess.check_output(command, input=text.encode())
        return torch.from_numpy(numpy.frombuffer(bytearray(output), kind))

    torch.set_grad_enabled(False)
    processor = AutoProcessor.from_pretrained(MODEL, backend="pil")
    exact = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    fast = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.bfloat16).model
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}
    prompt = processor.apply_chat_template([message], add_generation_prompt=True)
    for file in arguments.photographs:
        inputs = processor(
            text=prompt, images=[ImageOps.exif_transpose(Image.open(file))], return_tensors="pt"
        )
        ids, pixels = inputs.input_ids[0], inputs.pixel_values[0]
        shown = probe(numpy.int32, "shown", MODEL, QUESTION, file)
        same = shown.masked_fill(shown < 0, exact.config.image_token_id).tolist() == ids.tolist()
        tiles = probe(numpy.int32, "tiles", MODEL, file).view(len(pixels), -1)[:, 2:]
        levels = (tiles - (pixels.permute(0, 2, 3, 1).flatten(1) * 127.5 + 127.5).round()).abs().max()
        print(f"{file.name}: {len(pixels)} tiles, the same ids: {same}, pixels within {levels:.0f}")

        said = exact.generate(**inputs, max_new_tokens=64, output_logits=True, return_dict_in_generate=True)
        theirs = torch.cat(said.logits).log_softmax(-1)
        answer = " ".join(map(str, said.sequences[0, len(ids) : -1].tolist()))
        for weights in ("original", "auto"):
            logits = probe(numpy.float32, "seen", MODEL, weights, "auto", QUESTION, file, text=answer)
            divergence = (theirs.exp() * (theirs - logits.view(theirs.shape).log_softmax(-1))).sum(-1).mean()
            command = [
                arguments.build / "longreach",
                "ask",
                file,
                "-m",
                MODEL,
                "--weights",
                weights,
                "--json",
            ]
            command += ["--no-store", "--quiet", "--max-tokens", "1", "-q", QUESTION]
            seconds = json.loads(subprocess.check_output(command))["ingest_seconds"]
            print(
                f"  {weights}: mean KL {divergence:.4f}; {seconds:.1f} s to decode, cut, encode and prefill"
            )

        fast.vision_model(pixels[:1].bfloat16())
        started = time.perf_counter()
        fast.connector(fast.vision_model(pixels.bfloat16()).last_hidden_state)
        print(f"  transformers in bf16: {time.perf_counter() - started:.1f} s to encode alone", flush=True)


if __name__ == "__main__":
    main()
