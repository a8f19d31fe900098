"""`eval` and `stress`. The weights are synthetic, but for a few short runs on SmolLM2-135M."""

import json
from xml.etree import ElementTree

import pytest


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def evaluate(synthetic_model, diary, output):
    options = "--task single,tracking --length 1500 --per-text 2 --max-tokens 6 --reread 256 --threads 1"
    return ["eval", "-m", synthetic_model, "--data", diary(100), "--output", output, *options.split()]


def answers(path):
    records = [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines()[1:] if line]
    return sorted((r["task"], r["method"], r["index"], r["question"], r["prediction"]) for r in records)


def test_each_method_gets_each_question(longreach, evaluate, output, tmp_path):
    picture = tmp_path / "grid.svg"
    rows = longreach.json(*evaluate, "--limit", "3", "--svg", picture)
    assert [(row["task"], row["asked"]) for row in rows] == [("single", 3), ("tracking", 3)]
    settings, *records = map(json.loads, output.read_text().splitlines())
    assert settings["settings"].items() >= {"window": 256, "reread": 256, "weights": "int8"}.items()
    assert len(records) == 24
    assert len({record["question"] for record in records}) == 6
    for record in records:
        least, most = {"longreach": (1500, 1600), "dense": (896, 1100)}.get(record["method"], (300, 450))
        assert least <= record["context_tokens"] <= most
    labels = [text.text for text in ElementTree.parse(picture).iter("{http://www.w3.org/2000/svg}text")]
    assert "tracking at 1500" in labels
    assert not list(longreach.store.rglob("*.kv"))


def test_a_run_that_was_cut_off_goes_on_to_the_same_answers(longreach, evaluate, output):
    table = longreach.run(*evaluate, "--limit", "3").stdout
    expected = answers(output)
    lines = output.read_text().splitlines()
    output.write_bytes(("\ufeff" + "\r\n\r\n".join(lines[:5]) + "\r\n" + lines[5][:30]).encode())
    assert longreach.run(*evaluate, "--limit", "3").stdout == table
    assert answers(output) == expected
    assert "by longreach" not in longreach.run(*evaluate, "--limit", "2").stderr


def test_a_baseline_that_was_left_out_can_be_added_later(longreach, evaluate):
    first = longreach.json(*evaluate, "--limit", "1", "--no-bm25")[0]
    assert first["dense"] is not None
    assert first["bm25"] is None
    log = longreach.run(*evaluate, "--limit", "1").stderr
    assert "by bm25" in log
    assert "by dense" not in log


def test_another_runs_file_is_left_alone(longreach, evaluate, output):
    longreach.run(*evaluate, "--limit", "1", "--no-baselines")
    before = output.read_bytes()
    assert "its budget is 256, and this run's is 64" in longreach.error(*evaluate, "--budget", "64")
    assert output.read_bytes() == before
    output.write_text("My notes")
    assert "line 1 is not one that eval writes" in longreach.error(*evaluate)
    assert "--svg" in longreach.error(*evaluate, "--svg", output, status=2)
    assert output.read_text() == "My notes"


def test_a_short_text_without_room_is_refused_before_any_work(longreach, evaluate, output):
    assert "--short-length 100" in longreach.error(*evaluate, "--short-length", "100", "--quiet", status=2)
    assert not output.read_text()


def test_an_unanswerable_question_is_scored_by_the_warning(longreach, evaluate, output):
    command = ["unanswerable" if word == "single,tracking" else word for word in evaluate]
    (row,) = longreach.json(*command, "--limit", "2")
    assert (row["score"], row["found"], row["trusted"], row["dense"]) == (100, None, None, None)
    output.unlink()
    command[command.index("--reread") + 1] = "0"
    (row,) = longreach.json(*command, "--limit", "2")
    assert row["score"] == 0


def test_a_real_model_is_scored_by_its_answers(longreach, model, diary, output):
    options = ["--length", "300", "--limit", "3", "--per-text", "3", "--max-tokens", "24", "--no-baselines"]
    (row,) = longreach.json("eval", "-m", model, "--data", diary(30), "--output", output, *options)
    records = [json.loads(line) for line in output.read_text().splitlines()[1:]]
    right = sum(record["answers"][0] in record["prediction"] for record in records)
    assert right >= 2
    assert row["score"] == pytest.approx(100 * right / 3)


