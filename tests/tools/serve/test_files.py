"""/v1/files, and messages that name a file."""

import base64
import io
import json
import random
import signal
import stat
import time
import urllib.parse
import zipfile

import openai
import pytest
from pdf import write_pdf
from pictures import encoded, part, picture
from served import PATIENCE_SECONDS, Served, until

CHAT = "/v1/chat/completions"
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
FACT = "The walrus keeps the brass key under the boathouse."
# The scripted model answers "Hello, world" to what ends with 1.
QUESTION = {"type": "text", "text": "Where does the walrus keep the brass key? 1"}


@pytest.fixture
def uploads(longreach):
    return longreach.saved.parent / "uploads"


@pytest.fixture
def report(tmp_path):
    pages = [
        [f"Day {page * 30 + line} was calm, and nothing came of it." for line in range(30)]
        for page in range(4)
    ]
    pages[2][10] = FACT
    return write_pdf(tmp_path / "report.pdf", pages)


def naming(file, *more):
    return [{"role": "user", "content": [{"type": "file", "file": {"file_id": file.id}}, *more, QUESTION]}]


def text_of(server, file):
    return server.client.get(f"/files/{file.id}/text", cast_to=object)["documents"]


def form(*parts, end=b"--edge--\r\n"):
    return (
        b"".join(b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part for part in parts) + end
    )


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_embeddings_of_an_upload_are_stored_once_and_erased_with_it(longreach, serve, report):
    longreach.use_encoders()
    rows = longreach.store / "images"

    def stored():
        return {path.name: (path.stat().st_mtime_ns, any(path.read_bytes())) for path in rows.iterdir()}

    server = serve()
    file = server.upload(report.name, report.read_bytes())
    server.stop()
    before = stored()
    assert {written for _, written in before.values()} == {True}
    server = serve()
    assert FACT in server.chat(naming(file), max_tokens=2).sources[0]["text"]
    assert stored() == before
    server.client.files.delete(file.id)
    assert {written for _, written in stored().values()} == {False}


def test_a_file_is_uploaded_read_named_and_deleted(server, longreach, report, uploads):
    file = server.upload(report.name, report.read_bytes())
    assert (file.status, file.filename, file.bytes) == ("processed", "report.pdf", report.stat().st_size)
    assert (file.pages, file.stage, file.warnings) == (4, None, [])
    assert abs(file.created_at - time.time()) < PATIENCE_SECONDS
    assert server.client.files.content(file.id).content == report.read_bytes()
    (document,) = text_of(server, file)
    assert document["text"].strip() in longreach.run("extract", report).stdout
    assert [landmark["page"] for landmark in document["landmarks"]] == [1, 2, 3, 4]
    assert file.tokens >= len(document["text"])

    reply = server.chat(naming(file), max_tokens=2)
    (source,) = [source for source in reply.sources if FACT in source["text"]]
    assert (source["file_id"], source["file"], source["document"]) == (file.id, "report.pdf", 0)
    assert source["page"] <= 3 <= source["last_page"]
    assert document["text"].encode()[source["byte"] :].startswith(source["text"].encode())
    assert len(reply.sources) * len(source["text"]) < len(document["text"])
    assert 0.5 < reply.heat.index(max(reply.heat)) / len(reply.heat) < 0.7
    *_, last = server.chat(naming(file), max_tokens=2, stream=True)
    assert (last.sources, last.heat) == (reply.sources, reply.heat)

    assert {stat.S_IMODE(path.stat().st_mode) for path in uploads.iterdir()} == {0o600}
    assert stat.S_IMODE(uploads.stat().st_mode) == 0o700
    assert server.client.files.delete(file.id).deleted
    assert list(uploads.iterdir()) == []
    assert not any(
        FACT.encode() in path.read_bytes() for path in longreach.store.rglob("*") if path.is_file()
    )
    for use in [server.client.files.retrieve, server.client.files.content, server.client.files.delete]:
        with pytest.raises(openai.NotFoundError):
            use(file.id)
    with pytest.raises(openai.NotFoundError, match=file.id):
        server.chat(naming(file))


def test_sources_tell_the_documents_of_archives_and_inline_files_apart(server):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("a.txt", "Nothing happened.")
        writer.writestr("b.txt", FACT)
    file = server.upload("both.zip", archive.getvalue())
    assert [document["name"] for document in text_of(server, file)] == ["both.zip/a.txt", "both.zip/b.txt"]
    data = "data:text/plain;base64," + base64.b64encode(b"The walrus is brass.").decode()
    inline = {"type": "file", "file": {"filename": "note.txt", "file_data": data}}
    again = naming(file)[0]["content"][0]
    sources = server.chat(naming(file, inline, again), max_tokens=1).sources
    assert [(one["file_id"], one["file"], one["document"]) for one in sources if "walrus" in one["text"]] == [
        (file.id, "both.zip/b.txt", 1),
        (None, "note.txt", 0),
    ]


