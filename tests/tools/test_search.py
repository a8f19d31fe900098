"""Searches and routes with the real embedder and reranker. The readers' weights are synthetic."""

import itertools
import json

import openai
import pytest
from served import Served
from synthetic import write_scripted_checkpoint

FERRY = "The old ferry sank on 14 October 1911, near Cape Wrath."
WHEN = "Tell me the date of the shipwreck."
TEMPLATE = """\
{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}{{ m.content }}<|end|>{% endfor %}1"""


@pytest.fixture
def reading(longreach, tmp_path):
    longreach.use_encoders()
    (folder := tmp_path / "scripted").mkdir()
    write_scripted_checkpoint(folder, {"1": [b"So."]}, TEMPLATE)
    return ["-m", folder, "--max-tokens", "4", "--trained-length", "4K"]


def texts(record):
    return " ".join(source["text"] for source in record["sources"])


def test_other_words_other_languages_and_the_ends_are_found(longreach, reading, diary):
    book = diary(300, {99: FERRY, 200: "厨房里的蓝色茶壶是祖母留下的。"})
    questions = [
        WHEN,
        "渡船是什么时候沉没的？",
        "Who left us the teapot?",
        "最后发生了什么？",
        "How does it begin?",
    ]
    options = [word for question in questions for word in ("-q", question)]
    records = longreach.json("ask", book, *reading, "--mode", "retrieve", *options)
    for record, wanted in zip(records, ["1911", "1911", "祖母", "day 300 ", "day 1 "], strict=True):
        assert wanted in texts(record), record["question"]
        assert record["mode"] == "retrieve"
        assert all(0 <= source["score"] <= 1 for source in record["sources"])
    assert not list(longreach.store.rglob("*.kv"))


def test_a_file_is_embedded_once_in_any_company(longreach, reading, diary):
    def rows():
        return {file: file.stat().st_mtime_ns for file in longreach.store.rglob("*.rows")}

    first, second = diary(100, {9: FERRY}, "a.txt"), diary(90, name="b.txt")
    command = [*reading, "--mode", "retrieve", "-q", WHEN]
    (alone,) = longreach.json("ask", first, *command)
    stored = rows()
    longreach.json("ask", second, first, *command)
    assert stored.items() < rows().items()

    (file,) = stored
    file.write_bytes(bytes(byte ^ 1 for byte in file.read_bytes()))
    assert longreach.json("ask", first, *command)[0]["sources"] == alone["sources"]


def test_the_classifier_is_fitted_once_and_again_if_its_file_is_damaged(longreach, reading, diary, tmp_path):
    def routes(assets):
        command = ["ask", diary(50), *reading, "--mode", "retrieve", "--no-whole", "-q", WHEN, "-q", "Sum up"]
        return [record["spread_thin"] for record in longreach.json(*command, env={"HF_ASSETS_CACHE": assets})]

    assert routes(tmp_path) == [False, True]
    (file,) = (tmp_path / "longreach" / "intents").iterdir()
    fit, inode = file.read_bytes(), file.stat().st_ino
    assert routes(tmp_path) == [False, True]
    assert file.stat().st_ino == inode

    file.write_bytes(bytes(1000) + fit[1000:])
    assert routes(tmp_path) == [False, True]
    assert file.read_bytes() == fit
    assert routes(file) == [False, True]  # No folder can be made there.


def test_without_the_encoders_one_line_says_so(longreach, reading, diary, tmp_path):
    offline = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    command = ["ask", diary(99, {9: FERRY}), *reading, "--mode", "retrieve", "-q", "When did the ferry sink?"]
    result = longreach.run(*command, "--json", env=offline)
    assert result.stderr.count("It still has BM25") == 1
    assert FERRY in json.loads(result.stdout)["sources"][0]["text"]
    longreach.run(*command, "--embedder", "someone/else", env=offline, status=1)


def test_ask_and_chat_go_through_the_whole_text_when_a_request_needs_it(longreach, reading, diary):
    command = [diary(50, {9: FERRY}), *reading, "--mode", "retrieve"]
    questions = ["用几句话概述这本日记。", WHEN, "Translate the diary into Italian."]
    options = [word for question in questions for word in ("-q", question)]
    assert [bool(record["coverage"]) for record in longreach.json("ask", *command, *options)] == [1, 0, 1]
    (record,) = longreach.json("ask", *command, "--no-whole", "-q", questions[0])
    assert (record["coverage"], record["spread_thin"]) == (None, True)

    messages = [questions[0], WHEN, "Thanks a lot!", "Put it in a table, please.", f"/whole {WHEN}"]
    records = longreach.json("chat", *command, input="\n".join(messages))
    routes = [(bool(record["coverage"]), bool(record["sources"])) for record in records]
    assert routes == [(1, 0), (0, 1), (0, 0), (0, 0), (1, 0)]


