"""What storing costs beside a small store or text, and beside one ten times as large.

The model is synthetic and as small as can be, so that computing takes next to no time.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from server import PROGRAM, serving, user

WIDTH, HEAD = 64, 32


def write_model(folder: Path) -> None:
    """One layer with one head, whose tokens are bytes. It answers with dots."""
    folder.mkdir()
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "tie_word_embeddings": False}
    config |= {"vocab_size": 256, "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 1, "head_dim": HEAD, "max_position_embeddings": 1024}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}\n\n{% endfor %}")
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in plain]
    vocabulary = {chr(byte if byte in plain else 256 + others.index(byte)): byte for byte in range(256)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False}
    tokenizer = {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
    (folder / "tokenizer.json").write_text(
        json.dumps(tokenizer | {"pre_tokenizer": byte_level, "decoder": byte_level})
    )
    layer = {
        "input_layernorm": [WIDTH],
        "post_attention_layernorm": [WIDTH],
        "self_attn.o_proj": [WIDTH, HEAD],
    }
    layer |= {f"self_attn.{name}_proj": [HEAD, WIDTH] for name in "qkv"}
    layer |= {f"mlp.{name}_proj": [WIDTH, WIDTH] for name in ("gate", "up", "down")}
    shapes = {"model.embed_tokens": [256, WIDTH], "lm_head": [256, WIDTH], "model.norm": [WIDTH]}
    shapes |= {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    header, data = {}, b""
    for name, shape in shapes.items():
        values = [0.1] * (shape[0] * (shape[1] if len(shape) > 1 else 1))
        if name == "lm_head":
            values[ord(".") * WIDTH : (ord(".") + 1) * WIDTH] = [1.0] * WIDTH
        offsets = [len(data), len(data) + 4 * len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def log_line(rng: random.Random) -> str:
    return f"12:{rng.randrange(60):02} pump {rng.randrange(10**6):06} is at {rng.random():.6f} bar, as ever\n"


def log_text(size: int, seed: int) -> str:
    rng = random.Random(seed)
    return "".join(log_line(rng) for _ in range(size // len(log_line(rng)) + 1))[:size]


def written_bytes(pid: int) -> int:
    return int(
        dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())["write_bytes"]
    )


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def time_requests(program: Path, options: list[str], pages: int, contexts: int) -> dict[str, float]:
    """A new prompt of 300 tokens, beside so many pages in so many prompts."""
    with serving(program, options) as server:
        for seed in range(contexts):
            prompt = user(log_text(pages // contexts * 256 + 100, seed))
            assert server.chat(prompt, max_tokens=1, reread=0).status == 200
        times = []
        for seed in range(-100, 0):
            began = time.monotonic()
            assert server.chat(user(log_text(300, 10**6 + seed)), max_tokens=1).status == 200
            times.append(time.monotonic() - began)
    return {"request_ms": 1000 * statistics.mean(times)}


class Chat:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.pid, self.keys, self.screen = process.pid, process.stdin.fileno(), process.stdout.fileno()

    def say(self, line: str, until: bytes) -> float:
        """The seconds from the first byte of the reply to `until`."""
        os.write(self.keys, line.encode() + b"\n")
        shown = os.read(self.screen, 1)
        began = time.monotonic()
        while not shown.endswith(until):
            shown += os.read(self.screen, 1) or sys.exit("the chat has ended")
        return time.monotonic() - began


@contextlib.contextmanager
def chatting(program: Path, options: list[str]) -> Iterator[Chat]:
    command = [str(program), "chat", "--quiet", "--max-tokens", "1", "--reread", "64", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Chat(process)


def time_chat(program: Path, options: list[str], folder: Path, tokens: int, lines: int) -> dict[str, float]:
    """An answer has one token, and its line ends once the turn is stored. The text lacks the
    questions' words, so that checking an answer against it takes no time."""
    text, log = folder / "text.txt", folder / "app.log"
    text.write_text(log_text(tokens, 0))
    log.write_text("The log starts.\n")
    rng = random.Random(1)
    with chatting(program, [str(text), *options]) as chat:
        chat.say("/save bench\nWhy?", b"\n\n")
        before = written_bytes(chat.pid)
        times = [chat.say(f"What happened to valve {n}b on that day?", b"\n\n") for n in range(30)]
        turn_bytes = (written_bytes(chat.pid) - before) / len(times)
        chat.say(f"/follow {log}\nWhy?", b"\n\n")
        time.sleep(2)
        before, cpu_before = written_bytes(chat.pid), cpu_seconds(chat.pid)
        for _ in range(lines):
            with log.open("a") as file:
                file.write(log_line(rng))
            time.sleep(1.05)
        status = Path(f"/proc/{chat.pid}/status").read_text()
        return {
            "turn_ms": 1000 * statistics.mean(times),
            "turn_kib": turn_bytes / 1024,
            "line_cpu_ms": 1000 * (cpu_seconds(chat.pid) - cpu_before) / lines,
            "line_kib": (written_bytes(chat.pid) - before) / lines / 1024,
            "peak_mib": int(status.partition("VmHWM:")[2].split()[0]) / 1024,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `longreach`.")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--folder", type=Path, help="on the disk to measure; it needs 3 GiB")
    parser.add_argument("--only", choices=["requests", "chat"])
    parser.add_argument("--lines", type=int, default=60, help="followed lines, one a second")
    arguments, more = parser.parse_known_args()
    for scale in (1, 10):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
            folder = Path(name)
            write_model(folder / "model")
            options = ["-m", str(folder / "model"), "--threads", "1", "--disk", "20G", *more, "--store"]
            figures: dict[str, float] = {}
            if arguments.only != "chat":
                figures |= time_requests(
                    arguments.program, [*options, f"{name}/a"], 4000 * scale, 100 * scale
                )
            if arguments.only != "requests":
                figures |= time_chat(
                    arguments.program, [*options, f"{name}/b"], folder, scale << 20, arguments.lines
                )
            print(
                json.dumps({"scale": scale} | {key: round(value, 1) for key, value in figures.items()}),
                flush=True,
            )


if __name__ == "__main__":
    main()
