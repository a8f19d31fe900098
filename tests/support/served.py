"""A running `longreach serve`, on a loopback port of its own."""

import http.client
import json
import signal
import socket
import tempfile
import time
import urllib.parse
from pathlib import Path

import openai

# Only a hung server should ever reach it.
PATIENCE_SECONDS = 120


def until(holds):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Served:
    def __init__(self, program, *arguments, key=None, strict=False):
        """With `strict`, the client checks each response against its types."""
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        keyed = ["--api-key", key] if key else []
        self.process = program.start("serve", *arguments, *keyed, "--port", "0", "--json", stderr=self.log)
        line = self.process.stdout.readline()
        assert line, self.logged()
        ready = json.loads(line)
        self.url, self.model = ready["url"], ready["model"]
        self.address = ("127.0.0.1", urllib.parse.urlsplit(self.url).port)
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key or "none",
            max_retries=0,
            timeout=PATIENCE_SECONDS,
            _strict_response_validation=strict,
        )

    def logged(self):
        self.log.seek(0)
        return self.log.read()

    def chat(self, content, **fields):
        messages = [{"role": "user", "content": content}] if isinstance(content, str) else content
        return self.client.chat.completions.create(
            **{"model": self.model, "messages": messages, "temperature": 0} | fields
        )

    def complete(self, prompt, **fields):
        return self.client.completions.create(
            **{"model": self.model, "prompt": prompt, "temperature": 0} | fields
        )

    def upload(self, name, content, purpose="user_data", **fields):
        """The file, once it has been read."""
        return self.wait_until_read(self.client.files.create(file=(name, content), purpose=purpose, **fields))

    def wait_until_read(self, file):
        return self.client.files.wait_for_processing(
            file.id, poll_interval=0.01, max_wait_seconds=PATIENCE_SECONDS
        )

    def send(self, method, path, body=None, headers=None):
        """Returns the connection, without waiting for the response."""
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE_SECONDS)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, self.headers if headers is None else headers)
        return connection

    def fetch(self, *request):
        """The status and the body."""
        connection = self.send(*request)
        response = connection.getresponse()
        body = response.read()
        connection.close()
        return response.status, body

    def respond(self, *request):
        """The response, with its headers, once its body has been read."""
        connection = self.send(*request)
        response = connection.getresponse()
        response.read()
        connection.close()
        return response

    def peak_bytes(self):
        """Of the resident size, as the kernel has counted it."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) << 10

    def exchange(self, data):
        """All that comes back for these bytes, until the server closes."""
        with socket.create_connection(self.address, PATIENCE_SECONDS) as connection:
            connection.sendall(data)
            return connection.makefile("rb").read()

    def metric(self, name):
        lines = self.fetch("GET", "/metrics")[1].decode().splitlines()
        return float(dict(line.rsplit(" ", 1) for line in lines)[f"longreach_{name}"])

    def wait_for(self, name, holds):
        until(lambda: holds(self.metric(name)))

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_SECONDS)
