"""Writes small PDF files."""

PICTURE = object()


def write_pdf(path, pages, locked=False):
    """A page is a list of lines, or PICTURE. A locked file opens with no password that anyone knows."""
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"",
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    kids = []
    for page in pages:
        if page is PICTURE:
            content = b"400 0 0 400 100 200 cm BI /W 2 /H 1 /CS /G /BPC 8 /F /AHx ID 0080> EI"
        else:
            content = b"BT /F 11 Tf 14 TL 60 740 Td %s ET" % b" ".join(
                b"(%s) '" % line.encode("latin-1") for line in page
            )
        objects.append(b"<< /Length %d >>\nstream\n%s\nendstream" % (len(content), content))
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents %d 0 R"
            b" /Resources << /Font << /F 3 0 R >> >> >>" % len(objects)
        )
        kids.append(b"%d 0 R" % len(objects))
    objects[1] = b"<< /Type /Pages /Count %d /Kids [%s] >>" % (len(kids), b" ".join(kids))
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%s) /U (%s) >>" % (b"o" * 32, b"u" * 32)

    data, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = b"<< /Size %d /Root 1 0 R /ID [(a) (a)] %s >>" % (size, lock if locked else b"")
    path.write_bytes(
        data + b"xref\n0 %d\n%strailer\n%s\nstartxref\n%d\n%%%%EOF\n" % (size, table, trailer, len(data))
    )
    return path
