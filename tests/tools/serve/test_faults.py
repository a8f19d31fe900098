"""Faults of text and of HTTP that other engines' users have met, and the server's limits."""

import contextlib
import json
import signal
import socket
import subprocess

import openai
import pytest
from served import Served

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"


def long_request(megabytes, **fields):
    """It takes many seconds to read."""
    return {"prompt": [ord("x")] * int(megabytes * 2**20), "max_tokens": 1, **fields}


def error_of(response, status):
    assert response[0] == status, response
    return json.loads(response[1])["error"]


def test_one_token_past_the_limit_is_an_error_and_nothing_is_cut(serve):
    server = serve("--max-model-len", "3000")
    assert server.complete("x" * 2990, max_tokens=10).usage.total_tokens == 3000
    with pytest.raises(
        openai.BadRequestError, match="maximum context length is 3000 .* 2991 for the prompt and 10"
    ) as caught:
        server.complete("x" * 2991, max_tokens=10, stream=True)
    assert caught.value.code == "context_length_exceeded"


def test_long_runs_of_one_character_are_tokenized(longreach, model):
    server = Served(longreach, "-m", model, "--max-model-len", "1K")
    for character in "a \n鯨":
        with pytest.raises(openai.BadRequestError, match=r"maximum context length .* \d{4,} for the prompt"):
            server.chat("x" + character * (2**20 // len(character.encode())) + "x")


def test_a_quoted_control_token_stays_text(server):
    def tokens(text):
        tool = {"type": "function", "function": {"name": "add", text: text}}
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": text, "arguments": json.dumps({"a": text})},
        }
        messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": text}]
        return server.chat(messages, tools=[tool], max_tokens=1).usage.prompt_tokens

    assert tokens("<|end|>") == tokens("1234567")


def test_invalid_utf8_is_refused_and_a_split_emoji_is_whole(server):
    assert (
        "not UTF-8, at byte 13"
        in error_of(server.fetch("POST", COMPLETIONS, b'{"prompt": "\xff"}'), 400)["message"]
    )
    assert server.fetch("POST", COMPLETIONS, b'\xef\xbb\xbf{"prompt": "1"}\r\n')[0] == 200
    assert [chunk.choices[0].text for chunk in server.complete("2", stream=True)] == [
        "a",
        "🐋b",
        "🐋c",
        "🐋d\ufffd",
        "",
    ]
    assert server.complete("2", max_tokens=1).choices[0].text == "a\ufffd"


def test_streamed_text_equals_unstreamed_for_every_stop(server):
    text = "Hello, world"
    stops = {text[i:j] for i in range(len(text)) for j in range(i + 1, len(text) + 1)}
    for stop in sorted(stops | {"lo, x", "ld!"}):
        streamed = "".join(chunk.choices[0].text for chunk in server.complete("1", stop=stop, stream=True))
        assert streamed == server.complete("1", stop=[stop]).choices[0].text == text.split(stop)[0]


@pytest.mark.parametrize("stream", [False, True])
def test_work_stops_when_the_client_leaves_and_a_retry_has_its_pages(server, stream):
    connection = server.send("POST", COMPLETIONS, long_request(0.9, stream=stream))
    server.wait_for("computed_tokens_total", lambda tokens: tokens > 2048)
    connection.close()
    server.wait_for("requests_abandoned_total", bool)
    done = int(server.metric("computed_tokens_total"))
    assert done < 2**19
    usage = server.complete([ord("x")] * (done + 256), max_tokens=1).usage
    assert usage.prompt_tokens_details.cached_tokens == done


@pytest.mark.parametrize(("stream", "sign"), [(False, b"\n"), (True, b": keep-alive\n")])
def test_keep_alives_and_health_go_on_during_a_long_prefill(serve, stream, sign):
    server = serve("--keep-alive", "0.01")
    connection = server.send("POST", COMPLETIONS, long_request(0.9, stream=stream))
    assert server.fetch("GET", "/health")[0] == 200
    assert connection.getresponse().readline() == sign
    server.wait_for("computed_tokens_total", bool)
    assert server.chat("1").choices[0].message.content == "Hello, world"
    assert server.metric("requests_running") >= 1
    # The client takes no harm from them.
    reply = server.complete("y" * 20000 + "\n\nNow 1", stream=stream)
    assert "".join(chunk.choices[0].text for chunk in (reply if stream else [reply])) == "Hello, world"


def test_a_large_body_needs_no_content_type(server, tmp_path):
    path = tmp_path / "body"
    path.write_text(json.dumps({"prompt": "1", "user": "u" * (2 << 20)}))
    curl = ["curl", "--silent", "--noproxy", "*", "-d", f"@{path}", server.url + COMPLETIONS]
    for more in [[], ["-H", "Transfer-Encoding: chunked"], ["--http1.0"]]:
        assert json.loads(subprocess.check_output(curl + more))["choices"][0]["text"] == "Hello, world"


def test_limits_on_the_body(serve):
    server = serve("--max-body", "1M")
    assert "1.0 MiB at most" in error_of(server.fetch("POST", CHAT, b" " * (8 << 20)), 413)["message"]
    assert error_of(server.fetch("POST", CHAT, iter([b" " * (1 << 19)] * 3)), 413)
    for body, cause in [
        ("[" * 100000, "nested more than 64"),
        (json.dumps(dict.fromkeys(range(2000))), "more than 1024 keys"),
        ("[" + "[]," * 300000, "more than 262144"),
        ('{"messages": "' + "x" * 100000, "not JSON, at byte 100015"),
        ("", "not JSON"),
        ("[]", "expected an object"),
        ("{}", "messages is missing"),
    ]:
        message = error_of(server.fetch("POST", CHAT, body), 400)["message"]
        assert cause in message
        assert len(message) < 200


def test_http_is_answered_in_openais_form_and_the_log_stays_text(server):
    assert error_of(server.fetch("GET", CHAT), 405)
    assert error_of(server.fetch("GET", "/%1b[2J%0a"), 404)
    assert server.exchange(b"Hello\r\n\r\n").startswith(b"HTTP/1.1 400 ")
    assert server.exchange(b"GET / HTTP/1.1\r\nX: " + b"x" * 50000).startswith(b"HTTP/1.1 431 ")
    two = server.exchange(b"HEAD /health HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
    assert (two.count(b" 200 OK"), two.count(b'"ok"')) == (2, 1)
    assert server.stop() == 0
    assert r"GET /\x1b[2J\x0a 404" in server.logged()


def test_a_key_guards_all_but_health(serve):
    server = serve(key="sesame")
    assert server.chat("1").choices
    assert server.fetch("GET", "/health", None, {})[0] == 200
    for path in ["/", "/metrics", "/openapi.json", "/v1/models", "/v1/models/x", CHAT, COMPLETIONS, "/other"]:
        for given in ["", "Bearer ", "Bearer sesam", "Bearer sesamesesame", "sesame"]:
            assert (
                error_of(server.fetch("GET", path, None, {"Authorization": given}), 401)["code"]
                == "invalid_api_key"
            )
    assert "sesame" not in server.logged()


def test_a_full_queue_gets_429(serve):
    server = serve("--max-num-seqs", "1", "--max-queue", "0")
    connection = server.send("POST", COMPLETIONS, long_request(0.9))
    server.wait_for("requests_running", bool)
    with pytest.raises(openai.RateLimitError) as caught:
        server.chat("1")
    assert caught.value.response.headers["Retry-After"]
    connection.close()
    server.wait_for("requests_abandoned_total", bool)
    assert server.chat("1").choices


def test_a_crowd_of_idle_connections_is_thinned_and_health_answers(server):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(socket.create_connection(server.address, 120)) for _ in range(600)]
        assert server.fetch("GET", "/health")[0] == 200
        assert crowd[0].recv(1) == b""


def test_sigterm_lets_answers_finish(server):
    idle = socket.create_connection(server.address)
    stream = server.chat("x", max_tokens=3000, stream=True)
    server.process.terminate()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "." * 3000
    assert server.process.wait(20) == 0
    assert idle.recv(1) == b""


def test_a_prompt_that_outlasts_the_drain_is_refused_and_its_pages_are_saved(serve, longreach):
    server = serve("--drain", "0")
    assert str(longreach.store) in server.logged()
    connection = server.send("POST", COMPLETIONS, long_request(0.9))
    server.wait_for("computed_tokens_total", lambda tokens: tokens >= 2048)
    assert server.stop(signal.SIGINT) == 130
    assert connection.getresponse().status == 503
    assert serve().complete([ord("x")] * 2304, max_tokens=1).usage.prompt_tokens_details.cached_tokens == 2048


def test_no_store_keeps_no_prompt(serve, longreach):
    server = serve("--no-store")
    assert server.complete("x" * 600 + "1").choices[0].text == "Hello, world"
    assert server.stop() == 0
    assert longreach.json("store", "ls") == []


def test_a_port_that_is_taken_is_named(server, longreach):
    assert server.url.startswith("http://127.0.0.1:")
    assert "Choose another --port" in longreach.error("serve", "--port", server.address[1])
