"""Answers questions on texts far longer than a model's context or the RAM.

with longreach.Conversation(ram="8G") as conversation:
    conversation.load("book.txt")
    print(conversation.ask("Who is the captain?").text)
"""

from . import _core
from ._answers import Answer, Coverage, Source
from ._batch import ask_all
from ._calls import Progress
from ._conversation import Conversation, Stream
from ._documents import Document
from ._errors import (
    CapacityError,
    DeviceError,
    Error,
    LongreachWarning,
    ModelError,
    ReadError,
    StateError,
    StoreError,
    UsageError,
)
from ._options import AnswerOptions, BatchOptions, ConversationOptions

__version__: str = _core.version

__all__ = [
    "Answer",
    "AnswerOptions",
    "BatchOptions",
    "CapacityError",
    "Conversation",
    "ConversationOptions",
    "Coverage",
    "DeviceError",
    "Document",
    "Error",
    "LongreachWarning",
    "ModelError",
    "Progress",
    "ReadError",
    "Source",
    "StateError",
    "StoreError",
    "Stream",
    "UsageError",
    "ask_all",
]

# So that tracebacks and pickles name them as their users do.
for _name in __all__:
    globals()[_name].__module__ = __name__