EXAMPLES = [
    {
        "context": "The pass key is 71432. Keep it {input} safe.",
        "input": "What is the pass key?",
        "answer": [71432],
    },
    {"context": "It rained all day.", "input": "What is the pass key?", "answers": ["90210"]},
]


def test_a_benchmarks_file_with_its_own_prompt(longreach, model, tmp_path, output):
    data, prompts = tmp_path / "Passkey.JSONL", tmp_path / "prompts.json"
    data.write_bytes(("\ufeff" + "\r\n\r\n".join(map(json.dumps, EXAMPLES))).encode())
    prompts.write_text(json.dumps({"passkey": "Read this.\n{context}\n\nNow: {input}"}), encoding="utf-16")
    command = [
        "eval",
        "-m",
        model,
        "--task",
        "passkey",
        "--data",
        data,
        "--output",
        output,
        "--max-tokens",
        "16",
    ]
    (row,) = longreach.json(*command, "--prompts", prompts)
    assert (row["asked"], row["score"], row["found"], row["dense"]) == (2, 50, 50, None)
    assert {question for _, _, _, question, _ in answers(output)} == {"Now: What is the pass key?"}
    assert "its prompt is" in longreach.error(*command, "--quiet")
    data.write_text(json.dumps(EXAMPLES[0]) + "\n" + json.dumps(EXAMPLES[1] | {"context": "It snowed."}))
    assert "question 2 of passkey is not this run's" in longreach.error(
        *command, "--prompts", prompts, "--quiet"
    )
    prompts.write_text(json.dumps({"passkey": "{input} {context} Answer:"}))
    assert "asks after its context" in longreach.error(*command, "--prompts", prompts)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"context": "cut', "data.jsonl:2: this is not a whole JSON object"),
        ('{"context": "x", "input": "y"}', 'no "answers"'),
        ('{"context": "x", "answer": ' + "[" * 100000 + "]" * 100000 + "}", 'no "answers"'),
        ('{"context": "x", "answer": "a", "options": ["a"]}', "nothing for the prompt's {OPTION_B}"),
        ('{"context": "x", "answer": "e", "options": ["a", "b", "c", "d"]}', "not among four options"),
    ],
    ids=range(5),
)
def test_every_example_is_checked_before_any_is_answered(
    longreach, synthetic_model, tmp_path, output, line, message
):
    data = tmp_path / "data.jsonl"
    data.write_text(json.dumps({"context": "x", "answer": "a", "options": list("abcd")}) + "\n" + line)
    command = ["eval", "-m", synthetic_model, "--task", "code_debug", "--data", data, "--output", output]
    assert message in longreach.error(*command, "--quiet")
    assert not output.exists()


def test_stress_counts_right_answers(longreach, model, diary):
    result = longreach.run("stress", "-m", model, "--text", diary(30), "--length", "300", "--facts", "3")
    right = result.stdout.count("%  right  ")
    assert right >= 2
    assert f"{right} of 3 right" in result.stdout


def test_stress_reports_its_peaks_and_leaves_nothing(longreach, synthetic_model):
    command = ["stress", "-m", synthetic_model, "--facts", "2", "--max-tokens", "2"]
    command += ["--kv", "f16", "--ram", "90M", "--length"]
    (short,), (long,) = (longreach.json(*command, length) for length in ("30K", "60K"))
    assert (long["asked"], long["correct"], len(long["ingest_rates"])) == (2, 0, 10)
    assert 60 << 10 <= long["context_tokens"] < 62 << 10
    assert long["ram_cache_bytes"] < long["peak_rss_bytes"] <= 90 << 20
    assert long["disk_bytes"] > long["context_tokens"] * 1024
    assert long["peak_mappings"] <= short["peak_mappings"] + 8
    assert not [path for path in longreach.store.rglob("*") if path.is_file()]


def test_a_question_finds_its_fact_past_the_trained_length_by_attention_alone(longreach, model):
    options = (
        "--length 4500 --trained-length 1024 --limit 10 --reread 0 --focus off --no-baselines --max-tokens 24"
    )
    (row,) = longreach.json("eval", "-m", model, *options.split())
    assert row["score"] >= 60
