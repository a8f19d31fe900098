"""Waiting for the engine's thread. Callbacks, warnings and Ctrl-C all happen on the thread that waits."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal

from . import _core, _errors
from ._wording import reword

logger = logging.getLogger("longreach")


@dataclass(frozen=True)
class Progress:
    """How far a stage has come. It counts bytes, but tokens for ingest and repair, and images for look."""

    stage: Literal["download", "load", "ingest", "index", "look", "repair", "verify"]
    done: int
    total: int
    """0 if it is unknown."""
    subject: str
    """The file that is downloaded."""


@dataclass(frozen=True)
class Caller:
    """Makes calls on a session, and passes on their events."""

    session: _core.Session
    given: Sequence[bytes] = ()
    """The user's own names and values, which a message may repeat."""
    progress: Callable[[Progress], object] | None = None
    reasoning: Callable[[str], object] | None = None

    def run(self, start: Callable[..., _core.Call], *arguments: object) -> Any:
        steps = self.steps(start, *arguments)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return end.value

    def steps(self, start: Callable[..., _core.Call], *arguments: object) -> Generator[str, None, Any]:
        """Yields the call's text, and returns its value. Any exception stops the work before it goes on."""
        call = None
        try:
            call = start(*arguments)
            for event in events_of(call):
                if "text" in event:
                    yield event["text"]
                else:
                    self.pass_on(event)
        except _core.Misuse as misuse:
            raise _errors.StateError(str(misuse)) from None
        finally:
            if call is not None:
                self.stop(call)
        outcome = json.loads(call.outcome() or "")
        if "error" in outcome:
            raise getattr(_errors, outcome["error"])(reword(outcome["message"], self.given))
        return outcome["value"]

    def stop(self, call: _core.Call) -> None:
        """A second Ctrl-C ends this wait. The next call then waits in its stead."""
        call.cancel()
        if self.session.closed():
            return
        for event in events_of(call):
            if "log" in event:
                self.pass_on(event)

    def pass_on(self, event: dict[str, Any]) -> None:
        if "progress" in event and self.progress:
            self.progress(Progress(**event["progress"]))
        elif "reasoning" in event and self.reasoning:
            self.reasoning(event["reasoning"])
        elif event.get("log") == "warning":
            message = reword(event["message"], self.given)
            warnings.warn(message, _errors.LongreachWarning, stacklevel=depth_in_package())
        elif "log" in event:
            logger.log(getattr(logging, event["log"].upper()), "%s", reword(event["message"], self.given))


def events_of(call: _core.Call) -> Iterator[dict[str, Any]]:
    while True:
        if (event := call.next()) is not None:
            yield json.loads(event)
        elif call.outcome() is not None:
            return
        else:
            os.read(call.fileno(), 8)


def depth_in_package() -> int:
    """The `stacklevel` at which a warning of the calling function names the user's line."""
    frame: FrameType | None = sys._getframe(1)
    depth = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, depth = frame.f_back, depth + 1
    return depth