def test_an_uploaded_image_is_seen_as_one_in_a_url(longreach, tiny_vision_model, uploads):
    server = Served(longreach, tiny_vision_model, "--threads", "1")
    first, second = (encoded(picture(seed)) for seed in [1, 2])
    file = server.upload("one.png", first)
    assert (file.status, text_of(server, file)) == ("processed", [])

    def odds(*parts):
        reply = server.chat([{"role": "user", "content": [*parts, QUESTION]}], max_tokens=2, logprobs=True)
        return reply.choices[0].logprobs

    named = naming(file)[0]["content"][0]
    assert odds(named, part(second)) == odds(part(first), part(second)) != odds(part(second), named)
    flip(uploads / f"{file.id}.upload", 70)
    with pytest.raises(openai.InternalServerError, match="upload it again"):
        odds(named)


def test_a_list_comes_in_pages(strict_server):
    server = strict_server
    ids = [server.upload(f"{n}.txt", b"text", ["user_data", "assistants"][n % 2]).id for n in range(5)]
    assert [file.id for file in server.client.files.list(limit=2)] == ids[::-1]
    assert [file.id for file in server.client.files.list(order="asc", purpose="assistants")] == ids[1::2]
    assert [server.client.files.delete(file.id).id for file in server.client.files.list(limit=1)] == ids[::-1]
    with pytest.raises(openai.BadRequestError, match="limit"):
        server.client.files.list(limit=0)


def test_names_and_contents_stay_data(server, uploads):
    for name in ["年度报告 ①.txt", "../../up.txt", 'a"b\\c;d=%41.txt', "x\r\nSet-Cookie: a.html"]:
        file = server.upload(name, b"<script>alert(1)</script> Hello")
        assert (file.filename, file.status) == (name, "processed")
        headers = server.respond("GET", f"/v1/files/{file.id}/content").headers
        disposition, _, escaped = headers["Content-Disposition"].partition("; filename*=UTF-8''")
        assert (disposition, urllib.parse.unquote(escaped), headers["Set-Cookie"]) == (
            "attachment",
            name,
            None,
        )
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (
            "application/octet-stream",
            "nosniff",
        )
    assert {path.name[:5] for path in uploads.iterdir()} == {"file-"}
    assert server.fetch("GET", f"/v1/files/..%2Fuploads%2F{file.id}")[0] == 404
    assert server.respond("PUT", f"/v1/files/{file.id}").headers["Allow"] == "GET, DELETE"


def test_a_form_gives_the_same_bytes_however_it_arrives(server):
    content = b"\r\n--edg\r\n-\n--edge\r" + random.Random(1).randbytes(200) + b"\r\n--"
    body = b"A preamble\r\n" + form((b"name=file; filename=a; filename*=utf-8''%E5%B9%B4", content))
    for size in [1, 7, len(body)]:
        pieces = (body[at : at + size] for at in range(0, len(body), size))
        file = json.loads(server.fetch("POST", "/v1/files", pieces, FORM)[1])
        assert (file["filename"], server.client.files.content(file["id"]).content) == ("年", content)


def test_a_bad_upload_is_refused_and_leaves_nothing(serve, uploads):
    server = serve("--max-upload", "1K")
    file = (b'name="file"; filename="a.txt"', b"text")
    for body, status, cause in [
        (form(), 400, "file is missing"),
        (form(file, end=b""), 400, "ends before"),
        (form(file, file), 400, "twice"),
        (form((b'name="file"', b"text")), 400, "needs a filename"),
        (form((b'name="file"; filename="\xff"', b"text")), 400, "UTF-8"),
        (form(file, (b'name="purpose"', b"fun")), 400, "user_data"),
        (form(file, (b'name="expires_after[seconds]"', b"9")), 400, "until it is deleted"),
        (form(file, (b'name="encoding"', b"Morse")), 400, "such as GBK"),
        (form((b"x" * 20000, b"")), 400, "16 KiB"),
        (form((file[0], b"x" * 1025)), 413, "--max-upload"),
    ]:
        answer = server.fetch("POST", "/v1/files", body, FORM)
        assert (answer[0], cause in answer[1].decode()) == (status, True), answer
    assert b"curl -F" in server.fetch("POST", "/v1/files", {"file": "a"})[1]
    assert list(uploads.iterdir()) == []
    assert server.upload("a.txt", b"x" * 1024).bytes == 1024


def test_a_file_that_cannot_be_read_says_why(serve, tmp_path):
    server = serve("--max-body", "64K")
    locked = write_pdf(tmp_path / "locked.pdf", [["Secret"]], locked=True).read_bytes()
    for name, content, cause in [
        ("locked.pdf", locked, "encrypted"),
        ("empty.txt", b"", "empty"),
        ("photo.png", encoded(picture(1)), "This model"),
        ("long.txt", b"word " * 20000, "--max-body"),
    ]:
        file = server.upload(name, content)
        assert (file.status, cause in file.status_details) == ("error", True), file
        assert server.client.files.content(file.id).content == content
        with pytest.raises(openai.BadRequestError, match=cause):
            server.chat(naming(file))
    first, second = (server.upload(name, b"word " * 8000) for name in "ab")
    with pytest.raises(openai.BadRequestError, match="past 64"):
        server.chat(naming(first, naming(second)[0]["content"][0]))
    russian = server.upload("a.txt", "Да".encode("koi8-r"), extra_body={"encoding": "KOI8-R"})
    assert text_of(server, russian)[0]["text"].strip() == "Да"
    assert serve().wait_until_read(file).status == "processed"


