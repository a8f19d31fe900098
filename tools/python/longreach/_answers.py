"""Answers, with the fields of `longreach ask --json`."""

import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from ._errors import Error
from ._options import Schema


@dataclass(frozen=True)
class Source:
    """A passage that was retrieved for an answer. Where there are pages, lines count within their page."""

    file: str
    line: int
    last_line: int
    page: int | None
    last_page: int | None
    text: str
    image: bool
    """Then it has no text."""
    score: float | None
    """The reranker's, from 0 to 1."""
    used: bool
    """Whether the answer seems to rest on it."""

    def __repr__(self) -> str:
        unit, first, last = (
            ("page", self.page, self.last_page) if self.page else ("line", self.line, self.last_line)
        )
        place = f"{unit} {first}" if last in {first, None} else f"{unit}s {first}-{last}"
        if self.image:
            return f"<Source {self.file!r}{f', {place}' if self.page else ''}: an image>"
        return f"<Source {self.file!r}, {place}: {abridged(self.text)}>"


@dataclass(frozen=True)
class Coverage:
    """How much of a text an answer went through, section by section."""

    tokens: int
    sections: int
    contributing: int
    """The sections that had something to say."""
    cut: int
    """Those that had more to say than there was room for."""


@dataclass(frozen=True)
class Answer:
    """What the model said, and what that rests on. `str()` gives its text."""

    question: str
    text: str
    sources: list[Source]
    """The best first, but those of a list in its order. There are none with `reread=0`."""
    reasoning: str | None
    """What the model thought first, with `think=True`."""
    complete: bool
    """False if a limit ended it."""
    finish_reason: Literal["stop", "length", "repetition"]
    mode: Literal["full", "retrieve"]
    support: float | None
    """From 0 to 1: how likely it is to be right, by its sources and the model's own probabilities."""
    doubtful: bool
    heat: list[float]
    """From 0 to 1, for equal stretches of the text: how well each matches the question."""
    spread_thin: bool
    """The question is on the whole text, but was answered from passages."""
    coverage: Coverage | None
    context_tokens: int
    cached_tokens: int
    generated_tokens: int
    _schema: Schema | None = field(default=None, compare=False)

    @cached_property
    def parsed(self) -> Any:
        """The answer under `json_schema`: an instance of its Pydantic class, or else plain JSON values."""
        if self._schema is None:
            raise Error("this answer is plain text. Ask with `json_schema`.")
        if not self.complete:
            raise Error(f"the JSON was cut at {self.generated_tokens} tokens. Raise `max_tokens`.")
        return (
            self._schema.model_validate_json(self.text)
            if isinstance(self._schema, type)
            else json.loads(self.text)
        )

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        notes = [f"{len(self.sources)} source{'' if len(self.sources) == 1 else 's'}"]
        notes += ["doubtful"] * self.doubtful + ["cut"] * (not self.complete)
        return f"<Answer {abridged(self.text)}, {', '.join(notes)}>"


def abridged(text: str, length: int = 60) -> str:
    return repr(text if len(text) <= length else text[: length - 3] + "...")


def answer_from(record: dict[str, Any], schema: Schema | None) -> Answer:
    def known(kind: type, values: dict[str, Any]) -> dict[str, Any]:
        return {member.name: values[member.name] for member in fields(kind)}

    record = record | {
        "text": record["answer"],
        "sources": [Source(**known(Source, source)) for source in record["sources"]],
        "coverage": record["coverage"] and Coverage(**known(Coverage, record["coverage"])),
        "_schema": schema,
    }
    return Answer(**known(Answer, record))
