"""Runs a program, stops it once it says `Using`, and prints its peak resident bytes and its standard error.

A child inherits the peak of its parent, so that must be a small process such as this one, and not pytest.
"""

import resource
import signal
import subprocess
import sys

with subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as program:
    lines = []
    for line in program.stderr:
        lines.append(line)
        # It is heeded at the first report of progress, when all is set up.
        if line.startswith("Using"):
            program.send_signal(signal.SIGINT)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
print("".join(lines), end="")
