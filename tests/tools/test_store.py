"""The store, as `ask` fills it and `store` looks after it. All on synthetic weights."""

import datetime
import json
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

SECRET = "The combination is 4-8-15-16."


def files_in(store):
    return [path for path in store.rglob("*") if path.is_file()]


def disk_use(store):
    return sum(max(path.stat().st_size, path.stat().st_blocks * 512) for path in [store, *store.rglob("*")])


def flip_bit(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def test_a_second_ask_reuses_all_but_the_tail(longreach, ask, diary):
    book = diary(100)
    (first,) = longreach.json(*ask, book)
    again = longreach.run(*ask, book, "--log-level", "info")
    (second,) = longreach.json(*ask, "-", input=book.read_text())
    assert first["cached_tokens"] == 0
    assert second["cached_tokens"] == len(book.read_text().strip()) // 256 * 256
    assert first["answer"] == second["answer"]
    assert re.search(
        rf"Found {second['cached_tokens']:,} of [\d,]+ tokens in {longreach.store}", again.stderr
    )

    (longer,) = longreach.json(*ask, diary(130))
    assert longer["cached_tokens"] == second["cached_tokens"]
    assert longer["answer"] == longreach.json(*ask, book, "--no-store")[0]["answer"] != first["answer"]
    assert [context["files"] for context in longreach.json("store", "ls")] == [[str(book)], ["stdin"]]


def test_several_files_are_found_however_their_paths_are_typed(longreach, ask, diary, tmp_path):
    books = [diary(20, name="a.txt"), diary(30, name="b.txt")]
    longreach.run(*ask, *books)
    (record,) = longreach.json(*ask, "a.txt", "./b.txt", cwd=tmp_path)
    assert record["cached_tokens"] > record["context_tokens"] - 300
    assert len(longreach.json("store", "ls")) == 1


def test_a_template_that_prints_the_time_does_not_defeat_the_store(
    longreach, ask, diary, synthetic_model, tmp_path
):
    dated = shutil.copytree(synthetic_model, tmp_path / "dated")
    (dated / "chat_template.jinja").write_text("{{ strftime_now('%s') }} {{ messages[0].content }}")
    command = [dated if word == synthetic_model else word for word in [*ask, diary(30)]]
    longreach.run(*command)
    time.sleep(1)
    assert longreach.json(*command)[0]["cached_tokens"] > 0


def test_no_store_reuses_nothing_and_leaves_nothing(longreach, ask, diary):
    longreach.run(*ask, diary(100), "--no-store")
    longreach.run(*ask, diary(2))  # Less than a page, so there is nothing to keep.
    assert longreach.json("store", "ls") == longreach.json("store", "verify") == []
    assert not longreach.store.exists()
    longreach.run(*ask, diary(100))
    assert longreach.json(*ask, diary(100), "--no-store")[0]["cached_tokens"] == 0


def test_ls_tells_of_each_context(longreach, ask, diary, synthetic_model):
    book = diary(50, name="a\x1b[2J.txt")
    (record,) = longreach.json(*ask, book.name, cwd=book.parent)
    (context,) = longreach.json("store", "ls")
    assert context["files"] == [str(book)]
    assert context["model"] == str(synthetic_model)
    assert context["tokens"] == len(book.read_text().strip())
    assert record["disk_bytes"] < context["bytes"] < disk_use(longreach.store)
    assert abs(datetime.datetime.fromisoformat(context["last_use"]).timestamp() - time.time()) < 3600

    heading, row = longreach.run("store", "ls").stdout.splitlines()
    assert row.startswith(context["id"])
    assert row[heading.index("FILES") :] == str(book).replace("\x1b", r"\x1b")


def test_cat_gives_the_text_back_without_the_file(longreach, ask, diary):
    book = diary(50, {1: "", 9: "Grüße, 世界"})
    text = book.read_text()
    longreach.run(*ask, book)
    book.unlink()
    assert longreach.run("store", "cat", book).stdout == text[1:]
    assert longreach.json("store", "cat", book) == [
        {"role": "document", "file": str(book), "line": 2, "text": text.strip()}
    ]


def test_rm_really_removes_and_spares_a_shared_prefix(longreach, ask, diary):
    public, private = diary(60, name="public.txt"), diary(120, {90: SECRET}, name="private.txt")
    longreach.run(*ask, private)
    (before,) = longreach.json(*ask, public)
    as_tokens = b"".join(bytes([byte, 0, 0, 0]) for byte in SECRET.encode()[:12])

    def traces():
        everything = b"".join(path.read_bytes() for path in files_in(longreach.store))
        return [trace in everything for trace in (SECRET.encode(), as_tokens, b"private.txt")]

    assert all(traces())
    assert longreach.run("store", "rm", private.name, cwd=private.parent).stdout.startswith("Removed ")
    assert not any(traces())
    (after,) = longreach.json(*ask, public)
    assert (after["answer"], after["cached_tokens"]) == (before["answer"], before["cached_tokens"])

    (context,) = longreach.json("store", "ls")
    longreach.run("store", "rm", context["id"][:6].upper())
    assert disk_use(longreach.store) < 128 << 10


def test_rm_removes_nothing_if_one_name_is_wrong(longreach, ask, diary):
    book = diary(30)
    longreach.run(*ask, book)
    assert "store ls" in longreach.error("store", "rm", book, "other.txt")
    assert len(longreach.json("store", "rm", "--all")) == 1
    assert longreach.json("store", "ls") == []


@pytest.mark.parametrize(
    "arguments", [[], ["list"], ["rm"], ["rm", "x", "--all"], ["ls", "x"], ["cat"], ["rm", ""], ["cat", ""]]
)
def test_wrong_usage(longreach, arguments):
    assert "store --help" in longreach.error("store", *arguments, status=2)


def test_the_store_is_private(longreach, ask, diary):
    longreach.run(*ask, diary(30), umask=0)
    assert {path.stat().st_mode & 0o77 for path in [longreach.store, *longreach.store.rglob("*")]} == {0}


def test_verify_finds_damage_and_the_next_ask_repairs_it(longreach, ask, diary):
    book = diary(60)
    (first,) = longreach.json(*ask, book)
    assert "No damage" in longreach.run("store", "verify").stderr
    (segment,) = longreach.store.rglob("*.kv")
    for fifth in (1, 3):
        flip_bit(segment, segment.stat().st_size * fifth // 5)
    result = longreach.run("store", "verify", status=1)
    assert re.search(r"2 of \d+ pages damaged", result.stdout)
    assert "Ask of the same files again" in result.stderr

    result = longreach.run(*ask, book, "--json", "--quiet")
    (warning,) = longreach.warnings(result.stderr)
    assert "computed again" in warning
    assert json.loads(result.stdout)["answer"] == first["answer"]
    longreach.run("store", "verify")


def test_a_ruined_catalogue_loses_nothing(longreach, ask, diary):
    book = diary(60)
    (first,) = longreach.json(*ask, book)
    for path in files_in(longreach.store / "catalogue.rocksdb"):
        path.write_bytes(b"noise" * 40)
    assert "has been rebuilt" in longreach.run("store", "ls").stderr
    (second,) = longreach.json(*ask, book)
    assert second["answer"] == first["answer"]
    assert second["cached_tokens"] > second["context_tokens"] - 300


def test_ten_times_the_cap_across_restarts(longreach, ask, diary):
    cap, written, books = 8 << 20, 0, []
    while written < 10 * cap:
        books.append(diary(50, {1: f"Volume {len(books)}."}, name=f"{len(books)}.txt"))
        written += longreach.json(*ask, books[-1], "--disk", cap)[0]["disk_bytes"]
        assert disk_use(longreach.store) <= cap
    assert disk_use(longreach.store) > cap * 0.9
    assert longreach.json(*ask, books[-2], "--disk", cap)[0]["cached_tokens"] > 2000
    result = longreach.run(*ask, books[0], "--disk", cap, "--json")
    assert json.loads(result.stdout)["cached_tokens"] == 0
    assert re.search(r"Evicted \dM .* within --disk 8M", result.stderr)


def test_a_text_that_cannot_fit_is_refused_with_its_size(longreach, ask, diary):
    book = diary(200)
    size = re.search(r"Use --disk ([\w.]*\w)", longreach.error(*ask, book, "--disk", "2M"))[1]
    assert not longreach.store.exists()
    longreach.run(*ask, book, "--disk", size)


def test_a_store_that_cannot_be_written_names_the_way_out(longreach, ask, diary):
    no_writes = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
    assert "--no-store" in longreach.error(*ask, diary(30), **no_writes)
    longreach.run(*ask, diary(30), "--no-store", **no_writes)


@pytest.fixture(params=["full", "read-only"])
def before_and_after(request, longreach, tmp_path):
    """Runs a command on a small disk, and again once that takes no more. Gives what both print."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("no mount namespace can be made here")
    disk = tmp_path / "disk"
    disk.mkdir()
    spoil = 'cat /dev/zero >"$0/zeros" 2>/dev/null' if request.param == "full" else 'mount -o remount,ro "$0"'

    def run(*command, input=""):
        once = 'echo "$INPUT" | "$@" --json --store "$0/store"'
        script = f'mount -t tmpfs -o size=64m tmpfs "$0" && {once} && {{ {spoil}; {once}; }}'
        words = map(str, ["unshare", "-rm", "sh", "-c", script, disk, longreach.path, *command])
        env = longreach.env | {"INPUT": input}
        result = subprocess.run(list(words), env=env, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


@pytest.mark.parametrize("memory", [[], ["--ram", "110M"]])
def test_what_is_stored_opens_on_a_disk_that_takes_no_more(before_and_after, ask, diary, memory):
    # The second question fills a page, which has to be kept somewhere too.
    first, first_long, again, again_long = before_and_after(*ask, "-q", "Why? " * 80, diary(1000), *memory)
    assert (again["answer"], again_long["answer"]) == (first["answer"], first_long["answer"])
    assert again["cached_tokens"] > again["context_tokens"] - 300


def test_a_chat_on_what_is_stored_opens_there_too(before_and_after, tiny, diary):
    first, again = before_and_after("chat", diary(100), *tiny, input="Why?")
    assert again["answer"] == first["answer"]
    assert again["cached_tokens"] > again["context_tokens"] - 300


def test_an_ask_that_is_stopped_at_once_evicts_next_to_nothing(longreach, ask, diary):
    book, wrong = diary(1500), diary(1500, {1: "The wrong one."}, name="wrong.txt")
    cap = longreach.json(*ask, book)[0]["disk_bytes"] * 21 // 20
    process = longreach.start(*ask, wrong, "--disk", cap)
    while "Reading" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 130
    stopped, kept = longreach.json("store", "ls")
    assert kept["stored_pages"] >= kept["pages"] - stopped["stored_pages"] * 5 // 4 - 2


def test_rm_takes_a_folder(longreach, ask, diary, tmp_path):
    for name in ("notes", "notes/deep", "notes-2"):
        (tmp_path / name).mkdir()
        diary(20, {1: name}, name=f"{name}/a.txt")
    for name in ("notes", "notes/deep/a.txt", "notes-2"):
        longreach.run(*ask, tmp_path / name)
    shutil.rmtree(tmp_path / "notes")
    assert len(longreach.json("store", "rm", "notes/", cwd=tmp_path)) == 2
    assert [context["files"] for context in longreach.json("store", "ls")] == [[f"{tmp_path}/notes-2/a.txt"]]


def test_a_newer_format_is_refused_and_left_alone(longreach, ask, diary):
    book = diary(30)
    longreach.run(*ask, book)
    marker = longreach.store / "longreach.store"
    marker.write_text("longreach store 3\n")
    before = {path: path.read_bytes() for path in files_in(longreach.store)}
    for command in ([*ask, book], ["store", "ls"], ["store", "verify"], ["store", "rm", "--all"]):
        assert "Upgrade longreach" in longreach.error(*command)
    assert {path: path.read_bytes() for path in files_in(longreach.store)} == before


def test_commands_at_once_share_one_store(longreach, ask, diary):
    books = [
        diary(300),
        diary(300),
        diary(300, {150: SECRET}, name="fork.txt"),
        diary(200, {1: "No."}, "no.txt"),
    ]
    expected = [longreach.run(*ask, book, "--no-store").stdout for book in books]
    running = [longreach.start(*ask, book, "--quiet") for book in books]
    while any(process.poll() is None for process in running):
        longreach.run("store", "verify")
    for process, answer in zip(running, expected, strict=True):
        stdout, stderr = process.communicate()
        assert (process.returncode, stdout, longreach.warnings(stderr)) == (0, answer, [])
    contexts = longreach.json("store", "verify")
    assert [context["stored_pages"] for context in contexts] == [context["pages"] for context in contexts]
    assert len(contexts) == 3


def test_a_context_in_use_is_neither_removed_nor_evicted(longreach, ask, diary):
    book, other = diary(50), diary(50, {1: "Another."}, name="other.txt")
    # Its answers fill the pipe, so it stays at work until they are read.
    busy = longreach.start(*ask, book, "--json", *["-q", "?" * 200] * 200, pipesize=4096)
    busy.stdout.buffer.raw.read(1)
    assert "in use" in longreach.error("store", "rm", book)
    assert "in use" in longreach.error(*ask, other, "--disk", "2.5M", "--log-level", "error")
    longreach.run(*ask, other)
    busy.send_signal(signal.SIGINT)
    assert busy.wait(timeout=60) == 130
    longreach.run("store", "rm", book)


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_store_of_each_format_opens_whole(longreach, version):
    shutil.copytree(Path(__file__).parent.parent / "storage" / "stores" / version, longreach.store)
    contexts = longreach.json("store", "verify")
    parts = [part for context in contexts for part in longreach.json("store", "cat", context["id"])]
    assert {part["role"] for part in parts if part["text"]} == {"document", "system", "user", "assistant"}
    assert any(context["name"] for context in contexts)


def test_ls_gives_no_count_of_tokens_for_a_text_that_is_only_indexed(longreach, synthetic_model, diary):
    longreach.run(
        "ask", diary(100), "-m", synthetic_model, "-q", "Why?", "--max-tokens", "1", "--mode", "retrieve"
    )
    heading, row = longreach.run("store", "ls").stdout.splitlines()
    assert row[: heading.index("TOKENS") + len("TOKENS")].endswith(" -")
    assert row[heading.index("STORED") :].startswith("no KV")
