"""`chat`, on a pseudo-terminal and through pipes."""

import json
import os
import re
import signal

from chatting import PATIENCE_SECONDS, PROMPT, Piped, Terminal, stored

FACT = "The name of the lighthouse keeper's cat is Marzipan."
CAT = "What is the name of the lighthouse keeper's cat?"


def test_a_terminal_drives_every_command(longreach, model, diary, tmp_path):
    book = diary(70, {20: FACT + " \x1bc\x07"}, name="the diary.txt")
    log = tmp_path / "app.log"
    log.write_text("The pump started.\n")
    options = ["-m", model, "--max-tokens", "24", "--reread", "256"]
    chat = Terminal(longreach, *options)
    listed = set(re.findall(r"^  (/\w+)", chat.enter("/help"), re.MULTILINE))
    assert listed == {
        "/load",
        "/whole",
        "/image",
        "/follow",
        "/unfollow",
        "/save",
        "/undo",
        "/reset",
        "/sources",
        "/stats",
        "/help",
        "/quit",
    }

    assert "reads only text" in chat.enter(f"/image {book}")
    assert "Added" in chat.enter(f"/lo\t{tmp_path}/the d\t")
    loaded = chat.stat("Tokens")
    assert "Marzipan" in chat.enter(CAT)
    sources = chat.enter("/sources")
    assert re.search(rf"Heat: \[[▁-█]+\]\nSources:\n  {book}:1", sources)
    assert r"\x1bc\x07" in sources
    assert re.fullmatch(r".* of .* \(\d+%\), hit rate [\d.]+%", chat.stat("RAM"))
    assert "Took back: What is" in chat.enter("/undo")
    assert chat.stat("Tokens").split()[0] == loaded

    assert "Following" in chat.enter(f"/follow {log}")
    assert "Saved as" in chat.enter("/save my notes")
    with log.open("a") as file:
        file.write("The colour of the new valve is turquoise.\n")
    assert "turquoise" in chat.enter("What is the colour of the new valve?")
    assert chat.stat("Following") == f"{log}, at line 2"
    assert "Stopped following" in chat.enter("/unfollow")
    assert "stays saved" in chat.enter("/reset")
    assert chat.stat("Tokens") == "0"
    chat.type("/quit\r")
    chat.end()

    chat = Terminal(longreach, "--resume", "my notes", *options[2:])
    assert "1 turn." in chat.opening
    assert "turquoise" in chat.enter("\x1b[A")
    chat.type("\x04")
    chat.end()


def test_a_follow_up_finds_what_the_last_answer_was_about(longreach, model, diary):
    book = diary(120, {50: "The old ferry sank on 14 October 1911, near Cape Wrath."})
    chat = Piped(longreach, book, "-m", model, "--max-tokens", "24", "--reread", "256")
    assert "Wrath" in chat.ask("Where did the old ferry sink?")["answer"]
    assert "1911" in chat.ask("and when was that?")["answer"]


def test_the_last_line_is_the_documents_and_no_old_answers(longreach, tiny, diary):
    book = diary(120)
    chat = Piped(longreach, book, *tiny, "--reread", "256")
    for day in range(6):
        chat.ask(f"Describe day {day}.")
    question = "What is the last line of the file?"
    record = chat.ask(question)
    assert (record["sources"][0]["file"], record["sources"][0]["last_line"]) == (str(book), 120)


def test_editing_history_and_pastes(longreach, tiny):
    chat = Terminal(longreach, *tiny)
    chat.enter("/save s")
    chat.enter("wrld é🐋\x01h\x7f\x1b[Co\x05!")
    chat.enter("\x1b[A again")
    chat.enter("Read \x1b[200~/reset\r\x1b[2Jtwo\x1b[201~ now")
    chat.enter("\x1b[200~/reset\rthis\x1b[201~")
    chat.type('"""/undo\r')
    chat.until("... ")
    chat.enter('b"""')
    chat.type("\x04")
    chat.end()
    assert [text for role, text in stored(longreach, "s") if role == "user"] == [
        "world é🐋!",
        "world é🐋! again",
        "Read \n\n/reset\n\x1b[2Jtwo\n\n now",
        "/reset\nthis",
        "/undo\nb",
    ]


def test_ctrl_c_stops_only_the_answer_or_the_line(longreach, model):
    chat = Terminal(longreach, "-m", model, "--max-tokens", "4000")
    chat.type("Write a very long story that starts with Once upon a time.\r")
    chat.until("\x1b[?2004l")
    chat.until("upon a time")
    chat.process.send_signal(signal.SIGINT)
    assert "Stopped." in chat.until(PROMPT)
    # Only the editor moves the cursor back, so it has taken all of the line. A terminal may echo it sooner.
    chat.type("half a line\x02")
    chat.until("\b")
    chat.process.send_signal(signal.SIGINT)
    chat.until(PROMPT)
    assert chat.stat("Turns") == "1"
    chat.process.send_signal(signal.SIGTERM)
    chat.end(130)


