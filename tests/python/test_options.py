"""Keywords, and messages that name them."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# The code whose messages can reach Python.
REACHED = "kernels storage memory models engine documents tools/documents tools/python"
REACHED_FILES = "tools/answers.cpp tools/commands/ask.cpp tools/progress.cpp tools/stored.cpp"
# Flags of other programs, and those in work that Python cannot ask for.
NO_KEYWORD = {
    "documents/pdf/ocr.cpp": "--list-langs --psm --dpi",
    "documents/pdf/recognition.cpp": "--psm --dpi",
    "documents/pdf/source.cpp": "--password --decrypt",
    "engine/api/service.cpp": "--max-queue",
    "engine/plan/device_choice.cpp": "--bind-to",
    "engine/plan/forecast.cpp": "--gpus --context",
    "kernels/cuda/nccl.cpp": "--shm-size",
    "tools/commands/ask.cpp": "--questions",
}


@pytest.fixture
def reword(lr):
    return importlib.import_module("longreach._wording").reword


@pytest.mark.parametrize(("command", "types"), [("chat", "ConversationOptions"), ("ask", "BatchOptions")])
def test_the_types_have_each_option_of_the_command(lr, longreach, command, types):
    lines = re.findall(r"^  (-\S+)", longreach.run(command, "--help").stdout, re.MULTILINE)
    keywords = {name.replace("-", "_") for name in re.findall(r"--([\w-]+)", " ".join(lines))}
    keywords -= {"help", "json", "quiet", "log_level", "follow", "model", "question", "questions"}
    assert set(getattr(lr, types).__annotations__) == keywords


def test_every_flag_in_a_message_becomes_a_keyword(reword):
    paths = [path for folder in REACHED.split() for path in (ROOT / folder).rglob("*")]
    left, mentions = {}, 0
    for path in [*paths, *map(ROOT.joinpath, REACHED_FILES.split())]:
        if path.suffix not in {".h", ".cpp", ".cu"}:
            continue
        code = re.sub(r"""'(?:\\.|[^'\\])'|^\s*//.*""", "", path.read_text(), flags=re.MULTILINE)
        for literal in re.findall(r'"((?:\\.|[^"\\\n])*)"', code):
            mentions += "--" in literal
            message = re.sub(r"\{[^}]*\}", "", literal.replace("\\n", "\n").replace("}-", "}x-"))
            if flags := re.findall(r"--[a-z][a-z-]+", reword(message)):
                left.setdefault(str(path.relative_to(ROOT)), set()).update(flags)
    assert mentions > 100
    assert left == {path: set(flags.split()) for path, flags in NO_KEYWORD.items()}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Raise --ram.", "Raise `ram`."),
        ("Use --ram 3.5G, or --ram 2G --weights int8.", 'Use ram="3.5G", or ram="2G", weights="int8".'),
        ("So --reread cannot be 0.\nUse --mode full.", 'So `reread` cannot be 0.\nUse mode="full".'),
        (
            "Try --repetition-penalty 1.1. Or add --no-store.",
            "Try repetition_penalty=1.1. Or add no_store=True.",
        ),
        (
            "It differs from rank 0's. Use --tp 2, or --think on.",
            "It differs from rank 0's. Use tp=2, or think=True.",
        ),
        ("--tp,--tensor-parallel-size: found '--ram 2'.", "`tp`, `tensor_parallel_size`: found '--ram 2'."),
        ("Skipped 1 by --include (a --ram b, c).", "Skipped 1 by `include` (a --ram b, c)."),
        ("a--ram and --ram.txt: run qpdf --decrypt", "a--ram and --ram.txt: run qpdf --decrypt"),
    ],
)
def test_wording(reword, message, expected):
    assert reword(message) == expected


def test_users_names_stay_as_they_are(lr, talk, tmp_path):
    stray = b"A line\0 of text that has one stray byte." + b" And more." * 99
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "on --kv int8 and more.txt").write_bytes(stray)
    with pytest.warns(lr.LongreachWarning) as seen:
        talk.load(lr.Document("try --ram 2G", stray), tmp_path / "notes")
    first, second = (str(warning.message) for warning in seen if "replaced" in str(warning.message))
    assert re.match(r"try --ram 2G has .* give `encoding`\.$", first)
    assert re.match(r".*/notes/on --kv int8 and more\.txt has .* give `encoding`\.$", second)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_token": 5}, TypeError, "unexpected keyword argument 'max_token'. Did you mean 'max_tokens'?"),
        ({"help": True}, TypeError, "unexpected keyword argument 'help'"),
        ({"no_store": "no"}, TypeError, "no_store must be True or False, not str."),
        ({"ram": ["8G"]}, TypeError, "ram takes SIZE, not list."),
        ({"threads": True}, TypeError, "threads takes N, not bool."),
        ({"ram": 8}, ValueError, "`ram`: '8' is 8 bytes. Add a unit, as in 8G or 512M."),
        ({"mode": "--ram"}, ValueError, "`mode`: expected auto or full or retrieve, found '--ram'."),
        ({"store": "a\0b"}, ValueError, "null character"),
        ({"reread": 5}, ValueError, "`reread` must be 0, to turn it off, or at least 64 tokens."),
    ],
)
def test_a_wrong_option_is_refused_at_once(lr, speaker, options, error, message):
    with pytest.raises(error, match=re.escape(message)) as raised:
        lr.Conversation(speaker, **options)
    assert "--help" not in str(raised.value)


def test_a_question_takes_only_the_options_of_an_answer(talk):
    with pytest.raises(TypeError, match="stream.. got an unexpected keyword argument 'ram'"):
        talk.stream("Why?", ram="8G")


@pytest.mark.parametrize("system", ["--help", "[a,b]", "", "++", "水\n"])
def test_a_value_is_never_taken_for_more(lr, speaker, system):
    def tokens(text):
        return lr.Conversation(speaker, system=text, top_p=None).ask("Why?").context_tokens

    assert tokens("x" * len(system.encode())) == tokens(system) > tokens(None)


def test_the_store_stays_where_it_was_named(lr, longreach, speaker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lr.Conversation(speaker, store="kept", tp=2, tensor_split=[1, 1], threads=2) as conversation:
        monkeypatch.chdir(speaker)
        conversation.ask("Why?")
        conversation.save("here")
    assert "Why?" in longreach.run("store", "cat", "here", "--store", tmp_path / "kept").stdout
