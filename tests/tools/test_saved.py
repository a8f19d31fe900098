"""Saved conversations are the user's data: where they live, and what they outlive. On synthetic weights."""

import base64
import io
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from chatting import PATIENCE_SECONDS, Piped, Terminal, stored
from pictures import encoded, picture
from PIL import Image

STORES = Path(__file__).parent.parent / "storage" / "stores"
NO_LIMIT = resource.RLIM_INFINITY


def questions(longreach, name):
    return [text for role, text in stored(longreach, name) if role == "user"]


def journal(longreach):
    (path,) = longreach.saved.glob("*.journal")
    return path


def test_they_outlive_the_cache_and_rm_all(longreach, tiny, diary):
    (first,) = longreach.json("chat", diary(40), *tiny, input="/save keep\nWhy?\n")
    assert {path.stat().st_mode & 0o77 for path in [longreach.saved, journal(longreach)]} == {0}
    assert not [path for path in longreach.store.rglob("*.*") if path.suffix in {".input", ".journal"}]
    assert "kept 1 saved conversation" in longreach.run("store", "rm", "--all").stderr
    shutil.rmtree(longreach.store)
    (again,) = longreach.json("chat", "--resume", "keep", *tiny, input="/undo\nWhy?\n")
    assert again["answer"] == first["answer"]

    longreach.run("store", "rm", "--all", "--saved")
    assert longreach.json("store", "ls") == list(longreach.saved.iterdir()) == []


def test_an_explicit_store_holds_everything(longreach, tiny, tmp_path):
    longreach.run("chat", *tiny, "--store", tmp_path / "here", input="/save keep\nWhy?\n")
    assert not longreach.saved.parent.exists()
    (tmp_path / "here").rename(tmp_path / "there")
    result = longreach.run("chat", "--resume", "keep", *tiny, "--store", tmp_path / "there", input="")
    assert "1 turn." in result.stderr
    longreach.store.parent.mkdir(exist_ok=True)
    (tmp_path / "there").rename(longreach.store)
    assert questions(longreach, "keep") == ["Why?"]
    assert journal(longreach)


def test_the_default_folder_holds_everything_too_if_it_is_named(longreach, tiny):
    longreach.run("chat", *tiny, "--store", longreach.store, input="/save keep\n")
    assert not longreach.saved.parent.exists()


def test_a_resume_that_fails_changes_nothing(longreach, tiny):
    longreach.run("chat", *tiny, "--system", "First.", input="/save s\nWhy?\n")
    before = journal(longreach).read_bytes()
    longreach.error("chat", "--resume", "s", *tiny, "--system", "Second.", "--ram", "10M", "--quiet")
    assert journal(longreach).read_bytes() == before


