"""What a Conversation and ask_all() read and say. The command is the oracle."""

import dataclasses
import gc
import io
import logging
import pickle
import warnings
import zipfile

import pytest
from pdf import write_pdf

pytestmark = pytest.mark.filterwarnings("ignore:this answer may be wrong")

CAT = "Who is the keeper's cat?"
SAID = "The mill 水 turns."


def assert_same(answer, record):
    fields = dataclasses.asdict(answer)
    fields["answer"] = fields.pop("text")
    del fields["_schema"]
    of_the_run = {name for name in record if name.endswith(("_seconds", "_bytes"))}
    assert fields == {
        name: record[name] for name in record.keys() - of_the_run - {"encoded_tiles", "backend", "kv"}
    }


@pytest.mark.parametrize("mode", ["full", "retrieve"])
def test_turns_are_those_of_chat(lr, longreach, babbler, book, mode):
    flags = [
        "--max-tokens",
        12,
        "--mode",
        mode,
        "--temperature",
        0.9,
        "--seed",
        7,
        "--no-store",
        "--threads",
        1,
    ]
    records = longreach.json("chat", book, "-m", babbler, *flags, input=f"{CAT}\nWhy?\n")
    with lr.Conversation(
        babbler, max_tokens=12, mode=mode, temperature=0.9, seed=7, no_store=True, threads=1
    ) as conversation:
        conversation.load(book)
        first = conversation.ask(CAT)
        stream = conversation.stream("Why?")
        assert "".join(stream) == records[1]["answer"]
    assert_same(first, records[0])
    assert_same(stream.answer, records[1])
    assert any(
        "Marzipan" in source.text and source.line <= 41 <= source.last_line for source in first.sources
    )


def test_a_batch_is_that_of_ask(lr, longreach, babbler, book):
    questions = [CAT, "Why?", "What of day 9?"]
    flags = [word for question in questions for word in ("-q", question)]
    records = longreach.json(
        "ask", book, "-m", babbler, *flags, "--max-tokens", 9, "--reread", 128, "--no-store"
    )
    answers = lr.ask_all(iter(questions), book, model=babbler, max_tokens=9, reread=128, no_store=True)
    for answer, record in zip(answers, records, strict=True):
        assert_same(answer, record)
    assert len({answer.text for answer in answers}) == 3
    assert lr.ask_all([], book, model=babbler) == []
    with pytest.raises(TypeError, match="list of strings"):
        lr.ask_all("Why?", book, model=babbler)
    with pytest.raises(lr.UsageError, match="blank"):
        lr.ask_all(["Why?", " "], book, model=babbler)


def test_what_the_command_has_read_is_not_read_again(lr, longreach, speaker, book):
    longreach.run("ask", book, "-m", speaker, "-q", "Why?", "--threads", 1)
    with lr.Conversation(speaker, threads=1) as conversation:
        conversation.load(book)
        assert conversation.ask(CAT).cached_tokens > conversation.tokens - 512


