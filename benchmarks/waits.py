"""Times whole waits through the command, Python and the server, and through any peers, all in turns.

Run it with a Python that has the package. Each round starts with empty stores, but for converted weights.
A peer that is named twice, with other options, gets its better time in each row.
"""

import argparse
import base64
import collections
import concurrent.futures
import contextlib
import functools
import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import longreach
from server import Messages, Server, add_peers, make_parser, passages, peer_serving, serving, user

ANSWER = 16  # Tokens. Most answers reach it, so that each engine writes as much.
SUMMARY = 96
SAMPLING = {"temperature": 0.8, "top_p": 0.9, "top_k": 0, "min_p": 0, "seed": 1}
TURNS = ["Name three rivers.", "Which is the longest?", "Where does it rise?", "Which cities lie on it?"]
SHORT = ["A first question on 2K tokens", "A later one"]
PLAIN = "The same, with no search"  # Which is how the servers answer it.
LONG = ["A first question on the book, with its indexing", "A later one on the book"]

# It gives each row's name, and the work to time for it.
Waits = Generator[tuple[str, Callable[[], object]], None, None]


class Workload:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.program: Path = arguments.program
        self.model: str = arguments.model
        self.book: Path = arguments.text
        self.image: Path | None = arguments.image
        self.clients: list[int] = arguments.clients
        self.text = self.book.read_text("utf-8-sig")
        self.short, self.summarized = passages(self.text, 2, 8000)
        words = [word for word in dict.fromkeys(self.short.split()) if word.isalpha() and len(word) > 4]
        self.questions = [f"What do we learn about {word}?" for word in words[: arguments.questions + 2]]
        self.pair = [self.questions.pop(), self.questions.pop()]
        self.many = f"{len(self.questions)} questions on the 2K tokens"


def command_waits(work: Workload, store: str) -> Waits:
    def run(*words: object, text: str = "") -> Callable[[], object]:
        command = [str(word) for word in (work.program, *words, "-m", work.model, "--quiet")]
        return functools.partial(
            subprocess.run, command, input=text.encode(), check=True, capture_output=True
        )

    def ask(*words: object, text: str = "", tokens: int = ANSWER) -> Callable[[], object]:
        return run("ask", *words, "--store", store, "--max-tokens", tokens, text=text)

    yield "Start to first token", ask("-q", "Hello.", tokens=1)
    for row, question in zip(SHORT, work.pair, strict=True):
        yield row, ask("-", "-q", question, text=work.short)
    yield PLAIN, ask("-", "-q", work.pair[1], "--reread", "0", text=work.short)
    yield work.many, ask("-", *(f"--question={question}" for question in work.questions), text=work.short)
    yield "A summary of 2K tokens", ask("-", "-q", "Summarize it.", text=work.summarized, tokens=SUMMARY)
    yield "Tokenizing the book", run("tokenize", work.book)
    for row, question in zip(LONG, work.pair, strict=True):
        yield row, ask(work.book, "-q", question)
    if work.image:
        yield "An image", ask(work.image, "-q", "What is this?")


def python_waits(work: Workload, store: str) -> Waits:
    made = f"longreach.Conversation({work.model!r}, store={store!r}, max_tokens=1)"
    script = f"import longreach; {made}.ask('Hello.')"
    yield (
        "Start to first token",
        functools.partial(subprocess.run, [sys.executable, "-c", script], check=True),
    )
    short = longreach.Document("short", work.short)
    with longreach.Conversation(work.model, store=store, max_tokens=ANSWER) as conversation:

        def afresh(document: longreach.Document | Path, question: str, tokens: int = ANSWER) -> None:
            conversation.reset()
            conversation.load(document)
            conversation.ask(question, max_tokens=tokens)

        for turn in TURNS[:-1]:
            conversation.ask(turn)
        yield "A chat's fourth turn", lambda: conversation.ask(TURNS[-1])
        yield SHORT[0], lambda: afresh(short, work.pair[0])
        yield SHORT[1], lambda: conversation.ask(work.pair[1])
        summarized = longreach.Document("summarized", work.summarized)
        yield "A summary of 2K tokens", lambda: afresh(summarized, "Summarize it.", SUMMARY)
        yield LONG[0], lambda: afresh(work.book, work.pair[0])
        yield LONG[1], lambda: conversation.ask(work.pair[1])
        if image := work.image:
            yield "An image", lambda: afresh(image, "What is this?")
    with longreach.Conversation(work.model, store=store, max_tokens=ANSWER, reread=0) as conversation:
        afresh(short, work.pair[0])
        yield PLAIN, lambda: conversation.ask(work.pair[1])
    yield (
        work.many,
        lambda: longreach.ask_all(work.questions, short, model=work.model, store=store, max_tokens=ANSWER),
    )


