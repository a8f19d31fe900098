"""The `longreach` command, and `python -m longreach`."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    """Replaces this process with the program."""
    program = Path(__file__).with_name("longreach")
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
