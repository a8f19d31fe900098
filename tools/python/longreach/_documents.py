"""What can be read: paths, and documents in memory."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from ._errors import UsageError
from ._options import utf8


@dataclass(frozen=True)
class Document:
    """A text or a file's bytes. Sources cite its name, whose extension tells some formats apart."""

    name: str
    content: str | bytes

    def __repr__(self) -> str:
        unit = "characters" if isinstance(self.content, str) else "bytes"
        return f"<Document {self.name!r}, {len(self.content):,} {unit}>"


Readable: TypeAlias = str | os.PathLike[str] | Document
Readables: TypeAlias = Readable | Iterable[Readable]
File: TypeAlias = tuple[bytes, bytes | None]


def to_files(groups: Iterable[Readables]) -> list[File]:
    files: list[File] = []
    for group in groups:
        is_one = isinstance(group, str | bytes) or not isinstance(group, Iterable)
        files += map(to_file, [group] if is_one else group)  # type: ignore[arg-type]
    return files


def to_file(readable: object) -> File:
    if isinstance(readable, Document):
        if not readable.name:
            raise UsageError("a Document needs a name.")
        content = readable.content
        if isinstance(content, str):
            content = utf8(content, "a Document's text")
        return os.fsencode(readable.name), content if isinstance(content, bytes) else bytes(
            memoryview(content)
        )
    if not isinstance(readable, str | os.PathLike):
        raise TypeError(f"expected a path or a Document(name, content), found {type(readable).__name__}.")
    path = os.fsencode(readable)
    if b"\n" in path and not os.path.exists(path):
        raise UsageError("a string is taken for a path. For text, give Document(name, text).")
    os.stat(readable)  # For Python's own FileNotFoundError.
    return (b"./-" if path == b"-" else path), None  # To the command, that is standard input.
