"""Ways to drive `chat`."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios

PROMPT = "\x1b[?2004h> "
PATIENCE_SECONDS = 120


class Terminal:
    """A chat whose terminal is ours to type on. Ctrl-C is sent as the signal that a terminal makes of it."""

    def __init__(self, longreach, *arguments):
        self.screen, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (24, 200))
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.device)
        # The tests themselves may be running under nohup.
        streams["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
        self.process = longreach.start("chat", *arguments, env={"TERM": "xterm", "LC_ALL": "C"}, **streams)
        self.unseen = b""
        self.opening = self.until(PROMPT)

    def until(self, text):
        while text.encode() not in self.unseen:
            assert select.select([self.screen], [], [], PATIENCE_SECONDS)[0], self.unseen
            self.unseen += os.read(self.screen, 65536)
        shown, _, self.unseen = self.unseen.partition(text.encode())
        return shown.decode().replace("\r\n", "\n")

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def enter(self, keys):
        """What is shown after the line, up to the next prompt."""
        self.type(keys + "\r")
        return self.until(PROMPT).partition("\x1b[?2004l")[2]

    def stat(self, label):
        return re.search(rf"{label} +(.*)", self.enter("/stats"))[1]

    def end(self, status=0):
        assert self.process.wait(PATIENCE_SECONDS) == status
        assert termios.tcgetattr(self.device)[3] & termios.ICANON
        os.close(self.screen)
        os.close(self.device)


class Piped:
    def __init__(self, longreach, *arguments):
        self.process = longreach.start("chat", "--json", *arguments, stdin=subprocess.PIPE)

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def ask(self, line):
        self.tell(line)
        return json.loads(self.process.stdout.readline() or self.process.stderr.read())


def stored(longreach, name):
    return [(part["role"], part["text"]) for part in longreach.json("store", "cat", name)]
