"""What the benchmarks of `longreach serve` share: starting it, and asking it."""

import argparse
import contextlib
import http.client
import json
import shlex
import socket
import subprocess
import sys
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parent.parent / "run"
Messages = list[dict[str, str]]


@dataclass
class Reply:
    status: int
    text: str = ""
    first_token_seconds: float = 0
    seconds: float = 0
    usage: dict[str, Any] = field(default_factory=dict)
    sources: list[dict[str, Any]] = field(default_factory=list)

    @property
    def cached_share(self) -> float:
        return float(self.usage["prompt_tokens_details"]["cached_tokens"] / self.usage["prompt_tokens"])


def user(content: str) -> Messages:
    return [{"role": "user", "content": content}]


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, epilog="Other options go to `longreach`.", allow_abbrev=False
    )
    parser.add_argument("text", type=Path, help="prose to make documents of")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    return parser


@dataclass
class Server:
    port: int
    pid: int

    def send(self, messages: Messages, **fields: Any) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        body = {
            "messages": messages,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        connection.request("POST", "/v1/chat/completions", json.dumps(body | fields))
        return connection

    def chat(self, messages: Messages, **fields: Any) -> Reply:
        """An error in the middle of the stream counts as status 500."""
        began = time.monotonic()
        with contextlib.closing(self.send(messages, **fields)) as connection:
            response = connection.getresponse()
            if response.status != 200:
                return Reply(response.status, response.read().decode())
            reply = Reply(response.status)
            for event in (json.loads(line[6:]) for line in response if line.startswith(b"data: {")):
                if "error" in event:
                    return Reply(500, event["error"]["message"])
                reply.seconds = time.monotonic() - began
                if not reply.text:
                    reply.first_token_seconds = reply.seconds
                reply.text += "".join(choice["delta"].get("content") or "" for choice in event["choices"])
                reply.usage = event.get("usage") or reply.usage
                reply.sources += event.get("sources", [])
        return reply

    def metrics(self) -> dict[str, float]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}


@contextlib.contextmanager
def serving(program: Path, options: list[str]) -> Iterator[Server]:
    command = [str(program), "serve", "--port", "0", "--json", "--quiet", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            ready = json.loads(process.stdout.readline() or sys.exit("the server did not start"))
            yield Server(urllib.parse.urlsplit(ready["url"]).port or 80, process.pid)
        finally:
            process.terminate()


def add_peers(
    parser: argparse.ArgumentParser, meaning: str = "a llama-server with its model and options, but no port"
) -> None:
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help=meaning,
    )


@contextlib.contextmanager
def peer_serving(command: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*shlex.split(command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    sys.exit(f"the peer did not start: {command}")
                time.sleep(0.01)
            yield Server(port, process.pid)
        finally:
            process.kill()


def is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


def passages(text: str, count: int, characters: int) -> list[str]:
    """Evenly spaced, and from the start of a line to the end of one."""
    starts = [text.index("\n", len(text) * (2 * i + 1) // (2 * count + 1)) for i in range(count)]
    return [text[start : text.index("\n", start + characters)].strip() for start in starts]
