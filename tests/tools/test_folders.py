"""Which of a folder's files are read. git itself says what it ignores."""

import os
import random
import subprocess

import pytest


@pytest.fixture
def home(longreach, tmp_path):
    """A home folder that the program and git share, without the settings of whoever runs the tests."""
    folder = tmp_path / "home"
    folder.mkdir()
    longreach.env = {key: value for key, value in longreach.env.items() if not key.startswith("GIT_")}
    longreach.env |= {"HOME": str(folder), "XDG_CONFIG_HOME": "", "GIT_CONFIG_NOSYSTEM": "1"}
    return folder


@pytest.fixture
def git(longreach, home):
    def run(folder, *arguments):
        folder.mkdir(parents=True, exist_ok=True)
        settings = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "protocol.file.allow=always"]
        command = ["git", *settings, *arguments]
        return subprocess.run(
            command, cwd=folder, env=longreach.env, check=True, capture_output=True, text=True
        ).stdout

    return run


@pytest.fixture
def read(longreach, home, synthetic_model):
    """The files that are read in a folder, by their paths in it."""

    def names(folder, *options, **more):
        records = longreach.json("tokenize", folder, "-m", synthetic_model, *options, **more)
        return {os.path.relpath(record["file"], folder) for record in records}

    return names


def fill(folder, *names, **texts):
    """Writes files. A keyword names one that starts with a dot."""
    for name, text in [*((name, "text") for name in names), *((f".{k}", v) for k, v in texts.items())]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


FILES = ["a.log", "keep.log", "prod.env", "B.TXT", "b.txt", "with space", "#hash", "!bang", "é.md", "out"]
FOLDERS = ["src", "build", "doc", "a.d"]
PATTERNS = [*FILES, *FOLDERS, "*.log", "*.env", "?.txt", "[a-k]*.log", "[!a]*.log", "*.[Tt]*", "*", "*.d"]
PATTERNS += [r"\#hash", r"\!bang", r"with\ space", "out  ", "src/*", "src/**", "**/doc/*.log", "src/**/b.txt"]
PATTERNS += ["*/out", "build/keep.log", "doc/src"]


