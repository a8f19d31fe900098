"""Compressed files, archives and EPUB."""

import base64
import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile

import docx
import pytest


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def zstd_stored(data):
    """One frame with one raw block, of under 256 bytes."""
    return b"\x28\xb5\x2f\xfd\x20" + bytes([len(data)]) + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.fixture
def save(tmp_path):
    def write(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def texts(longreach, path):
    return {d["file"].removeprefix(str(path)): d["text"].strip() for d in longreach.json("extract", path)}


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zst", zstd_stored)],
)
def test_a_compressed_file_is_the_file_within(longreach, save, suffix, compress):
    path = save(f"app.log.1.{suffix}", compress(b"started\n") + compress(b"stopped\n"))
    assert texts(longreach, path) == {"": "started\nstopped"}


def test_a_compressed_log_that_starts_with_nul_is_no_tar(longreach, save):
    path = save("app.log.gz", gzip.compress(bytes(2048) + b"the worker started\n" * 500))
    assert texts(longreach, path)[""].count("started") == 500


def test_the_inner_extension_tells_the_format(longreach, save):
    assert "| Oslo | 4 |" in texts(longreach, save("a.csv.gz", gzip.compress(b"city,vans\nOslo,4\n")))[""]


def test_a_zip_gives_its_members_and_one_warning(longreach, save):
    report = io.BytesIO()
    document = docx.Document()
    document.add_paragraph("The rent is due.")
    document.save(report)
    members = {
        "a/": "",
        "a/Grüße.txt": "one",
        "inner.zip": zipped({"b.txt": "two"}),
        "report": report.getvalue(),
    }
    skipped = {
        ".env": "secret",
        "a/.git/HEAD": "ref",
        "__MACOSX/a": "fork",
        "tool": b"\x7fELF\0\0\0\0",
        "empty": "",
    }
    path = save("all.zip", zipped(members | skipped))
    assert texts(longreach, path) == {
        "/a/Grüße.txt": "one",
        "/inner.zip/b.txt": "two",
        "/report": "The rent is due.",
    }
    [warning] = longreach.warnings(longreach.run("extract", path).stderr)
    assert "3 hidden" in warning
    assert "2 empty or unreadable (tool, empty)" in warning


@pytest.mark.parametrize(("name", "encoding"), [("年度报告.txt", "gbk"), ("Müller.txt", "cp437")])
def test_names_in_a_code_page(longreach, save, name, encoding):
    raw = name.encode(encoding)
    data = zipped({"x" * len(raw): "text"}).replace(b"x" * len(raw), raw)
    assert texts(longreach, save("a.zip", data)) == {"/" + name: "text"}


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_without_its_links(longreach, tmp_path, mode):
    with tarfile.open(tmp_path / "a.tar", mode) as archive:
        for name, kind in [
            ("./报告.txt", tarfile.REGTYPE),
            ("soft", tarfile.SYMTYPE),
            ("hard", tarfile.LNKTYPE),
        ]:
            member = tarfile.TarInfo(name)
            member.type = kind
            member.size, member.linkname = (4, "") if kind == tarfile.REGTYPE else (0, "报告.txt")
            archive.addfile(member, io.BytesIO(b"text"))
    assert texts(longreach, tmp_path / "a.tar") == {"/报告.txt": "text"}
    assert "2 linked" in longreach.run("extract", tmp_path / "a.tar").stderr


def test_an_encrypted_zip_is_refused(longreach, save):
    data = bytearray(zipped({"a.txt": "twelve bytes and more"}, zipfile.ZIP_STORED))
    data[6] |= 1
    data[data.index(b"PK\1\2") + 8] |= 1
    assert "a.zip is encrypted" in longreach.error("extract", save("a.zip", data))


