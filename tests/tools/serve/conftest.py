import functools

import pytest
from pdf import PICTURE, write_pdf
from served import PATIENCE_SECONDS, Served
from synthetic import write_scripted_checkpoint

SCRIPTS = {
    "1": [b"Hel", b"lo, ", b"wor", b"ld"],
    "2": [b"a\xf0", b"\x9f\x90\x8bb\xf0\x9f", b"\x90\x8bc\xf0\x9f\x90", b"\x8bd\xff"],
    "3": [b"<thi", b"nk>\nHm.", b"\n</think", b">\n\nYes."],
    "4": [
        b"One moment.\n<tool",
        b'_call>{"name": "add", ',
        b'"arguments": {"a": 1}}</tool_call>',
        b'\n<tool_call>{"name": "add"}',
    ],
}
# The prompt ends with the last message, whose last character chooses the script. Like some real templates, it
# leaves reasoning out of past turns.
TEMPLATE = """\
{%- if tools %}{{ tools | tojson }}<|end|>{% endif %}
{%- if loud %}LOUD{% endif %}
{%- for message in messages %}<|end|>{{ message.role }}:
{%- for call in message.tool_calls or [] %}{{ call.function.name }}{{ call.function.arguments.a }}{% endfor %}
{{- message.content.split('</think>')[-1] }}{% endfor %}"""


@pytest.fixture(scope="session")
def scripted_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    write_scripted_checkpoint(folder, SCRIPTS, TEMPLATE)
    return folder


@pytest.fixture
def serve(longreach, scripted_model):
    """Starts a server on the scripted model, whose other tokens are bytes."""
    return functools.partial(Served, longreach, scripted_model, "--threads", "1")


@pytest.fixture
def strict_server(serve):
    return serve(strict=True)


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def slow_ocr(longreach, tmp_path):
    """A Tesseract that never ends. Returns a scan, and the file in which each run leaves its process id."""
    program, runs = tmp_path / "bin/tesseract", tmp_path / "runs"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho $$ >> {runs}\nexec sleep {PATIENCE_SECONDS * 2}\n")
    program.chmod(0o755)
    runs.touch()
    longreach.env["PATH"] = f"{program.parent}:{longreach.env['PATH']}"
    return write_pdf(tmp_path / "scan.pdf", [PICTURE]), runs