def random_rules(rng):
    def line():
        return (
            rng.choice(["", "", "!", "!", "/", "!/"]) + rng.choice(PATTERNS) + rng.choice(["", "", "", "/"])
        )

    return rng.choice(["", "", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(line() for _ in range(6)) + "\n"


def grow(folder, rng, depth):
    fill(folder, *rng.sample(FILES, 6))
    if rng.random() < 0.7:
        fill(folder, gitignore=random_rules(rng))
    for name in rng.sample(FOLDERS, 3 if depth else 0):
        grow(folder / name, rng, depth - 1)


@pytest.mark.parametrize("seed", range(8))
def test_what_git_ignores_is_not_read(read, git, home, tmp_path, seed):
    rng = random.Random(seed)
    top = tmp_path / "repository"
    git(top, "init")
    git(top, "config", "core.ignoreCase", str(seed % 4 == 3))
    git(top, "config", "core.excludesFile", "~/excludes")
    (home / "excludes").write_text(random_rules(rng))
    (top / ".git/info/exclude").write_text(random_rules(rng))
    grow(top, rng, 3)
    with (top / ".gitignore").open("a") as rules:
        rules.write("!/README\n")
    fill(top, "README")

    def expected(folder):
        names = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
        return {name for name in names if name and not name.endswith(".gitignore")}

    assert read(top) == expected(top)
    for folder in [top / name for name in FOLDERS if (top / name).exists()]:
        if names := expected(folder):
            assert read(folder) == names


def test_a_negation_undoes_a_pattern_of_another_file(read, git, home, tmp_path):
    top = fill(tmp_path / "top", "a.log", "a.tmp", "b.tmp", "sub/keep.log", gitignore="*.log\n!a.tmp")
    git(top, "init")
    fill(top / "sub", gitignore="!keep.log")
    fill(home, ".config/git/ignore")
    (home / ".config/git/ignore").write_text("*.tmp")
    assert read(top) == {"a.tmp", "sub/keep.log"}
    fill(home, other="[core]\nexcludesFile = ~/.none")
    assert read(top, env={"GIT_CONFIG_GLOBAL": str(home / ".other")}) == {"a.tmp", "b.tmp", "sub/keep.log"}


def test_each_repository_has_its_own_rules(read, git, tmp_path):
    library = fill(tmp_path / "library", "lib.c", gitignore="*.o")
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(library, *command)
    top = fill(tmp_path / "top", "a.o", "a.log", gitignore="*.log\nvendor/")
    git(top, "init")
    git(top, "submodule", "add", library, "module")
    git(library, "worktree", "add", top / "tree")
    git(top / "tree", "sparse-checkout", "set")
    git(top / "tree", "config", "--worktree", "core.excludesFile", fill(tmp_path, more="*.tmp") / ".more")
    git(top / "nested", "init")
    git(fill(top / "vendor", "lib.c"), "init")
    fill(top / "nested", "lib.c", gitignore="*.o")
    fill(top / "tree", "a.tmp")
    for settings in (library / ".git", top / ".git/modules/module", top / "nested/.git"):
        (settings / "info/exclude").write_text("secret")
    for name in ("module", "tree", "nested"):
        assert read(fill(top / name, "b.log", "b.o", "secret")) == {"lib.c", "b.log"}
    # A copy of a submodule is no repository, so the outer rules go on.
    fill(top / "copy", "b.log", "c", git="gitdir: ../nowhere")
    inner = {f"{name}/{file}" for name in ("module", "tree", "nested") for file in ("lib.c", "b.log")}
    assert read(top) == {"a.o", "copy/c", *inner}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_the_repository_of_another_user_is_heeded(read, git, tmp_path):
    top = fill(tmp_path / "top", "src/a", "src/prod.env", "src/secret", gitignore="*.env")
    git(top, "init")
    (top / ".git/info/exclude").write_text("secret")
    subprocess.run(["chown", "-R", "12345", top], check=True)
    assert read(top / "src") == {"a"}


def test_an_unpacked_archive_is_heeded_and_not_written_to(read, tmp_path):
    top = fill(tmp_path / "top", "src/a", "src/prod.env", "node_modules/a", gitignore="*.env\nnode_modules/")

    def state():
        return {path: path.stat().st_mtime_ns for path in [top, *top.rglob("*")]}

    before = state()
    assert read(top) == {"src/a"}
    assert read(top / "src") == {"a"}
    assert read(top, "--no-ignore") == {"src/a", "src/prod.env", "node_modules/a"}
    assert state() == before


def test_what_is_named_is_read_and_what_is_only_tracked_is_not(read, git, tmp_path):
    top = fill(
        tmp_path / "top", "a", "prod.env", "build/x/log", "build/x/prod.env", gitignore="*.env\nbuild/"
    )
    git(top, "init")
    git(top, "add", "--force", "prod.env")
    assert read(top) == {"a"}
    assert read(top / "prod.env", "--exclude", "*.env") == {"."}
    assert read(top / "build") == {"x/log"}
    assert read(top / "build/x") == {"log"}
    fill(top, gitignore="*")
    assert read(top / "build") == {"x/log", "x/prod.env"}


def test_a_link_leads_only_to_what_is_read_anyway(read, tmp_path):
    fill(tmp_path, "outside", "top2/a")
    top = fill(
        tmp_path / "top", "src/a", "prod.env", "out/a", "b.old", ".ssh/key", env="x", gitignore="*.env\nout"
    )
    targets = [
        "../outside",
        tmp_path / "top2/a",
        "..",
        ".env",
        ".ssh/key",
        "prod.env",
        "out/a",
        "b.old",
        "bad0",
    ]
    for number, target in enumerate([*targets, "bad4/../../outside", "bad2/outside", "bad11", "src"]):
        (top / f"bad{number}").symlink_to(target)
    (top / "good").symlink_to("src/a")
    (top / "src/better").symlink_to(top / "good")
    (tmp_path / "way").symlink_to(top)
    for folder in (top, tmp_path / "way"):
        assert read(folder, "--exclude", "*.old") == {"src/a", "good", "src/better"}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--include *.md", "a.md src/b.md"),
        ("--include /*.md --include src/**/*.c", "a.md src/b.c src/deep/c.c"),
        ("--include *.{md,h} --exclude b.*", "a.md src/deep/c.h"),
        ("--include top/src/*.c", "src/b.c"),
        ("--include ./src/*.[ch]", "src/b.c"),
        ("--include !src --exclude #*", "a.md"),
        ("--include ** --exclude deep/ --exclude !*.md", "#a# src/b.c"),
        ("--include *.env --no-ignore", "prod.env"),
    ],
)
def test_globs_narrow_what_is_read(read, tmp_path, options, names):
    files = ["a.md", "#a#", "prod.env", "src/b.md", "src/b.c", "src/deep/c.c", "src/deep/c.h"]
    fill(tmp_path / "top", *files, gitignore="*.env", env="x")
    assert read("top", *options.split(), cwd=tmp_path) == set(names.split())


