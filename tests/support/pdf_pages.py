"""Writes PDF files whose text and rules are placed by hand."""

LEDGER = [
    ["Depot", "Manager", "Debit", "Credit"],
    ["Aldport", "Mira Voss", "700", ""],
    ["Brenwick", "Tomas Hale", "", "700"],
    ["Corvale", "", "4", "78,250"],
    ["Dunmere", "Owen Reed", "19,900", "5"],
]
FONTS = (
    "/F << /Subtype /Type1 /BaseFont /Helvetica >> /M << /Subtype /Type1 /BaseFont /Courier >>"
    " /C << /Subtype /Type0 /BaseFont /STSong-Light /Encoding /UniGB-UCS2-H /DescendantFonts"
    " [<< /Subtype /CIDFontType0 /BaseFont /STSong-Light"
    " /CIDSystemInfo << /Registry (Adobe) /Ordering (GB1) /Supplement 2 >> >>] >>"
)


def text(x, y, words, size=10, font="F"):
    return f"BT /{font} {size} Tf {x} {y} Td ({words}) Tj ET\n"


def lines(all_lines, left=60, top=700):
    return "".join(text(left, top - 12 * i, line) for i, line in enumerate(all_lines))


def baselines(rows, top):
    """Of each row's first line, and of a row after the last."""
    found = [top]
    for row in rows:
        found.append(found[-1] - 18 - 12 * max(cell.count("\n") for cell in row))
    return found


def table(rows, top=700, by_columns=False):
    cells = [
        (60 + 100 * column, y, cell)
        for row, y in zip(rows, baselines(rows, top), strict=False)
        for column, cell in enumerate(row)
    ]
    cells.sort(key=lambda cell: cell[0] * by_columns)
    return "".join(lines(cell.split("\n"), x, y) for x, y, cell in cells)


def grid(rows, top=700):
    ys = [y + 12 for y in baselines(rows, top)]
    xs = [56 + 100 * column for column in range(len(rows[0]) + 1)]
    across = "".join(f"{xs[0]} {y} m {xs[-1]} {y} l S\n" for y in ys)
    return across + "".join(f"{x} {ys[0]} m {x} {ys[-1]} l S\n" for x in xs)


def picture(image, width=612, height=792):
    """A grey image of Pillow's that covers the page."""
    head = f"q {width} 0 0 {height} 0 0 cm BI /W {image.width} /H {image.height} /CS /G /BPC 8 /F /AHx ID "
    return head + image.tobytes().hex() + "> EI Q\n"


def stream(content, keys=""):
    return f"<< /Length {len(content)} {keys} >>\nstream\n{content}\nendstream"


def form(content, keys=""):
    return stream(content, f"/Subtype /Form /BBox [0 0 612 792] {keys}")


def write_pages(path, pages, fields=(), size=(612, 792), catalog="", keys="", more=(), resources=""):
    """A page is a content stream, with these keys. A field is the keys of a widget on the first page.

    `more` are objects that are numbered from 3, for the resources to name.
    """
    widgets = " ".join(f"{3 + len(more) + i} 0 R" for i in range(len(fields)))
    objects = [f"<< /Type /Catalog /Pages 2 0 R /AcroForm << /Fields [{widgets}] >> {catalog} >>", "", *more]
    objects += [f"<< /Type /Annot /Subtype /Widget /T (f{i}) {field} >>" for i, field in enumerate(fields)]
    kids = []
    for page in pages:
        objects.append(stream(page, keys))
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {size[0]} {size[1]}] /Contents {len(objects)} 0 R"
            f" /Annots [{'' if kids else widgets}] /Resources << /Font << {FONTS} >> {resources} >> >>"
        )
        kids.append(f"{len(objects)} 0 R")
    objects[1] = f"<< /Type /Pages /Count {len(kids)} /Kids [{' '.join(kids)}] >>"
    data, places = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        places += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    data += (
        f"xref\n0 {count}\n{places}trailer\n<< /Size {count} /Root 1 0 R >>\nstartxref\n{len(data)}\n%%EOF\n"
    )
    path.write_bytes(data.encode("latin-1"))
    return path


def rows_of(markdown):
    rows = [line for line in markdown.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in row[1:-1].split("|")] for row in rows]
