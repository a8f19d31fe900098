"""The rules of CONTRIBUTING.md that no compiler checks."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
USES = {
    "kernels": [],
    "storage": [],
    "memory": ["kernels", "storage"],
    "models": ["kernels"],
    "engine": ["kernels", "storage", "memory", "models"],
    "documents": ["engine"],
    "tools": ["documents", "engine"],
}
# Each may include only those before it, and the files at the top of its parent.
WITHIN = {
    "engine": "attention multimodal prompt grammar plan executor retrieval mapreduce scheduler api include",
    "models": "hub checkpoint text vision layers encoder decoder families",
}
# The folder of engine/ that implements each public header's classes. The other headers are data.
OWNERS = {
    "prompt": "model text",
    "grammar": "grammar",
    "plan": "forecast",
    "executor": "context engine runtime",
    "api": "agreement benchmark conversation reader selftest service survey",
}
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in {".h", ".cpp", ".cu", ".cuh"}]


def includes(path):
    return re.findall(r'^\s*#\s*include\s*["<]([^">]+)[">]', path.read_text(), re.MULTILINE)


@pytest.mark.parametrize("folder", USES)
def test_includes_go_one_way(folder):
    forbidden = {*USES, "tests", ".."} - {folder, *USES[folder]}
    assert sources(folder)
    prefixes = tuple(f"{name}/" for name in forbidden)
    assert [
        (path, name) for path in sources(folder) for name in includes(path) if name.startswith(prefixes)
    ] == []


@pytest.mark.parametrize("parent", WITHIN)
def test_folders_within_go_one_way(parent):
    order = WITHIN[parent].split()
    assert {path.name for path in (ROOT / parent).iterdir() if path.is_dir()} == set(order)
    owner = {f"engine/{name}.h": folder for folder, names in OWNERS.items() for name in names.split()}

    def level(name):
        _, folder, *deeper = name.replace("/include/", "/api/").split("/")
        return order.index(folder) if deeper else order.index(owner[name]) if name in owner else -1

    assert [
        (path, name)
        for path in sources(parent)
        for name in includes(path)
        if name.startswith(f"{parent}/") and level(name) > level(str(path.relative_to(ROOT)))
    ] == []


def test_the_program_includes_only_public_headers():
    installed = re.search(r"set\(headers (.*?)\)", (ROOT / "engine/CMakeLists.txt").read_text(), re.DOTALL)[1]
    public = {os.path.normpath(f"engine/{name}.h") for name in installed.split()}
    ours = tuple(f"{folder}/" for folder in USES if folder not in {"documents", "tools"})
    for path in [*sources("tools"), *sources("documents"), *(ROOT / name for name in public)]:
        assert {name for name in includes(path) if name.startswith(ours)} <= public, path


def test_the_scheduler_knows_retrieval_by_its_interface_alone():
    names = {name for path in sources("engine/scheduler") + sources("engine/api") for name in includes(path)}
    assert {name for name in names if name.startswith("engine/retrieval/")} == {
        "engine/retrieval/retriever.h"
    }


def test_cuda_and_mpi_stay_in_their_modules():
    for folder in USES:
        for path in sources(folder):
            for module, pattern in {"cuda": "cuda_|cublas|nccl", "mpi": "mpi.h"}.items():
                uses = any(re.match(pattern, name) for name in includes(path))
                assert not uses or path.parent == ROOT / "kernels" / module, path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
    for name in re.findall(rf"`((?:{'|'.join([*USES, 'tests', 'benchmarks'])})/[\w/.]*)`", page.read_text()):
        assert (ROOT / name).exists() or "/N/" in name, name
