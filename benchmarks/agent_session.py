"""Plays an agent's session through `serve`, in which a tool returns one more part of a text at each turn.

The calls of the tool are scripted, and the model replies to each result. Facts are planted through the text.
At some turns the user then asks for the oldest that has not been asked for. It prints how much of each prompt
did not come from the store, and how many facts were recalled.
"""

import json
import random
import tempfile
from typing import Any

from planted_facts import make_facts, plant
from server import Messages, Reply, Server, make_parser, serving, user

TOOL = {
    "type": "function",
    "function": {
        "name": "read_part",
        "description": "Returns one part of the manuscript.",
        "parameters": {"type": "object", "properties": {"part": {"type": "integer"}}},
    },
}


def reading(part: int, text: str, plain: bool) -> list[dict[str, Any]]:
    if plain:
        return user(f"The result of read_part({part}):\n\n{text}\nTell me when you have read it.")
    function = {"name": "read_part", "arguments": json.dumps({"part": part})}
    call = {"id": f"call_{part}", "type": "function", "function": function}
    return [
        *user(f"Read part {part}."),
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": text},
    ]


class Session:
    def __init__(self, server: Server, plain: bool) -> None:
        self.server = server
        self.fields: dict[str, Any] = {} if plain else {"tools": [TOOL]}
        self.messages: Messages = []
        self.tokens = 0
        self.missed: list[int] = []  # Of each prompt, the uncached tokens that the one before it had too.

    def turn(self, messages: Messages, max_tokens: int) -> Reply:
        self.messages += messages
        reply = self.server.chat(self.messages, max_tokens=max_tokens, **self.fields)
        if reply.status != 200:
            raise SystemExit(f"status {reply.status}: {reply.text}")
        self.messages.append({"role": "assistant", "content": reply.text})
        self.missed.append(max(self.tokens - reply.usage["prompt_tokens_details"]["cached_tokens"], 0))
        self.tokens = reply.usage["prompt_tokens"]
        return reply


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--turns", type=int, default=40)
    parser.add_argument("--characters", type=int, default=2400, help="of each result")
    parser.add_argument(
        "--plain", action="store_true", help="for a template without tools: results as the user's"
    )
    parser.add_argument("--facts-seed", type=int, default=1)
    arguments, passed_on = parser.parse_known_args()
    text = arguments.text.read_text("utf-8-sig")[: arguments.turns * arguments.characters]
    facts = make_facts(text, random.Random(arguments.facts_seed))
    lines = plant(text, facts).splitlines(keepends=True)
    cuts = [part * len(lines) // arguments.turns for part in range(arguments.turns + 1)]

    with (
        tempfile.TemporaryDirectory(dir=".") as store,
        serving(arguments.program, ["--store", store, *passed_on]) as server,
    ):
        session = Session(server, arguments.plain)
        recalled: list[bool] = []
        for part in range(arguments.turns):
            session.turn(reading(part + 1, "".join(lines[cuts[part] : cuts[part + 1]]), arguments.plain), 8)
            # In the second half, for the facts of the first.
            if 2 * part >= arguments.turns and part % 2 == 1 and len(recalled) < len(facts) // 2:
                fact = facts[len(recalled)]
                recalled.append(fact.answer in session.turn(user(fact.question), 40).text.replace(",", ""))
    print(f"{len(session.missed)} requests, the last of {session.tokens:,} tokens.")
    print(f"Earlier tokens that were not cached: {max(session.missed):,} at most.")
    print(f"Facts recalled: {sum(recalled)} of {len(recalled)}.")


if __name__ == "__main__":
    main()
