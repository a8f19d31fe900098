"""What `ask` reads and prints."""

import json
import re
import shutil

FRANCE = "What is the capital of France?"
FACT = "The name of the lighthouse keeper's cat is Marzipan."
CAT = "What is the name of the lighthouse keeper's cat?"


def test_a_plain_prompt_prints_only_the_answer(longreach, model):
    result = longreach.run("ask", "-m", model, "-q", FRANCE, "--max_tokens", "12", "--quiet")
    assert "Paris" in result.stdout
    assert FRANCE not in result.stdout
    assert result.stdout.endswith("\n")
    assert result.stderr == ""


def test_questions_get_headings_and_a_cut_answer_a_note(longreach, model, diary, tmp_path):
    questions = tmp_path / "questions.jsonl"
    questions.write_text("\r\n" + json.dumps({"question": "Why \x1b[2J?"}) + "\r\n", encoding="utf-16")
    result = longreach.run(
        "ask", "-m", model, "-q", "--top_k", diary(1), "--questions", questions, "--max-tokens", "1"
    )
    assert re.findall("^## (.*)", result.stdout, re.MULTILINE) == ["--top_k", r"Why \x1b[2J?"]
    assert result.stderr.count("Raise --max-tokens") == 2


def test_standard_input_is_a_document(longreach, model):
    (record,) = longreach.json("ask", "-", "-m", model, "-q", CAT, "--max-tokens", "20", input=FACT)
    assert "Marzipan" in record["answer"]
    assert record["finish_reason"] == ("stop" if record["complete"] else "length")


def test_what_has_no_effect_gets_a_warning(longreach, model):
    idle = ["--top-k", "5", "--min-p", "0.1"]
    result = longreach.run("ask", "-m", model, "-q", "Hi", "--max-tokens", "1", *idle, input=FACT)
    assert "warning: --min-p has no effect" in result.stderr
    assert "warning: --top-k has no effect" in result.stderr
    assert "warning: standard input is not read" in result.stderr


def test_each_option_of_selection_counts_and_a_focus_only_without_rereading(
    longreach, synthetic_model, diary, pruning
):
    ask = ["ask", diary(120), "-m", synthetic_model, "-q", "What of day 9?", "--max-tokens", "24", *pruning]
    changes = [[], ["--focus", "off"], ["--selection", "exact"], ["--selection-life", "1"]]
    results = [longreach.run(*ask, "--reread", "0", *change) for change in changes]
    assert len({result.stdout for result in results}) == len(changes)
    assert not any("no effect" in result.stderr for result in results)
    assert longreach.run(*ask, *changes[1], *changes[3]).stderr.count("no effect without --reread 0") == 1


def test_a_seed_repeats_its_answer(longreach, model):
    ask = ["ask", "-m", model, "-q", "Tell a story.", "--max-tokens", "10", "--temperature", "1.5", "--seed"]
    first, again, other = (longreach.run(*ask, seed).stdout for seed in (1, 1, 2))
    assert first == again != other


def test_sources_are_short_and_safe(longreach, model, diary, pruning):
    book = diary(70, {20: FACT + " \x1b[31m"}, name="a\x1b[2J.txt")
    result = longreach.run(
        "ask", book, "-m", model, "-q", CAT, "--max-tokens", "20", "--reread", "512", *pruning
    )
    sources = result.stdout.partition("\nSources:\n")[2]
    assert re.search(r"a\\x1b\[2J\.txt:\d+-\d+\n", sources)
    assert FACT in sources
    assert "\x1b" not in result.stdout + result.stderr


def test_a_fact_in_other_words_is_found_and_a_missing_one_warned_of(longreach, model, diary, pruning):
    longreach.use_encoders()
    fact = "The physician owns an automobile."
    questions = ["-q", "Which vehicle does the doctor have?", "-q", "Who won the tennis match?", "-q", CAT]
    options = ["-m", model, "--max-tokens", "16", "--reread", "256", "--json", *pruning]
    result = longreach.run("ask", diary(70, {12: fact, 40: FACT}), *questions, *options)
    reworded, missing, plain = map(json.loads, result.stdout.splitlines())
    assert any(fact in source["text"] for source in reworded["sources"])
    assert missing["doubtful"]
    assert missing["support"] < plain["support"]
    assert not plain["doubtful"]
    assert result.stderr.count("may be wrong") == 1 + reworded["doubtful"]


def test_json_on_a_text_that_overflows_the_ram_cap(longreach, model, diary, pruning):
    ask = ["ask", "-m", model, "-q", CAT, "--max-tokens", "20", "--weights", "int8", "--ram", "300M"]
    book = diary(300, {99: "", 100: FACT})
    result = longreach.run(*ask, book, *pruning, "--json", "--no-store")
    record = json.loads(result.stdout)

    assert re.search(
        rf"Reading [\d,]+ tokens, which need [\d.]+ MiB of disk in {longreach.store}\n", result.stderr
    )
    assert "\r" not in result.stderr
    assert record["question"] == CAT
    assert "Marzipan" in record["answer"]
    assert record["complete"] or record["generated_tokens"] == 20
    assert record["context_tokens"] > 4000
    assert record["cached_tokens"] == 0
    assert 0 < record["generated_tokens"] <= 20
    assert (
        min(record[key] for key in ("ingest_seconds", "answer_seconds", "disk_bytes", "disk_read_bytes")) > 0
    )
    assert 100 << 20 < record["peak_rss_bytes"] <= 300 << 20
    assert not [path for path in longreach.store.rglob("*") if path.is_file()]

    lines = book.read_text().splitlines()
    assert any(FACT in source["text"] for source in record["sources"])
    for source in record["sources"]:
        assert (source["file"], source["page"]) == (str(book), None)
        assert source["text"].strip() in "\n".join(lines[source["line"] - 1 : source["last_line"]])


def test_a_text_that_every_layer_slides_past_is_reread(longreach, synthetic_model, diary, tmp_path):
    folder = shutil.copytree(synthetic_model, tmp_path / "sliding")
    keys = {"architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 300}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | keys))
    command = ["ask", "-m", folder, "-q", "When?", "--max-tokens", "8"]
    for lines, rereads in ((12, True), (3, False)):
        usual, plain = (longreach.json(*command, diary(lines), *more)[0] for more in ([], ["--reread", "0"]))
        assert (usual["answer"] != plain["answer"]) == rereads
