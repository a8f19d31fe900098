"""Images in `ask`, `chat` and the store: on synthetic weights, and with SmolVLM where it must see."""

import base64
import json
import re
import struct
import zlib

import pytest
from pdf import PICTURE, write_pdf
from pictures import encoded, picture, saved, sign

# Five tiles of 16 rows, and their markup.
IMAGE_TILES = 5


@pytest.fixture
def tiny(tiny_vision_model):
    return ["-m", tiny_vision_model, "--threads", "1", "--max-tokens", "12"]


@pytest.fixture
def album(tmp_path):
    def write(count, name="album"):
        (tmp_path / name).mkdir()
        for i in range(count):
            saved(picture(i), tmp_path / name / f"{i:02}.png")
        return tmp_path / name

    return write


def outcome(record):
    return record["answer"], record["sources"]


@pytest.mark.parametrize("reread", [[], ["--reread", "0"]])
def test_a_second_run_encodes_nothing_and_answers_alike(longreach, tiny, album, reread):
    command = ["ask", album(18), *tiny, "-q", "Why?", *reread]
    (first,), (second,) = longreach.json(*command), longreach.json(*command)
    assert first["context_tokens"] > 2048
    assert (first["encoded_tiles"], second["encoded_tiles"]) == (18 * IMAGE_TILES, 0)
    assert second["context_tokens"] - second["cached_tokens"] < 300
    assert [source["image"] for source in first["sources"]] == ([] if reread else [True])
    assert outcome(first) == outcome(second) == outcome(longreach.json(*command, "--no-store")[0])


def test_the_same_name_with_other_pixels_is_a_miss(longreach, tiny, album):
    folder = album(6)
    command = ["ask", folder, *tiny, "-q", "Why?"]
    longreach.run(*command)
    changed = picture(0)
    changed.putpixel((5, 5), (0, 0, 0))
    changed.save(folder / "00.png")
    (record,) = longreach.json(*command)
    assert (record["cached_tokens"], record["encoded_tiles"]) == (0, IMAGE_TILES)
    assert longreach.json(*command, "--max-tiles", "1")[0]["encoded_tiles"] == 6


def test_damaged_pages_and_rows_are_made_again(longreach, tiny, album):
    command = ["ask", album(6), *tiny, "-q", "Why?"]
    (first,) = longreach.json(*command)
    for file in [*longreach.store.glob("segments/*"), *longreach.store.glob("images/*")]:
        data = file.read_bytes()
        file.write_bytes(data[:4096] + bytes(len(data) - 4096))
    (second,) = longreach.json(*command)
    assert second["encoded_tiles"] == 6 * IMAGE_TILES
    assert outcome(first) == outcome(second)


def test_the_store_gives_an_image_back_and_forgets_it(longreach, tiny, album):
    file = album(2) / "01.png"
    longreach.run("ask", file.parent, *tiny, "-q", "Why?")
    parts = longreach.json("store", "cat", file)
    assert base64.b64decode(parts[1]["base64"]) == file.read_bytes()
    assert "An image of" in longreach.run("store", "cat", file).stdout
    assert list(longreach.store.glob("images/*"))
    longreach.run("store", "rm", file)
    assert not list(longreach.store.glob("images/*"))


def test_a_question_may_name_an_image_and_whole_takes_each(longreach, tiny, album):
    command = ["ask", album(18), *tiny]
    (record,) = longreach.json(
        *command, "-q", "Compare 03.PNG with 11.png, and not with 101.png or old_05.png."
    )
    assert [source["file"][-6:] for source in record["sources"]] == ["03.png", "11.png"]
    (record,) = longreach.json(*command, "--whole", "-q", "What is it?")
    assert record["coverage"]["sections"] == 18
    assert re.search(r"^- .*17\.png: ", record["answer"], re.MULTILINE)


def test_text_beside_images_is_still_found(longreach, tiny, album, diary):
    text = diary(60, {20: "The keeper of the lighthouse is Marzipan."})
    (record,) = longreach.json("ask", text, album(4), *tiny, "-q", "Who is the keeper of the lighthouse?")
    assert any("Marzipan" in source["text"] for source in record["sources"])


def test_scanned_pages_are_drawn(longreach, tiny, tmp_path):
    pdf = write_pdf(tmp_path / "scan.pdf", [["Words."], PICTURE, []])
    (record,) = longreach.json("ask", pdf, *tiny, "--reread", "256", "-q", "What is there?")
    assert [source["page"] for source in record["sources"] if source["image"]] == [2]


