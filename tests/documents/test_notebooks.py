"""Jupyter notebooks."""

import json

import pytest

PICTURE = "iVBORw0KGgo+/" * 50


@pytest.fixture
def read(longreach, tmp_path):
    def extract(*cells, **fields):
        path = tmp_path / "book.ipynb"
        metadata = {"language_info": {"name": "python"}}
        path.write_text(json.dumps(fields or {"cells": cells, "metadata": metadata, "nbformat": 4}))
        return longreach.json("extract", path)[0]

    return extract


def code(source, *outputs):
    return {"cell_type": "code", "source": source, "outputs": outputs}


def test_a_cell_is_a_page(read):
    document = read(
        {"cell_type": "markdown", "source": ["# Tides\n", "High at six."]}, code(""), code("a = 1\nb")
    )
    text = document["text"]
    assert text == "# Tides\nHigh at six.\n\n```python\na = 1\nb\n```"
    marks = {mark["byte"]: (mark["page"], mark["line"]) for mark in document["landmarks"]}
    assert (marks[0], marks[text.index("a = 1")]) == ((1, 1), (3, 1))


OUTPUTS = {
    "stream": ({"text": ["10%\r", "100%\r\n", "\x1b[1;32mdone\x1b[0m\n"]}, "```output\n100%\ndone\n```"),
    "result": ({"data": {"text/plain": "42", "image/png": PICTURE}}, "```output\n42\n```"),
    "error": (
        {"ename": "KeyError", "evalue": "'k'", "traceback": ["line 1", "\x1b[31mKeyError\x1b[0m: 'k'"]},
        "```output\nline 1\nKeyError: 'k'\n```",
    ),
    "bare error": ({"ename": "Stop", "evalue": "now", "traceback": []}, "```output\nStop: now\n```"),
    "table": (
        {"data": {"text/plain": "no", "text/html": "<table><tr><th><th>n<tr><th>0<td>7</table>"}},
        "|  | n |\n|---|---|\n| 0 | 7 |",
    ),
    "script": (
        {"data": {"text/plain": "chart", "text/html": "<script>a()</script>"}},
        "```output\nchart\n```",
    ),
    "plot": ({"data": {"text/plain": "<Figure size 640x480 with 1 Axes>", "image/png": PICTURE}}, ""),
}


@pytest.mark.parametrize("case", OUTPUTS)
def test_outputs(read, case):
    output, text = OUTPUTS[case]
    assert read(code("f()", output))["text"] == f"```python\nf()\n```\n\n{text}".strip()


def test_a_pasted_picture_is_left_out(read):
    cell = {"cell_type": "markdown", "source": f"![map](data:image/png;base64,{PICTURE}) here"}
    assert read(cell)["text"] == "![map](data:image/png;base64,...) here"


def test_the_older_format_is_read(read):
    sheet = {"cells": [{"cell_type": "code", "input": ["1 + 1"], "outputs": [{"text": ["2"]}]}]}
    assert read(worksheets=[sheet])["text"] == "```\n1 + 1\n```\n\n```output\n2\n```"


REFUSED = {"invalid at byte": '{"cells": [', "no cells": "[1]", "more than 256 deep": "[" * 100_000}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_notebook_is_refused(longreach, tmp_path, cause):
    path = tmp_path / "book.ipynb"
    path.write_text(REFUSED[cause])
    assert cause in longreach.error("extract", path)
