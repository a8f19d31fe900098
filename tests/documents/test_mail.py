"""Messages, mailboxes and saved pages."""

from email.message import EmailMessage

import pytest

HEAD = "From: Ana <ana@example.org>\nSubject: Keys\n"


@pytest.fixture
def saved(tmp_path):
    def write(mail, name="mail.eml"):
        path = tmp_path / name
        path.write_bytes(mail.encode() if isinstance(mail, str) else bytes(mail))
        return path

    return write


@pytest.fixture
def read(longreach, saved):
    return lambda *arguments: longreach.json("extract", saved(*arguments))[0]["text"].rstrip()


def message(body="See below.", **options):
    mail = EmailMessage()
    mail["From"] = "Ana <ana@example.org>"
    mail["Subject"] = "Keys"
    mail.set_content(body, **options)
    return mail


def test_headers_are_decoded(read):
    mail = (
        "Received: by relay\r\nFrom: =?iso-8859-1?q?Jos=E9?= <j@example.org>\r\n"
        "To: a@example.org,\r\n b@example.org\r\n"
        "Date: Tue, 3 Mar 2020 09:00:00 +0100\r\n"
        "Subject: =?utf-8?b?54Gv?=\r\n =?utf-8?b?5aGU?=\r\n\r\nHello\r\n"
    )
    assert read(mail) == (
        "From: José <j@example.org>\nTo: a@example.org, b@example.org\n"
        "Date: Tue, 3 Mar 2020 09:00:00 +0100\nSubject: 灯塔\n\nHello"
    )


def test_a_raw_header_is_in_the_charset_of_the_body(read):
    mail = "Subject: Маяк\nContent-Type: text/plain; charset=koi8-r\n\nсвет"
    assert read(mail.encode("koi8-r")) == "Subject: Маяк\n\nсвет"


@pytest.mark.parametrize(
    ("text", "charset", "cte"),
    [
        ("Grüße\n  5 €", "utf-8", "base64"),
        ("Łódź", "iso-8859-2", "quoted-printable"),
        ("灯台", "iso-2022-jp", "7bit"),
    ],
)
def test_a_body_is_decoded(read, text, charset, cte):
    assert read(message(text, charset=charset, cte=cte)) == f"{HEAD}\n{text}"


def test_flowed_lines_are_joined(read):
    mail = HEAD + "Content-Type: text/plain; format=flowed\n\none \ntwo\n> three \n> four\n"
    assert read(mail) == HEAD + "\none two\n> three four"


@pytest.mark.parametrize(("html", "text"), [("<p>10<sup>3</sup>", "10^3"), ("<img src=a>", "plain")])
def test_one_alternative_is_read(read, html, text):
    mail = message("plain")
    mail.add_alternative(html, subtype="html")
    assert read(mail) == f"{HEAD}\n{text}"


def test_a_forwarded_message_is_read_in_place(read):
    mail = message()
    mail.add_attachment(message("Under the mat.", cte="base64"))
    assert read(mail) == f"{HEAD}\nSee below.\n\nForwarded message:\n\n{HEAD}\nUnder the mat."


def test_attachments_are_documents_and_the_unreadable_share_a_warning(longreach, saved):
    mail = message()
    mail.add_attachment("Łódź", filename="città.txt", charset="iso-8859-2")
    mail.add_attachment(b"<h1>Plan</h1>", "application", "octet-stream", filename="plan.html")
    for name in "a.bin", "b.bin":
        mail.add_attachment(bytes(range(32)) * 9, "application", "octet-stream", filename=name)
    path = saved(mail)
    body, *attached = longreach.json("extract", path)
    assert "Attachment: città.txt" in body["text"]
    assert [(one["file"], one["text"].strip()) for one in attached] == [
        (f"{path}/città.txt", "Łódź"),
        (f"{path}/plan.html", "# Plan"),
    ]
    (warning,) = longreach.warnings(longreach.run("extract", path).stderr)
    assert "a.bin, b.bin" in warning


@pytest.mark.parametrize("name", ["all.mbox", "Inbox"])
def test_a_mailbox_has_a_page_for_each_message(longreach, saved, name):
    start = f"From ana@example.org Tue Mar  3 09:00:00 2020\nMessage-ID: <1@example.org>\n{HEAD}\n"
    (document,) = longreach.json("extract", saved(f"{start}>From here\n\nFrom there\n\n{start}Two\n", name))
    assert document["text"].rstrip() == f"{HEAD}\nFrom here\n\nFrom there\n\n{HEAD}\nTwo"
    assert [(mark["page"], mark["line"]) for mark in document["landmarks"]] == [(1, 1), (2, 1)]


def test_a_note_that_starts_like_mail_stays_as_it_is(read):
    note = "From: Ana\nPlace: Ely\n\nHello"
    assert read(note, "note") == note


def test_a_saved_page_is_read_with_its_styles_and_without_its_pictures(longreach, saved):
    mail = message("<p class=a>no<p>yes", subtype="html")
    mail.add_related(".a {display: none}", subtype="css", disposition="inline")
    mail.add_related(b"\x89PNG\r\n\x1a\n", "image", "png", disposition="inline")
    result = longreach.run("extract", saved(mail, "page.mhtml"))
    assert result.stdout.rstrip() == "Subject: Keys\n\nyes"
    assert not longreach.warnings(result.stderr)


def test_an_encrypted_body_is_named(longreach, saved):
    mail = HEAD + "Content-Type: application/pkcs7-mime\n\nAAAA"
    assert "encrypted" in longreach.run("extract", saved(mail)).stderr


REFUSED = {
    "mail header": "Just some words.\n",
    "far too long": "To: a@example.org\n" * 5000 + "\nHello",
    "too many parts": HEAD + "Content-Type: multipart/mixed; boundary=b\n\n" + "--b\n\na\n" * 30_000,
    "more than 64 deep": "Content-Type: message/rfc822\n\n" * 2000 + HEAD,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_mail_is_refused(longreach, saved, cause):
    assert cause in longreach.error("extract", saved(REFUSED[cause]))
