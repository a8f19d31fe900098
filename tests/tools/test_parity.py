"""One question on one text gets the same passages, answer and verdict through every interface."""

import subprocess

from served import Served

FACT = "The name of the lighthouse keeper's cat is Marzipan."
# The text answers the first, and not the second.
QUESTIONS = ["What is the name of the lighthouse keeper's cat?", "Which bank lent the admiral his ransom?"]
TRAINED, LIMIT = "1024", "12"


def outcome(answer, record):
    return answer, record["doubtful"], [source["text"] for source in record["sources"]]


def test_ask_chat_serve_and_the_library_agree(longreach, model, diary, build_dir):
    longreach.use_encoders()
    file = diary(80, {33: FACT})
    options = ["-m", model, "--trained-length", TRAINED, "--max-tokens", LIMIT]
    records = longreach.json("ask", file, *options, "-q", QUESTIONS[0], "-q", QUESTIONS[1])
    assert "Marzipan" in records[0]["answer"]
    assert [record["doubtful"] for record in records] == [False, True]

    server = Served(longreach, *options, "--max-model-len", "16K")
    for question, record in zip(QUESTIONS, records, strict=True):
        expected = outcome(record["answer"], record)
        assert 0 < sum(map(len, expected[2])) < file.stat().st_size / 2

        (turn,) = longreach.json("chat", file, *options, input=question + "\n")
        assert outcome(turn["answer"], turn) == expected

        reply = server.chat(f"{file.read_text()}\n{question}")
        assert outcome(reply.choices[0].message.content, reply.model_extra) == expected
        assert reply.support == turn["support"] == record["support"]

    command = [build_dir / "tests/tools/ask_library", model, file, TRAINED, LIMIT, QUESTIONS[1]]
    printed = subprocess.check_output(command, env=longreach.env, encoding="utf-8", timeout=600)
    answers = [part.split("\0") for part in printed.removesuffix("\0\0").split("\0\0")]
    assert [(answer, doubtful == "1", sources) for answer, doubtful, *sources in answers] == [expected] * 3
