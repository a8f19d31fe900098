"""Clients that send slowly, or read late or never."""

import contextlib
import http.client
import json
import socket

import pytest
from served import PATIENCE_SECONDS

COMPLETIONS = "/v1/completions"


def begin_upload(stack, server, length, sent):
    connection = stack.enter_context(socket.create_connection(server.address, PATIENCE_SECONDS))
    connection.sendall(
        f"POST {COMPLETIONS} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode() + b" " * sent
    )
    return connection


def send_unread(server, request):
    """Small buffers and segments keep the kernel from taking megabytes of the response."""
    connection = http.client.HTTPConnection(*server.address)
    connection.sock = socket.socket()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 10)
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
    connection.sock.settimeout(PATIENCE_SECONDS)
    connection.sock.connect(server.address)
    connection.request("POST", COMPLETIONS, json.dumps(request))
    return connection


def test_uploads_that_trickle_give_way(serve):
    server = serve("--max-body", "1M")
    with contextlib.ExitStack() as stack:
        for _ in range(2):
            begin_upload(stack, server, 1 << 20, (1 << 20) - 100).sendall(b" ")
        # The first might come before they have been read.
        for _ in range(3):
            assert server.complete("1", user="u" * 900_000).choices[0].text == "Hello, world"


def test_a_crowd_of_slow_senders_shuts_nobody_out(server):
    with contextlib.ExitStack() as stack:
        crowd = [begin_upload(stack, server, 1000, 1) for _ in range(600)]
        assert server.chat("1").choices[0].message.content == "Hello, world"
        assert crowd[0].recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize("stream", [False, True])
def test_output_that_nobody_reads_stays_within_what_the_plan_sets_aside(serve, stream):
    server = serve("--max-body", "32K", "--max-model-len", "4K")
    request = {"prompt": "x" * 1000, "echo": True, "logprobs": 0, "max_tokens": 0, "stream": stream}
    server.fetch("POST", COMPLETIONS, request)
    before = server.peak_bytes()
    first = send_unread(server, request | {"n": 2})
    unread = []
    for count in range(1, 25):
        unread.append(send_unread(server, request | {"n": 128}))
        server.wait_for("computed_tokens_total", lambda tokens, count=count: tokens == 1000 * (count + 2))
    assert server.chat("1").choices[0].message.content == "Hello, world"
    # The largest have been cut off.
    assert first.getresponse().read().count(b'"finish_reason": "length"') == 2
    assert server.peak_bytes() - before < 64 << 20


def test_a_long_reply_is_json_however_it_is_cut(server):
    prompt = 'é"🐋\n\\' * 1000
    _, body = server.fetch(
        "POST", COMPLETIONS, {"prompt": prompt, "echo": True, "max_tokens": 0, "reread": 0}
    )
    assert json.loads(body)["choices"][0]["text"] == prompt
