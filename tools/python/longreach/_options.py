"""Keywords, which are the options of `longreach chat` and `longreach ask`, and which their parser checks."""

import difflib
import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from . import _core
from ._errors import UsageError


class PydanticModel(Protocol):
    @classmethod
    def model_json_schema(cls) -> dict[str, Any]: ...

    @classmethod
    def model_validate_json(cls, json_data: str, /) -> Any: ...


Schema: TypeAlias = Mapping[str, Any] | type[PydanticModel]
Path: TypeAlias = str | os.PathLike[str]
Amount: TypeAlias = int | str | None  # Bytes or tokens, as 4096 or "4K".
Switch: TypeAlias = bool | Literal["on", "off"] | None


# These four are for type checkers and editors. A test holds them to the commands' options.
class AnswerOptions(TypedDict, total=False):
    """The options that one question may have for itself."""

    max_tokens: Amount
    temperature: float | None
    top_p: float | None
    top_k: int | None
    min_p: float | None
    repetition_penalty: float | None
    seed: int | None
    json_schema: Schema | None


class ReadingOptions(AnswerOptions, total=False):
    encoding: str | None
    ocr_language: str | None
    include: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    no_ignore: bool
    max_tiles: int | None
    max_dynamic_patch: int | None
    max_slice_nums: int | None

    system: str | None
    reread: Amount
    focus: Switch
    think: Switch
    allow_loops: bool
    mode: Literal["auto", "full", "retrieve"] | None
    no_whole: bool
    embedder: Path | None
    reranker: Path | None

    revision: str | None
    device: str | None
    tp: int | None
    tensor_parallel_size: int | None
    tensor_split: str | Sequence[int] | None
    threads: int | None
    isa: str | None
    weights: Literal["auto", "original", "f16", "int8", "int4"] | None
    kv: Literal["auto", "f16", "int8", "int4"] | None
    speculate: Switch
    draft_model: Path | None
    model_draft: Path | None
    speculative_model: Path | None
    rope_base: float | None
    rope_scale: float | None

    gpu_memory: Amount
    ram: Amount
    disk: Amount
    store: Path | None
    no_store: bool
    state_interval: Amount

    attention: Literal["sparse", "dense"] | None
    sinks: Amount
    window: Amount
    budget: Amount
    dense_until: Amount
    trained_length: Amount
    selection: Literal["sketch", "exact"] | None
    selection_life: Amount

    config: Path | None
    cache_max_entry_count: float | None
    gpu_memory_utilization: float | None
    session_len: Amount
    max_model_len: Amount
    dtype: str | None
    quant_policy: int | None
    trust_remote_code: bool


class ConversationOptions(ReadingOptions, total=False):
    """The options of `longreach chat`."""

    resume: str | None


class BatchOptions(ReadingOptions, total=False):
    """The options of `longreach ask`."""

    whole: bool
    max_batch_size: int | None


@dataclass(frozen=True)
class Option:
    flag: str
    kind: str
    """Of its value, such as "SIZE" or "on|off". Empty if it takes none."""
    repeats: bool


Command: TypeAlias = Literal["ask", "chat"]


@cache
def options_of(command: Command) -> dict[str, Option]:
    """By keyword."""
    return {
        name[2:].replace("-", "_"): Option(name, option["kind"], option["repeats"])
        for option in json.loads(_core.describe_options())[command]
        for name in option["names"]
        if name.startswith("--") and name not in {"--help", "--follow", "--question", "--questions"}
    }


@cache
def all_options() -> dict[str, Option]:
    return options_of("ask") | options_of("chat")


def require_known(keywords: Iterable[str], known: Iterable[str], function: str) -> None:
    for keyword in keywords:
        if keyword not in known:
            close = difflib.get_close_matches(keyword, known, 1)
            hint = f". Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{function}() got an unexpected keyword argument {keyword!r}{hint}")


def to_arguments(command: Command, options: Mapping[str, Any]) -> list[bytes]:
    """The command line that says the same. None is a default."""
    arguments: list[bytes] = []
    for keyword, value in options.items():
        if value is None:
            continue
        option = options_of(command)[keyword]
        if not option.kind:
            if not isinstance(value, bool):
                raise TypeError(f"{keyword} must be True or False, not {type(value).__name__}.")
            arguments += [option.flag.encode()] * value
            continue
        if isinstance(value, list | tuple) and (option.repeats or option.kind == "SHARES"):
            texts = [to_text(keyword, option, item) for item in value]
        else:
            texts = [to_text(keyword, option, value)]
        for text in texts if option.repeats else [b",".join(texts)]:
            arguments += [option.flag.encode(), text]
    return arguments


def values_in(arguments: list[bytes]) -> list[bytes]:
    flags = {option.flag.encode() for option in all_options().values()}
    return [argument for argument in arguments if argument not in flags]


def to_text(keyword: str, option: Option, value: object) -> bytes:
    if keyword == "json_schema":
        return schema_text(value)
    if isinstance(value, bool) and option.kind == "on|off":
        return b"on" if value else b"off"
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value).encode()
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{keyword} takes {option.kind}, not {type(value).__name__}.")
    if option.kind == "TEXT":
        return utf8(value, keyword)
    text = os.fsencode(value)
    if b"\0" in text:
        raise UsageError(f"`{keyword}` has a null character. Take it out.")
    # The store must stay where it is if the process changes its folder.
    return os.path.join(os.getcwdb(), text) if keyword == "store" and text else text


def schema_text(schema: object) -> bytes:
    if isinstance(schema, type) and hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if not isinstance(schema, Mapping):
        raise TypeError(f"json_schema takes a dict or a Pydantic class, not {type(schema).__name__}.")
    return utf8(json.dumps(dict(schema), ensure_ascii=False, allow_nan=False), "json_schema")


def utf8(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a string, not {type(text).__name__}.")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"{what} has a lone surrogate at index {error.start}. Decode it properly.") from None