def test_a_large_upload_goes_to_the_disk(serve):
    server = serve("--ram", "600M")
    before = server.peak_bytes()
    file = server.upload("large.pdf", bytes(64 << 20))
    assert "--ram" in file.status_details
    assert len(server.client.files.content(file.id).content) == 64 << 20
    assert server.peak_bytes() - before < 16 << 20


def test_uploads_outlive_a_kill_and_the_stores_upkeep(serve, longreach, report, tmp_path):
    store = ["--store", tmp_path / "store"]
    server = serve(*store)
    file = server.upload(report.name, report.read_bytes())
    server.complete("x" * 600, max_tokens=1)
    folder = tmp_path / "store/uploads"
    kept = {path: path.stat().st_ino for path in folder.iterdir()}
    half = server.send(
        "POST", "/v1/files", form((b"name=file; filename=a", b"x"), end=b""), FORM | {"Content-Length": "999"}
    )
    until(lambda: len(list(folder.iterdir())) > len(kept))
    assert server.stop(signal.SIGKILL) == -signal.SIGKILL
    half.close()
    for command in [["verify"], ["ls"], ["rm", "--all", "--saved"]]:
        assert longreach.warnings(longreach.run("store", *command, *store).stderr) == []
    server = serve(*store)
    assert list(server.client.files.list()) == [file]
    assert any(FACT in source["text"] for source in server.chat(naming(file), max_tokens=1).sources)
    assert {path: path.stat().st_ino for path in folder.iterdir()} == kept


def test_damage_costs_only_its_own_record(serve, uploads):
    server = serve()
    label, body, text, lost, sound = (server.upload(f"{n}.txt", FACT.encode()) for n in range(5))
    assert server.stop() == 0
    flip(uploads / f"{label.id}.upload", -3)
    flip(uploads / f"{body.id}.upload", 70)
    flip(uploads / f"{text.id}.text", 100)
    (uploads / f"{lost.id}.text").unlink()
    server = serve()
    assert [text_of(server, file)[0]["text"].strip() for file in [text, lost, sound]] == [FACT] * 3
    assert "damaged" in server.client.files.retrieve(label.id).status_details
    with pytest.raises(openai.InternalServerError, match="upload it again"):
        server.client.files.content(body.id)
    assert server.client.files.delete(label.id).deleted
    assert len(list(server.client.files.list())) == 4


def test_two_servers_share_a_folder(serve):
    first, second = serve(), serve()
    file = first.upload("a.txt", FACT.encode())
    assert list(second.client.files.list()) == [file]
    assert second.chat(naming(file), max_tokens=1).sources[0]["file_id"] == file.id
    second.client.files.delete(file.id)
    assert list(first.client.files.list()) == []
    with pytest.raises(openai.NotFoundError):
        first.chat(naming(file))


def test_without_a_store_uploads_end_with_the_process(serve, tmp_path):
    server = serve("--no-store")
    file = server.upload("a.txt", FACT.encode())
    assert FACT in server.chat(naming(file), max_tokens=1).sources[0]["text"]
    assert server.client.files.content(file.id).text == FACT
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    assert list(serve("--no-store").client.files.list()) == []


def test_reading_is_cancelled_resumed_and_waited_for(serve, slow_ocr, uploads):
    scan, runs = slow_ocr
    server = serve("--keep-alive", "0.05")
    first, second = (server.client.files.create(file=scan, purpose="user_data") for _ in range(2))
    until(lambda: runs.read_text())
    assert [(file.status, file.stage) for file in server.client.files.list(order="asc")] == [
        ("uploaded", "reading"),
        ("uploaded", "waiting"),
    ]
    server.client.files.delete(first.id)
    until(lambda: len(runs.read_text().split()) == 2)
    assert [path.stem for path in uploads.iterdir()] == [second.id]
    waiting = server.send("POST", CHAT, {"messages": naming(second), "stream": True}).getresponse()
    assert waiting.readline() == b": keep-alive\n"
    assert server.stop() == 0
    assert b"shutting down" in waiting.read()

    server = serve()
    until(lambda: len(runs.read_text().split()) == 3)
    note = server.client.files.create(file=("a.txt", FACT.encode()), purpose="user_data")
    asking = server.send("POST", CHAT, {"messages": naming(note), "max_tokens": 1})
    server.client.files.delete(second.id)
    assert FACT in json.load(asking.getresponse())["sources"][0]["text"]