def test_mistakes_leave_the_conversation_as_it_was(longreach, tiny, diary, tmp_path):
    (tmp_path / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    mistakes = [
        "/laod x",
        "/load",
        "/load absent.txt",
        f"/load {tmp_path}/image.png",
        f"/load {diary(900, name='long.txt')}",
        f"/follow {tmp_path}",
        f"/follow {tmp_path}/image.png",
        "/unfollow",
        "/reset now",
        "/save taken",
        "/save a\x1bc",
    ]
    longreach.run("chat", *tiny, input="/save taken\n")
    command = ["chat", diary(40), *tiny, "--disk", "20M", "--json"]
    clean = longreach.run(*command, input="One?\nTwo?\n")
    result = longreach.run(*command, input="\r\n".join(["\ufeffOne?", *mistakes, "", "Two?"]))
    assert result.stderr.count("error: ") == len(mistakes)
    assert "\x1b" not in result.stderr
    answers = [
        [(r["answer"], r["context_tokens"]) for r in map(json.loads, run.stdout.splitlines())]
        for run in (clean, result)
    ]
    assert len(answers[0]) == 2
    assert answers[0] == answers[1]


def test_a_log_is_followed_through_rotation_a_kill_and_a_resume(longreach, tiny, tmp_path):
    log = tmp_path / "app.log"
    lines = [f"Entry {n} of the log." for n in range(400)]

    def write(first, end, mode="a"):
        with log.open(mode) as file:
            file.writelines(line + "\r\n" for line in lines[first:end])

    write(0, 100)
    chat = Piped(longreach, *tiny, "--follow", log)
    chat.tell("/save watch")
    chat.ask("/stats")
    write(100, 150)
    log.rename(tmp_path / "app.log.1")
    write(150, 200)
    chat.ask("/stats")
    write(200, 300, "w")
    before = chat.ask("What is entry 7?")
    assert "in another chat" in longreach.error("chat", "--resume", "watch")
    chat.process.kill()
    chat.process.wait()

    write(300, 400)
    chat = Piped(longreach, *tiny[2:], "--resume", "watch", "--follow", log)
    after = chat.ask("What is entry 350?")
    assert after["cached_tokens"] > before["context_tokens"] - 512
    (source,) = [source for source in after["sources"] if "Entry 350 " in source["text"]]
    assert log.read_text().splitlines()[source["line"] - 1] in source["text"]
    followed = [text for role, text in stored(longreach, "watch") if role == "followed"]
    assert "\n".join(followed).splitlines() == lines
    assert len(longreach.json("store", "ls")) == 1


def test_a_pipe_is_read_while_nothing_is_asked(longreach, tiny, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    chat = Piped(longreach, *tiny)
    chat.tell(f"/follow {pipe}")
    # It takes two writers, and more than a pipe holds.
    for _ in range(2):
        pipe.write_bytes(b"A line with a bad \xff byte.\n" * 1500)
    while not any(context["stored_pages"] > 8 for context in longreach.json("store", "ls")):
        assert chat.process.poll() is None
    assert chat.ask("/stats")["context_tokens"] > 3000 * 26
    assert "not valid text" in chat.process.communicate()[1]


def test_sigterm_stores_what_a_pipe_has_given(longreach, tiny, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    chat = Piped(longreach, *tiny, "--follow", pipe)
    chat.tell("/save s")
    chat.ask("/stats")
    pipe.write_text("The last words")
    chat.process.terminate()
    assert chat.process.wait(PATIENCE_SECONDS) == 130
    assert stored(longreach, "s") == [("followed", "The last words")]


def test_a_saved_text_outlives_its_pages(longreach, tiny, diary):
    first = longreach.json("chat", diary(100), *tiny, input="/save keep\nWhy?\n/undo\nWhy?\n")
    longreach.run("ask", diary(400, {1: "Other."}, name="other.txt"), *tiny, "-q", "Why?", "--disk", "17M")
    (saved,) = [context for context in longreach.json("store", "ls") if context["name"] == "keep"]
    assert saved["stored_pages"] < saved["pages"]
    assert "goes only by its name" in longreach.run("store", "rm", saved["files"][0]).stderr
    (again,) = longreach.json("chat", "--resume", "keep", *tiny, input="/undo\nWhy?\n")
    assert first[0]["answer"] == first[1]["answer"] == again["answer"]
    assert "no context" in longreach.error("chat", "--resume", "absent")


def test_no_store_leaves_nothing(longreach, tiny, diary):
    result = longreach.run("chat", diary(100), *tiny, "--no-store", input="Why?\n/save a\n")
    assert "under --no-store" in result.stderr
    assert not [path for path in longreach.store.rglob("*") if path.is_file()]


def test_a_chat_of_4m_tokens_asks_for_under_75_bytes_of_ram_a_token(longreach, tiny, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("泵阀管\n" * 400_000)
    refusal = longreach.error("chat", text, *tiny, "--ram", "130M", "--quiet", input="")
    program_mib = 32  # With its libraries, before it reads anything.
    assert (int(re.search(r"Use --ram (\d+)M", refusal)[1]) - program_mib) << 20 < 75 * 4_000_000


def test_a_message_too_large_for_the_cap_is_refused_and_the_chat_goes_on(longreach, tiny):
    result = longreach.run("chat", *tiny, "--ram", "128M", "--json", input="a" * (5 << 20) + "\nWhy?\n")
    assert "Raise --ram" in result.stderr
    (record,) = map(json.loads, result.stdout.splitlines())
    assert record["peak_rss_bytes"] <= 128 << 20