def test_a_cover_does_not_take_over_a_text(longreach, tiny, tmp_path):
    pdf = write_pdf(tmp_path / "book.pdf", [PICTURE, *[["The mill grinds the grain."] * 20] * 5])
    (record,) = longreach.json("chat", pdf, *tiny, input="What does the mill grind in book.pdf?")
    assert record["sources"]
    assert not any(source["image"] for source in record["sources"])
    assert "book.pdf" not in longreach.json("ask", pdf, *tiny, "--whole", "-q", "Summarise.")[0]["answer"]


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0)
    return (
        encoded(picture(0))[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded(picture(0))[33:]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encoded(picture(0), "JPEG")[:-200], "JPEG image that is damaged or cut short"),
        (encoded(picture(0), "JPEG", progressive=True)[:-200], "JPEG image that is damaged or cut short"),
        (encoded(picture(0))[:-200], "PNG image that is damaged or cut short"),
        (encoded(picture(0), "WEBP")[:-200], "WebP image that is damaged or cut short"),
        (huge_png(), "60000 x 60000 pixels"),
        (encoded(picture(0, (900, 2))), "200 times the other"),
        (encoded(picture(0), "GIF"), "convert it to JPEG"),
    ],
    ids=range(7),
)
def test_a_bad_image_is_named(longreach, tiny, tmp_path, content, message):
    (tmp_path / "bad.jpg").write_bytes(content)
    error = longreach.error("ask", tmp_path / "bad.jpg", *tiny, "-q", "Why?")
    assert "bad.jpg" in error
    assert message in error


def test_a_folder_loses_only_its_bad_images(longreach, tiny, album):
    folder = album(2)
    (folder / "cut.png").write_bytes(encoded(picture(0))[:300])
    (folder / "thin.png").write_bytes(encoded(picture(0, (900, 2))))
    result = longreach.run("ask", folder, *tiny, "-q", "Why?", "--json")
    assert "2 not readable as text (cut.png, thin.png)" in result.stderr
    assert json.loads(result.stdout)["encoded_tiles"] == 2 * IMAGE_TILES


def test_a_model_of_text_says_what_to_use(longreach, synthetic_model, album):
    file = album(1) / "00.png"
    assert "SmolVLM" in longreach.error("ask", file, "-m", synthetic_model, "-q", "Why?")
    assert "SmolVLM" in longreach.run("chat", "-m", synthetic_model, input=f"/image {file}\n").stderr


def test_a_chat_keeps_its_images(longreach, tiny, album):
    folder = album(18)
    lines = [f"/image {folder}", "Why?", f"/image {folder}/05.png", "What is this?", "/save seen"]
    *_, last = longreach.json("chat", *tiny, input="\n".join(lines))
    assert [source["file"][-6:] for source in last["sources"] if source["image"]] == ["05.png"]
    for file in folder.iterdir():
        file.unlink()
    (resumed,) = longreach.json("chat", *tiny, "--resume", "seen", input="And its colour?")
    assert resumed["encoded_tiles"] == 0
    assert [source["file"][-6:] for source in resumed["sources"] if source["image"]] == ["05.png"]


def test_the_emulated_gpu_sees(longreach, tiny, album, emulated_gpu):
    command = [
        "ask",
        album(2),
        *tiny,
        "--max-tiles",
        "1",
        "--no-store",
        "--weights",
        "original",
        "-q",
        "Why?",
    ]
    (emulated,) = longreach.json(*command, "--device", "cuda", env=emulated_gpu)
    assert emulated["answer"][:4] == longreach.json(*command)[0]["answer"][:4]


def test_smolvlm_finds_the_one_image_that_has_the_answer(longreach, vision_model, tmp_path):
    words = {"lantern": 4172, "harbour": 9035, "violin": 2681, "meadow": 7540}
    for i, (word, number) in enumerate(words.items()):
        sign(f"{word}\n{number}").save(tmp_path / f"{i}.jpg")
    questions = [
        part for word in list(words)[1:3] for part in ("-q", f"What number is written under {word}?")
    ]
    options = ["-m", vision_model, "--max-tiles", "1", "--reread", "64", "--max-tokens", "16"]
    records = longreach.json("ask", *sorted(tmp_path.glob("*.jpg")), *options, *questions)
    assert [[source["file"][-5:] for source in record["sources"]] for record in records] == [
        ["1.jpg"],
        ["2.jpg"],
    ]
    assert "9035" in records[0]["answer"]
    assert "2681" in records[1]["answer"]
