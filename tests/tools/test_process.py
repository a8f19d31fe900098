"""Signals, terminals and failing output."""

import os
import pty
import re
import signal
import subprocess
import termios

import pytest


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait_for_standard_input(longreach, number):
    process = longreach.start("ask", "-", "-q", "Why?", "--seed", "1", stdin=subprocess.PIPE)
    # The warning about --seed shows that the handlers are in place.
    assert process.stderr.readline().startswith("warning: ")
    process.send_signal(number)
    assert process.wait(timeout=60) == 130
    assert "Interrupted" in process.stderr.read()


def test_the_bar_shows_on_a_terminal_until_ctrl_c(longreach, model, diary, pruning):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    process = longreach.start("ask", diary(5000), "-m", model, "-q", "Why?", *pruning, stderr=terminal)
    os.close(terminal)
    shown = ""
    while not (
        bar := re.search(r"\r(Reading \[[#-]+\] +\d+% +[\d,]+ tokens/s +[\d:]+ left +RAM.*?)\x1b", shown)
    ):
        shown += os.read(screen, 4096).decode()
    assert len(bar[1]) < 80

    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 130
    os.close(screen)
    assert process.stdout.read() == ""
    (context,) = longreach.json("store", "ls")
    assert 0 < context["stored_pages"] < context["pages"]
    assert sum(path.stat().st_size for path in longreach.store.rglob("*.kv")) <= context["bytes"]


def test_a_closed_pipe_ends_it_quietly(longreach):
    reader, writer = os.pipe()
    os.close(reader)
    assert longreach.run("selftest", stdout=writer, status=1).stderr == ""
    os.close(writer)


def test_a_full_disk_is_an_error(longreach):
    with open("/dev/full", "w") as full:
        assert "No space left" in longreach.error("--version", stdout=full)
