"""Samples answers under 20 schemas, validates each with `jsonschema`, and times it against a free one."""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from server import PROGRAM, Reply, Server, serving, user

CASES = Path(__file__).with_name("schemas.jsonl")
# An answer that is cut here counts as invalid.
LIMIT = 1024


@dataclass
class Clock:
    tokens: int = 0
    seconds: float = 0
    decoded_tokens: int = 0
    decoding_seconds: float = 0

    def chat(self, server: Server, question: str, **fields: Any) -> Reply:
        began = time.monotonic()
        reply = server.chat(user(question), **fields)
        seconds = time.monotonic() - began
        if reply.status != 200:
            sys.exit(reply.text)
        self.tokens += reply.usage["completion_tokens"]
        self.seconds += seconds
        self.decoded_tokens += reply.usage["completion_tokens"] - 1
        self.decoding_seconds += seconds - reply.first_token_seconds
        return reply

    def speeds(self) -> tuple[float, float]:
        return self.decoded_tokens / self.decoding_seconds, self.tokens / self.seconds


def fault_in(text: str, schema: dict[str, Any]) -> str | None:
    try:
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())
    except (ValueError, jsonschema.ValidationError) as error:
        return str(error).splitlines()[0]
    return None


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `longreach serve`.", allow_abbrev=False
    )
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--samples", type=int, default=10, help="for each schema")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--no-timing", action="store_true", help="make no free answers")
    arguments, passed_on = parser.parse_known_args()
    cases = [json.loads(line) for line in CASES.read_text("utf-8").splitlines()]
    constrained, free, faults = Clock(), Clock(), 0
    # Drafts would favour whichever answer copies more from its prompt.
    options = ["--no-store", "--speculate", "off", "--embedder", "none", "--reranker", "none", *passed_on]
    with serving(arguments.program, options) as server:
        for seed in range(arguments.samples):
            for case in cases:
                question, schema = case["question"], case["schema"]
                sampling = {"temperature": arguments.temperature, "seed": seed}
                form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema, "strict": True}}
                reply = constrained.chat(server, question, response_format=form, max_tokens=LIMIT, **sampling)
                if fault := fault_in(reply.text, schema):
                    faults += 1
                    print(f"{question} Seed {seed}: {fault}: {reply.text[:200]!r}", flush=True)
                if not arguments.no_timing:
                    # The prompt that the server makes, and as many tokens.
                    shown = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
                    prompt = f"{question}\n\nAnswer in JSON that follows this schema:\n{shown}"
                    length = reply.usage["completion_tokens"]
                    free.chat(server, prompt, max_tokens=length, ignore_eos=True, **sampling)
    count = arguments.samples * len(cases)
    print(f"{count - faults} of {count} answers validate, with {constrained.tokens:,} tokens in all")
    if not arguments.no_timing:
        for name, ours, usual in zip(
            ["Decoding", "Whole requests"], constrained.speeds(), free.speeds(), strict=True
        ):
            print(f"{name}: {ours:.1f} tokens/s against {usual:.1f} without a schema, or {ours / usual:.0%}")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