@pytest.mark.parametrize("pack", [gzip.compress, lambda text: zipped({"a.txt": text})])
def test_a_cut_file_is_refused(longreach, save, pack):
    data = pack(str(list(range(9000))).encode())
    assert "damaged or cut short" in longreach.error("extract", save("cut", data[: len(data) // 2]))


def test_an_archive_with_nothing_to_read_says_why(longreach, save):
    assert "1 hidden (.a)" in longreach.error("extract", save("a.zip", zipped({".a": "text"})))


def test_expansion_is_refused_even_within_another_archive(longreach, save):
    bomb = bz2.compress(b"a" * (1 << 20)) * 4096
    path = save("a.zip", zipped({"fine.txt": "text", "bomb.bz2": bomb}))
    assert "expands past the limit" in longreach.error("extract", path, "--ram", "512M")


def test_a_declared_size_is_refused_before_it_is_unpacked(longreach, save):
    data = bytearray(zipped({"a.txt": "text"}))
    for offset in (22, data.index(b"PK\1\2") + 24):
        struct.pack_into("<I", data, offset, 3 << 30)
    assert "1 GiB in all" in longreach.error("extract", save("a.zip", data))


def test_too_much_text_is_not_skipped(longreach, save):
    path = save("a.zip", zipped({"fine.txt": "text", "long.txt": "a line of text\n" * 1_200_000}))
    longreach.error("extract", path, "--ram", "512M")


def book(**more):
    page = '<html><head><title/></head><body><h1>{}</h1><p>Text<a id="a"/>.</p></body></html>'
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="OPS/book.opf"/></container>',
            "OPS/a.xhtml": page.format("Second"),
            "OPS/text/b c.xhtml": page.format("First"),
            "OPS/book.opf": '<package><manifest><item id="a" href="a.xhtml"/>'
            '<item id="b" href="text/b%20c.xhtml"/></manifest>'
            '<spine><itemref idref="b"/><itemref idref="a"/></spine></package>',
        }
        | more
    )


def encrypting(part):
    return {"META-INF/encryption.xml": f'<encryption><CipherReference URI="{part}"/></encryption>'}


def test_a_book_is_read_in_spine_order(longreach, save):
    path = save("book.zip", book(**encrypting("OPS/font.otf")))
    assert texts(longreach, path) == {"": "# First\n\nText.\n\n# Second\n\nText."}


def test_a_book_has_its_style_sheets(longreach, save):
    parts = {
        "OPS/a.xhtml": '<link rel="stylesheet" href="s.css"/><p>10<span class="up">6</span><i>hidden</i></p>',
        "OPS/s.css": ".up { font-size: .8em; position: relative; top: -0.33em } i { display: none }",
        "OPS/book.opf": '<package><manifest><item id="a" href="a.xhtml"/>'
        '<item id="s" href="s.css" media-type="text/css"/></manifest>'
        '<spine><itemref idref="a"/></spine></package>',
    }
    assert texts(longreach, save("a.epub", book(**parts))) == {"": "10^6"}


def test_a_book_with_drm_is_refused(longreach, save):
    assert "DRM" in longreach.error("extract", save("a.epub", book(**encrypting("OPS/a.xhtml"))))


def test_a_stream_that_expands_500_times_is_stopped_early(longreach, save):
    path = save("a.gz", gzip.compress(b"a" * (1 << 22)) * 1024)
    assert "500 times" in longreach.error("extract", path)


# By `7z a`, with nothing, -ppw, and -ppw -mhe=on.
SEVEN_ZIP = {
    "plain": (
        "N3q8ryccAAR/dGViFgAAAAAAAAA+AAAAAAAAAI8kVswBABFUaGUgY29kZSBpcyA0NDcxLgoAAQQGAAEJFgAHCwEAASEhAQAM"
        "EgAICgGI5W9PAAAFARkMAAAAAAAAAAAAAAAAEQ0AYQAuAHQAeAB0AAAAAAA="
    ),
    "locked": (
        "N3q8ryccAASVi8mRIAAAAAAAAABOAAAAAAAAAClV+xC4O1BFKMjCsvx8hOtADozKtMLNZfn1Izeb8LxlM8ug/gEEBgABCSAA"
        "BwsBAAIkBvEHARJTD2I0vSJoDJcquZMLxeNijeQhIQEAAQAMFhIACAoBiOVvTwAABQEZAQARDQBhAC4AdAB4AHQAAAAAAA=="
    ),
    "locked names": (
        "N3q8ryccAASQTOmVgAAAAAAAAAAuAAAAAAAAAB1+0qM6QY5vkUuuHBJomxVzQBMg3EFbHl7B/PfqNQEjtkx24pfln8vKxb+K"
        "UFn3VpJOLXqeUg827QZOcKZAzX7cNYW0FoFVpRhL7oGFcfcm/SZ/wxUmxIYHB4DREnSJzBEo4XfLzySk5N4zfXpb0+fWBb0S"
        "ZKwZrGPYcLtAbY9C12T1jBcGIAEJYAAHCwEAASQG8QcBElMP/aC7JUi1tzRS+afmyOT6EQxWCgHYBwAMAAA="
    ),
}


def test_a_7z_is_read_unless_it_is_encrypted(longreach, save):
    plain, *locked = (save(f"{kind}.7z", base64.b64decode(data)) for kind, data in SEVEN_ZIP.items())
    assert texts(longreach, plain) == {"/a.txt": "The code is 4471."}
    for path in locked:
        assert "is encrypted" in longreach.error("extract", path)