def test_a_pipes_text_is_kept_even_if_its_pages_are_refused(longreach, tiny, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    chat = Piped(longreach, *tiny, "--follow", pipe, "--disk", "4M")
    chat.tell("/save s")
    chat.ask("/stats")
    lines = "\n".join(f"This is line {n}." for n in range(900))
    pipe.write_text(lines)
    assert "followed no more" in chat.process.communicate()[1]
    assert stored(longreach, "s") == [("followed", lines)]


def test_saved_text_counts_against_the_cap_of_a_store_that_holds_it(longreach, tiny_vision_model, tmp_path):
    image = tmp_path / "large.png"
    image.write_bytes(encoded(picture(0)) + bytes(15 << 20))
    options = ["-m", tiny_vision_model, "--store", tmp_path / "here", "--disk", "10M"]
    assert "--disk" in longreach.run("chat", *options, input=f"/save s\n/image {image}\n").stderr
    assert sum(path.stat().st_size for path in (tmp_path / "here").rglob("*")) < 1 << 20


def test_chats_without_a_turn_store_their_text_once(longreach, tiny, diary):
    for _ in range(2):
        longreach.run("chat", diary(40), *tiny, input="")
    (context,) = longreach.json("store", "ls")
    assert context["stored_pages"] == context["pages"] > 0


@pytest.mark.parametrize("closing", ["signal", "terminal"])
def test_a_hang_up_keeps_what_a_pipe_has_given(longreach, tiny, tmp_path, closing):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    chat = Terminal(longreach, *tiny, "--follow", pipe)
    chat.enter("/save s")
    lines = "\n".join(f"Line {n}." for n in range(50))
    pipe.write_text(lines)
    if closing == "terminal":
        os.close(chat.screen)
    # The shell passes it on, after the kernel.
    for _ in range(2):
        chat.process.send_signal(signal.SIGHUP)
        time.sleep(0.005)
    assert chat.process.wait(PATIENCE_SECONDS) in {0, 130}
    assert stored(longreach, "s") == [("followed", lines)]


@pytest.mark.parametrize("freed", [True, False])
def test_a_turn_that_met_a_full_disk_is_tried_again(longreach, tiny, freed):
    chat = Piped(longreach, *tiny)
    chat.tell("/save s")
    chat.ask("One?")
    resource.prlimit(chat.process.pid, resource.RLIMIT_FSIZE, (0, NO_LIMIT))
    chat.ask("Two?")
    if freed:
        resource.prlimit(chat.process.pid, resource.RLIMIT_FSIZE, (NO_LIMIT, NO_LIMIT))
        while len(questions(longreach, "s")) < 2:
            assert chat.process.poll() is None
    stderr = chat.process.communicate()[1]
    assert "not stored yet" in stderr
    assert chat.process.returncode == (0 if freed else 1)
    assert ("error: the end of 's' is not saved" in stderr) != freed
    assert questions(longreach, "s") == ["One?", "Two?"][: 2 if freed else 1]


def test_of_two_that_resume_at_once_one_opens(longreach, tiny):
    longreach.run("chat", *tiny, input="/save s\nOne?\n")
    chats = [Piped(longreach, *tiny, "--resume", "s") for _ in range(4)]
    for chat in chats:
        chat.tell("/stats")
    opened = [chat for chat in chats if chat.process.stdout.readline()]
    assert len(opened) == 1
    assert all("open in another chat" in chat.process.stderr.read() for chat in chats if chat not in opened)


@pytest.mark.parametrize("then", ["/save s", "Two?", "/quit"])
def test_a_conversation_is_written_again_after_its_store_was_deleted(longreach, tiny, diary, tmp_path, then):
    store = ["--store", tmp_path / "here"]
    chat = Piped(longreach, diary(40), *tiny, *store)
    chat.tell("/save s")
    chat.ask("One?")
    shutil.rmtree(tmp_path / "here")
    chat.tell(then)
    if then != "/quit":
        chat.ask("/stats")
        chat.process.kill()
    chat.process.wait()
    parts = longreach.json("store", "cat", "s", *store)
    assert [part["role"] for part in parts][:3] == ["document", "user", "assistant"]
    assert len(parts) == (5 if then == "Two?" else 3)


@pytest.mark.parametrize("hit", [b"Two?", b"On day 30 "])
def test_a_flipped_bit_costs_one_record(longreach, tiny, diary, hit):
    longreach.run("chat", diary(60), *tiny, input="/save s\nOne?\nTwo?\nThree?\n")
    data = bytearray(journal(longreach).read_bytes())
    data[data.index(hit)] ^= 1
    journal(longreach).write_bytes(data)
    assert "text damaged" in longreach.run("store", "verify", status=1).stdout
    result = longreach.run("chat", "--resume", "s", *tiny, input="Four?\n")
    assert result.stderr.count("1 of its records had to be left out") == 1
    assert questions(longreach, "s") == [q for q in ["One?", "Two?", "Three?", "Four?"] if q.encode() != hit]


def test_a_turn_is_appended_and_one_taken_back_leaves_no_trace(longreach, tiny, diary):
    chat = Piped(longreach, diary(100), *tiny)
    chat.tell("/save s")
    chat.ask("One?")
    before, file = journal(longreach).read_bytes(), journal(longreach).stat().st_ino
    chat.ask("A secret " * 40)
    assert journal(longreach).read_bytes().startswith(before)
    assert journal(longreach).stat().st_ino == file
    chat.tell("/undo")
    chat.ask("/stats")
    files = [path for path in longreach.store.parent.parent.rglob("*") if path.is_file()]
    as_tokens = b"".join(bytes([byte, 0, 0, 0]) for byte in b"secret")
    assert not [path for path in files if b"secret" in path.read_bytes() or as_tokens in path.read_bytes()]


def test_a_conversation_of_format_1_moves_and_resumes(longreach, tiny_vision_model):
    shutil.copytree(STORES / "1-chat", longreach.store)
    (longreach.store / "segments").mkdir(exist_ok=True)
    options = ["-m", tiny_vision_model, "--max-tokens", "4", "--max-tiles", "1"]
    result = longreach.run("chat", "--resume", "pumps", *options, input="And then?\n")
    assert str(longreach.saved) in result.stderr
    shutil.rmtree(longreach.store)
    parts = longreach.json("store", "cat", "pumps")
    assert [part["role"] for part in parts] == ["document", "image", "followed", *["user", "assistant"] * 2]
    assert parts[0]["text"] == "The pump is primed by hand.\n泵要手动灌水。"
    assert Image.open(io.BytesIO(base64.b64decode(parts[1]["base64"]))).size == (32, 24)
    assert parts[2]["text"] == "The pump started.\nThe pump stopped."
    assert questions(longreach, "pumps") == ["Why?", "And then?"]
