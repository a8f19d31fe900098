"""Wrong usage and bad input get a short error, before any long work."""

import http.server
import socket
import subprocess
import threading

import pytest

# Whatever is refused with this model was refused before the model was touched.
NO_MODEL = ["-m", "/nonexistent/model"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "expected the command"),
        ("sing", "found 'sing'"),
        ("ask", "no question"),
        ("ask -q", "--question"),
        ("ask -q Why --tp 0", "--tp"),
        ("ask -q Why --device gpu", "expected auto or cpu or cuda"),
        ("ask -q Why --device cuda:first", "--device"),
        ("ask -q Why --gpu-memory-utilization 90", "at most 1"),
        ("ask -q Why --cache-max-entry-count 1.5", "whole count"),
        ("ask -q Why --quant-policy 2", "expected 0 or 4 or 8"),
        ("eval --task needle", "expected one of single,"),
        ("eval --length 4K,0", "--length"),
        ("eval --keep --no-store", "excludes"),
        ("stress --facts 26", "from 1 to 25"),
        ("plan --gpus 24", "Add a unit"),
        ("plan --gpus 0x24G", "--gpus"),
        ("ask -q Why --weights int2", "auto or original or f16 or int8 or int4"),
        ("ask -q Why --kv fp8", "auto or f16 or int8 or int4"),
        ("ask -q Why --ram lots", "--ram: expected a size"),
        ("ask -q Why --ram 8", "Add a unit"),
        ("ask -q Why --ram 1G --ram 2G", "--ram"),
        ("ask -q Why --threads 0", "from 1 to"),
        ("ask -q Why --max_tokens=0", "--max-tokens: expected a value from 1"),
        ("ask -q Why --top_p 1.5", "--top-p: expected a value from 0 to 1"),
        ("ask -q Why --temperature -1", "--temperature"),
        ("tokenize", "FILE is required"),
        ("tokenize a b", "unexpected argument 'b'"),
        ("bench -p 0 -n 0", "nothing to time"),
        ("bench -d 0,,8K", "--n-depth"),
        ("selftest --ram 1G", "unknown option '--ram'"),
        ("serve --colour red -m model", "unknown option '--colour'"),
        ("ask book.txt -z -q Why", "unknown option '-z'"),
        ("serve model --enable_lora", "vLLM's --enable-lora is not supported: there is no LoRA"),
        ("serve model --quantization=awq", "use --weights"),
        ("serve model -pp 2", "expected 1, found '2'. Use --tp"),
        ("serve model --guided-decoding-backend outlines", "expected auto|xgrammar"),
        ("serve model --enable-prefix-caching --no-store", "excludes"),
        ("serve model --max-upload lots", "--max-upload: expected a size"),
    ],
)
def test_wrong_usage(longreach, arguments, message):
    assert message in longreach.error(*arguments.split(), status=2)


def test_questions_must_be_text(longreach):
    assert "blank" in longreach.error("ask", "-q", " ", status=2)
    assert "not UTF-8" in longreach.error("ask", "-q", "caf\udce9?", status=2)


def test_standard_input_is_read_once(longreach):
    assert "only once" in longreach.error("ask", "-", "--questions", "-", input="Why?", status=2)


def test_the_engine_checks_its_own_options(longreach, model):
    ask = ["ask", "-m", model, "-q", "Why?"]
    assert "256" in longreach.error(*ask, "--window", "100", status=2)
    assert "mmx" in longreach.error(*ask, env={"LONGREACH_ISA": "mmx"}, status=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"%PDF-1.4\n", "is a PDF"),
        (b"\x7fELF", "is a compiled program"),
        (bytes(range(256)), "is binary"),
    ],
    ids=["missing", "empty", "pdf", "program", "binary"],
)
def test_every_file_is_checked_before_the_model(longreach, diary, tmp_path, content, message):
    bad = tmp_path / "bad.txt"
    if content is not None:
        bad.write_bytes(content)
    for arguments in (["-q", "Why?", diary(1), bad], ["--questions", bad]):
        error = longreach.error("ask", *NO_MODEL, *arguments)
        assert str(bad) in error
        assert message in error


def test_a_file_name_cannot_command_the_terminal(longreach):
    assert r"a\x1b[2J\x0ab" in longreach.error("tokenize", "a\x1b[2J\nb")


def test_a_huge_file_is_refused(longreach, tmp_path):
    huge = tmp_path / "huge.txt"
    with huge.open("wb") as file:
        file.write(b"text\n" * 20_000)
        file.truncate(100 << 30)
    assert "limit of 256 MiB" in longreach.error("tokenize", *NO_MODEL, huge)


@pytest.mark.parametrize(
    ("options", "message"), [([], "limit of 256 MiB"), (["--ram", "64M"], "Raise --ram")]
)
def test_endless_input_is_refused(longreach, options, message):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert message in longreach.error("ask", "-", "-q", "Why?", *NO_MODEL, *options, stdin=endless.stdout)


def test_a_cap_too_small(longreach, model):
    assert "--ram" in longreach.error("ask", "-m", model, "-q", "Why?", "--ram", "64M")


def hub_at(port, tmp_path):
    return {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "0",
        "HF_TOKEN": "",
        "no_proxy": "127.0.0.1",
    }


class EmptyHub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    do_HEAD = do_GET


def test_an_unknown_model(longreach, tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        error = longreach.error(
            "ask", "-m", "nobody/nothing", "-q", "Why?", env=hub_at(hub.server_port, tmp_path)
        )
        hub.shutdown()
    assert "nobody/nothing" in error


def test_no_network(longreach, tmp_path):
    # A port that is bound but not listening refuses every connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = hub_at(closed.getsockname()[1], tmp_path)
        result = longreach.run("ask", "-m", "nobody/nothing", "-q", "Why?", env=env, status=1)
    assert "127.0.0.1" in result.stderr.partition("error: ")[2]
