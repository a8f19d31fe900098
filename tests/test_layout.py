"""The rules of CONTRIBUTING.md that no compiler checks."""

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
    "tools": ["engine"],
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
