"""The process in which the server reads a file: whatever happens to it costs only that file."""

import base64
import json
import os
import resource
import signal
import struct
import zlib
from pathlib import Path

import openai
import pytest
from served import until

CHAT = "/v1/chat/completions"
PAGE = b"<p>The walrus keeps the key.</p>"


def holding(name, content):
    file = {"filename": name, "file_data": base64.b64encode(content).decode()}
    return [{"role": "user", "content": [{"type": "file", "file": file}, {"type": "text", "text": "Who? 1"}]}]


def status_of(process):
    """Its state and its parent. One that has gone counts as a zombie."""
    try:
        state, parent = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return "Z", 0
    return state, int(parent)


def reading(server, runs, count=1):
    """The ids of the server's reader and of its Tesseract, once so many of those have started."""
    until(lambda: len(runs.read_text().split()) == count)
    tesseract = int(runs.read_text().split()[-1])
    reader = status_of(tesseract)[1]
    assert status_of(reader)[1] == server.process.pid
    return reader, tesseract


def wait_for_end(processes):
    until(lambda: {status_of(process)[0] for process in processes} == {"Z"})


def swelling_pdf():
    """Its catalog lies in a stream of objects, and holds ten million arrays."""
    packed = zlib.compress(b"1 0 << /Type /Catalog /Pages [%s] >>" % (b"[]" * 10_000_000), 1)
    data = b"%PDF-1.5\n"
    places = struct.pack(">" + "BIB" * 3, 0, 0, 0, 2, 2, 0, 1, len(data), 0)
    stream = b"%d 0 obj\n<< %s /Length %d >>\nstream\n%s\nendstream\nendobj\n"
    data += stream % (2, b"/Type /ObjStm /N 1 /First 4 /Filter /FlateDecode", len(packed), packed)
    table = stream % (3, b"/Type /XRef /Size 3 /W [1 4 1] /Root 1 0 R", len(places), places)
    return data + table + b"startxref\n%d\n%%%%EOF\n" % len(data)


def test_a_reader_that_dies_costs_only_its_file(serve, slow_ocr):
    scan, runs = slow_ocr
    server = serve()
    ends = {signal.SIGABRT: "crash (Aborted)", signal.SIGXCPU: "over 2 minutes", signal.SIGKILL: "was killed"}
    for count, (number, cause) in enumerate(ends.items(), 1):
        file = server.client.files.create(file=scan, purpose="user_data")
        reader, tesseract = reading(server, runs, count)
        limits = [resource.prlimit(reader, kind)[0] for kind in [resource.RLIMIT_CPU, resource.RLIMIT_CORE]]
        assert limits == [120, 0]
        os.kill(reader, number)
        file = server.wait_until_read(file)
        assert (file.status, cause in file.status_details) == ("error", True), file
        wait_for_end([tesseract])

    asking = server.send("POST", CHAT, {"messages": holding("scan.pdf", scan.read_bytes())})
    os.kill(reading(server, runs, len(ends) + 1)[0], signal.SIGSEGV)
    response = asking.getresponse()
    assert response.status == 400
    assert json.load(response)["error"]["message"].startswith("scan.pdf made its reader crash")
    assert server.upload("a.html", PAGE).status == "processed"


def test_a_file_that_swells_in_a_parser_takes_none_of_the_servers_memory(serve):
    server = serve("--ram", "600M")
    before = server.peak_bytes()
    with pytest.raises(openai.BadRequestError, match="a.pdf takes over .* of memory.*--ram"):
        server.chat(holding("a.pdf", swelling_pdf()))
    assert server.peak_bytes() - before < 16 << 20
    assert server.chat(holding("a.html", PAGE)).sources[0]["text"].strip() == "The walrus keeps the key."


def test_no_reader_outlives_its_file_its_client_or_its_server(serve, slow_ocr):
    scan, runs = slow_ocr
    body = {"messages": holding("scan.pdf", scan.read_bytes())}
    server = serve("--drain", "0")
    file = server.client.files.create(file=scan, purpose="user_data")
    processes = reading(server, runs)
    server.client.files.delete(file.id)
    wait_for_end(processes)

    asking = server.send("POST", CHAT, body)
    processes = reading(server, runs, 2)
    asking.close()
    wait_for_end(processes)

    asking = server.send("POST", CHAT, body)
    processes = reading(server, runs, 3)
    assert server.stop() == 0
    assert asking.getresponse().status == 503
    wait_for_end(processes)

    server = serve()
    server.client.files.create(file=scan, purpose="user_data")
    processes = reading(server, runs, 4)
    server.stop(signal.SIGKILL)
    wait_for_end(processes)


def test_a_readers_options_warnings_and_limits_cross_to_its_process(serve):
    server = serve("--max-body", "64K")
    file = server.upload("a.html", "<p>Да".encode("koi8-r"), extra_body={"encoding": "KOI8-R"})
    assert file.warnings == ["Read a.html as KOI8-R."]
    (document,) = server.client.get(f"/files/{file.id}/text", cast_to=object)["documents"]
    assert document["text"].strip() == "Да"
    assert "--max-body" in server.upload("long.html", b"<p>word " * 20000).status_details


def test_a_file_in_a_message_keeps_its_warnings_its_name_and_its_bytes(server):
    damaged = holding("a.html", PAGE * 20 + b"<p>a\0b")
    (warning,) = server.chat(damaged).warnings
    assert warning.startswith("a.html has bytes that are not UTF-8")

    def respond(**file):
        given = [
            {
                "role": "user",
                "content": [{"type": "input_file", **file}, {"type": "input_text", "text": "Who?"}],
            }
        ]
        return server.client.responses.create(model=server.model, input=given, max_output_tokens=1)

    assert respond(**damaged[0]["content"][0]["file"]).warnings == [warning]
    with pytest.raises(openai.BadRequestError, match=r"(?<!\.)verbosity.txt is empty"):
        respond(filename="verbosity.txt", file_data="")
    # It is not base64, though it could be read as that.
    with pytest.raises(openai.BadRequestError, match="expected a data URL"):
        respond(filename="a.txt", file_data="data:text/plain,SGVsbG8h")
