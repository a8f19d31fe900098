"""The library's messages, with keywords where they name the command's flags."""

import os
import re
from collections.abc import Iterable

from ._options import Option, all_options

# Users' own text stands in quotes or parentheses, unless it is a name that the caller gave.
QUOTED = r"(?<!\w)'[^\n]*?'(?!\w)|\([^\n]*?\)(?=[.,]|\s|$)"
# What follows a folder's or an archive's name, up to an extension.
MEMBER = r"(?:/[^\n:,]*?\.[A-Za-z]\w*)?"
FLAG = r"(?<![^\s,])--(?P<name>[a-z][a-z-]*)"
END = r"(?=[.,:;]?(?:\s|$)|,--)"
NUMBER = r"\d+(?:\.\d+)?"


def reword(message: str, given: Iterable[bytes] = ()) -> str:
    """Turns "Use --ram 3G" into 'Use ram="3G"'. `given` are the caller's names and values, which stay."""
    message = re.sub(r"\nSee 'longreach \w+ --help'\.$", "", message)
    if "--" not in message:
        return message
    names = {os.fsdecode(text).rstrip("/") for text in given}
    present = sorted((name for name in names if name and name in message), key=len, reverse=True)
    own = [rf"(?<![^\s/]){re.escape(name)}{MEMBER}(?![\w-])" for name in present]
    tokens = re.compile("|".join([*own, QUOTED, FLAG + END]))

    reworded, done = "", 0
    for found in tokens.finditer(message):
        keyword = (found["name"] or "").replace("-", "_")
        if keyword not in all_options():
            continue
        between = message[done : found.start()]
        text, length = spell(keyword, all_options()[keyword], message[found.end() :])
        reworded += (", " if done and between in {" ", ","} else between) + text
        done = found.end() + length
    return reworded + message[done:]


def spell(keyword: str, option: Option, rest: str) -> tuple[str, int]:
    """The keyword, with the value that `rest` starts with, if it does. Also the length of that."""
    if not option.kind:
        return f"{keyword}=True", 0
    words = [re.escape(word) for word in option.kind.split("|")] if "|" in option.kind else []
    values = "|".join([*words, "cpu", "cuda", r"UTF-\w+", rf"{NUMBER}(?: [KMGT]iB|[KMGT])?"])
    found = re.match(rf" ({values}){END}", rest)
    if not found:
        return f"`{keyword}`", 0
    value = found[1]
    plain = {"on": "True", "off": "False"}.get(value, value if re.fullmatch(NUMBER, value) else f'"{value}"')
    return f"{keyword}={plain}", found.end()