def test_paths_folders_and_bytes_are_read_as_the_command_reads_them(lr, longreach, speaker, tmp_path):
    folder = tmp_path / "notes"
    folder.mkdir()
    for name in ["a.txt", "b.log", ".hidden"]:
        (folder / name).write_text(f"This is {name}.")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("inner.html", "<p>The <b>bridge</b> is low.</p>")
    contents = {
        "report.pdf": write_pdf(tmp_path / "report.pdf", [["Page one."], ["Page two."]]).read_bytes(),
        "pack.zip": archive.getvalue(),
        "old.txt": "磨坊在河边。".encode("gbk"),
        "rows.csv": "name,age\r\nZoë,3\r\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    flags = ["-m", speaker, "--exclude", "*.log", "--encoding", "GBK"]
    longreach.run("chat", folder, *contents, *flags, input="/save files\n", cwd=tmp_path)

    with lr.Conversation(speaker, exclude=["*.log", "*.tmp"], encoding="GBK") as conversation:
        conversation.load(folder, (lr.Document(name, content) for name, content in contents.items()))
        conversation.save("memory")
    text = longreach.run("store", "cat", "memory").stdout.replace(f"{tmp_path}/", "")
    assert text == longreach.run("store", "cat", "files").stdout.replace(f"{tmp_path}/", "")
    assert all(part in text for part in ["a.txt.", "Page two.", "bridge", "磨坊", "Zoë"])
    assert "b.log" not in text


def test_a_load_that_fails_adds_nothing(lr, talk, book, tmp_path, monkeypatch):
    empty = talk.tokens
    with pytest.raises(FileNotFoundError):
        talk.load(book, tmp_path / "missing.txt")
    with pytest.raises(lr.ReadError, match=r"bad\.pdf"):
        talk.load(book, lr.Document("bad.pdf", b"%PDF-1.4\n"))
    with pytest.raises(lr.ReadError, match="empty"):
        talk.load(lr.Document("none.txt", ""))
    with pytest.raises(lr.UsageError, match=r"Document\(name, text\)"):
        talk.load("Call me Ishmael.\nSome years ago")
    with pytest.raises(lr.UsageError, match="surrogate"):
        talk.load(lr.Document("a", "\ud800"))
    with pytest.raises(lr.UsageError, match="nothing"):
        talk.load([])
    with pytest.raises(TypeError, match="found bytes"):
        talk.load(b"%PDF-1.4")
    assert talk.tokens == empty
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-").write_text("No standard input.")
    talk.load("-")
    assert talk.undo() == "./-"


def test_text_in_memory_has_the_limit_of_a_file(lr, speaker):
    with pytest.raises(lr.ReadError, match='big does not fit: ram="32.0 MiB" .* Raise `ram`'):
        lr.Conversation(speaker, ram="32M").load(lr.Document("big", b"word " * 300_000))


def test_undo_reset_save_and_resume(lr, speaker, talk, book):
    assert talk.undo() is None
    talk.load(book)
    loaded = talk.tokens
    talk.ask("One?")
    assert talk.undo() == "One?"
    assert (talk.tokens, talk.questions, talk.name) == (loaded, [], None)
    talk.save("mill")
    talk.ask("Two?")
    saved = talk.tokens
    assert repr(talk) == f"<Conversation '{speaker}', 1 document, 1 turn, {saved:,} tokens, saved as 'mill'>"
    with pytest.raises(lr.Error, match="no_store=True"):
        lr.Conversation(resume="mill")
    talk.reset()
    assert (talk.questions, talk.name) == ([], None)

    lr.Conversation(resume="mill").ask("Three?")  # Dropping it lets go of the name.
    with lr.Conversation(resume="mill") as resumed:
        assert (resumed.model, resumed.name, resumed.questions) == (str(speaker), "mill", ["Two?", "Three?"])
    assert resumed.closed
    resumed.close()
    with pytest.raises(lr.StateError, match="closed"):
        resumed.ask("Four?")


def test_an_option_of_one_question_does_not_outlast_it(talk, caplog):
    with caplog.at_level(logging.INFO, "longreach"):
        cut = talk.ask("Why?", max_tokens=2)
    assert (cut.text, cut.complete, cut.finish_reason) == ("The mill", False, "length")
    assert "The answer was cut at 2 tokens. Raise `max_tokens` for more." in caplog.messages
    assert repr(cut) == "<Answer 'The mill', 0 sources, cut>"
    whole = talk.ask("Why?")
    assert (str(whole), whole.complete) == (SAID, True)
    assert pickle.loads(pickle.dumps(whole)) == whole


def test_reasoning_is_apart_from_the_text(lr, speaker):
    thoughts = []
    stream = lr.Conversation(speaker, think=True).stream("Why?", on_reasoning=thoughts.append)
    gc.collect()
    assert "".join(stream) == "Yes."
    assert "".join(thoughts) == stream.answer.reasoning == "Hm. So."


def test_whole_goes_through_every_section(lr, talk, book):
    with pytest.raises(lr.UsageError, match="whole=True needs a file"):
        talk.ask("Why?", whole=True)
    talk.load(book)
    assert talk.ask(CAT, whole=True).coverage.sections > 1


def test_progress_runs_to_the_end_of_each_stage(lr, speaker, book):
    reports = []
    conversation = lr.Conversation(speaker, progress=reports.append)
    conversation.load(book)
    assert {report.stage for report in reports} == {"load"}
    conversation.read()
    last = {report.stage: report for report in reports}
    assert last["load"].done == last["load"].total > 0
    assert last["ingest"].done == last["ingest"].total == conversation.tokens


def test_a_warning_names_the_line_of_the_call_and_may_be_an_error(lr, speaker, talk, capfd):
    with pytest.warns(
        lr.LongreachWarning, match="`top_k` has no effect unless `temperature` is above 0"
    ) as seen:
        lr.Conversation(speaker, top_k=5)
    assert seen[0].filename == __file__
    stray = lr.Document("a.txt", b"A line\0 of text that has one stray byte." + b" And more." * 99)
    talk.ask("Why?")
    before = talk.tokens
    with warnings.catch_warnings(action="error"), pytest.raises(lr.LongreachWarning, match="`encoding`"):
        talk.load(stray)
    assert talk.tokens == before
    assert capfd.readouterr() == ("", "")


def test_each_failure_has_its_type(lr, speaker, book, tmp_path):
    with pytest.raises(lr.ModelError):
        lr.Conversation(tmp_path)
    with pytest.raises(lr.DeviceError, match='use device="cpu"'):
        lr.Conversation(speaker, device="cuda").ask("Why?")
    with pytest.raises(lr.CapacityError, match=r'Use ram="[\d.]+[MG]"'):
        lr.Conversation(speaker, ram="1M").ask("Why?")
    with pytest.raises(lr.StoreError, match="`store`"):
        lr.Conversation(speaker, store=book / "below").save("a")