def test_how_many_times_is_counted_in_a_log_and_looked_up_in_prose(longreach, reading, tmp_path):
    log = tmp_path / "pump.log"
    log.write_text("".join(f"10:{n:03} pump {n % 7} {'stalled' if n % 3 else 'ok'}\n" for n in range(99)))
    prose = tmp_path / "pump.txt"
    words = itertools.product(
        ["Ann", "Bo", "Cy", "Di"], ["oiled", "sold", "hid", "saw"], ["pump", "cart", "gate"]
    )
    prose.write_text("".join(f"{who} {did} the {what} in 1911.\n" for who, did, what in words))
    command = [*reading, "--mode", "retrieve", "--no-whole", "-q", "How many times did the pump stall?"]
    command += ["-q", "What is the error code?", "-q", "有没有超时？", "-q", "节点还剩多少内存？"]
    command += ["-q", "水泵停转的次数是多少？"]
    for file, counted in ((log, [1, 0, 0, 0, 1]), (prose, [0, 0, 0, 0, 0])):
        assert [record["spread_thin"] for record in longreach.json("ask", file, *command)] == counted


def test_a_request_with_its_own_text_or_for_tools_is_not_on_the_documents(longreach, reading, diary):
    book = diary(120)
    pasted = " ".join(book.read_text().splitlines()[:60])
    messages = ["Translate this into French: the bridge is closed.", f"{pasted} Summarize this."]
    short, long = longreach.json("chat", book, *reading, "--mode", "retrieve", input="\n".join(messages))
    assert short["coverage"] is None
    assert len(pasted) <= long["coverage"]["tokens"] < len(pasted) + 150

    messages = [
        {"role": "user", "content": "Read the diary."},
        {"role": "tool", "tool_call_id": "1", "content": book.read_text()},
        {"role": "user", "content": "List all of the files."},
    ]
    server = Served(longreach, *reading)
    assert server.chat(messages).coverage
    tools = [{"type": "function", "function": {"name": "ls"}}]
    assert server.chat(messages, tools=tools).coverage is None


def test_the_server_finds_the_question_and_never_summarises_a_few_passages(longreach, reading, diary):
    text = diary(120, {60: FERRY}).read_text()
    server = Served(longreach, *reading)
    rules = "\n".join(
        f"- Rule {n}: reply politely, and never use more words than you need." for n in range(16)
    )
    for prompt in (
        f"{text}\n{WHEN}\n\nThanks!",
        f"{text}\n{WHEN}\n\nKeep it short.\n\nHelpful answer:",
        f"Question: When did the ferry sink?\nContext:\n{text}Answer:",
        f"{text}\n{WHEN}\n\n{rules}",
    ):
        for reply in (server.chat(prompt), server.complete(prompt)):
            assert FERRY in reply.sources[0]["text"], prompt[-40:]
            assert reply.coverage is None

    request = f"{text}\nPlease sum this up for me."
    reply = server.chat(request)
    assert reply.coverage["tokens"] == reply.usage.prompt_tokens > 4096
    assert reply.coverage["sections"] == 3
    pieces = [chunk.choices[0].delta.content or "" for chunk in server.chat(request, stream=True)]
    assert "".join(pieces) == reply.choices[0].message.content
    assert server.chat(request, extra_body={"whole": False}).coverage is None
    with pytest.raises(openai.BadRequestError, match="section by section"):
        server.chat(request, n=2)


def test_eval_reads_a_set_and_ordinary_retrieval_finds_what_bm25_cannot(longreach, reading, diary):
    text = diary(200, {1: "日记", 150: FERRY}, "set.txt")
    start = text.read_text().index("14 October")
    rows = [
        {"question": "渡船是什么时候沉没的？", "answers": ["1911", "So"], "evidence": [[start, start + 15]]},
        {"question": "When did the ferry sink?", "answers": ["1911"], "evidence": [[start, start + 15]]},
    ]
    (data := text.with_suffix(".jsonl")).write_text("\r\n\r\n".join(map(json.dumps, rows)))
    command = ["eval", "--task", "questions", "--data", data, *reading, "--mode", "retrieve"]
    (row,) = longreach.json(*command)
    assert (row["score"], row["found"], row["bm25_found"], row["retrieval_found"]) == (50, 100, 50, 100)
    data.write_text(json.dumps(rows[0] | {"evidence": [[5, 10**9]]}))
    assert "set.jsonl:1: its evidence is not within the text" in longreach.error(*command)
