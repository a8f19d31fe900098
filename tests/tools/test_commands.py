"""Help, `tokenize`, `bench` and `selftest`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = [
    "ask",
    "chat",
    "serve",
    "plan",
    "store",
    "extract",
    "tokenize",
    "bench",
    "eval",
    "stress",
    "selftest",
]


def test_version_help_and_the_manual(longreach):
    assert re.fullmatch(r"longreach \d+\.\d+\.\d+\n", longreach.run("--version").stdout)
    overview = longreach.run("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    assert re.findall(r"^  (\w+)", overview, re.MULTILINE) == COMMANDS
    manual = longreach.run("--man-page").stdout.replace("\\-", "-")
    for command in COMMANDS:
        usage = longreach.run(command, "--help").stdout
        assert re.search(f"Example:\n  (longreach {command}.*)", usage)[1] in manual
        assert [name for name in re.findall(r"--[\w-]+", usage) if name not in manual] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("st", "store stress"),
        ("--ver", "--version"),
        ("store ", "ls rm verify cat"),
        ("ask book.txt --weights int", "int8 int4"),
        ("serve --tensor-", "--tensor-parallel-size --tensor-split"),
        ("ask --questions ", ""),
    ],
)
def test_bash_completes(longreach, typed, offered):
    words = ["longreach", *typed.split(" ")]
    script = longreach.run("--completion", "bash").stdout + (
        'COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); '
        '_longreach longreach "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    )
    assert subprocess.check_output(["bash", "-c", script, "bash", *words], text=True).strip() == offered


def test_an_unknown_shell_is_refused(longreach):
    assert "bash or fish or zsh" in longreach.error("--completion", "csh", status=2)


def test_tokenize(longreach, model):
    tokenize = ["tokenize", "-", "-m", model]
    assert longreach.run(*tokenize, input="Hello world").stdout == "2\n"
    assert json.loads(longreach.run(*tokenize, "--ids", input="Hello world").stdout) == [19556, 905]
    assert longreach.json(*tokenize, input="Hello world") == [{"file": "stdin", "tokens": 2}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_how_a_file_was_saved_changes_no_token(longreach, model, tmp_path, encoding):
    text = "The café’s “special” costs €5.\n\nIt is the same each day.\n"
    saved = tmp_path / "saved.txt"
    saved.write_text(text, encoding=encoding, newline="\r\n")
    tokenize = ["tokenize", "-m", model, "--ids"]
    assert longreach.run(*tokenize, saved).stdout == longreach.run(*tokenize, "-", input=text).stdout


def test_a_named_pipe_is_a_file(longreach, model, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    process = longreach.start("tokenize", "-m", model, pipe)
    pipe.write_text("Hello world")
    assert process.communicate(timeout=60)[0] == "2\n"


def test_bench_prints_a_table(longreach, model, diary):
    result = longreach.run(
        "bench", "-m", model, "-p", "8", "-n", "2", "-d", "0,40", "-r", "2", "--text", diary(1)
    )
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in result.stdout.splitlines()
    )
    assert header[-2:] == ["test", "t/s"]
    assert [row[-2] for row in rows] == ["pp8", "tg2", "pp8 @ d40", "tg2 @ d40"]
    assert all(re.fullmatch(r"\d+\.\d\d ± \d+\.\d\d", row[-1]) for row in rows)
    assert "repeated" in result.stderr


def test_bench_prints_json(longreach, model):
    records = longreach.json("bench", "-m", model, "-p", "0", "-n", "2", "-d", "0.25K,0", "-r", "1")
    assert [(r["test"], r["depth"], r["spread"]) for r in records] == [("tg2", 0, 0), ("tg2", 256, 0)]
    assert all(record["tokens_per_second"] > 0 for record in records)


def test_bench_gives_its_share_of_the_machines_peaks(longreach, synthetic_model):
    bench = ["bench", "-m", synthetic_model, "-p", "8", "-n", "2", "-r", "1"]
    prefill, decode = longreach.json(*bench)
    if "reference" in prefill["backend"]:
        pytest.skip("only the vector kernels measure their peaks")
    # Three whole layers, in which a token sees 4.5 keys on average, and the last one's projection.
    products = 3 * (64 * (256 + 128 + 3 * 96) + 2 * 128 * 4.5) + 64 * 256
    assert prefill["share_of_peak"] * prefill["peak_products_per_second"] == pytest.approx(
        products * prefill["tokens_per_second"]
    )
    assert decode["share_of_peak"] * decode["peak_bytes_per_second"] > 64 * 256 * decode["tokens_per_second"]
    assert "tg2 runs at" in longreach.run(*bench).stderr


def test_the_comparison_takes_the_peers_better_setting(build_dir, synthetic_model, tmp_path):
    lines = [{"n_prompt": 8, "n_gen": 0, "n_depth": 0, "avg_ts": speed} for speed in (4, 2)]
    peer = tmp_path / "llama-bench"
    peer.write_text("#!/bin/sh\n" + "".join(f"echo '{json.dumps(line)}'\n" for line in lines))
    peer.chmod(0o755)
    script = Path(__file__).resolve().parents[2] / "benchmarks/compare.py"
    options = ["--program", build_dir / "longreach", "-m", synthetic_model, "-p", "8", "-n", "0"]
    fork = tmp_path / "fork"  # Its speed is its first argument.
    fork.write_text("""#!/bin/sh\nprintf 'Hello\\n[\\n {\\n"n_prompt": 8, "avg_ts": %s\\n }\\n]\\n' "$1"\n""")
    fork.chmod(0o755)
    options += ["--peer", "fork", f"'{fork}' 5", "--rounds", "2"]
    table = subprocess.check_output([sys.executable, script, peer, "model.gguf", *options], encoding="utf-8")
    test, _, ours, *theirs, ratio = (cell.split()[0] for cell in table.splitlines()[2].split("|")[1:-1])
    assert (test, theirs) == ("pp8", ["4.0", "5.0"])
    assert float(ratio) == pytest.approx(float(ours) / 5, abs=0.02)


def test_selftest(longreach):
    checks = longreach.json("selftest")
    assert checks
    assert all(check["passed"] and 0 <= check["error"] <= 1 for check in checks)
    rows = longreach.run("selftest").stdout.splitlines()[1:]
    for check, row in zip(checks, rows, strict=True):
        assert row.startswith(check["device"])
        assert check["kernel"] in row
        assert row.endswith(" ok")
