"""The package is imported from the build folder. `longreach` is the command here, so tests call it `lr`."""

import importlib
import os

import pytest
from synthetic import write_checkpoint, write_scripted_checkpoint

SCRIPTS = {
    "-": [b"The", b" mill", b" \xe6\xb0", b"\xb4", b" turns", b"."],
    "+": [b"<think>", b"\nHm.", b" So.", b"\n</think>", b"\n\nYes."],
}
TEMPLATE = (
    "{#- <think> #}{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
    "{{ '-' if enable_thinking is false else '+' }}"
)


@pytest.fixture
def lr(build_dir, longreach, monkeypatch):
    """The package, in the command's environment, and so with its store."""
    longreach.env["PYTHONPATH"] = str(build_dir / "python")
    for name, value in longreach.env.items() - os.environ.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(build_dir / "python")
    return importlib.import_module("longreach")


@pytest.fixture(scope="session")
def babbler(tmp_path_factory):
    """A model whose answers depend on all that it has read, and never end."""
    folder = tmp_path_factory.mktemp("babbler")
    write_checkpoint(folder)
    return folder


@pytest.fixture(scope="session")
def speaker(tmp_path_factory):
    """One that always says "The mill 水 turns.", or reasons and says "Yes."."""
    folder = tmp_path_factory.mktemp("speaker")
    write_scripted_checkpoint(folder, SCRIPTS, TEMPLATE)
    return folder


@pytest.fixture
def talk(lr, speaker):
    with lr.Conversation(speaker, threads=1) as conversation:
        yield conversation


@pytest.fixture
def book(tmp_path):
    """About 3,000 tokens, which is beyond the models' trained length."""
    path = tmp_path / "book.txt"
    lines = [f"On day {n} we walked to the mill." for n in range(1, 91)]
    lines[40] = "The keeper's cat is Marzipan."
    path.write_text("\n".join(lines))
    return path