def server_waits(
    work: Workload, start: Callable[[], contextlib.AbstractContextManager[Server]], ours: bool
) -> Waits:
    def chat(messages: Messages | list[Any], tokens: int = ANSWER, **fields: Any) -> str:
        reply = servers[0].chat(messages, max_tokens=tokens, **fields)
        return reply.text if reply.status == 200 else sys.exit(reply.text)

    def at_once(prompts: list[str], clients: int, **fields: Any) -> None:
        with concurrent.futures.ThreadPoolExecutor(clients) as pool:
            list(pool.map(lambda prompt: chat(user(prompt), **fields), prompts))

    def launch() -> None:
        servers.append(stack.enter_context(start()))
        chat(user("Hello."), 1)

    def tokenize() -> None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", servers[0].port)) as connection:
            connection.request("POST", "/tokenize", json.dumps({"prompt" if ours else "content": work.text}))
            assert json.load(connection.getresponse())["tokens"]

    def with_part(part: dict[str, Any], question: str) -> Callable[[], object]:
        return lambda: chat([{"role": "user", "content": [part, {"type": "text", "text": question}]}])

    servers: list[Server] = []
    with contextlib.ExitStack() as stack:
        yield "Start to first token", launch
        history: Messages = []
        for turn in TURNS[:-1]:
            history += [*user(turn), {"role": "assistant", "content": chat(history + user(turn))}]
        yield "A chat's fourth turn", lambda: chat(history + user(TURNS[-1]))
        for row, question in zip(SHORT, work.pair, strict=True):
            yield row, functools.partial(chat, user(f"{work.short}\n\n{question}"))
        yield work.many, lambda: at_once([f"{work.short}\n\n{one}" for one in work.questions], 8)
        yield "A summary of 2K tokens", lambda: chat(user(f"{work.summarized}\n\nSummarize it."), SUMMARY)
        penalties = {"repeat_penalty": 1.1, "presence_penalty": 0.5, "ignore_eos": True}
        yield (
            "64 tokens by top-p, with penalties",
            lambda: chat(user("Tell a story."), 64, **SAMPLING, **penalties),
        )
        for count in work.clients:
            prompts = [f"Tell me about the year {1700 + 5 * count + i}." for i in range(count)]
            yield (
                f"32 tokens each for {count} at once",
                functools.partial(at_once, prompts, count, tokens=32, ignore_eos=True),
            )
        yield "Tokenizing the book", tokenize
        if work.image:
            url = f"data:image/jpeg;base64,{base64.b64encode(work.image.read_bytes()).decode()}"
            yield "An image", with_part({"type": "image_url", "image_url": {"url": url}}, "What is this?")
        if ours:  # No peer takes a text beyond the trained length.
            file = {"filename": "book.txt", "file_data": base64.b64encode(work.book.read_bytes()).decode()}
            for row, question in zip(LONG, work.pair, strict=True):
                yield row, with_part({"type": "file", "file": file}, question)


def main() -> None:
    parser = make_parser(__doc__)
    parser.epilog = None
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--image", type=Path, help="a JPEG file, for a model that sees")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--rows", default="", help="only those whose name matches this pattern")
    add_peers(parser)
    arguments = parser.parse_args()
    work = Workload(arguments)

    def our_server_waits(store: str) -> Waits:
        options = ["-m", work.model, "--store", store, "--max-batch-size", str(max(work.clients))]
        return server_waits(work, lambda: serving(work.program, options), True)

    def peer_waits(command: str, _store: str) -> Waits:
        return server_waits(work, lambda: peer_serving(command), False)

    runs: list[tuple[str, Callable[[str], Waits]]] = [
        ("Command", functools.partial(command_waits, work)),
        ("Python", functools.partial(python_waits, work)),
        ("Server", our_server_waits),
        *((name, functools.partial(peer_waits, command)) for name, command in arguments.peer),
    ]
    seconds: dict[str, dict[int, list[float]]] = collections.defaultdict(
        lambda: collections.defaultdict(list)
    )
    for run, (column, waits) in list(enumerate(runs)) * arguments.rounds:
        with tempfile.TemporaryDirectory(dir=".") as store:
            # A first start fills the page cache, and the store with converted weights.
            with contextlib.closing(waits(store)) as first:
                next(first)[1]()
            for row, wait in waits(store):
                if not re.search(arguments.rows, row) and row != "Start to first token":
                    continue
                began = time.monotonic()
                wait()
                seconds[row][run].append(time.monotonic() - began)
                print(f"{column}: {row}: {seconds[row][run][-1]:.2f} s", file=sys.stderr, flush=True)

    def cell(row: str, column: str) -> str:
        medians = [statistics.median(times) for run, times in seconds[row].items() if runs[run][0] == column]
        return f"{min(medians):.2f}" if medians else ""

    columns = dict(runs)
    print(f"| Seconds | {' | '.join(columns)} |\n|---|" + "---:|" * len(columns))
    for row in seconds:
        print(f"| {row} | {' | '.join(cell(row, column) for column in columns)} |")


if __name__ == "__main__":
    main()
