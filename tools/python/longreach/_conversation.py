"""Documents and turns in one context."""

import json
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self, Unpack

from . import _core
from ._answers import Answer, answer_from
from ._calls import Caller, Progress
from ._documents import Readables, to_files
from ._errors import StateError, UsageError
from ._options import (
    AnswerOptions,
    ConversationOptions,
    Path,
    options_of,
    require_known,
    to_arguments,
    utf8,
    values_in,
)

# What the sampling of an answer depends on.
SAMPLED = {*AnswerOptions.__annotations__, "think"}


class Stream(Iterator[str]):
    """An answer's text, in pieces. The model works only while the next piece is being waited for.

    Closing or dropping it stops the answer. The turn then stays in the conversation, with what was said.
    """

    def __init__(self, pieces: Generator[str, None, Answer]) -> None:
        self._pieces = pieces
        self._answer: Answer | None = None

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as end:
            self._answer = self._answer or end.value
            raise StopIteration from None

    @property
    def answer(self) -> Answer:
        """The whole answer, with its sources. This waits for any text that has not been taken."""
        for _ in self:
            pass
        if self._answer is None:
            raise StateError("this stream was stopped before its end, and so has no answer.")
        return self._answer

    def close(self) -> None:
        self._pieces.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Stream of {self._answer!r}>" if self._answer else "<Stream, unfinished>"


class Conversation:
    """Documents and turns in one context that keeps growing, and the model that answers on it.

    `model` is a Hugging Face name, a folder or a GGUF file. It and the options are as for `longreach chat`:
    `ram="8G"` is `--ram 8G`. `progress` is called during long work, and may raise to stop it.

    Threads may share it, and their calls take turns. After an exception or Ctrl-C it can be used again.
    """

    def __init__(
        self,
        model: Path | None = None,
        *,
        progress: Callable[[Progress], object] | None = None,
        **options: Unpack[ConversationOptions],
    ) -> None:
        require_known(options, options_of("chat"), "Conversation")
        self._options: dict[str, Any] = {"model": model, **options}
        arguments = to_arguments("chat", self._options)
        self._session = _core.Session(progress is not None)
        self._caller = Caller(self._session, values_in(arguments), progress)
        self._caller.run(self._session.open, arguments)
        self._close = weakref.finalize(self, close_session, replace(self._caller, progress=None))

    def load(self, *documents: Readables) -> None:
        """Adds files, folders, `Document`s or lists of them, as one step. If it raises, none is added.

        The first call loads the weights. The model goes through the text at the next question, or `read()`.
        """
        files = to_files(documents)
        if not files:
            raise UsageError("there is nothing to load. Give a path or a Document.")
        self._about(name for name, _ in files).run(self._session.load, files)

    def read(self) -> None:
        """Indexes or prefills now what the next question would. If it is stopped, a later call goes on."""
        self._caller.run(self._session.read)

    def ask(
        self,
        question: str,
        *,
        whole: bool = False,
        on_reasoning: Callable[[str], object] | None = None,
        **options: Unpack[AnswerOptions],
    ) -> Answer:
        """Answers, and adds the turn. With `whole`, it goes through every section of the text.

        `on_reasoning` gets the model's reasoning as it is made. The options hold for this answer alone.
        """
        return self._answer(question, whole, on_reasoning, options, streams=False).answer

    def stream(
        self,
        question: str,
        *,
        whole: bool = False,
        on_reasoning: Callable[[str], object] | None = None,
        **options: Unpack[AnswerOptions],
    ) -> Stream:
        """As `ask()`, but yields the text as it is made. The stream's `answer` then has the sources."""
        return self._answer(question, whole, on_reasoning, options, streams=True)

    def undo(self) -> str | None:
        """Takes back the last turn or load, and returns its question or its name. None if there is none."""
        undone: str | None = self._caller.run(self._session.undo)
        return undone

    def reset(self) -> None:
        """Starts afresh, with the same weights. What was saved stays saved."""
        self._caller.run(self._session.reset)

    def save(self, name: str) -> None:
        """Keeps the conversation up to date in the store from now on, for `Conversation(resume=name)`."""
        encoded = utf8(name, "a name")
        self._about([encoded]).run(self._session.save, encoded)

    def close(self) -> None:
        """Stops any work, and frees the weights and the memory. Raises if a saved text is not all on disk."""
        self._close.detach()
        close_session(self._caller)

    @property
    def closed(self) -> bool:
        return self._session.closed()

    @property
    def model(self) -> str:
        return str(self._state["model"])

    @property
    def name(self) -> str | None:
        """The name that it is saved under."""
        return str(self._state["name"]) or None

    @property
    def tokens(self) -> int:
        """The length of its documents and turns."""
        return int(self._state["tokens"])

    @property
    def questions(self) -> list[str]:
        return list(self._state["questions"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = self._state
        counts = {"document": state["documents"], "turn": len(state["questions"]), "token": state["tokens"]}
        parts = [f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items()]
        parts += [f"saved as {state['name']!r}"] * bool(state["name"]) + ["closed"] * self.closed
        return f"<Conversation {state['model']!r}, {', '.join(parts)}>"

    @property
    def _state(self) -> Any:
        return json.loads(self._session.state())

    def _about(self, names: Iterable[bytes]) -> Caller:
        return replace(self._caller, given=[*self._caller.given, *names])

    def _answer(
        self,
        question: str,
        whole: bool,
        on_reasoning: Callable[[str], object] | None,
        own: AnswerOptions,
        streams: bool,
    ) -> Stream:
        require_known(own, AnswerOptions.__annotations__, "stream" if streams else "ask")
        options: dict[str, Any] = {**self._options, **own}
        message = utf8(question, "the question")
        # The rest would only bring their warnings again.
        arguments = (
            to_arguments("chat", {key: options[key] for key in options if key in SAMPLED}) if own else None
        )

        def pieces() -> Generator[str, None, Answer]:
            caller = replace(self._caller, reasoning=on_reasoning)
            record = yield from caller.steps(
                self._session.ask, message, arguments, bool(whole), streams, on_reasoning is not None
            )
            return answer_from(record, options.get("json_schema"))

        return Stream(pieces())


def close_session(caller: Caller) -> None:
    if not caller.session.closed():
        caller.run(caller.session.close)
