"""Independent questions on the same documents."""

from collections.abc import Callable, Iterable
from typing import Unpack

from . import _core
from ._answers import Answer, answer_from
from ._calls import Caller, Progress
from ._documents import Readables, to_files
from ._options import BatchOptions, Path, options_of, require_known, to_arguments, utf8, values_in


def ask_all(
    questions: Iterable[str],
    *documents: Readables,
    model: Path | None = None,
    progress: Callable[[Progress], object] | None = None,
    **options: Unpack[BatchOptions],
) -> list[Answer]:
    """Answers each question, as `longreach ask` does. They do not see each other, and they decode together.

    With no documents, each is a plain prompt. The model is loaded for this call alone.
    """
    require_known(options, options_of("ask"), "ask_all")
    if isinstance(questions, str):
        raise TypeError("questions must be a list of strings. Put a single one in [].")
    texts = [utf8(question, "a question") for question in questions]
    arguments = to_arguments("ask", {"model": model, **options})
    files = to_files(documents)
    if not texts:
        return []
    session = _core.Session(progress is not None)
    caller = Caller(session, [*values_in(arguments), *(name for name, _ in files)], progress)
    records = caller.run(session.ask_all, arguments, files, texts)
    return [answer_from(record, options.get("json_schema")) for record in records]
