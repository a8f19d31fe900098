"""Ctrl-C, threads, abandoned streams, and what the package leaves of its process."""

import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

SAID = "The mill 水 turns."


def press_ctrl_c(*_):
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture
def script(lr, longreach, speaker):
    """Runs code in a Python of its own, which must end well and say nothing on standard error."""

    def run(code, *arguments):
        command = [sys.executable, "-W", "ignore", "-c", code, speaker, *arguments]
        result = subprocess.run(command, env=longreach.env, capture_output=True, text=True, timeout=300)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


@pytest.mark.parametrize("stage", ["load", "ingest"])
def test_ctrl_c_in_a_stage_changes_no_later_answer(lr, babbler, book, stage):
    options = {"max_tokens": 8, "reread": 0, "threads": 1, "no_store": True}
    pressed = []

    def progress(report):
        if report.stage == stage and not pressed:
            pressed.append(report)
            press_ctrl_c()

    def converse(conversation):
        conversation.reset()
        conversation.load(book)
        return conversation.ask("Why?").text

    conversation = lr.Conversation(babbler, progress=progress, **options)
    with pytest.raises(KeyboardInterrupt):
        converse(conversation)
    assert conversation.questions == []
    assert converse(conversation) == converse(lr.Conversation(babbler, **options))


def test_ctrl_c_ends_a_wait_during_which_other_threads_run(talk, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        # The opening ends once the load has opened the other end, and nothing is ever written.
        writer = pool.submit(lambda: (pipe.open("w"), press_ctrl_c())[0])
        with pytest.raises(KeyboardInterrupt):
            talk.load(pipe)
        writer.result().close()
    assert talk.ask("Why?").text == SAID


def test_a_load_that_is_stopped_at_its_very_end_adds_nothing(lr, talk, caplog, monkeypatch):
    empty = talk.tokens
    caplog.set_level(logging.INFO, "longreach")
    monkeypatch.setattr(logging.getLogger("longreach"), "filters", [press_ctrl_c])
    with pytest.raises(KeyboardInterrupt):
        talk.load(lr.Document("a", "Short."))  # Its one note is of the device, once the text is in.
    assert talk.tokens == empty


def test_ctrl_c_ends_an_answer_and_a_batch(lr, speaker, book):
    conversation = lr.Conversation(speaker, think=True)
    with pytest.raises(KeyboardInterrupt):
        conversation.ask("One?", on_reasoning=press_ctrl_c)
    assert conversation.ask("Two?").text == "Yes."
    assert conversation.questions == ["Two?"]
    with pytest.raises(KeyboardInterrupt):
        lr.ask_all(["Why?"], book, model=speaker, progress=press_ctrl_c)


@pytest.mark.parametrize("way", ["close", "drop", "ask"])
def test_an_abandoned_stream_keeps_just_what_was_taken(lr, longreach, talk, way):
    talk.save("talk")
    stream = talk.stream("One?")
    assert [next(stream), next(stream)] == ["The", " mill"]
    if way == "close":
        stream.close()
    elif way == "drop":
        stream = None
    assert talk.ask("Two?").text == SAID
    assert talk.questions == ["One?", "Two?"]
    text = longreach.run("store", "cat", "talk").stdout
    assert (text.count("The mill"), text.count("水")) == (2, 1)
    if stream is not None:
        with pytest.raises(lr.StateError, match="later call" if way == "ask" else "stopped"):
            _ = stream.answer


def test_threads_take_turns(talk):
    def converse(n):
        return "".join(talk.stream(f"{n}?")) if n % 2 else talk.ask(f"{n}?").text

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(converse, range(18))) == {SAID}
    assert sorted(talk.questions) == sorted(f"{n}?" for n in range(18))


def test_conversations_on_one_store_work_at_once(lr, speaker, book):
    def converse(n):
        with lr.Conversation(speaker, threads=1) as conversation:
            conversation.load(book)
            conversation.save(f"talk {n}")
            return conversation.ask(f"{n}?").text

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(3) as pool:
        assert set(pool.map(converse, range(3))) == {SAID}
    assert [lr.Conversation(resume=f"talk {n}").questions for n in range(3)] == [["0?"], ["1?"], ["2?"]]


def test_a_stream_may_move_to_another_thread(talk):
    stream = talk.stream("One?")
    first = next(stream)
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(next, stream).result()
        rest = pool.submit("".join, stream)
        talk.ask("Two?")
    assert first + second + rest.result() == SAID
    assert talk.questions == ["One?", "Two?"]


def test_closing_stops_another_threads_work(lr, babbler):
    begun = threading.Event()
    conversation = lr.Conversation(babbler, max_tokens="32K", allow_loops=True)
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(lambda: [begun.set() for _ in conversation.stream("Why?")])
        begun.wait()
        conversation.close()
        with pytest.raises(lr.StateError, match="closed"):
            endless.result()


def test_a_callback_may_look_but_not_call(lr, speaker):
    conversation = lr.Conversation(speaker, think=True)
    with pytest.raises(lr.StateError, match="own callback"):
        conversation.ask("Why?", on_reasoning=lambda _: conversation.undo())
    assert conversation.ask("Why?", on_reasoning=lambda _: repr(conversation)).text == "Yes."


def test_the_process_is_left_as_it_was(script, book):
    script(
        """
import locale, os, re, resource, sys, threading
threading.Thread().start()  # The C library takes a signal for its first thread.
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
def state():
    status = re.findall("(?:Sig(?:Blk|Ign|Cgt)|Umask|Cpus_allowed):.*", open("/proc/self/status").read())
    return status, open("/proc/self/limits").read(), locale.setlocale(locale.LC_ALL), os.getcwd()
before = state()
import longreach
with longreach.Conversation(sys.argv[1]) as conversation:
    conversation.load(sys.argv[2], longreach.Document("a.eml", "From: a@example.com\\nSubject: Hi\\n\\nHo."))
    conversation.ask("Why?")
    assert state() == before
""",
        book,
    )


def test_exit_needs_no_close_and_keeps_what_is_saved(lr, script):
    script("""
import longreach, sys, threading
saved = longreach.Conversation(sys.argv[1])
saved.save("kept")
stream = saved.stream("One?")
next(stream)
busy, begun = longreach.Conversation(sys.argv[1]), threading.Event()
def converse():
    try:
        while busy.ask("Why?"):
            begun.set()
    except longreach.StateError:
        pass
threading.Thread(target=converse, daemon=True).start()
begun.wait()
""")
    assert lr.Conversation(resume="kept").questions == ["One?"]


def test_a_forked_process_is_told_to_make_its_own(script):
    said = script("""
import longreach, os, sys
conversation = longreach.Conversation(sys.argv[1])
stream = conversation.stream("One?")
next(stream)
if os.fork() == 0:
    try:
        conversation.ask("Two?")
    except longreach.StateError as error:
        print(error)
    print(longreach.Conversation(sys.argv[1]).ask("Three?"))
    sys.exit()
assert os.wait()[1] == 0
print(stream.answer)
""")
    assert "after a fork" in said
    assert said.splitlines()[1:] == [SAID, SAID]


def test_the_module_runs_the_command(lr, longreach, speaker):
    command = [sys.executable, "-m", "longreach"]
    version = subprocess.check_output([*command, "--version"], env=longreach.env, text=True)
    assert version == longreach.run("--version").stdout == f"longreach {lr.__version__}\n"
    assert subprocess.run([*command, "nothing"], env=longreach.env, capture_output=True).returncode == 2
