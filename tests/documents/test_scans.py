"""PDF pages that are pictures. A script stands in for Tesseract where a language is chosen."""

import os
import signal

import pytest
from pdf_pages import LEDGER, picture, rows_of, text, write_pages
from PIL import Image, ImageDraw, ImageFont

SIZE = (360, 180)
SCALE = 3
BLOT = picture(Image.new("L", (2, 2), 230), *SIZE)
STRIPES = picture(Image.frombytes("L", (40, 1), bytes([255, 200] * 20)), *SIZE)


def scan(words, rules=(), angle=0):
    image = Image.new("L", (SIZE[0] * SCALE, SIZE[1] * SCALE), 255)
    draw = ImageDraw.Draw(image)
    for x, y, word in words:
        draw.text((x * SCALE, y * SCALE), word, 0, ImageFont.load_default(11 * SCALE))
    for rule in rules:
        draw.line([SCALE * place for place in rule], 0, 2)
    return picture(image.rotate(angle, Image.Resampling.BICUBIC, fillcolor=255), *SIZE)


@pytest.fixture
def write(tmp_path):
    return lambda *pages, **options: write_pages(tmp_path / "scan.pdf", pages, size=SIZE, **options)


@pytest.fixture
def fake_tesseract(tmp_path, longreach):
    """It sees one script. It reads the words in any language, but is sure of them only in the right one."""

    def install(languages, script="Latin", right="eng", words="word", first="", lines=()):
        rows = "".join(
            f"5\\t1\\t1\\t1\\t1\\t1\\t{100 + 80 * i}\\t300\\t70\\t30\\t$sure\\t{word}\\n"
            for i, word in enumerate(words.split())
        )
        for word, top, height in lines:
            rows += f"4\\n5\\t1\\t1\\t1\\t1\\t1\\t100\\t{top}\\t{40 * len(word)}\\t{height}\\t95\\t{word}\\n"
        program = tmp_path / "tesseract"
        program.write_text(
            f'#!/bin/sh\ncase "$*" in\n--list-langs) printf "%s\\n" List {languages};;\n'
            f'*"--psm 0"*) printf "Rotate: 0\\nScript: {script}\\nScript confidence: 4.0\\n";;\n'
            f'*) {first}\n[ "$4" = {right} ] && sure=95 || sure=20; printf "{rows}";;\nesac\n'
        )
        program.chmod(0o755)

    longreach.env["PATH"] = str(tmp_path)
    return install


@pytest.mark.parametrize("ruled", [True, False])
def test_a_crooked_scan_of_a_table_gives_its_rows(longreach, write, ruled):
    words = [(24 + 80 * c, 33 + 20 * r, cell) for r, row in enumerate(LEDGER) for c, cell in enumerate(row)]
    rules = [(20, y, 340, y) for y in range(30, 131, 20)] + [(x, 30, x, 130) for x in range(20, 341, 80)]
    assert rows_of(longreach.run("extract", write(scan(words, rules * ruled, angle=1))).stdout) == LEDGER


def test_a_stamp_does_not_hide_a_scan(longreach, write):
    page = scan([(20, 60, "The deposit is 2,900 euros, due in March.")]) + text(20, 20, "Scanned by Ines")
    assert longreach.run("extract", write(page)).stdout.split("\n")[0:3:2] == [
        "The deposit is 2,900 euros, due in March.",
        "Scanned by Ines",
    ]


def test_a_layer_of_recognised_text_needs_no_tesseract(longreach, write, fake_tesseract):
    assert longreach.run("extract", write(BLOT + "3 Tr " + text(20, 90, "Known."))).stdout.strip() == "Known."


def test_what_is_missing_is_named_by_its_package(longreach, write, fake_tesseract):
    path = write(STRIPES + text(20, 20, "Stamp"))
    assert "package tesseract-ocr." in longreach.error("extract", path)
    fake_tesseract("eng osd", script="Han", right="chi_sim+eng")
    assert "tesseract-ocr-chi-sim" in longreach.error("extract", path)
    assert "tesseract-ocr-fra" in longreach.error("extract", path, "--ocr-language", "eng+fra")
    fake_tesseract("eng osd", words="die Miete ist mit der Post zu zahlen")
    assert "tesseract-ocr-deu" in longreach.error("extract", path)


def test_a_cover_that_cannot_be_read_is_only_a_warning(longreach, write, fake_tesseract):
    result = longreach.run("extract", write(BLOT, text(20, 90, "One."), text(20, 90, "Two.")))
    assert "only pictures on 1 of its 3 pages (1)" in result.stderr
    assert "tesseract-ocr" in result.stderr


def test_the_language_follows_the_script_or_the_tag(longreach, write, fake_tesseract):
    fake_tesseract("chi_sim eng osd", script="Han", right="chi_sim+eng", words="租金 一千 元")
    assert longreach.run("extract", write(BLOT)).stdout.strip() == "租金一千元"
    fake_tesseract("eng fin osd", right="fin", words="vuokra")
    assert longreach.run("extract", write(BLOT, catalog="/Lang (fi-FI)")).stdout.strip() == "vuokra"
    assert "no text was recognised" in longreach.error("extract", write(BLOT))


def test_a_chinese_line_with_too_tall_a_box_is_no_heading(longreach, write, fake_tesseract):
    lines = [("冬季风暴之后", 300, 37), ("更换了全部的", 330, 76), ("甲板和栏杆等", 400, 37)]
    fake_tesseract("chi_sim eng osd", script="Han", words="", lines=lines)
    assert longreach.run("extract", write(BLOT)).stdout.split() == [line[0] for line in lines]


def test_an_interrupt_ends_tesseract_too(longreach, write, fake_tesseract, tmp_path):
    os.mkfifo(tmp_path / "started")
    fake_tesseract("eng", first=f"echo $$ > {tmp_path}/started; exec /bin/sleep 60")
    process = longreach.start("extract", write(BLOT))
    child = int((tmp_path / "started").read_text())
    process.send_signal(signal.SIGINT)
    assert process.wait(20) != 0
    assert not os.path.exists(f"/proc/{child}")


def test_a_slide_on_a_plain_background_is_no_scan(longreach, write, fake_tesseract):
    background = Image.linear_gradient("L")
    ImageDraw.Draw(background).rectangle((10, 10, 240, 50), 255)
    result = longreach.run("extract", write(picture(background, *SIZE) + text(20, 90, "Sales rose.")))
    assert (result.stdout.strip(), result.stderr) == ("Sales rose.", "")


def test_one_picture_behind_many_pages_is_recognised_once(longreach, write, fake_tesseract, tmp_path):
    fake_tesseract("eng", words="Name:", first=f'[ "$6" = 3 ] && echo >> {tmp_path}/calls')
    names = ["Ana", "Bo", "Cy"]
    result = longreach.run("extract", write(*(STRIPES + text(20, 40, name) for name in names)))
    assert result.stdout.split() == [word for name in names for word in ("Name:", name)]
    assert (tmp_path / "calls").read_text() == "\n"
