"""Answers that repeat themselves, from a model that can say nothing else."""

import json

import pytest
from served import Served
from synthetic import VOCABULARY, write_config, write_tokenizer, write_weights

LINE = "The pump has stalled.\n"


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """Of a model whose every token is LINE."""
    folder = tmp_path_factory.mktemp("looping")

    def values_of(name, rows, cols):
        if name == "lm_head.weight":
            return [float(row == VOCABULARY) for row in range(rows) for _ in range(cols)]
        return [float(name == "model.embed_tokens.weight")] * (rows * cols)

    write_config(folder, VOCABULARY + 1)
    write_tokenizer(folder, [LINE.encode()])
    write_weights(folder, values_of, VOCABULARY + 1)
    return ["-m", folder, "--threads", "1"]


@pytest.mark.parametrize("command", ["ask", "whole", "chat"])
def test_a_loop_is_ended_and_named(longreach, options, tmp_path, command):
    text = tmp_path / "text.txt"
    text.write_text(LINE)
    arguments = {
        "ask": ["ask", "-q", "Why?"],
        "whole": ["ask", text, "--whole", "-q", "Summarise it."],
        "chat": ["chat"],
    }[command]
    result = longreach.run(*arguments, *options, "--json", input="Why?\nAnd why?\nWhy else?\n")
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(records) == (3 if command == "chat" else 1)
    for record in records:
        assert record["answer"] == LINE * 20
        assert (record["complete"], record["finish_reason"]) == (False, "repetition")
    assert result.stderr.count("It was repeating itself") == len(records)
    assert "--max-tokens" not in result.stderr


def test_a_limit_that_ends_a_loop_is_not_to_be_raised(longreach, options):
    ask = ["ask", *options, "-q", "Why?", "--json", "--max-tokens"]
    looped, short = longreach.run(*ask, 10), longreach.run(*ask, 2)
    assert json.loads(looped.stdout)["finish_reason"] == "repetition"
    assert "--max-tokens" not in looped.stderr
    assert json.loads(short.stdout)["finish_reason"] == "length"
    assert "Raise --max-tokens" in short.stderr


@pytest.mark.parametrize("reread", [0, 900])
def test_repetition_that_the_text_has_is_no_loop(longreach, options, tmp_path, reread):
    log = tmp_path / "pump.log"
    log.write_text(LINE * 30)
    (record,) = longreach.json("ask", log, *options, "-q", "Quote it.", "--reread", reread)
    assert record["answer"] == LINE * (30 + 19)


def test_loops_go_on_where_they_are_allowed(longreach, options, tmp_path):
    (record,) = longreach.json("ask", *options, "-q", "Why?", "--max-tokens", 40, "--allow-loops")
    assert (record["answer"], record["finish_reason"]) == (LINE * 40, "length")
    assert Served(longreach, *options[1:]).complete("Why?", max_tokens=40).choices[0].text == LINE * 40

    output = tmp_path / "answers.jsonl"
    task = [
        "--task",
        "single",
        "--length",
        600,
        "--per-text",
        1,
        "--limit",
        1,
        "--max-tokens",
        40,
        "--output",
        output,
    ]
    longreach.run("eval", *options, *task, "--no-baselines")
    assert json.dumps(LINE * 40) in output.read_text()


def test_a_server_ends_a_loop_if_it_is_asked_to(longreach, options):
    reply = Served(longreach, *options).complete("Why?", max_tokens=40, extra_body={"end_loops": True})
    assert reply.choices[0].finish_reason == "repetition"
    assert reply.usage.completion_tokens < 40
