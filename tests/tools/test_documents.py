"""PDF, HTML, folders and encodings, through the program."""

import os
import re
import zipfile

import pytest
from pdf import write_pdf


@pytest.fixture
def text_of(longreach, synthetic_model):
    """What a file is read as. The model's tokens are bytes."""

    def read(*arguments, **options):
        records = longreach.json("tokenize", *arguments, "-m", synthetic_model, "--ids", **options)
        return "".join(bytes(record["ids"]).decode() for record in records)

    return read


@pytest.fixture
def sources(longreach, synthetic_model):
    def ask(path, question):
        options = ["-m", synthetic_model, "--max-tokens", "1", "--reread", "256"]
        return longreach.json("ask", path, "-q", question, *options)[0]["sources"]

    return ask


def test_an_unknown_encoding_is_wrong_usage(longreach):
    for name in ("klingon", "utf-9"):
        assert "is unknown" in longreach.error("tokenize", "a.txt", "--encoding", name, status=2)


def test_extract_prints_what_a_model_is_given(longreach, text_of, tmp_path):
    (tmp_path / "a.csv").write_text("part;size\nbolt;4\n")
    (tmp_path / "b.txt").write_text("Two.\n")
    table = "| part | size |\n|---|---|\n| bolt | 4 |"
    assert text_of(tmp_path / "a.csv") == table
    printed = longreach.run("extract", "a.csv", "b.txt", cwd=tmp_path).stdout
    assert printed == f"==> a.csv <==\n{table}\n\n==> b.txt <==\nTwo.\n"


def test_a_file_in_an_archive_is_cited_by_its_own_name(sources, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("notes/one.txt", "The mill is by the river.")
        archive.writestr("two.txt", "\n\nThe walrus sleeps in the attic.")
    best = sources(tmp_path / "a.zip", "Where does the walrus sleep?")[0]
    assert (best["file"], best["line"]) == (f"{tmp_path}/a.zip/two.txt", 3)


def test_a_pdf_is_cited_by_its_pages(longreach, sources, synthetic_model, tmp_path):
    pages = [[f"Page {n} has its own line number {k}." for k in range(4)] for n in range(1, 21)]
    pages[0] = pages[4] = []
    pages[12][2] = "The walrus sleeps in the attic."
    manual = write_pdf(tmp_path / "Manual.PDF", pages)
    found = sources(manual, "Where does the walrus sleep?")
    assert "walrus" in found[0]["text"]
    (walrus,) = [source for source in found if "walrus" in source["text"]]
    assert walrus["page"] <= 13 <= walrus["last_page"]
    for source in found:
        numbers = [int(n) for n in re.findall(r"Page (\d+) has", source["text"])]
        assert all(source["page"] <= n <= source["last_page"] for n in numbers)

    result = longreach.run(
        "ask", manual, "-q", "Walrus?", "-m", synthetic_model, "--max-tokens", "1", "--reread", "256"
    )
    assert re.search(r"\nHeat: \[[▁-█]{64}\]\nSources:\n.*Manual.PDF, pages? \d", result.stdout)
    assert "pictures" not in result.stderr
    assert "landmarks" not in longreach.run("store", "cat", manual).stdout


def test_a_pdf_may_come_through_a_pipe(text_of, tmp_path):
    with write_pdf(tmp_path / "a", [["The \xaeeld."], ["Two."]]).open("rb") as file:
        assert text_of("-", stdin=file) == "The field.\n\nTwo."


def test_html_is_cited_by_the_lines_of_its_markup(sources, tmp_path):
    rows = [f'<div\n class="c">\n<p>Paragraph number {n} is\nhere.</p></div>\n' for n in range(60)]
    rows[33] = "<script>\nhidden()\n</script>\n<p>The walrus sleeps in the attic.</p>\n"
    page = tmp_path / "page.html"
    page.write_text("".join(rows))
    lines = page.read_text().splitlines()
    found = sources(page, "Where does the walrus sleep?")
    assert any("The walrus sleeps" in source["text"] for source in found)
    for source in found:
        words = source["text"].split()
        assert words[0] in lines[source["line"] - 1]
        assert all(
            f"number {n} " in "".join(lines[source["line"] - 1 : source["last_line"]])
            for n in re.findall(r"(\d+) is", source["text"])
        )
        assert words[-1] in lines[source["last_line"] - 1]


def test_a_folder_is_read_in_order_and_what_cannot_be_is_named(longreach, text_of, synthetic_model, tmp_path):
    folder = tmp_path / "docs"
    (folder / "src").mkdir(parents=True)
    (folder / ".git").mkdir()
    (folder / ".git/config").write_text("hidden")
    (folder / "a.md").write_text("# One\n")
    (folder / "B.HTML").write_text("<b>Two</b>")
    write_pdf(folder / "c.pdf", [["Three"]])
    (folder / "src/main.c").write_text("if (a < b) four();\n")
    (folder / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    with (folder / "film").open("wb") as film:
        film.truncate(1 << 30)
    (folder / "lost\x1b[2J").symlink_to("nowhere")
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe")

    assert text_of(folder) == "# One\nTwoThreeif (a < b) four();\n"
    (warning,) = longreach.warnings(longreach.run("tokenize", folder, "-m", synthetic_model).stderr)
    assert r"(loop, lost\x1b[2J), 3 not readable as text (film, logo.png, pipe)" in warning
    (tmp_path / "empty").mkdir()
    assert "no text" in longreach.error("tokenize", tmp_path / "empty")


def test_a_folder_past_the_limit_is_refused_and_not_cut(longreach, tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("word " * 200_000)
    assert "Raise --ram" in longreach.error("ask", tmp_path, "-q", "Why?", "--ram", "64M")


def test_a_summary_ends_at_the_limit_on_the_context(longreach, model, diary):
    command = ["ask", diary(10), "-m", model, "--whole", "-q", "Summarise the diary.", "--session-len"]
    prompt = int(re.search(r"The prompt has (\d+) tokens", longreach.error(*command, 20))[1])
    assert "cut at 3 tokens. The context is at its limit" in longreach.run(*command, prompt + 3).stderr


def test_whole_states_its_coverage_and_stores_nothing(longreach, model, diary):
    command = ["ask", diary(60), "-m", model, "--whole", "--reread", "512", "--max-tokens", "24"]
    (record,) = longreach.json(*command, "-q", "Summarise the diary.")
    assert record["coverage"]["sections"] == 2
    assert record["coverage"]["tokens"] == record["context_tokens"] > 800
    assert re.search("walk|day|diary", record["answer"])
    assert re.search(
        r"Went through all [\d,]+ tokens in 2 sections,",
        longreach.run(*command, "-q", "List the places.").stdout,
    )
    assert not longreach.json("store", "ls")
    assert "needs a file" in longreach.error("ask", "-m", model, "--whole", "-q", "Why?", status=2)