@pytest.mark.parametrize("glob", ["*.[ch", "*.{c,h", "a\\", "{a,{b,c}}", "a\nb", "{a,b}" * 40])
def test_a_malformed_glob_is_refused(longreach, tmp_path, glob):
    assert "the glob" in longreach.error("tokenize", tmp_path, "--exclude", glob, status=2)


def test_one_line_tells_of_all_that_was_skipped(longreach, home, synthetic_model, tmp_path):
    top = fill(tmp_path / "top", "a", "b.old", *(f"{n}\x1b\n.env" for n in range(5)), gitignore="*.env")
    (top / "empty").touch()
    (top / "link").symlink_to("nowhere")
    assert longreach.run("tokenize", top, "-m", synthetic_model, "--exclude", "*.old").stderr == (
        rf"warning: Files read in {top}: 1. Skipped 5 ignored by git (0\x1b\x0a.env, 1\x1b\x0a.env, "
        r"2\x1b\x0a.env, ...), 1 hidden (.gitignore), 1 by --include or --exclude (b.old), 1 linked to what "
        "is not read (link), 1 not readable as text (empty). Name one to read it or to learn why not; "
        "--no-ignore reads what git ignores.\n"
    )


def test_a_folder_of_which_nothing_is_left_says_why(longreach, home, tmp_path):
    top = fill(tmp_path / "top", "a.log", gitignore="*.log")
    error = longreach.error("tokenize", top)
    assert "1 ignored by git (a.log)" in error
    assert "--no-ignore" in error
    assert "1 by --include or --exclude (a.log)" in longreach.error("tokenize", top, "--include", "*.md")


def test_rules_that_cannot_be_read_let_nothing_through(longreach, read, git, tmp_path):
    top = fill(tmp_path / "top", "a", "wide/prod.env", "huge/prod.env", "damaged/prod.env")
    (top / "wide/.gitignore").write_text("*.env", encoding="utf-16")
    fill(top / "huge", gitignore="#\n" * 600_000)
    git(top / "damaged", "init")
    (top / "damaged/.git/config").write_text("[core")
    assert read(top) == {"a"}
    for name in ("wide", "huge", "damaged"):
        assert "--no-ignore" in longreach.error("tokenize", top / name)
    assert len(read(top, "--no-ignore")) == 4


def test_what_is_ignored_does_not_count_toward_the_limit(longreach, read, tmp_path):
    top = fill(tmp_path / "top", "a", "node_modules/0", "node_modules/1", gitignore="node_modules")
    # Hard links are the quickest entries to make, and ext4 allows 65,000 to a file.
    folder = os.open(top / "node_modules", os.O_RDONLY)
    for number in range(2, 100_001):
        os.link(str(number % 2), str(number), src_dir_fd=folder, dst_dir_fd=folder)
    os.close(folder)
    assert read(top) == {"a"}
    assert "more than 100,000" in longreach.error("tokenize", top, "--no-ignore")


def test_ask_and_chat_neither_print_nor_store_what_is_ignored(longreach, home, synthetic_model, tmp_path):
    top = fill(tmp_path / "top", "a.old", gitignore="*.env")
    (top / "notes").write_text("The walrus sleeps in the attic. " * 10)
    (top / "prod.env").write_text("KEY=swordfish")
    options = ["-m", synthetic_model, "--max-tokens", "1", "--reread", "256", "--exclude", "*.old"]
    printed = longreach.run("ask", top, "-q", "Which key?", "--json", *options).stdout
    printed += longreach.run("chat", top, "--json", *options, input=f"/load {top}\nWhich key?\n").stdout
    stored = "".join(longreach.run("store", "cat", c["id"]).stdout for c in longreach.json("store", "ls"))
    for text in (printed, stored):
        assert "walrus" in text
        assert "swordfish" not in text
        assert "a.old" not in text
